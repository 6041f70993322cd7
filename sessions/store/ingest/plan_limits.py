"""Storing the latest reading of each plan limit."""

import msgspec

from sessions.core.clock import get_epoch_ms
from sessions.core.records import PlanLimitReading
from sessions.core.text import normalize_name
from sessions.models import PlanLimit
from sessions.store.db import sql

MAX_CLOCK_SKEW_MS = 3_600_000  # a reading from the future would outrank every real one
COLUMNS = ("harness", "name", "observed_at", "windows", "plan")
LATEST_WINS = (
    f'(harness, "name") DO UPDATE SET {sql.build_upsert_assignments(COLUMNS[2:])}'
    " WHERE excluded.observed_at >= existing.observed_at"
)


def save_readings(readings: list[PlanLimitReading]) -> bool:
    """Return whether any of `readings` was valid."""
    max_observed_at = get_epoch_ms() + MAX_CLOCK_SKEW_MS
    latest = {
        (reading.harness, normalize_name(reading.name)): reading
        for reading in sorted(readings, key=lambda reading: reading.observed_at)
        if 0 < reading.observed_at <= max_observed_at
    }
    rows = [
        (*key, reading.observed_at, msgspec.json.encode(reading.windows).decode(), normalize_name(reading.plan))
        for key, reading in latest.items()
    ]
    sql.insert_rows(PlanLimit, COLUMNS, rows, LATEST_WINS)
    return bool(rows)

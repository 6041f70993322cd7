"""Inferring time zones. The tool wrote most timestamps in local time, with no offset."""

from contextlib import suppress
from datetime import datetime

from sessions.sources.clients.legacy.pages import Page
from sessions.sources.fields import parse_timestamp

OFFSET_STEP_MS = 15 * 60_000
MAX_OFFSET_MS = 14 * 3_600_000
TOLERANCE_MS = 10_000


def is_local(timestamp: str) -> bool:
    with suppress(ValueError):
        return datetime.fromisoformat(timestamp).tzinfo is None
    return False


def compute_utc_offset(local_timestamp: str, utc_timestamp: str) -> int | None:
    """Return the writer's UTC offset in milliseconds, if both timestamps were written within `TOLERANCE_MS`."""
    difference_ms = parse_timestamp(local_timestamp) - parse_timestamp(utc_timestamp)
    utc_offset = round(difference_ms / OFFSET_STEP_MS) * OFFSET_STEP_MS
    is_plausible = (
        is_local(local_timestamp)
        and abs(difference_ms - utc_offset) <= TOLERANCE_MS
        and abs(utc_offset) <= MAX_OFFSET_MS
    )
    return utc_offset if is_plausible else None


def infer_utc_offset(page: Page) -> int | None:
    local_times = filter(is_local, (activity.get("data-ts", "") for activity, _ in page.activities))
    last_activity = page.get_data_attribute("last-activity")
    return None if is_local(last_activity) else compute_utc_offset(max(local_times, default=""), last_activity)


def parse_local_timestamp(timestamp: str, utc_offset: int | None) -> int:
    """If `utc_offset` is None, a timestamp with no zone is in this machine's zone."""
    at = parse_timestamp(timestamp)
    if not at or not is_local(timestamp):
        return at
    return parse_timestamp(datetime.fromisoformat(timestamp).timestamp()) if utc_offset is None else at - utc_offset

"""The subscription limits that clients have recorded."""

import msgspec
from msgspec import Struct

from sessions.core.field_types import Identifier, PageOnly, Redacted, Timestamp
from sessions.core.formatting import format_duration
from sessions.core.records import LimitWindow
from sessions.models import PlanLimit
from sessions.queries.scope.base import Scope
from sessions.sources.registry import HARNESS_LABELS

MINUTE_MS = 60_000
WINDOW_LABELS = frozendict({0: "usage", 300: "five-hour", 1440: "daily", 10_080: "weekly", 43_200: "monthly"})
MAX_READING_LAG_MS = 31 * 86_400_000  # behind the client's latest reading, as with the limit of a retired model


class PlanLimitStatus(Struct):
    client: Identifier
    name: Redacted
    plan: Redacted
    window_minutes: int
    used_share: float | None  # None once the window has reset, since the use of the next one is unknown
    recorded_share: float
    observed_at: Timestamp
    resets_at: Timestamp
    expires_at: PageOnly[int]  # `resets_at`, or if that is unknown its upper bound

    @property
    def label(self) -> str:
        window = WINDOW_LABELS.get(self.window_minutes) or format_duration(self.window_minutes * MINUTE_MS)
        return f"{HARNESS_LABELS.get(self.client, self.client)} {window} limit{self.name and f' ({self.name})'}"


def list_plan_limits(scope: Scope) -> list[PlanLimitStatus]:
    if scope.is_shared:
        return []
    limits = sorted(PlanLimit.objects.all(), key=lambda limit: limit.observed_at)
    latest_times = {limit.harness: limit.observed_at for limit in limits}
    statuses = [
        _build_status(scope, limit, window)
        for limit in limits
        if limit.observed_at >= latest_times[limit.harness] - MAX_READING_LAG_MS
        for window in msgspec.json.decode(limit.windows, type=list[LimitWindow])
    ]
    return sorted(statuses, key=lambda status: (status.client, status.name, status.window_minutes))


def _build_status(scope: Scope, limit: PlanLimit, window: LimitWindow) -> PlanLimitStatus:
    expires_at = window.resets_at or limit.observed_at + window.minutes * MINUTE_MS
    return PlanLimitStatus(
        client=limit.harness,
        name=scope.redact_label(limit.name),
        plan=scope.redact_label(limit.plan),
        window_minutes=window.minutes,
        used_share=window.used_percent / 100 if scope.now < expires_at else None,
        recorded_share=window.used_percent / 100,
        observed_at=limit.observed_at,
        resets_at=window.resets_at,
        expires_at=expires_at,
    )

"""Recording each new occurrence that someone has subscribed to."""

from sessions.models import BrowserSubscription, Webhook
from sessions.models.notifications import NotificationKind
from sessions.queries.import_status import get_import_progress
from sessions.queries.notifications import occurrences
from sessions.queries.scope.base import Scope
from sessions.store.notifications import add_notifications

MAX_AGE_MS = 10 * 60_000  # anything older is history, however recently it was imported
FINDERS = (
    (
        {NotificationKind.NEEDS_YOU, NotificationKind.FINISHED, NotificationKind.FAILED},
        occurrences.find_session_occurrences,
    ),
    ({NotificationKind.BUDGET}, occurrences.find_budget_occurrences),
    ({NotificationKind.PLAN_LIMIT}, occurrences.find_plan_limit_occurrences),
)


def detect_notifications() -> None:
    subscriptions = [*Webhook.objects.all(), *BrowserSubscription.objects.filter(account__is_active=True)]
    scope = Scope()
    # During a long import, a session's stored state may not be its last.
    if not subscriptions or get_import_progress(scope.now) is not None:
        return
    new_occurrences: list[occurrences.Occurrence] = []
    for kinds, find_occurrences in FINDERS:
        if start_times := [entry.enabled_at for entry in subscriptions if kinds.intersection(entry.kinds)]:
            since = max(min(start_times), scope.now - MAX_AGE_MS)
            new_occurrences += filter(occurrences.is_new, find_occurrences(scope, since))
    if new_occurrences:
        new_occurrences.sort(key=lambda occurrence: occurrence.notification.occurred_at)
        # Checked again under the lock, since another server may have found them too.
        add_notifications(occurrence.notification for occurrence in new_occurrences if occurrences.is_new(occurrence))

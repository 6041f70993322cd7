"""Storing subscriptions, notifications and the state of their webhook deliveries."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import F

from sessions.core.clock import get_epoch_ms
from sessions.models import Account, BrowserSubscription, Installation, Notification, Webhook
from sessions.models.notifications import Subscription
from sessions.store.db import revisions

WEBHOOK_ID = 1
RETENTION_MS = 86_400_000  # after `expires_at`
DELIVERY_LEASE_MS = 60_000  # if the server that claimed a delivery is killed, another takes it after this time


def save_browser_subscription(account: Account, kinds: list[str], *, is_own_only: bool) -> None:
    """With no `kinds`, switch browser notifications off."""
    subscriptions = BrowserSubscription.objects.filter(account=account)
    if not kinds:
        subscriptions.delete()
        return
    with transaction.atomic():
        revisions.reserve_revision()
        subscription = subscriptions.first() or BrowserSubscription(account=account)
        subscription.is_own_only = is_own_only
        _save_subscription(subscription, kinds)


@transaction.atomic
def save_webhook(url: str, kinds: list[str]) -> Webhook:
    revisions.reserve_revision()
    webhook = Webhook.objects.filter(url=url).first() or Webhook(pk=WEBHOOK_ID, url=url)
    _save_subscription(webhook, kinds)
    return webhook


def _save_subscription(subscription: Subscription, kinds: list[str]) -> None:
    if set(kinds) - set(subscription.kinds):
        subscription.enabled_at = get_epoch_ms()
    subscription.kinds = kinds
    subscription.save()


@transaction.atomic
def delete_webhook() -> None:
    revisions.reserve_revision()
    Webhook.objects.all().delete()
    Notification.objects.filter(webhook_due_at__isnull=False).update(webhook_due_at=None)


@transaction.atomic
def add_notifications(notifications: Iterable[Notification]) -> None:
    """`notifications` is consumed under the writers' lock, so a lazy filter for duplicates holds across servers."""
    revision, now, webhook = revisions.reserve_revision(), get_epoch_ms(), Webhook.objects.first()
    for notification in notifications:
        notification.revision = revision
        notification.webhook_due_at = now if webhook and webhook.accepts(notification) else None
        notification.save()
    Notification.objects.filter(expires_at__lt=now - RETENTION_MS).delete()
    Installation.objects.update(revision=revision, notification_revision=revision)


def claim_delivery() -> Notification | None:
    """Lease the oldest delivery that is due. Of several servers, only one gets it."""
    now = get_epoch_ms()
    due = Notification.objects.filter(webhook_due_at__lte=now)
    while notification := due.order_by("webhook_due_at", "pk").first():
        lease = {"webhook_due_at": now + DELIVERY_LEASE_MS, "attempt_count": F("attempt_count") + 1}
        if due.filter(pk=notification.pk, attempt_count=notification.attempt_count).update(**lease):
            notification.attempt_count += 1
            return notification
    return None


def finish_delivery(notification: Notification, retry_at: int | None = None) -> None:
    Notification.objects.filter(pk=notification.pk).update(webhook_due_at=retry_at)


def record_attempt(webhook: Webhook, error: str) -> None:
    Webhook.objects.filter(url=webhook.url).update(attempted_at=get_epoch_ms(), error=error)

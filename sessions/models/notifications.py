from django.db import models

from sessions.models.access import Account
from sessions.models.fields import boolean_field, foreign_key, integer_field, text_field


class NotificationKind(models.TextChoices):
    NEEDS_YOU = "needs_you", "A session needs you"
    FINISHED = "finished", "A tree finishes"
    FAILED = "failed", "A tree fails"
    BUDGET = "budget", "A budget passes 80% or 100%"
    PLAN_LIMIT = "plan_limit", "A plan limit passes 80% or 100%"


class Notification(models.Model):
    """One occurrence. It has no text: a message is built for each recipient's scope, when it is delivered."""

    kind = models.TextField()  # a NotificationKind
    key = models.TextField(db_index=True)  # with `threshold`, it identifies the occurrence until `expires_at`
    threshold = integer_field()  # a percentage
    session = foreign_key("htmlgraph.Session", null=True, db_index=True)
    attention = text_field()  # the session's, at the time
    occurred_at = integer_field()
    expires_at = integer_field()
    revision = integer_field(db_index=True)  # it follows the clock, and rises in the order of commits
    webhook_due_at = models.BigIntegerField(null=True, db_index=True)  # null unless a delivery is pending
    attempt_count = integer_field()


class Subscription(models.Model):
    kinds = models.JSONField(default=list)
    enabled_at = integer_field()

    class Meta:
        abstract = True

    def accepts(self, notification: Notification) -> bool:
        """A tree that finishes with a question or open tasks is reported only as needing the user."""
        is_redundant = (
            notification.kind == NotificationKind.FINISHED
            and notification.attention
            and NotificationKind.NEEDS_YOU in self.kinds
        )
        return notification.kind in self.kinds and notification.occurred_at >= self.enabled_at and not is_redundant


class BrowserSubscription(Subscription):
    account = models.OneToOneField(Account, models.CASCADE, primary_key=True)
    is_own_only = boolean_field()  # omit other people's sessions and budgets


class Webhook(Subscription):
    """There is at most one."""

    url = models.TextField()  # a secret: whoever has it can post to the channel
    attempted_at = integer_field()
    error = text_field()  # of the latest attempt; it never includes `url`

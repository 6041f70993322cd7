from django.db import models

from sessions.models.fields import boolean_field, foreign_key, integer_field, text_field


class CostAttribution(models.Model):
    """What a session's own cost paid for. Its categories are in `CostBucket`."""

    session = models.OneToOneField(
        "Session", models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+"
    )
    summary = models.BinaryField()  # an `AttributionSummary`
    checkpoint = models.BinaryField()


class ToolCost(models.Model):
    """The cost of one tool's or skill's text in the context, in consecutive calls of one cost bucket."""

    session = foreign_key("Session")
    position = integer_field()  # of the last of those calls
    at = integer_field()
    model = text_field()
    tool = text_field()
    skill = text_field()
    inherited = boolean_field()  # the text is in a fork's copied history
    cost = integer_field()

    class Meta:
        indexes = [
            models.Index(fields=["session", "position"], name="toolcost_order"),
            # Wide, so that a grouping neither sorts nor reads the table.
            models.Index(fields=["tool", "skill", "at", "session", "model", "cost"], name="toolcost_group"),
        ]


class CostFinding(models.Model):
    """One kind of avoidable cost in one session."""

    session = foreign_key("Session", db_index=True)
    kind = models.TextField()
    reason = text_field()  # of cache misses
    cost = integer_field()
    is_exact = boolean_field()  # if not, `cost` is a lower bound
    count = integer_field()
    tokens = integer_field()
    event_key = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["kind", "reason", "cost", "session", "is_exact"], name="finding_rank")]

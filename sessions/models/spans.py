from django.db import models

from sessions.models.fields import boolean_field, integer_field, text_field


class TraceSpan(models.Model):
    """An OpenTelemetry span. It keeps its text only until its session is known."""

    trace = models.TextField()  # the trace id and a digest of its sender; only the id if version 0.1 stored it
    span = models.TextField()
    data = models.BinaryField()
    content = models.BinaryField(db_default=b"")  # apart from `data`, which every batch of the trace loads
    person = text_field()
    owner_key = text_field()  # of its token, as in `Namespace.owner_key`
    received_at = integer_field()
    session_uid = text_field(db_index=True)
    awaiting_parent = boolean_field()  # some of its ancestors are still awaited
    provisional = boolean_field()  # its events stand in for a transcript
    conversation = text_field()  # as in `Span.conversation`
    started_conversation = text_field()  # the same, if later traces of the conversation join this span's session

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trace", "span"], name="tracespan_id")]
        indexes = [
            models.Index(fields=["trace"], name="tracespan_awaiting_parent", condition=models.Q(awaiting_parent=True)),
            models.Index(fields=["session_uid"], name="tracespan_provisional", condition=models.Q(provisional=True)),
            models.Index(
                fields=["started_conversation"],
                name="tracespan_started_conversation",
                condition=models.Q(started_conversation__gt=""),
            ),
        ]

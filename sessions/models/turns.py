from django.db import models

from sessions.models.fields import foreign_key, integer_field


class Turn(models.Model):
    """The events from one prompt up to the next. Its model calls and children are found by position."""

    session = foreign_key("Session")
    number = integer_field()  # from 1
    position = integer_field()  # of its first event; 0 for the first turn, which also has what precedes its prompt
    started_at = integer_field()
    ended_at = integer_field()
    working_ms = integer_field()  # model and tool time
    prompt_key = models.BigIntegerField(null=True)
    answer_key = models.BigIntegerField(null=True)
    failure_count = integer_field()
    edit_count = integer_field()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "number"], name="turn_number")]

from django.db import models

from sessions.models.fields import boolean_field, foreign_key, integer_field, text_field


class Outcome(models.TextChoices):
    """What became of a tree's work."""

    MERGED = "merged", "On the default branch"
    UNMERGED = "unmerged", "Not merged"
    NO_COMMIT = "no_commit", "No commit"
    UNKNOWN = "unknown", "Unknown"


class Artifact(models.Model):
    """A commit, a push or a pull request, as a session's own events record it."""

    session = foreign_key("htmlgraph.Session")
    position = integer_field()  # of the event that it is derived from
    key = models.BigIntegerField()  # of the shell call, or for a client's own record of the last event before it
    at = integer_field()
    ended_at = integer_field()
    # The fields of `ArtifactFields`.
    kind = models.TextField()
    action = text_field()
    sha = text_field(db_index=True)
    subject = text_field()
    branch = text_field()
    url = text_field()
    number = integer_field(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["session", "position"], name="artifact_order")]


class Clone(models.Model):
    """A repository on this machine whose commits are linked to sessions."""

    path = models.TextField(unique=True)
    is_shallow = boolean_field()
    # When its links were last computed: the hashes of its refs, and its sessions' highest revision and count.
    tips = text_field()
    revision = integer_field()
    session_count = integer_field()


class CommitLink(models.Model):
    """The evidence that a session made, or has edits in, a commit that is in a clone."""

    clone = foreign_key("Clone", db_index=True)
    session = foreign_key("htmlgraph.Session", db_index=True)
    key = models.BigIntegerField()  # of the commit command, or of the last matching edit
    position = integer_field()
    evidence = models.TextField()
    sha = models.TextField(db_index=True)
    subject = text_field()
    authored_at = integer_field()
    is_merged = boolean_field()  # it is on the default branch

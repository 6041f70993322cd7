from django.db import models

from sessions.core.feature_keys import MAX_KEY_LENGTH, find_issue
from sessions.core.text import truncate_line
from sessions.models.fields import foreign_key, integer_field, text_field

STATUSES = ("todo", "in-progress", "blocked", "done")
DEFAULT_STATUS = "in-progress"


class FeatureQuerySet(models.QuerySet["Feature"]):
    def list_by_spelling(self, key: str) -> list[Feature]:
        """Match `key` in any letter case, as a URL's path segment, or as an issue's URL. An exact match is first."""
        key = truncate_line(key, MAX_KEY_LENGTH)
        spelling = issue.key if (issue := find_issue(key)) else key.replace("~", "/")
        candidates = self.filter(models.Q(key__iexact=key) | models.Q(key__iexact=spelling))
        return sorted(candidates, key=lambda feature: (feature.key != key, feature.key != spelling, feature.key))


class Feature(models.Model):
    key = models.TextField(primary_key=True)
    title = text_field()
    titled_at = integer_field()  # the earliest prompt that gives a title wins
    custom_title = text_field()
    changed_at = integer_field()  # manually; between data directorys, the latest change wins
    status = models.TextField(db_default=DEFAULT_STATUS)
    merged_into = text_field()  # set manually
    canonical_key = text_field(db_index=True)  # the feature that it is part of, by a merge or by evidence
    pull_request = text_field()  # the one that this key names, or that was opened from this branch
    origins = text_field()  # the URLs and names that an inferred key was made from, one per line

    objects = FeatureQuerySet.as_manager()


def resolve_feature_key(key: str) -> str:
    """Return the key of the feature that `key` is part of, which is usually `key`."""
    return key and (Feature.objects.filter(key=key).values_list("canonical_key", flat=True).first() or key)


def list_member_keys(key: str) -> list[str]:
    """Return `key`, and the keys of the features that are part of it."""
    return [key, *Feature.objects.filter(canonical_key=key).order_by("key").values_list("key", flat=True)]


class FeatureMention(models.Model):
    """Every feature that a session names, including those that its cost does not go to."""

    session = foreign_key("Session", db_index=True)
    feature = models.TextField(db_index=True)


class Note(models.Model):
    key = models.TextField(unique=True)
    namespace = text_field()  # of the data directory that it came from; empty for this one's own
    feature = text_field(db_index=True)  # if empty, it goes with its session's
    session_uid = text_field(db_index=True)
    project = text_field()
    repository = text_field()  # as recorded; empty if unknown
    team = text_field()  # the server that it has yet to be sent to
    title = text_field()
    author = text_field()
    at = integer_field()
    text = models.TextField()

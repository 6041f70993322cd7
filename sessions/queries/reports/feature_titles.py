"""The titles of features. An inferred one is titled when it is read, so that the title is from a visible session."""

import re
from collections.abc import Collection

from sessions.core.feature_keys import ISSUE_URL
from sessions.core.field_types import Redacted
from sessions.core.text import truncate_line
from sessions.models import Feature
from sessions.queries.scope.base import Scope
from sessions.queries.sessions.rows import load_rows_by_id

MAX_TITLE_LENGTH = 80
LEADING_REFERENCE = re.compile(r"^[\w.-]+#\d+\b[\s:,.-]*")
URL_WITH_SUFFIX = re.compile(rf"{ISSUE_URL.pattern}[\w/?#&=%-]*", ISSUE_URL.flags)


def load_feature_titles(scope: Scope, features: Collection[Feature]) -> dict[str, Redacted]:
    """Without a title of its own, an inferred feature has that of its first session."""
    titles = {feature.key: scope.get_feature_title(feature) for feature in features}
    untitled_keys = [feature.key for feature in features if feature.origins and not titles[feature.key]]
    if not (untitled_keys and scope.shows_text):
        return titles
    sessions = scope.get_sessions().filter(feature__in=untitled_keys, placeholder=False, is_internal=False)
    ordered = sessions.order_by("-started_at", "-native_id").values_list("feature", "pk", "is_feature_inferred")
    first_sessions = {key: (pk, is_inferred) for key, pk, is_inferred in ordered}
    first_ids = {key: pk for key, (pk, is_inferred) in first_sessions.items() if is_inferred}
    rows = load_rows_by_id(scope, first_ids.values())
    return titles | {key: _remove_references(rows[pk].title) for key, pk in first_ids.items() if pk in rows}


def load_feature_title(scope: Scope, feature: Feature) -> Redacted:
    return load_feature_titles(scope, [feature])[feature.key]


def _remove_references(title: str) -> Redacted:
    """The key beside the title names the issue already."""
    return Redacted(
        truncate_line(URL_WITH_SUFFIX.sub(r"#\g<number>", LEADING_REFERENCE.sub("", title)), MAX_TITLE_LENGTH)
    )

"""Withdrawing the feature titles that were derived from prompts which are about to be deleted or replaced."""

from collections.abc import Iterable
from typing import Literal

from sessions.store.db import sql


def clear_titles_from_events(column: Literal["key", "session_id"], values: Iterable[int]) -> set[int]:
    """Clear the titles given by the events whose `column` is in `values`.

    Return the ids of the sessions that mention those features, since their prompts may give another title.
    """
    cleared = sql.execute_in(
        """UPDATE htmlgraph_feature SET title = '' WHERE ("key", titled_at) IN (SELECT m.feature, e.at"""
        " FROM htmlgraph_event e JOIN htmlgraph_featuremention m ON m.session_id = e.session_id"
        f""" WHERE e.feature_line <> '' AND e."{column}" IN ({{}})) RETURNING "key\"""",
        values,
    )
    mentions = "SELECT session_id FROM htmlgraph_featuremention WHERE feature IN ({})"
    return {session_id for (session_id,) in sql.execute_in(mentions, (key for (key,) in cleared))}

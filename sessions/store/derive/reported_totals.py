"""Excluding a parent's record of a child's total usage, once the child's own model calls are stored."""

from sessions.models import ModelCall
from sessions.sources.registry import SOURCES
from sessions.store.db import sql
from sessions.store.derive.loader import LoadedSession
from sessions.store.derive.staleness import StaleSessions

# The record does not name the child, so match a child whose usage up to that time equals the total.
REPORTED_TOTALS_SQL = (
    "SELECT total.id, total.session_id FROM htmlgraph_session child JOIN htmlgraph_event marker"
    " ON marker.session_id = child.claimed_parent_id AND marker.kind = 'Marker' AND marker.name = '{marker}'"
    ' JOIN htmlgraph_modelcall total ON total."key" = marker."key" AND total.session_id = marker.session_id'
    " WHERE NOT total.inherited AND (total.input, total.output, total.cache_read) = ("
    " SELECT SUM(input), SUM(output), SUM(cache_read) FROM htmlgraph_modelcall"
    " WHERE session_id = child.id AND NOT inherited AND at <= total.at) AND child.{column} IN ({{}})"
)


def exclude_reported_totals(stale: StaleSessions, sessions: dict[int, LoadedSession], revision: int) -> None:
    """Stop counting a parent's model call that repeats a child's total usage. Call this after they are linked."""
    for source in SOURCES.values():
        if not source.REPORTED_USAGE_MARKER:
            continue
        session_ids = [pk for pk in stale if pk in sessions and sessions[pk].ref.harness == source.HARNESS]
        queries = (
            REPORTED_TOTALS_SQL.format(marker=source.REPORTED_USAGE_MARKER, column=column)
            for column in ("id", "claimed_parent_id")
        )
        totals = {row for query in queries for row in sql.execute_in(query, session_ids)}
        sql.update_rows(ModelCall, ("inherited", "revision"), [(True, revision, call_id) for call_id, _ in totals])
        for _, parent_id in totals:
            stale.mark_metadata(parent_id)

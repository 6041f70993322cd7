"""Finding the forks whose copied model calls are billed nowhere, because the parent's transcript is missing."""

from sessions.store.db import sql
from sessions.store.derive import loader
from sessions.store.derive.loader import LoadedSession
from sessions.store.derive.staleness import StaleSessions

SELECT_FORKS_OF_PLACEHOLDERS = (
    "SELECT fork.id FROM htmlgraph_session parent JOIN htmlgraph_session fork ON fork.claimed_parent_id = parent.id"
    " WHERE parent.id IN ({}) AND parent.placeholder AND NOT fork.cost_complete"
)
SELECT_WITH_PARENT_EVENTS = (
    "SELECT id FROM htmlgraph_session fork WHERE id IN ({})"
    " AND EXISTS (SELECT 1 FROM htmlgraph_event WHERE session_id = fork.claimed_parent_id)"
)


def mark_forks_of_new_parents(stale: StaleSessions) -> None:
    """Add to `stale` the forks whose cost becomes complete if their placeholder parent now has events."""
    forks = loader.load_sessions(pk for (pk,) in sql.execute_in(SELECT_FORKS_OF_PLACEHOLDERS, stale))
    for pk, fork in forks.items():
        if fork.metadata.omits_parent_usage:
            stale.mark_metadata(pk)


def find_sessions_with_missing_usage(stale: StaleSessions, sessions: dict[int, LoadedSession]) -> set[int]:
    fork_ids = {pk for pk in stale if sessions[pk].metadata.omits_parent_usage}
    return fork_ids - {pk for (pk,) in sql.execute_in(SELECT_WITH_PARENT_EVENTS, fork_ids)}

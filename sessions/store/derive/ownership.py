"""Deciding which session owns an event or a model call of which several have a copy."""

import math
from collections import defaultdict
from typing import NamedTuple

from sessions.core.records import SessionRef
from sessions.models import Event, ModelCall, Session
from sessions.store.db import sql
from sessions.store.db.session_tables import KEYED_TABLES
from sessions.store.derive import loader, staleness
from sessions.store.derive.loader import LoadedSession
from sessions.store.derive.staleness import StaleSessions
from sessions.store.ingest.writer import USAGE_COLUMNS


class SharedRow(NamedTuple):
    id: int
    session: int
    key: int
    position: int
    at: int
    inherited: bool
    output_tokens: int  # 0 for an event


def resolve_ownership(stale: StaleSessions, sessions: dict[int, LoadedSession], revision: int) -> None:
    """Flag inherited rows wherever `stale` may have changed them, and add the sessions that this affects."""
    diverged = dict(sql.execute_in("SELECT id, diverged_at FROM htmlgraph_session WHERE id IN ({})", stale))
    changed = {
        pk: at for pk, at in stale.items() if at != staleness.METADATA_ONLY and not sessions[pk].metadata.is_remote
    }
    sharing = {own for own, _ in _find_sharing_pairs(changed)}
    resolved_ids: set[int] = set()
    for session_id, position in changed.items():
        if session_id in resolved_ids:
            continue
        until = diverged[session_id]
        in_shared_part = position <= (sessions[session_id].metadata.copied_through or -1 if until is None else until)
        if in_shared_part or session_id in sharing:
            group = _find_connected_sessions(session_id)
            sessions |= loader.load_sessions(group - sessions.keys())
            _resolve_group({member: sessions[member] for member in group}, stale, revision)
            resolved_ids |= group


def _find_sharing_pairs(positions: dict[int, int]) -> list[tuple[int, int]]:
    """Return pairs of a session in `positions` and another that shares a key with it at or after its position."""
    query = " UNION ".join(
        f"SELECT own.session_id, other.session_id FROM changed JOIN {table} own ON own.session_id = changed.id"
        f' AND own.position >= changed.position JOIN {table} other ON other."key" = own."key"'
        " WHERE other.session_id <> own.session_id"
        for table in KEYED_TABLES
    )
    return sql.execute_since_positions(query, positions)


def _find_connected_sessions(session_id: int) -> set[int]:
    group, new_ids = {session_id}, {session_id}
    while new_ids := {other for _, other in _find_sharing_pairs(dict.fromkeys(new_ids, 0))} - group:
        group |= new_ids
    return group


def _load_rows(table: str, output_tokens: str, sessions: dict[int, LoadedSession]) -> dict[int, list[SharedRow]]:
    query = (
        f'SELECT id, session_id, "key", position, at, inherited, {output_tokens} FROM {table}'
        ' WHERE session_id = %s ORDER BY position, "key"'
    )
    return {session_id: list(map(SharedRow._make, sql.execute(query, session_id))) for session_id in sessions}


def _resolve_group(group: dict[int, LoadedSession], stale: StaleSessions, revision: int) -> None:
    events, calls = _load_rows("htmlgraph_event", "0", group), _load_rows("htmlgraph_modelcall", "output", group)
    ancestry_order = _order_by_ancestry(group, events)

    def get_rank(row: SharedRow) -> tuple[bool, bool, bool, int]:
        """The row with the lowest rank is the owner."""
        ref, metadata, _ = group[row.session]
        is_copy = row.position <= metadata.copied_through or (
            metadata.has_own_creation_time and row.at < metadata.created_at
        )
        return is_copy, bool(ref.root_native_id), not metadata.has_own_creation_time, ancestry_order[row.session]

    present = {session.ref for session in group.values()}

    def find_owner(rows: list[SharedRow]) -> SharedRow | None:
        """Return None if all `rows` are in forks of one missing session, which is then the owner."""
        parent_links = (group[row.session].metadata.parent for row in rows)
        parents = {parent.session if parent and parent.relation != "spawned" else None for parent in parent_links}
        return None if len(parents) == 1 and parents.isdisjoint({None, *present}) else min(rows, key=get_rank)

    event_owners = {key: find_owner(rows) for key, rows in _group_shared_rows(events).items()}
    flags: list[tuple[bool, int, int]] = []
    summaries = []
    for session_id, rows in events.items():
        copied_through = group[session_id].metadata.copied_through
        source, diverged_at = None, copied_through
        for index, row in enumerate(rows):
            owner = event_owners.get(row.key, row)
            if row.key in event_owners:
                diverged_at = rows[index + 1].position if index + 1 < len(rows) else staleness.METADATA_ONLY - 1
            if owner is not row and row.position > copied_through:
                source = owner
            inherited = owner is not row or row.position <= copied_through
            if inherited != row.inherited:
                flags.append((inherited, revision, row.id))
                stale.mark_all(session_id)
        summaries.append((source and source.session, source and source.key, diverged_at, session_id))
        stale.mark_metadata(session_id)
    sql.update_rows(Event, ("inherited", "revision"), flags)
    sql.update_rows(Session, ("copied_from_id", "copied_from_key", "diverged_at"), summaries)

    flags, usage_updates = [], []
    for rows in _group_shared_rows(calls).values():
        owner, most_complete = (
            min(rows, key=get_rank),
            max(rows, key=lambda row: (row.output_tokens, row.at, row.session)),
        )
        flags += [(row is not owner, revision, row.id) for row in rows if row.inherited != (row is not owner)]
        if most_complete.output_tokens > owner.output_tokens:
            usage_updates.append((revision, most_complete.id, owner.id))
    sql.update_rows(ModelCall, ("inherited", "revision"), flags)
    # A copy can hold the finished count where the original has only a placeholder.
    columns = ", ".join(USAGE_COLUMNS[1:-1])
    sql.execute_many(
        f"UPDATE htmlgraph_modelcall SET revision = %s, ({columns}) ="
        f" (SELECT {columns} FROM htmlgraph_modelcall WHERE id = %s)"
        " WHERE id = %s",
        usage_updates,
    )


def _group_shared_rows(rows_by_session: dict[int, list[SharedRow]]) -> dict[int, list[SharedRow]]:
    by_key = defaultdict(list)
    for rows in rows_by_session.values():
        for row in rows:
            by_key[row.key].append(row)
    return {key: rows for key, rows in by_key.items() if len(rows) > 1}


def _order_by_ancestry(group: dict[int, LoadedSession], events: dict[int, list[SharedRow]]) -> dict[int, int]:
    """Order sessions so that each comes after the one it was copied from."""

    def get_age_key(session_id: int) -> tuple[int, list[float], str]:
        # A fork copies every line and continues immediately. So if two sessions with the same creation time
        # diverge, the one that continues later, or never, is the original.
        ref, metadata, _ = group[session_id]
        return metadata.created_at, [*(-row.at for row in events[session_id]), -math.inf], ref.native_id

    by_ref: dict[SessionRef, int] = {session.ref: session_id for session_id, session in group.items()}
    order: dict[int, int] = {}
    for oldest in sorted(group, key=get_age_key):
        chain: list[int] = []
        current: int | None = oldest
        while current is not None and current not in order and current not in chain:
            chain.append(current)
            parent = group[current].metadata.parent
            current = by_ref.get(parent.session) if parent else None
        for session_id in reversed(chain):
            order[session_id] = len(order)
    return order

"""Writing a placeholder for each delegation whose transcript is missing, from what its parent recorded."""

import re
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from django.db import transaction

from sessions.core.clock import get_epoch_ms
from sessions.core.compression import decode_body
from sessions.core.ids import compute_session_uid
from sessions.core.records import Event, SessionRef, State
from sessions.core.text import flatten_content
from sessions.models import DeletedKey, Session
from sessions.sources.fields import get_first_string
from sessions.store.db import revisions, sql
from sessions.store.derive import lineage, loader, placeholders, staleness
from sessions.store.derive.staleness import StaleSessions
from sessions.store.ingest import bodies
from sessions.store.ingest.batch import RowBatch
from sessions.store.ingest.context import ImportContext

GRACE_PERIOD_MS = 120_000  # after a call returns, the child's file may still be about to be written or imported
MIN_RUN_MS = 1000  # a call that ended sooner without naming a child was rejected before one started
EVIDENCE = "the parent's call started it"
PROMPT_ARGUMENTS = ("prompt", "message", "task")
GENERATED_ID = re.compile(r"(?=.*\d)[0-9a-f-]{7,}|ses_\w+")  # unlike a name that the agent chose, it is not reused

SELECT_CALLS = (
    'SELECT s.id, s.harness, s.native_id, s.root_native_id, l."key", l.position, l.at, l.call_id, l.child, l.task,'
    " l.background, l.outcome, l.ended_at, e.ended_at, e.body_id, e.output_id FROM htmlgraph_spawncall l"
    ' JOIN htmlgraph_event e ON e."key" = l."key" AND e.session_id = l.session_id'
    " JOIN htmlgraph_session s ON s.id = l.session_id WHERE l.session_id IN ({}) AND s.id_scope = ''"
    " AND e.role = 'delegation' AND NOT e.inherited AND e.ended_at IS NOT NULL"
    f" AND (l.child <> '' OR (l.outcome <> '' AND e.ended_at >= e.at + {MIN_RUN_MS}))"
    " AND NOT EXISTS (SELECT 1 FROM htmlgraph_session child WHERE child.claimed_parent_id = s.id"
    f""" AND child.cause_key = l."key" AND {placeholders.HAS_OWN_EVENTS_SQL.format("child")})"""
    " ORDER BY l.position"
)


class Delegation(NamedTuple):
    parent_id: int
    harness: str
    parent_native_id: str
    root_native_id: str
    key: int
    position: int
    at: int
    call_id: str
    child: str
    task: str
    background: bool
    outcome: State | None
    outcome_at: int
    returned_at: int
    body_id: int | None
    output_id: int | None

    @property
    def ref(self) -> SessionRef:
        """Where the call names the child's id, this is the transcript's own reference for most clients."""
        native_id = self.child if GENERATED_ID.fullmatch(self.child) else self.call_id or f"call-{self.position}"
        return SessionRef(self.harness, native_id, self.root_native_id or self.parent_native_id)

    @property
    def ended_at(self) -> int:
        return max(self.at, self.outcome_at) if self.outcome else self.at


def write_placeholders(context: ImportContext) -> None:
    """Call it only after every discovered file is imported and linked."""
    now = get_epoch_ms()
    check_times: dict[int, int | None] = dict.fromkeys(
        Session.objects.filter(children_check_at__lte=now).values_list("pk", flat=True)
    )
    if not check_times:
        return
    delegations: dict[str, Delegation] = {}
    for delegation in _load_missing_delegations(context.namespace, set(check_times)):
        if (due_at := delegation.returned_at + GRACE_PERIOD_MS) <= now:
            delegations.setdefault(compute_session_uid(context.namespace, delegation.ref), delegation)
        else:
            check_times[delegation.parent_id] = min(due_at, check_times[delegation.parent_id] or due_at)
    with transaction.atomic():
        revisions.reserve_revision()
        _save_placeholders(context, delegations, set(check_times))
        sql.update_rows(Session, ("children_check_at",), [(at, pk) for pk, at in check_times.items()])
    context.refresh_derived_data()


def tombstone_delegations(namespace: str, session_ids: list[int]) -> None:
    """Keep the sessions that are being deleted from returning as placeholders."""
    query = "SELECT cause_key FROM htmlgraph_session WHERE cause_key IS NOT NULL AND relation <> 'fork' AND id IN ({})"
    keys = [(_hash_tombstone_key(namespace, key),) for (key,) in sql.execute_in(query, session_ids)]
    sql.insert_rows(DeletedKey, ("key",), keys, "DO NOTHING")


def _hash_tombstone_key(namespace: str, call_key: int) -> int:
    return RowBatch(namespace).hash_key("", f"{call_key} child")


def _load_missing_delegations(namespace: str, parent_ids: set[int]) -> list[Delegation]:
    """Omit those whose child was deleted, or is stored under another call, as a resumed agent is."""
    delegations = list(starmap(Delegation, sql.execute_in(SELECT_CALLS, parent_ids)))
    stored = set(
        sql.execute_in(
            "SELECT harness, native_id FROM htmlgraph_session s WHERE namespace = '' AND id_scope = ''"
            f" AND native_id IN ({{}}) AND {placeholders.HAS_OWN_EVENTS_SQL.format('s')}",
            {delegation.ref.native_id for delegation in delegations},
        )
    )
    by_key = {_hash_tombstone_key(namespace, delegation.key): delegation for delegation in delegations}
    by_uid = {
        compute_session_uid(namespace, ref): delegation
        for delegation in delegations
        for ref in (delegation.ref, SessionRef(delegation.harness, delegation.child))
    }
    deleted = {
        by_key[key] for (key,) in sql.execute_in('SELECT "key" FROM htmlgraph_deletedkey WHERE "key" IN ({})', by_key)
    }
    deleted |= {
        by_uid[uid] for (uid,) in sql.execute_in("SELECT uid FROM htmlgraph_deletedsession WHERE uid IN ({})", by_uid)
    }
    return [
        delegation
        for delegation in delegations
        if delegation not in deleted and (delegation.harness, delegation.ref.native_id) not in stored
    ]


def _save_placeholders(context: ImportContext, delegations: dict[str, Delegation], parent_ids: set[int]) -> None:
    rows = sql.execute_in(
        "SELECT id, uid, cause_key, state, ended_at FROM htmlgraph_session"
        " WHERE placeholder AND namespace = '' AND claimed_parent_id IN ({})",
        parent_ids,
    )
    placeholder_ids = placeholders.select_placeholder_ids(pk for pk, *_ in rows)
    outdated_ids, current_uids = [], set()
    for pk, uid, *summary in (row for row in rows if row[0] in placeholder_ids):
        delegation = delegations.get(uid)
        if delegation and summary == [delegation.key, delegation.outcome or "in-progress", delegation.ended_at]:
            current_uids.add(uid)
        else:
            outdated_ids.append(pk)
    stale = StaleSessions()
    placeholders.delete_recorded_events(outdated_ids, stale)
    staleness.save_marks(stale)
    if not (changed := {uid: delegation for uid, delegation in delegations.items() if uid not in current_uids}):
        return
    batch = RowBatch(context.namespace)
    batch.add_records([event for delegation in changed.values() for event in _build_events(delegation)])
    context.write_batches([batch])
    links = [
        (
            changed[uid].parent_id,
            "background" if changed[uid].background else "subagent",
            EVIDENCE,
            changed[uid].key,
            pk,
        )
        for uid, pk in loader.get_ids_by_uid(changed).items()
    ]
    sql.update_rows(Session, lineage.LINK_COLUMNS, links)
    staleness.invalidate_metadata({delegation.parent_id for delegation in changed.values()})


def _build_events(delegation: Delegation) -> Iterator[Event]:
    ref, name, outcome = delegation.ref, placeholders.EVENT_NAME, delegation.outcome
    key, position = f"{delegation.key} prompt", placeholders.PROMPT_POSITION
    yield Event(ref, key, position, delegation.at, "Message", "prompt", _load_prompt(delegation), "in-progress", name)
    if outcome:
        identity = (ref, f"{delegation.key} result", placeholders.RESULT_POSITION, delegation.ended_at)
        if outcome == "completed":
            yield Event(*identity, "Message", "reply", _load_result(delegation), outcome, name)
        else:
            yield Event(*identity, "Error", "", _load_result(delegation), outcome, name)


def _load_prompt(delegation: Delegation) -> str:
    rows = sql.execute("SELECT data, is_json FROM htmlgraph_body WHERE id = %s", delegation.body_id)
    arguments = decode_body(*rows[0]) if rows else ""
    prompt = "" if isinstance(arguments, str) else get_first_string(arguments, *PROMPT_ARGUMENTS)
    return prompt or flatten_content(arguments)


def _load_result(delegation: Delegation) -> str:
    """A call that returned before its child ended has no result: that is in the notice that reported the outcome."""
    body_ids = [delegation.output_id]
    if delegation.background and delegation.outcome_at > delegation.returned_at:
        query = "SELECT body_id FROM htmlgraph_event WHERE at = %s AND session_id = %s AND role = 'notice'"
        body_ids = [pk for (pk,) in sql.execute(query, delegation.outcome_at, delegation.parent_id)]
    texts = sorted(bodies.read_bodies(body_ids).values())
    # Several children can be reported in the same millisecond.
    return next((text for text in texts if len(texts) == 1 or delegation.task in text.partition("\n")[0]), "")

"""The context values and messages of an SDK session, including inherited ones, and merge plans."""

import json
from typing import Any, NamedTuple

from msgspec import Struct, field

from sessions.core.field_types import Content, Identifier, RedactedJson
from sessions.core.metadata import load_metadata
from sessions.core.records import SessionMetadata, format_session_ref
from sessions.models import ContextValue, Event, Session, StoredMetadata
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.events import MAX_POSITION, iter_full_entries
from sessions.queries.sessions.rows import load_rows_by_id

CHAT_ROLES = {"prompt": "user", "reply": "assistant", "context": "system"}


class ContextEntry(Struct):
    name: str
    value: RedactedJson[Any]  # redacted together with its name, which can identify it as a secret
    session: SessionRow  # the session that set it


class SessionContext(Struct):
    entries: list[ContextEntry] = field(name="values")


class Message(NamedTuple):
    origin: str  # the id of the event that first contained it
    role: str
    text: str


class ChatMessage(Struct):
    role: Identifier
    content: RedactedJson[str]


class MergePlan(Struct):
    values: dict[str, Content]  # each value is JSON
    conflicts: list[str]
    messages: RedactedJson[list[Message]]


class Ancestor(NamedTuple):
    session: Session
    metadata: SessionMetadata


def load_context(scope: Scope, session: Session) -> SessionContext:
    """The nearest session that set a name wins. The lookup stops at an isolated session."""
    source_ids = []
    for ancestor, metadata in _load_ancestor_chain(scope, session) if scope.shows_text else ():
        source_ids.append(ancestor.pk)
        if metadata.isolated:
            break
    rows = load_rows_by_id(scope, source_ids)
    values: dict[str, tuple[int, str]] = {}
    for pk in reversed(source_ids):
        values |= {name: (pk, value) for name, value in _load_values_at(pk).items()}
    entries = []
    for name, (pk, value) in sorted(values.items()):
        (redacted_value,) = scope.redact_content({name: json.loads(value)}).values()
        entries.append(ContextEntry(name, redacted_value, rows[pk]))
    return SessionContext(entries)


def load_messages(scope: Scope, session: Session) -> list[ChatMessage]:
    return [ChatMessage(CHAT_ROLES[message.role], message.text) for message in _load_history(scope, session)]


def plan_merge(scope: Scope, target: Session, branch: Session) -> MergePlan:
    """Return the messages and values that `branch` added since it diverged from `target`, or was last merged."""
    branch_chain = _load_ancestor_chain(scope, branch)
    merged_at = branch_chain[0].metadata.merges.get(format_session_ref(target.client_ref), 0)
    branch_forked_at = _find_fork_position(branch_chain, target)
    target_forked_at = _find_fork_position(_load_ancestor_chain(scope, target), branch)
    base = _load_values_at(target.pk, branch_forked_at) | _load_values_at(branch.pk, merged_at or target_forked_at)
    theirs, ours = (
        {name: value for name, value in _load_values_at(session.pk).items() if _values_differ(value, base.get(name))}
        for session in (branch, target)
    )
    merged_origins = {message.origin for message in _load_history(scope, target)}
    messages = _load_own_messages(scope, branch.pk, MAX_POSITION)
    return MergePlan(
        values=theirs,
        conflicts=sorted(name for name in theirs.keys() & ours if _values_differ(theirs[name], ours[name])),
        messages=[message for message in messages if message.origin not in merged_origins],
    )


def _find_fork_position(chain: list[Ancestor], parent: Session) -> int:
    return next((metadata.opened_at for session, metadata in chain if session.parent_id == parent.pk), 0)


def _load_ancestor_chain(scope: Scope, session: Session) -> list[Ancestor]:
    """Return `session`, then its ancestors up to the visible root."""
    ids = scope.get_ancestor_ids(session)
    sessions = scope.get_sessions().in_bulk(ids)
    chain = [sessions[pk] for pk in reversed(ids) if pk in sessions]
    blobs = dict(StoredMetadata.objects.filter(uid__in=[member.uid for member in chain]).values_list("uid", "data"))
    return [Ancestor(member, load_metadata(blobs.get(member.uid))) for member in chain]


def _load_values_at(session_id: int, position: int = MAX_POSITION) -> dict[str, str]:
    """Return the session's own values at `position`, each as JSON."""
    rows = ContextValue.objects.filter(session_id=session_id, position__lte=position).order_by("position")
    return dict(rows.values_list("name", "value"))


def _values_differ(value: str, other: str | None) -> bool:
    return other is None or len({json.dumps(json.loads(encoded), sort_keys=True) for encoded in (value, other)}) > 1


def _load_history(scope: Scope, session: Session) -> list[Message]:
    """A fork stores no copy: its history is its parent's up to the fork position, followed by its own."""
    history: list[Message] = []
    until = MAX_POSITION
    for ancestor, metadata in _load_ancestor_chain(scope, session):
        history[:0] = _load_own_messages(scope, ancestor.pk, until)
        if ancestor.relation != "fork":
            break
        until = min(until, metadata.opened_at)
    return history


def _load_own_messages(scope: Scope, session_id: int, until: int) -> list[Message]:
    events = scope.filter_visible_events(
        Event.objects.filter(session_id=session_id, position__lt=until, role__in=CHAT_ROLES)
    )
    messages = []
    for entry in iter_full_entries(scope, events):
        origin, role, *_ = entry.name.split("__") if entry.name.endswith("__Merged") else (entry.id, entry.role)
        messages.append(Message(origin, role, str(entry.content)))
    return messages

"""Isolating senders. Trace, session, conversation and call ids are not secrets, so each is qualified by sender."""

from hashlib import blake2b
from typing import NamedTuple

from msgspec.structs import replace

from sessions.core.ids import compute_session_uid
from sessions.core.records import SessionRef
from sessions.sources.otlp.recording import get_root_session
from sessions.sources.otlp.spans import HARNESS, Span, decode_span
from sessions.store.db import sql

MAX_CALL_ID_CHARACTERS = 200  # the limit of `SpawnCall.call_id`


class Sender(NamedTuple):
    person: str
    owner_key: str  # as in `Namespace.owner_key`
    is_owner: bool  # it may write to the sessions of this installation's own transcripts


def qualify_ids(spans: list[Span], sender: Sender, namespace: str) -> None:
    """Rewrite the ids in `spans`, so that they cannot equal those of another sender, a push or a transcript."""
    digest = blake2b(b"" if sender.is_owner else sender.owner_key.encode(), digest_size=8).hexdigest()
    legacy_traces = _load_legacy_traces({span.trace for span in spans}, sender.owner_key)
    roots = {root for span in spans if (root := _get_unqualified_root(span))}.union(*legacy_traces.values())
    writable_roots = roots if sender.is_owner else _select_legacy_roots(roots, sender.owner_key, namespace)
    # A span joins the session of its ancestor, so every session that a trace names must be writable.
    writable_traces = {trace for trace, trace_roots in legacy_traces.items() if trace_roots <= writable_roots}
    for span in spans:
        if span.trace not in writable_traces:
            span.trace = f"{span.trace}.{digest}"
        if span.session and span.session.harness == HARNESS:
            span.session = SessionRef(HARNESS, span.key)
        elif span.session and _get_unqualified_root(span) not in writable_roots:
            span.session = replace(span.session, id_scope=digest)
        span.conversation = span.conversation and f"{span.conversation}.{digest}"
        span.is_foreign = not sender.is_owner
        if span.is_foreign and span.call_id:  # of sessions that share a call's key, only one is billed
            span.call_id = f"{digest} {span.call_id}"[:MAX_CALL_ID_CHARACTERS]


def _get_unqualified_root(span: Span) -> SessionRef | None:
    session = span.session
    return get_root_session(session) if session and session.harness != HARNESS and not session.id_scope else None


def _load_legacy_traces(trace_ids: set[str], owner_key: str) -> dict[str, set[SessionRef]]:
    """Return the traces that version 0.1 stored for `owner_key`, each with the client sessions that it names."""
    traces: dict[str, set[SessionRef]] = {}
    query = "SELECT DISTINCT trace, owner_key FROM htmlgraph_tracespan WHERE trace IN ({})"
    for trace, trace_owner_key in sql.execute_in(query, trace_ids):
        if trace_owner_key == owner_key:
            rows = sql.execute("SELECT data FROM htmlgraph_tracespan WHERE trace = %s", trace)
            traces[trace] = {root for (data,) in rows if (root := _get_unqualified_root(decode_span(data)))}
    return traces


def _select_legacy_roots(roots: set[SessionRef], owner_key: str, namespace: str) -> set[SessionRef]:
    """Return the `roots` that version 0.1 built from the spans of `owner_key` alone, and that have no transcript."""
    by_uid = {compute_session_uid(namespace, root): root for root in roots}
    query = "SELECT DISTINCT session_uid, owner_key FROM htmlgraph_tracespan WHERE provisional AND session_uid IN ({})"
    rows = sql.execute_in(query, by_uid)
    return {by_uid[uid] for uid, _ in rows} - {by_uid[uid] for uid, row_owner_key in rows if row_owner_key != owner_key}

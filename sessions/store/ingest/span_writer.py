"""Writing the records of stored spans whose session is known. Call it in a transaction, under the import lock."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from sessions.core.clock import get_epoch_ms
from sessions.core.records import SessionRef
from sessions.models import Session, TraceSpan
from sessions.sources.otlp import recording
from sessions.sources.otlp.batch import unpack_content
from sessions.sources.otlp.spans import HARNESS, Content, Span, decode_span
from sessions.sources.otlp.trace import Trace
from sessions.store.db import sql
from sessions.store.derive import loader, staleness
from sessions.store.ingest.batch import RowBatch, SpawnCallRow
from sessions.store.ingest.context import ImportContext
from sessions.store.ingest.span_conversations import find_waiting_traces, join_conversations
from sessions.store.ingest.span_superseding import Claim, Transcript, find_transcripts

# These bound memory: the spans of the traces that are loaded together, and the content that is written together.
SPANS_PER_LOAD = 5000
CONTENT_BYTES_PER_WRITE = 2**19


class SpanRow(NamedTuple):
    id: int
    span: Span
    awaiting_parent: bool
    provisional: bool
    person: str
    owner_key: str


def count_stored_spans(trace_ids: Iterable[str]) -> dict[str, int]:
    query = "SELECT trace, COUNT(*) FROM htmlgraph_tracespan WHERE trace IN ({}) GROUP BY trace"
    return dict(sql.execute_in(query, trace_ids))


def write_traces(context: ImportContext, trace_ids: Iterable[str], *, wait_for_parents: bool) -> None:
    span_writer = SpanWriter(context, wait_for_parents)
    span_writer.write_traces(trace_ids)
    if wait_for_parents:  # other traces may have been deferred until these were written
        span_writer.write_traces(find_waiting_traces(span_writer.resolved_conversations))
    span_writer.write_references()


def _group_by_size[Item](sized_items: Iterable[tuple[Item, int]], limit: int) -> Iterator[list[Item]]:
    """Yield runs of items whose sizes add up to at most `limit`, or a single larger item."""
    group: list[Item] = []
    total = 0
    for item, size in sized_items:
        if group and total + size > limit:
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    if group:
        yield group


class SpanWriter:
    def __init__(self, context: ImportContext, wait_for_parents: bool) -> None:
        self._context, self._wait_for_parents = context, wait_for_parents
        self._batch = RowBatch(context.namespace)
        self._transcripts: dict[Claim, Transcript] = {}
        self._parents: dict[SessionRef, SessionRef] = {}
        self._usernames: dict[str, str] = {}
        self._spawn_calls: list[SpawnCallRow] = []
        self._repeated_calls: list[tuple[int, str]] = []
        self.resolved_conversations: set[str] = set()

    def write_traces(self, trace_ids: Iterable[str]) -> None:
        for group in _group_by_size(count_stored_spans(trace_ids).items(), SPANS_PER_LOAD):
            self._write_group(group)

    def _write_group(self, trace_ids: list[str]) -> None:
        rows_by_trace: dict[str, list[SpanRow]] = defaultdict(list)
        for trace_id, pk, data, *columns in sql.execute_in(
            "SELECT trace, id, data, awaiting_parent, provisional, person, owner_key FROM htmlgraph_tracespan"
            " WHERE trace IN ({}) ORDER BY id",
            trace_ids,
        ):
            rows_by_trace[trace_id].append(SpanRow(pk, decode_span(data), *columns))
        traces = {trace_id: Trace(row.span for row in rows) for trace_id, rows in rows_by_trace.items()}
        for deferred_id in join_conversations(traces.values(), wait_for_parents=self._wait_for_parents):
            del rows_by_trace[deferred_id]
        rows = [row for trace_rows in rows_by_trace.values() for row in trace_rows]
        claims = {Claim(traces[row.span.trace].get_session(row.span), row.owner_key) for row in rows}
        self._transcripts = find_transcripts(self._context, claims)
        for claim in claims - self._transcripts.keys():
            self._batch.add_records(list(recording.confine_to_id_scope(claim.session)))
        # Lineage comes first, since the writer drops the rows of a session whose parent is deleted or excluded.
        for row in rows:
            self._add_lineage(traces[row.span.trace], row)
            self._correct_usage(traces[row.span.trace], row.span)
        ready = [
            (row, row.span.content_size)
            for row in rows
            if row.awaiting_parent
            and (traces[row.span.trace].get_session_span(row.span) or not self._is_waiting(traces, row.span))
        ]
        for index, group in enumerate(_group_by_size(ready, CONTENT_BYTES_PER_WRITE)):
            if index:
                self._flush_batch()
            self._add_rows(traces, group)
        self._flush_batch()

    def write_references(self) -> None:
        """Write what refers to sessions, now that they exist."""
        present = loader.get_ids_by_uid({row.uid for row in self._spawn_calls})
        self._batch.add_records(list(recording.limit_depth(self._parents)))
        self._batch.spawn_calls = [row for row in self._spawn_calls if row.uid in present]
        if self._batch.metadata or self._batch.spawn_calls:
            self._context.write_batches([self._batch])
        ids = loader.get_ids_by_uid({*self._usernames, *(uid for _, uid in self._repeated_calls)})
        sql.update_rows(
            Session, ("person",), [(person, ids[uid]) for uid, person in self._usernames.items() if uid in ids]
        )
        query = 'DELETE FROM htmlgraph_modelcall WHERE "key" = %s AND session_id = %s RETURNING session_id'
        staleness.invalidate_sessions(
            [ids[uid] for key, uid in self._repeated_calls if uid in ids and sql.execute(query, key, ids[uid])]
        )

    def _is_waiting(self, traces: dict[str, Trace], span: Span) -> bool:
        return self._wait_for_parents and not traces[span.trace].is_rooted(span)

    def _correct_usage(self, trace: Trace, span: Span) -> None:
        """Remove or reprice the model call of `span`, if spans that arrived after it report the same usage."""
        session = trace.get_session(span)
        may_have_call = span.tokens or (span.has_partial_usage and span.is_written and session.harness == HARNESS)
        if may_have_call and not recording.is_usage_counted(trace, span):
            key = self._batch.hash_key(session.harness, recording.get_call_key(span))
            self._repeated_calls.append((key, self._batch.register_session(session)))
        elif span.id in trace.inclusive_cost_ids and span.is_written:
            content = Content(model=span.priced_model or "")
            self._batch.add_records(list(recording.build_usage_records(trace, span, content)))

    def _add_lineage(self, trace: Trace, row: SpanRow) -> None:
        span, session = row.span, trace.get_session(row.span)
        parent, _ = trace.get_origin(span)
        if not parent or Claim(session, row.owner_key) in self._transcripts:
            return
        if not (parent.id_scope and Claim(parent, row.owner_key) in self._transcripts):
            self._parents[session] = parent
            self._batch.add_records(list(recording.build_lineage_records(trace, span)))

    def _add_rows(self, traces: dict[str, Trace], rows: list[SpanRow]) -> None:
        query = "SELECT id, content FROM htmlgraph_tracespan WHERE id IN ({})"
        stored = dict(sql.execute_in(query, (row.id for row in rows if row.span.content_size)))
        changes = []
        for row in rows:
            span, trace = row.span, traces[row.span.trace]
            session = trace.get_session(span)
            content = unpack_content(stored.pop(row.id)) if row.id in stored else span.content
            has_events = content is not None and self._add_content(trace, row, content)
            is_provisional = bool(row.provisional) or (has_events and session.harness != HARNESS)
            span.content, span.content_size = None, 0
            data, uid = msgspec.msgpack.encode(span), self._batch.register_session(session)
            if span.conversation and trace.is_rooted(span):
                self.resolved_conversations.add(span.conversation)
            changes.append((data, b"", uid, self._is_waiting(traces, span), is_provisional, row.id))
        sql.update_rows(TraceSpan, ("data", "content", "session_uid", "awaiting_parent", "provisional"), changes)

    def _add_content(self, trace: Trace, row: SpanRow, content: Content) -> bool:
        """Return whether events were added, which is the case unless a transcript supersedes them."""
        session = trace.get_session(row.span)
        transcript = self._transcripts.get(Claim(session, row.owner_key))
        # A transcript omits side calls, so the owner's spans add them. Other calls have the same key in both.
        if not transcript or (transcript.is_local and row.span.supplements_transcript):
            self._batch.add_records(list(recording.build_usage_records(trace, row.span, content)))
        if not transcript:
            self._batch.add_records(list(recording.build_activity_records(trace, row.span, content, get_epoch_ms())))
            self._usernames[self._batch.register_session(session)] = row.person
        return not transcript

    def _flush_batch(self) -> None:
        batch, self._batch = self._batch, RowBatch(self._context.namespace)
        self._spawn_calls += batch.spawn_calls
        batch.spawn_calls = []
        self._context.write_batches([batch])

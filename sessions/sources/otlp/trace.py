"""The structure of one trace, from the spans received so far."""

from collections.abc import Iterable

from sessions.core.records import SessionRef
from sessions.sources.otlp.forest import sort_top_down
from sessions.sources.otlp.spans import HARNESS, Span


class Trace:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = {span.id: span for span in sorted(spans, key=lambda span: (span.start, span.id))}
        self._tops: dict[str | None, Span] = {}
        self._session_spans: dict[str | None, Span | None] = {None: None}
        self._origins: dict[str, tuple[SessionRef, Span | None]] = {}
        links = list(sort_top_down({span.id: span.parent for span in self.spans.values()}))
        self._index_ancestors(links)
        self.duplicate_usage_ids = self._find_repeated_usage(links)  # their usage repeats their descendants'
        self.unknown_usage_ids = self._find_unknown_usage(links)  # they report none, and no other span does for them
        self.inclusive_cost_ids = self._find_inclusive_costs(links)
        self.conversation_sessions = {
            self.get_own_session(span): span.conversation_session
            for span in self.spans.values()
            if span.conversation_session
        }
        self.delegating_tool_ids = {tool.id for _, tool in self._origins.values() if tool}
        self.failed_attempts = {span.parent for span in self.spans.values() if span.kind == "attempt" and span.failed}
        models = [span for span in self.spans.values() if span.kind == "model"]
        self.first_prompts = {self.get_own_session(span): span for span in reversed(models) if span.has_input}
        self.sessions_with_replies = {self.get_own_session(span) for span in models if span.has_output}

    def get_top(self, span: Span) -> Span:
        """Return its highest known ancestor, or the span itself."""
        return self._tops[span.id]

    def is_rooted(self, span: Span) -> bool:
        return not self.get_top(span).parent

    def get_session_span(self, span: Span) -> Span | None:
        """Return the nearest span, from `span` upward, that names a session."""
        return self._session_spans[span.id]

    def join_session(self, span: Span, session: SessionRef) -> None:
        """Make `session` replace the own session of `span`, for all the spans that share it."""
        span.conversation_session = self.conversation_sessions[self.get_own_session(span)] = session

    def get_session(self, span: Span) -> SessionRef:
        own_session = self.get_own_session(span)
        return self.conversation_sessions.get(own_session, own_session)

    def get_own_session(self, span: Span) -> SessionRef:
        """A span outside any agent belongs to a session named after its highest known ancestor."""
        if (session_span := self.get_session_span(span)) and session_span.session:
            return session_span.session
        top = self.get_top(span)
        return SessionRef(HARNESS, f"{span.trace}-{top.parent or top.id}")

    def get_origin(self, span: Span) -> tuple[SessionRef | None, Span | None]:
        """Return the session that started the session of `span`, and the tool span that did so."""
        # A conversation stays top-level, even if an ancestor of one turn arrives after the timeout.
        if span.id not in self._origins or self.get_session(span) != self.get_own_session(span):
            return None, None
        parent, tool = self._origins[span.id]
        parent = self.conversation_sessions.get(parent, parent)
        return (None, None) if parent == span.session else (parent, tool)

    def _index_ancestors(self, links: list[tuple[str, str | None]]) -> None:
        nearest_tools: dict[str | None, Span | None] = {None: None}  # within the same session
        for span_id, parent_id in links:
            span, session_span, tool = self.spans[span_id], self._session_spans[parent_id], nearest_tools[parent_id]
            self._tops[span_id] = self._tops.get(parent_id, span)
            self._session_spans[span_id] = span if span.session else session_span
            nearest_tools[span_id] = span if span.kind == "tool" else None if span.session else tool
            if span.session and session_span and session_span.session:
                if session_span.session != span.session:
                    self._origins[span_id] = session_span.session, tool
                elif session_span.id in self._origins:
                    self._origins[span_id] = self._origins[session_span.id]

    def _find_repeated_usage(self, links: list[tuple[str, str | None]]) -> set[str]:
        """An agent sums its models' usage, and two instrumentations of one client nest two model spans."""
        above_usage: set[str | None] = set()  # with no agent in between
        directly_above_usage: set[str | None] = set()  # with no tool in between either
        duplicate_usage_ids = set()
        for span_id, parent_id in reversed(links):
            span = self.spans[span_id]
            if span.kind == "agent":
                is_duplicate = span_id in above_usage
                enclosing = self._session_spans[parent_id]
                if is_duplicate and enclosing and enclosing.session == span.session:
                    above_usage.add(parent_id)  # two instrumentations describe one run
            else:
                is_duplicate = span.kind != "tool" and span_id in directly_above_usage
                has_usage = span.kind == "model" and bool(span.tokens)
                if has_usage or span_id in above_usage:
                    above_usage.add(parent_id)
                if has_usage or is_duplicate:
                    directly_above_usage.add(parent_id)
            if is_duplicate and span.tokens:
                duplicate_usage_ids.add(span_id)
        return duplicate_usage_ids

    def _find_unknown_usage(self, links: list[tuple[str, str | None]]) -> set[str]:
        unreported_ids = {span.id for span in self.spans.values() if span.has_partial_usage and not span.tokens}
        if not unreported_ids:
            return unreported_ids
        below_usage: set[str | None] = set()  # within the same agent
        for span_id, parent_id in links:
            span = self.spans[span_id]
            if span.tokens or (span.kind != "agent" and parent_id in below_usage):
                below_usage.add(span_id)
        above_model: set[str | None] = set()  # with no agent in between
        for span_id, parent_id in reversed(links):
            kind = self.spans[span_id].kind
            if kind == "model" or (kind != "agent" and span_id in above_model):
                above_model.add(parent_id)
        return unreported_ids - below_usage - above_model

    def _find_inclusive_costs(self, links: list[tuple[str, str | None]]) -> set[str]:
        """An agent's reported cost covers its subagents, so it cannot be used if they report usage of their own."""
        above_usage: set[str | None] = set()
        for span_id, parent_id in reversed(links):
            if self.spans[span_id].tokens or span_id in above_usage:
                above_usage.add(parent_id)
        return {span.id for span in self.spans.values() if span.priced_model is not None and span.id in above_usage}

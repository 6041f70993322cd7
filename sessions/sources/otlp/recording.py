"""Converting a span to records, once its position in the trace is known."""

from collections.abc import Iterator

from sessions.core.records import (
    Event,
    EventKind,
    MetadataUpdate,
    ModelCall,
    ParentLink,
    Record,
    Role,
    SessionMetadata,
    SessionRef,
    SpawnCall,
    State,
    ToolResult,
)
from sessions.sources.clients.claude_code.tools import TOOLS
from sessions.sources.fields import get_first_string
from sessions.sources.otlp.forest import sort_top_down
from sessions.sources.otlp.limits import MAX_SESSION_DEPTH
from sessions.sources.otlp.spans import HARNESS, Content, Span
from sessions.sources.otlp.trace import Trace
from sessions.sources.otlp.usage import ZERO_TOKEN_COUNTS
from sessions.sources.priority import Priority
from sessions.sources.tool_calls import GENERIC_TOOL

EVIDENCE = "its span is below that session's in the trace"


def get_call_key(span: Span) -> str:
    return span.call_id or span.key


def get_event_keys(span: Span) -> tuple[str, str, str]:
    """Return the keys of the span's start, output and end events."""
    return span.key, f"{span.key} output", f"{span.key} end"


def get_prompt_key(session: SessionRef) -> str:
    """Return the key of the prompt event that is taken from the session's first model call."""
    return f"{session.id_scope} {session.native_id} prompt".lstrip()


def is_usage_counted(trace: Trace, span: Span) -> bool:
    return span.id not in trace.duplicate_usage_ids if span.tokens else span.id in trace.unknown_usage_ids


def build_usage_records(trace: Trace, span: Span, content: Content) -> Iterator[Record]:
    if is_usage_counted(trace, span):
        call_identity = trace.get_session(span), get_call_key(span), span.start, span.start // 1000
        tokens, is_final = span.tokens or ZERO_TOKEN_COUNTS, not span.has_partial_usage
        cost = 0 if span.id in trace.inclusive_cost_ids else content.cost
        yield ModelCall(*call_identity, content.model, content.tier, *tokens, is_final, cost)


def get_root_session(session: SessionRef) -> SessionRef:
    """Return the top-level session of the process that `session` runs in."""
    return SessionRef(session.harness, session.root_native_id or session.native_id, id_scope=session.id_scope)


def _get_spawn_scope(session: SessionRef) -> str:
    """Spawn calls are matched by this string alone, so it includes `id_scope`."""
    return f"{session.id_scope} {session.root_native_id}".lstrip()


def _build_parent(session: SessionRef, parent: SessionRef) -> ParentLink:
    is_separate_process = session.harness != HARNESS and not session.root_native_id
    return ParentLink(parent, "spawned" if is_separate_process else "subagent", EVIDENCE)


def confine_to_id_scope(session: SessionRef) -> Iterator[Record]:
    """Override a subagent's default parent and spawn scope, which the store derives without `id_scope`."""
    if session.root_native_id and session.id_scope:
        parent = ParentLink(get_root_session(session), "subagent", "its spans name that session")
        yield MetadataUpdate(
            session, Priority.SPAN - 1, SessionMetadata(parent=parent, scope=_get_spawn_scope(session))
        )


def build_lineage_records(trace: Trace, span: Span) -> Iterator[Record]:
    parent, tool = trace.get_origin(span)
    if not (parent and span.session):
        return
    metadata = SessionMetadata(parent=(link := _build_parent(span.session, parent)))
    if tool and link.relation == "subagent":
        metadata.scope, metadata.call_id = _get_spawn_scope(span.session) or span.trace, get_call_key(tool)
        yield SpawnCall(parent, tool.key, tool.start, tool.start // 1000, metadata.scope, metadata.call_id)
    yield MetadataUpdate(span.session, Priority.SPAN, metadata)


def limit_depth(parents: dict[SessionRef, SessionRef]) -> Iterator[Record]:
    """Reattach sessions deeper than `MAX_SESSION_DEPTH`, since a tree's paths take space quadratic in its depth."""
    depths: dict[SessionRef | None, int] = {None: 0}
    capped_parents: dict[SessionRef | None, SessionRef] = {}
    for session, parent in sort_top_down(parents):
        depths[session] = depths[parent] + 1
        if depths[session] <= MAX_SESSION_DEPTH:
            capped_parents[session] = parents[session]
        else:
            capped_parents[session] = capped_parents[parent]
            # A matching spawn call would override the parent, so `call_id` is set to a value that none has.
            yield MetadataUpdate(
                session,
                Priority.SPAN,
                SessionMetadata(parent=_build_parent(session, capped_parents[parent]), call_id="-"),
            )


def build_activity_records(trace: Trace, span: Span, content: Content, now: int) -> Iterator[Record]:
    session, session_span = trace.get_session(span), trace.get_session_span(span)
    written_at = min(span.end // 1000, now)
    yield MetadataUpdate(session, written_at, SessionMetadata(written_at=written_at))
    yield MetadataUpdate(
        session, Priority.SPAN + (span.kind == "agent"), SessionMetadata(project=content.project, parent_resolved=True)
    )
    if span.kind == "agent":
        yield from _build_agent_records(trace, span, session, content)
        return
    # Work that outlasts its agent must not open the session again.
    state: State | None = (
        None if session_span and session_span.kind == "agent" and span.end > session_span.end else content.state
    )
    if span.kind == "tool":
        yield from _build_tool_records(trace, span, session, content, state)
    else:
        yield from _build_model_records(trace, span, session, content, state)
    if not session_span:
        top = trace.get_top(span)
        final_state: State = "interrupted" if top.parent else "failed" if top.failed else "completed"
        yield _build_event(session, get_event_keys(top)[2], top.end + 2, "Marker", "", "", final_state)


def _build_event(
    session: SessionRef, key: str, position: int, kind: EventKind, role: Role, text: str, state: State | None
) -> Event:
    return Event(session, key, position, position // 1000, kind, role, text, state)


def _build_agent_records(trace: Trace, span: Span, session: SessionRef, content: Content) -> Iterator[Record]:
    start, output, end = get_event_keys(span)
    yield MetadataUpdate(session, Priority.SPAN, SessionMetadata(agent=content.name))
    if content.input:
        yield _build_event(session, start, span.start - 1, "Message", "prompt", str(content.input), "in-progress")
    else:
        yield _build_event(session, start, span.start - 2, "Marker", "", "", "in-progress")
    if content.output and trace.get_own_session(span) not in trace.sessions_with_replies:
        yield _build_event(session, output, span.end + 1, "Message", "reply", content.output, "in-progress")
    if span.failed:
        yield _build_event(session, end, span.end + 2, "Error", "", content.error or "The agent failed", "failed")
    else:
        yield _build_event(session, end, span.end + 2, "Marker", "", "", "completed")


def _build_model_records(
    trace: Trace, span: Span, session: SessionRef, content: Content, state: State | None
) -> Iterator[Record]:
    start, output, _ = get_event_keys(span)
    session_span, own_session = trace.get_session_span(span), trace.get_own_session(span)
    # Each step of a tool loop can be a trace of its own, and repeats the prompt.
    has_prompt = (session_span and session_span.has_input) or (content.is_input_answered and session != own_session)
    if span is trace.first_prompts.get(own_session) and not has_prompt:
        key, position = get_prompt_key(own_session), (session_span or span).start - 1
        yield _build_event(session, key, position, "Message", "prompt", str(content.input), "in-progress")
    if span.id in trace.duplicate_usage_ids:
        return
    if content.reasoning:
        yield _build_event(
            session, start, span.start, "Message", "thinking", content.reasoning, state and "in-progress"
        )
    else:
        yield _build_event(session, start, span.start, "Marker", "", "", state and "in-progress")
    if span.failed:
        yield _build_event(session, output, span.end, "Error", "", content.error or "The model call failed", state)
    elif content.output:
        yield _build_event(session, output, span.end, "Message", "reply", content.output, state)
    else:
        yield _build_event(session, output, span.end, "Marker", "", "", state)


def _build_tool_records(
    trace: Trace, span: Span, session: SessionRef, content: Content, state: State | None
) -> Iterator[Record]:
    spec = TOOLS.specs.get(content.name, GENERIC_TOOL) if span.session else GENERIC_TOOL
    known_role = None if spec.role == "tool" else spec.role
    role: Role = known_role or ("delegation" if span.id in trace.delegating_tool_ids else "tool")
    if role == "shell" and span.is_foreign:
        role = "tool"  # a shell event can become the parent of any local session that starts while it runs
    failed = span.failed or span.id in trace.failed_attempts
    output = "\n".join(filter(None, dict.fromkeys((content.output, content.error if failed else ""))))
    yield Event(session, span.key, span.start, span.start // 1000, "ToolUse", role, content.input, state, content.name)
    yield ToolResult(session, span.key, span.start, span.end // 1000, failed, output)
    if known_role and isinstance(content.input, dict) and (agent := get_first_string(content.input, "subagent_type")):
        task = get_first_string(content.input, "description") or agent
        yield SpawnCall(session, span.key, span.start, span.start // 1000, task=task, agent=agent)

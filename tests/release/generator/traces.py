"""OTLP batches: spans that are stored in the fixture, and the parents that arrive after the upgrade."""

from tests.formats import otlp

SERVICE = {"service.name": "traced"}
ERROR = {"status": {"code": 2, "message": "The lookup timed out"}}


def build_batches(claude_session_id):
    """Return the first batch and the batch of missing parents, as JSON."""
    reply = {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "An answer"}
    tool = otlp.TOOL | {"gen_ai.tool.call.arguments": '{"query": "stock"}', "gen_ai.tool.call.result": "12 left"}
    claude = {"session.id": claude_session_id, "model": "claude-opus-4-6", "input_tokens": 7, "request_id": "request-1"}
    first_spans = [
        otlp.span(2, 1, 1, 3, SERVICE | otlp.chat(100, "A question") | reply),
        otlp.span(3, 1, 4, 20, SERVICE | tool),
        otlp.span(4, 3, 5, 15, SERVICE | otlp.agent("researcher") | {"input.value": "Look it up"}, **ERROR),
        otlp.span(5, 4, 6, 9, SERVICE | otlp.chat(60, "A nested question")),
        otlp.span(9, 1, 21, 22, SERVICE | otlp.TOOL, **ERROR),
        otlp.span(7, 6, 31, 33, claude, "claude_code.llm_request"),
        otlp.span(8, 6, 34, 36, claude | {"tool_name": "Agent", "tool_use_id": "call-1"}, "claude_code.tool"),
    ]
    parent_spans = [
        otlp.span(1, 0, 0, 25, otlp.agent("planner") | {"output.value": "A repeated answer"}),
        otlp.span(6, 0, 30, 40, claude | {"user_prompt": "Trace me"}, "claude_code.interaction"),
    ]
    complete_trace = otlp.run(1, 2, lambda: "A complete trace")
    return otlp.batch(*first_spans, *complete_trace), otlp.batch(*parent_spans, first_spans[0])

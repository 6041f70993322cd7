"""The attributes of the GenAI conventions and OpenInference."""

import json

import pytest

from sessions.core.compression import decompress_bytes
from sessions.models import Event, ModelCall, Session, TraceSpan
from tests.support.otlp_exporter import send_batch
from tests.support.transcripts.otlp import TOOL, build_agent_attributes, build_batch, build_span

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-6.1-terra"}
USAGE = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
LIST_COST = 1_500_000  # nanodollars for `USAGE`, at $1 and $5 per million tokens
SDK_AGENT = {"openinference.span.kind": "AGENT", "llm.model_name": "claude-sonnet-4-6"}
SDK_USAGE = {"llm.token_count.prompt": 1000, "llm.token_count.completion": 100}
in_both_orders = pytest.mark.parametrize("is_reversed", [False, True])


def send_separately(sandbox, spans, is_reversed=False):
    for span in reversed(spans) if is_reversed else spans:
        send_batch(sandbox, span)


def list_messages():
    return list(Event.objects.filter(kind="Message").order_by("position").values_list("role", "preview"))


def get_cost():
    return Session.objects.values_list("cost", "cost_complete").get()


@pytest.mark.parametrize("tool_count", [0, 1])
def test_an_unnamed_root_agent_with_a_prompt_and_usage_is_a_session(sandbox, tool_count):
    attributes = SDK_AGENT | SDK_USAGE | {"input.value": "Count", "output.value": "Nine", "llm.cost.total": "0.042"}
    tools = [build_span(2, 1, 1, 2, TOOL)] * tool_count
    send_separately(sandbox, [*tools, build_span(1, 0, 0, 3, attributes, "ClaudeAgentSDK.query")])
    assert get_cost() == (42_000_000, True)
    assert list_messages() == [("prompt", "Count"), ("reply", "Nine")]


def test_an_unnamed_root_agent_with_no_work_is_not_a_session(sandbox):
    workflow = build_span(1, 0, 0, 3, {"openinference.span.kind": "AGENT"})
    send_batch(sandbox, workflow, build_span(2, 1, 1, 2, build_agent_attributes("lead")))
    assert Session.objects.get().agent == "lead"


@in_both_orders
def test_an_agents_cost_is_not_added_to_its_subagents(sandbox, is_reversed):
    subagent = build_span(2, 1, 1, 2, SDK_AGENT | SDK_USAGE | {"agent.name": "Task"})
    root = build_span(1, 0, 0, 3, SDK_AGENT | SDK_USAGE | {"llm.cost.total": "0.009"})
    send_separately(sandbox, [subagent, root], is_reversed)
    assert list(Session.objects.values_list("cost", flat=True)) == [4_500_000, 4_500_000]


@pytest.mark.parametrize("role", ["assistant", "model"])
@pytest.mark.parametrize("convention", ["genai", "openinference"])
def test_reasoning_is_separate_from_the_reply(sandbox, convention, role):
    parts = [{"type": "reasoning", "content": "Add them"}, {"type": "text", "content": "Nine"}]
    attributes = {"gen_ai.output.messages": json.dumps([{"role": role, "parts": parts}])}
    if convention == "openinference":
        attributes = {"llm.output_messages.0.message.role": role}
        for index, part in enumerate(parts):
            prefix = f"llm.output_messages.0.message.contents.{index}.message_content"
            attributes |= {f"{prefix}.type": part["type"], f"{prefix}.text": part["content"]}
    send_batch(sandbox, build_span(1, 0, 0, 1, CHAT | attributes))
    assert list_messages() == [("thinking", "Add them"), ("reply", "Nine")]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (USAGE, (LIST_COST, True)),
        (USAGE | {"gen_ai.response.service_tier": "default"}, (LIST_COST, True)),
        (USAGE | {"gen_ai.response.service_tier": "ON_DEMAND"}, (LIST_COST, True)),
        (USAGE | {"gen_ai.response.service_tier": "priority"}, (2 * LIST_COST, True)),
        (USAGE | {"gen_ai.response.service_tier": "scale"}, (LIST_COST, False)),
        (USAGE | {"gen_ai.response.cached": "true"}, (0, True)),
        (USAGE | {"gen_ai.operation.name": "realtime_inference"}, (LIST_COST, True)),
        (USAGE | {"gen_ai.usage.audio.input_tokens": 500}, (LIST_COST, False)),
        (USAGE | {"llm.cost.total": "0.5"}, (500_000_000, True)),
        ({"llm.cost.total": "0.5"}, (500_000_000, True)),
        (USAGE | {"llm.cost.total": "NaN"}, (LIST_COST, True)),
        ({}, (0, False)),
    ],
)
def test_the_cost_of_a_model_span(sandbox, attributes, expected):
    send_batch(sandbox, build_span(1, 0, 0, 1, CHAT | attributes))
    assert get_cost() == expected


@pytest.mark.parametrize("value", [{}, {"doubleValue": "NaN"}, {"doubleValue": "Infinity"}, {"intValue": -1}])
def test_an_invalid_count_makes_the_cost_a_lower_bound(sandbox, value):
    span = build_span(1, 0, 0, 1, CHAT | {"gen_ai.usage.output_tokens": 100})
    span["attributes"].append({"key": "gen_ai.usage.input_tokens", "value": value})
    send_batch(sandbox, span)
    assert get_cost() == (500_000, False)


@in_both_orders
@pytest.mark.parametrize("is_usage_on_agent", [False, True])
def test_a_span_without_usage_is_covered_by_one_that_has_it(sandbox, is_usage_on_agent, is_reversed):
    agent = CHAT | {"gen_ai.operation.name": "invoke_agent"}
    attributes = (CHAT, agent | USAGE) if is_usage_on_agent else (CHAT | USAGE, agent)
    send_separately(
        sandbox, [build_span(2, 1, 1, 2, attributes[0]), build_span(1, 0, 0, 3, attributes[1])], is_reversed
    )
    assert (get_cost(), ModelCall.objects.count()) == ((LIST_COST, True), 1)


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "herons",
            "gen_ai.retrieval.documents": '[{"id": "Grey"}, {"id": "Purple"}]',
        },
        {
            "openinference.span.kind": "RETRIEVER",
            "input.value": "herons",
            "retrieval.documents.0.document.content": "Grey",
            "retrieval.documents.1.document.id": "Purple",
        },
    ],
)
def test_a_retrieval_has_its_query_and_documents(sandbox, attributes):
    send_batch(sandbox, build_span(1, 0, 0, 1, attributes))
    event = Event.objects.get(kind="ToolUse")
    output = decompress_bytes(event.output.data).decode()
    assert (event.preview, "Grey" in output, "Purple" in output) == ("herons", True, True)


@in_both_orders
def test_an_agent_sdk_run_and_its_transcript_count_once(sandbox, is_reversed):
    agent = sandbox.create_claude().add_prompt("Count").add_reply("Nine", usage={"output_tokens": 70})
    attributes = SDK_AGENT | SDK_USAGE | {"input.value": "Count", "session.id": agent.id}
    body = build_batch(build_span(1, 0, 0, 3, attributes, "ClaudeAgentSDK.query"))
    token = sandbox.run_command("token", "create", "owner", "--ingest").strip()
    steps = [
        sandbox.import_sessions,
        lambda: sandbox.create_client("anonymous").post(
            "/v1/traces", body, "application/json", headers={"Authorization": f"Bearer {token}"}
        ),
    ]
    for step in reversed(steps) if is_reversed else steps:
        step()
    assert TraceSpan.objects.count() == 1
    assert [(session["harness"], session["tokens"]["output"]) for session in sandbox.list_sessions().values()] == [
        ("claude-code", 70)
    ]


@in_both_orders
def test_an_agent_sdk_total_is_not_added_to_the_clients_own_spans(sandbox, is_reversed):
    session_id = {"session.id": sandbox.recording.generate_uuid()}
    call = session_id | {"model": "claude-sonnet-4-5", "output_tokens": 70}
    spans = [
        build_span(3, 2, 1, 2, call, "claude_code.llm_request"),
        build_span(2, 1, 1, 2, session_id, "claude_code.interaction"),
        build_span(1, 0, 0, 3, SDK_AGENT | SDK_USAGE | session_id, "ClaudeAgentSDK.query"),
    ]
    send_separately(sandbox, spans, is_reversed)
    assert list(Session.objects.values_list("output", flat=True)) == [70]

"""Traces sent to `/v1/traces`."""

import gzip
import json
import random

import pytest
from django.db.models import F

from sessions.core.records import SessionRef
from sessions.models import Event, ModelCall, Session, TraceSpan
from sessions.sources.push_format import PushedEvent, PushedSession
from sessions.store import deletion
from sessions.store.access import tokens
from sessions.store.ingest import pushes
from tests.support.otlp_exporter import AGENT_RUN_SPANS, post_batch, send_batch
from tests.support.sandbox import BASE_TIME
from tests.support.transcripts.otlp import build_chat_attributes, build_span


@pytest.mark.parametrize("seed", range(6))
def test_order_and_retries_change_nothing(sandbox, seed):
    for trace_span in random.Random(seed).sample(AGENT_RUN_SPANS * 2, 2 * len(AGENT_RUN_SPANS)):
        assert send_batch(sandbox, trace_span) == {}
    assert sorted(Session.objects.values_list("address", "agent", "title", "state", "input", "cache_read")) == [
        ("1", "lead", "Plan the heron count", "completed", 90, 10),
        ("1a", "scout", "Look for the heron", "failed", 20, 10),
    ]
    assert Session.objects.get(address="1a").cause_key == Event.objects.get(name="ask").key
    assert sandbox.create_client().get("/s/1a/?tab=details").status_code == 200


def test_an_address_waits_for_the_parent_until_the_trace_times_out(sandbox):
    send_batch(sandbox, *AGENT_RUN_SPANS[:4])
    sandbox.import_sessions()
    assert list(Session.objects.values_list("agent", "address")) == [("scout", None)]
    TraceSpan.objects.update(received_at=F("received_at") - 3_600_000)
    sandbox.import_sessions()
    assert not Session.objects.filter(address=None).exists()
    assert sorted(Session.objects.values_list("state", "input")) == [("failed", 20), ("interrupted", 90)]


def test_a_deleted_run_leaves_no_text_and_does_not_return(sandbox):
    send_batch(sandbox, *AGENT_RUN_SPANS, build_span(9, 8, 1, 2, build_chat_attributes(20, "A stray heron")))
    deletion.delete_sessions(Session.objects.all())
    send_batch(sandbox, *AGENT_RUN_SPANS, build_span(7, 1, 1, 2, build_chat_attributes(20, "A late heron")))
    assert not Session.objects.exists()
    assert not any(b"heron" in bytes(data) for data in TraceSpan.objects.values_list("data", flat=True))


@pytest.mark.parametrize("spans_first", [True, False])
def test_claude_code_spans_and_transcript_are_counted_once(sandbox, spans_first):
    transcript = sandbox.create_claude().add_prompt("Go").add_reply("Done")
    sandbox.flush()
    lines = map(json.loads, sandbox.get_path(transcript).read_text().splitlines())
    message = next(line["message"] for line in lines if line["type"] == "assistant")
    session_attributes = {"session.id": transcript.id}
    call = session_attributes | {"gen_ai.response.id": message["id"], "model": message["model"], "output_tokens": 1}
    if not spans_first:
        sandbox.import_sessions()
    send_batch(sandbox, build_span(2, 1, 0, 1, call, "claude_code.llm_request"))
    send_batch(sandbox, build_span(1, 0, 0, 2, session_attributes | {"user_prompt": "Go"}, "claude_code.interaction"))
    assert Event.objects.filter(role="prompt").count() == 1
    assert list(sandbox.import_sessions()) == [transcript.id]
    assert list(ModelCall.objects.values_list("output", flat=True)) == [message["usage"]["output_tokens"]]
    assert Event.objects.filter(role="prompt").count() == 1


@pytest.mark.parametrize("spans_first", [True, False])
def test_a_pushed_session_supersedes_claude_code_spans(sandbox, spans_first):
    empty_fields = dict.fromkeys(("title", "prompt_title", "agent", "project", "branch", "feature", "version"), "")
    event = PushedEvent("0" * 16, 1, BASE_TIME * 1000, "Message", "prompt", "Go", None, "", "", "", None, False, "")
    pushed = PushedSession(
        SessionRef("claude-code", "run"), "1", None, None, "completed", 0, False, False, 0, **empty_fields
    )
    pushed.events = [event]
    call = build_span(2, 1, 0, 1, {"session.id": "run", "output_tokens": 5}, "claude_code.llm_request")
    steps = [lambda: pushes.import_push("1" * 32, "ci", "token ci", [pushed]), lambda: send_batch(sandbox, call)]
    for step in reversed(steps) if spans_first else steps:
        step()
    sandbox.import_sessions()
    assert list(Session.objects.filter(is_superseded=False).values_list("address", "output")) == [("ci:1", 0)]


def test_invalid_requests_get_otlp_error_responses(sandbox):
    gzip_headers = {"Content-Encoding": "gzip"}
    error_responses = [
        post_batch(sandbox, "{}", "read"),
        post_batch(sandbox, "{}", content_type="text/plain"),
        post_batch(sandbox, '{"resourceSpans": 3}'),
        post_batch(sandbox, gzip.compress(b"{}")[:-4], **gzip_headers),
        post_batch(sandbox, gzip.compress(b" " * 33 * 2**20), **gzip_headers),
        sandbox.create_client("anonymous").post("/v1/traces", "{}", "application/json"),
    ]
    assert [response.status_code for response in error_responses] == [403, 415, 400, 400, 413, 401]
    assert all(response.json()["message"] for response in error_responses)
    assert post_batch(sandbox, b"\xff", content_type="application/x-protobuf").status_code == 400
    assert (
        send_batch(sandbox, AGENT_RUN_SPANS[-1], AGENT_RUN_SPANS[0] | {"spanId": ""})["partialSuccess"]["rejectedSpans"]
        == "1"
    )
    assert Session.objects.get().input == 999


PROGRAM = """
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.models.test import TestModel

headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
provider = TracerProvider()
exporter = OTLPSpanExporter(os.environ["ENDPOINT"], headers=headers, compression=Compression.Gzip)
provider.add_span_processor(SimpleSpanProcessor(exporter))
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
lead, scout = Agent(TestModel(), name="lead"), Agent(TestModel(), name="scout")
results = []

@lead.tool_plain
async def explore() -> str:
    results.append(await scout.run("Look around"))
    return results[0].output

results.append(lead.run_sync("Make a plan"))
provider.shutdown()
print(json.dumps([[result.usage.input_tokens, result.usage.output_tokens] for result in results]))
"""


def test_pydantic_ai_through_the_real_exporter(sandbox):
    endpoint, token = f"{sandbox.start_server()}/v1/traces", tokens.issue_token("sdk", name="ci")
    scout, lead = json.loads(sandbox.run_python(PROGRAM, ENDPOINT=endpoint, TOKEN=token, no_proxy="*").splitlines()[-1])
    assert sorted(Session.objects.values_list("address", "agent", "title", "state", "input", "output")) == [
        ("1", "lead", "Make a plan", "completed", *lead),
        ("1a", "scout", "Look around", "completed", *scout),
    ]

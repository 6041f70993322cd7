"""Traces that share a `gen_ai.conversation.id`."""

import json
import random

import pytest
from django.db.models import F

from sessions.models import Event, Session, TraceSpan
from sessions.store import deletion
from sessions.store.access import tokens
from tests.support.otlp_exporter import send_batch
from tests.support.transcripts.otlp import TOOL, build_agent_attributes, build_batch, build_chat_attributes, build_span


def build_turn(number, *, conversation="talk", has_agent=True, has_subagent=False, **attributes):
    """Return the spans in the order in which they end. The root is a request span with no attributes."""
    start, shared = number * 100, {"gen_ai.conversation.id": conversation} | attributes
    reply = {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": f"A{number}"}
    subagent_spans = [
        build_span(5, 4, start + 4, start + 5, build_agent_attributes("scout") | shared),
        build_span(4, 2, start + 3, start + 6, TOOL),
    ]
    spans = [
        *(subagent_spans if has_subagent else []),
        build_span(3, 2, start + 7, start + 8, build_chat_attributes(110, f"Q{number}") | reply | shared),
        build_span(2, 1, start + 1, start + 9, build_agent_attributes("lead") | shared if has_agent else {}),
        build_span(1, 0, start, start + 10, {}),
    ]
    return [span | {"traceId": f"{number:032x}"} for span in spans]


def list_messages(address="1"):
    messages = Event.objects.filter(session__address=address, kind="Message").order_by("position")
    return list(messages.values_list("preview", flat=True))


def list_sessions():
    return sorted(Session.objects.values_list("address", "input"))


@pytest.mark.parametrize("has_agent", [True, False])
@pytest.mark.parametrize("is_one_batch", [True, False])
def test_each_trace_is_a_turn_of_one_session(sandbox, has_agent, is_one_batch):
    spans = [span for number in (1, 2, 3) for span in build_turn(number, has_agent=has_agent)]
    for batch in [spans] if is_one_batch else [[span] for span in spans]:
        send_batch(sandbox, *batch)
    assert list(Session.objects.values_list("address", "title", "state", "input")) == [("1", "Q1", "completed", 300)]
    assert list_messages() == ["Q1", "A1", "Q2", "A2", "Q3", "A3"]


@pytest.mark.parametrize("seed", range(12))
def test_subagents_with_the_same_id_stay_children_in_any_order(sandbox, seed):
    spans = [span for number in (1, 2, 3) for span in build_turn(number, has_subagent=True)]
    for span in random.Random(seed).sample(spans * 2, 2 * len(spans)):
        send_batch(sandbox, span)
    assert list_sessions() == [("1", 300), ("1a", 999), ("1b", 999), ("1c", 999)]
    assert list_messages() == ["Q1", "A1", "Q2", "A2", "Q3", "A3"]
    assert not Session.objects.filter(agent="scout", cause_key=None).exists()


def test_turns_whose_root_never_arrives_are_joined_after_the_timeout(sandbox):
    send_batch(sandbox, *build_turn(1)[:-1])
    send_batch(sandbox, *build_turn(2)[:-1])
    assert list_sessions() == [(None, 100)]
    TraceSpan.objects.update(received_at=F("received_at") - 3_600_000)
    sandbox.import_sessions()
    assert list_sessions() == [("1", 200)]


def test_other_ids_services_and_senders_stay_separate(sandbox):
    send_batch(sandbox, *build_turn(1))
    send_batch(sandbox, *build_turn(2, conversation="other"))
    send_batch(sandbox, *build_turn(3, **{"service.name": "other"}))
    headers = {"Authorization": f"Bearer {tokens.issue_token('ingest', name='other')}"}
    sandbox.create_client("anonymous").post(
        "/v1/traces", build_batch(*build_turn(4)), "application/json", headers=headers
    )
    assert list_sessions() == [("1", 100), ("2", 100), ("3", 100), ("4", 100)]


def test_a_turn_after_deletion_starts_a_new_session(sandbox):
    send_batch(sandbox, *build_turn(1), *build_turn(2))
    deletion.delete_sessions(Session.objects.all())
    for number in (1, 2, 3, 4):
        send_batch(sandbox, *build_turn(number))
    assert list_sessions() == [("2", 200)]
    assert list_messages("2") == ["Q3", "A3", "Q4", "A4"]


def test_a_tool_loop_of_separate_traces_has_one_prompt(sandbox):
    messages = [{"role": "user", "content": "Q1"}, {"role": "assistant", "parts": []}, {"role": "tool", "parts": []}]
    send_batch(sandbox, *build_turn(1, has_agent=False))
    send_batch(sandbox, *build_turn(2, has_agent=False, **{"gen_ai.input.messages": json.dumps(messages)}))
    assert list_messages() == ["Q1", "A1", "A2"]

"""One sender's spans cannot change a session or a trace that belongs to someone else."""

import json

import msgspec
import pytest
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection

from sessions.core.clock import get_epoch_ms
from sessions.core.records import SessionRef
from sessions.models import Account, Event, Installation, ModelCall, Session, Token, TraceSpan
from sessions.queries.scope.base import get_resolved_sessions
from sessions.sources.push_format import PushedEvent, PushedSession
from sessions.store import deletion
from sessions.store.access import tokens
from sessions.store.ingest import pushes, traces
from sessions.store.ingest.batch import RowBatch
from tests.support.otlp_exporter import AGENT_RUN_SPANS
from tests.support.sandbox import BASE_TIME
from tests.support.transcripts.otlp import build_agent_attributes, build_batch, build_chat_attributes, build_span

in_both_orders = pytest.mark.parametrize("is_reversed", [False, True])
LLM_REQUEST, INTERACTION = "claude_code.llm_request", "claude_code.interaction"


def get_username(name, role=None):
    return "owner" if role == "owner" else name


def issue_token(name, role=None):
    """With a `role`, the token belongs to the account `name`, or to the owner's."""
    account = role and Account.objects.get_or_create(username=get_username(name, role), role=role)[0]
    return tokens.issue_token("ingest", name=name, account=account)


def send_spans(sandbox, token, *spans):
    headers = {"Authorization": f"Bearer {token}"}
    response = sandbox.create_client("anonymous").post(
        "/v1/traces", build_batch(*spans), "application/json", headers=headers
    )
    assert (response.status_code, response.json()) == (200, {})


def push_session(token, native_id):
    empty_fields = dict.fromkeys(("title", "prompt_title", "agent", "project", "branch", "feature", "version"), "")
    pushed = PushedSession(
        SessionRef("claude-code", native_id), "1", None, None, "completed", 0, False, False, 0, **empty_fields
    )
    pushed.events = [
        PushedEvent("0" * 16, 1, BASE_TIME * 1000, "Message", "prompt", "Go", None, "", "", "", None, False, "")
    ]
    pushes.import_push(
        "1" * 32, *pushes.identify_sender(Token.objects.filter_by_secret(token, "ingest").get()), [pushed]
    )


def run_steps(is_reversed, *steps):
    for step in reversed(steps) if is_reversed else steps:
        step()


def build_claude_spans(session_id, output_tokens, response_id="response"):
    """An interaction with a call, a subagent that a tool started, and a subagent with no ancestors."""
    session_attributes = {"session.id": session_id}
    usage = session_attributes | {"model": "claude-sonnet-4-5", "output_tokens": output_tokens}
    return [
        build_span(11, 0, 0, 9, session_attributes | {"user_prompt": "From spans"}, INTERACTION),
        build_span(12, 11, 1, 2, usage | {"gen_ai.response.id": response_id}, LLM_REQUEST),
        build_span(
            13, 11, 2, 5, session_attributes | {"tool_name": "Agent", "tool_use_id": "launch"}, "claude_code.tool"
        ),
        build_span(14, 13, 3, 4, usage | {"agent_id": "first"}, LLM_REQUEST),
        build_span(15, 0, 6, 7, usage | {"agent_id": "second"}, LLM_REQUEST),
    ]


def build_conflicting_spans(session_id, response_id="response"):
    """These also give the session a parent, a child of another kind, and an extra call."""
    interaction, *others = build_claude_spans(session_id, 10**6, response_id)
    return [
        build_span(20, 0, 0, 9, build_agent_attributes("parent")),
        interaction | {"parentSpanId": f"{20:016x}"},
        *others,
        build_span(21, 13, 3, 4, build_agent_attributes("child")),
        build_span(22, 11, 3, 4, build_chat_attributes(10**6, "Extra")),
    ]


def get_summaries(username):
    columns = ("agent", "title", "parent__person", "output", "input", "descendants", "subtree_cost", "state")
    rows = Session.objects.filter(person=username).values_list(*columns, "detail__event_count")
    return sorted(rows, key=repr)


def record_transcript(sandbox):
    transcript = sandbox.create_claude().add_prompt("Go").add_reply("Done")
    sandbox.flush()
    lines = map(json.loads, sandbox.get_path(transcript).read_text().splitlines())
    return transcript, next(line["message"] for line in lines if line["type"] == "assistant")


@in_both_orders
@pytest.mark.parametrize("role", [None, "member", "admin"])
def test_spans_cannot_change_the_owners_transcript(make_sandbox, role, is_reversed):
    reference = make_sandbox()
    record_transcript(reference)
    reference.import_sessions()
    expected = get_summaries("owner")
    sandbox = make_sandbox()
    transcript, message = record_transcript(sandbox)
    spans = build_conflicting_spans(transcript.id, message["id"])
    run_steps(is_reversed, sandbox.import_sessions, lambda: send_spans(sandbox, issue_token("other", role), *spans))
    assert get_summaries("owner") == expected
    assert sandbox.create_client().get(f"/api/sessions/{transcript.id}/").status_code == 200
    assert sorted(get_resolved_sessions().filter(person="other").values_list("agent", "parent")) == [
        ("child", None),
        ("parent", None),
    ]


@in_both_orders
def test_shell_span_cannot_become_the_parent_of_a_transcript(sandbox, is_reversed):
    transcript, _ = record_transcript(sandbox)
    command = {"session.id": "other", "tool_name": "Bash", "full_command": f"claude --session-id {transcript.id}"}
    shell = build_span(1, 0, -60, 60, command, "claude_code.tool")
    run_steps(is_reversed, sandbox.import_sessions, lambda: send_spans(sandbox, issue_token("other"), shell))
    assert Session.objects.get(native_id=transcript.id).parent is None


@in_both_orders
@pytest.mark.parametrize(
    ("first_identity", "second_identity"),
    [(("first", "member"), ("second", "member")), (("first",), ("second",)), (("first", "owner"), ("second",))],
)
def test_senders_that_reuse_ids_stay_separate(make_sandbox, first_identity, second_identity, is_reversed):
    spans = [*AGENT_RUN_SPANS, *build_claude_spans("run", 5)]
    reference = make_sandbox()
    send_spans(reference, issue_token(*first_identity), *spans)
    username = get_username(*first_identity)
    expected = get_summaries(username)
    sandbox = make_sandbox()
    conflicting_spans = [
        build_span(1, 9, 0, 1, build_agent_attributes("taken")),
        build_span(30, 4, 0, 1, build_chat_attributes(500, "x")),
        *build_conflicting_spans("run"),
    ]
    run_steps(
        is_reversed,
        lambda: send_spans(sandbox, issue_token(*first_identity), *spans),
        lambda: send_spans(sandbox, issue_token(*second_identity), *conflicting_spans),
    )
    assert get_summaries(username) == expected
    assert len(expected) == 5
    assert not ModelCall.objects.filter(inherited=True).exists()


def test_an_account_and_a_token_with_the_same_name_stay_separate(sandbox):
    send_spans(sandbox, issue_token("ci"), AGENT_RUN_SPANS[-1])
    send_spans(
        sandbox, issue_token("ci", "member"), AGENT_RUN_SPANS[1] | {"parentSpanId": AGENT_RUN_SPANS[-1]["spanId"]}
    )
    assert list(Session.objects.values_list("parent", flat=True)) == [None, None]


@in_both_orders
@pytest.mark.parametrize("role", [None, "member", "owner"])
def test_another_users_push_and_spans_stay_separate(sandbox, role, is_reversed):
    run_steps(
        is_reversed,
        lambda: push_session(issue_token("pusher", "member"), "run"),
        lambda: send_spans(sandbox, issue_token("sender", role), *build_claude_spans("run", 5)),
    )
    assert list(Session.objects.filter(person="pusher").values_list("output", "descendants")) == [(0, 0)]
    sent = Session.objects.filter(person=get_username("sender", role))
    assert list(sent.values_list("output", flat=True)) == [5, 5, 5]


@in_both_orders
@pytest.mark.parametrize("role", [None, "member"])
def test_a_users_push_supersedes_their_own_spans(sandbox, role, is_reversed):
    run_steps(
        is_reversed,
        lambda: push_session(issue_token("sender", role), "run"),
        lambda: send_spans(sandbox, issue_token("sender", role), *build_claude_spans("run", 5)),
    )
    assert list(get_resolved_sessions().values_list("address", "person", "output")) == [("sender:1", "sender", 0)]


@in_both_orders
@pytest.mark.parametrize(("identity", "side_call_count"), [(("laptop", "owner"), 1), (("owner",), 1), (("laptop",), 0)])
def test_only_the_owners_token_adds_side_calls_to_a_transcript(sandbox, identity, side_call_count, is_reversed):
    transcript, message = record_transcript(sandbox)
    spans = build_claude_spans(transcript.id, 1, message["id"])[:2]
    spans.append(build_span(16, 11, 3, 4, {"session.id": transcript.id, "output_tokens": 7}, LLM_REQUEST))
    run_steps(is_reversed, sandbox.import_sessions, lambda: send_spans(sandbox, issue_token(*identity), *spans))
    expected_output = message["usage"]["output_tokens"] + 7 * side_call_count
    assert list(get_resolved_sessions().values_list("address", "person", "output")) == [("1", "owner", expected_output)]
    assert list(Event.objects.filter(role="prompt").values_list("preview", flat=True)) == ["Go"]


def test_a_transcript_keeps_the_address_and_title_of_its_spans(sandbox):
    transcript, _ = record_transcript(sandbox)
    send_spans(sandbox, issue_token("laptop"), *build_claude_spans(transcript.id, 1))
    assert sandbox.create_client().post("/s/1/rename/", {"title": "Renamed"}).status_code == 302
    sandbox.import_sessions()
    assert list(get_resolved_sessions().values_list("address", "custom_title")) == [("1", "Renamed")]


@pytest.mark.parametrize("is_deleted", [True, False])
def test_spans_do_not_restore_a_deleted_or_excluded_transcript(sandbox, is_deleted):
    transcript, _ = record_transcript(sandbox)
    if not is_deleted:
        (sandbox.data / "config.toml").write_text('exclude_projects = ["*"]')
    sandbox.import_sessions()
    deletion.delete_sessions(Session.objects.all())
    send_spans(sandbox, issue_token("laptop"), *build_claude_spans(transcript.id, 1))
    assert not Session.objects.exists()


def insert_legacy_span(number, parent, kind, username, **fields):
    """Store a span that awaits its parent, with the columns and the MessagePack layout of version 0.1."""
    ids = {"trace": "ab" * 16, "id": f"{number:016x}", "parent": f"{parent:016x}"}
    data = msgspec.msgpack.encode(
        ids | {"kind": kind, "start": BASE_TIME * 10**6, "end": BASE_TIME * 10**6 + 9} | fields
    )
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO htmlgraph_tracespan (trace, span, data, person, received_at, unplaced)"
            " VALUES (%s, %s, %s, %s, %s, %s)",
            (ids["trace"], ids["id"], data, username, get_epoch_ms(), True),
        )


@pytest.mark.parametrize("role", [None, "member", "owner"])
def test_a_waiting_span_of_version_0_1_resolves_for_its_sender_only(sandbox, role):
    token = issue_token("sender", role)
    call_command(migrate.Command(), "htmlgraph", "0002", verbosity=0)
    content = {"model": "gpt-4.1", "input": "Stored earlier"}
    insert_legacy_span(2, 1, "model", "sender", tokens=[30, 4, 0, 0, 0], has_input=True, content=content)
    sandbox.run_command("migrate")
    send_spans(sandbox, issue_token("other"), build_span(1, 0, 0, 8, build_agent_attributes("other")))
    send_spans(
        sandbox,
        token,
        build_span(2, 1, 0, 1, build_chat_attributes(40, "Sent again")),
        build_span(1, 0, 0, 8, build_agent_attributes("lead")),
    )
    session = Session.objects.get(agent="lead")
    assert (session.person, session.title, session.input) == (get_username("sender", role), "Stored earlier", 30)
    assert session.native_id == f"{'ab' * 16}-{1:016x}"


def test_a_claude_code_session_of_version_0_1_continues_until_its_transcript_arrives(sandbox):
    transcript, message = record_transcript(sandbox)
    token, ref = issue_token("laptop"), SessionRef("claude-code", transcript.id)
    call_command(migrate.Command(), "htmlgraph", "0002", verbosity=0)
    insert_legacy_span(2, 1, "model", "laptop", session=ref, tokens=[0, 4, 0, 0, 0], content={"model": "gpt-4.1"})
    sandbox.run_command("migrate")
    session_attributes = {"session.id": transcript.id}
    call = session_attributes | {"gen_ai.response.id": message["id"], "output_tokens": 1}
    TraceSpan.objects.update(received_at=0)
    traces.import_spans([], traces.identify_sender(Token.objects.filter_by_secret(token, "ingest").get()))
    send_spans(
        sandbox,
        token,
        build_span(1, 0, 0, 8, session_attributes, INTERACTION),
        build_span(3, 1, 1, 2, call, LLM_REQUEST),
    )
    uid = RowBatch(Installation.objects.get().namespace.hex).register_session(ref)
    assert list(Session.objects.values_list("uid", "state", "output")) == [(uid, "completed", 5)]
    sandbox.import_sessions()
    assert Session.objects.get().output == 4 + message["usage"]["output_tokens"]
    expected = get_summaries("owner")
    send_spans(
        sandbox,
        token,
        build_span(4, 1, 1, 2, build_chat_attributes(10**6, "Extra")),
        build_span(5, 1, 1, 2, build_agent_attributes("child")),
    )
    assert get_summaries("owner") == expected

import json

import pytest

from sessions.sources.base import Cursor
from sessions.sources.registry import SOURCES
from tests.support.sandbox import get_parent_link
from tests.support.transcripts.amp import (
    NEWER_ID,
    OLDER_ID,
    build_prompt,
    build_response,
    build_thread,
    build_tool_call,
    build_tool_result,
    to_epoch_ms,
)
from tests.support.unknown_inputs import get_unknown_counts


def write_thread(sandbox, *messages, name=OLDER_ID, **fields):
    sandbox.write_file(f".local/share/amp/threads/{name}.json", build_thread(*messages, name=name, **fields))


def list_events(sandbox, session):
    return sandbox.create_client().get(f"/api/sessions/{session['id']}/events/").json()["events"]


@pytest.fixture(autouse=True)
def unset_xdg_data_home(monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)


def test_tools_have_diffs_results_and_the_times_of_their_trace(sandbox):
    calls = (
        build_tool_call("edit_file", path="/work/my shop/cart.py", old_str="a", new_str="b"),
        build_tool_call("Bash", cmd="make"),
    )
    trace = {"name": "tools", "context": {"messageId": 1}, "endTime": to_epoch_ms(5)}
    results = build_tool_result("edit_file"), build_tool_result("Bash", output="No rule", exitCode=2)
    write_thread(
        sandbox, build_prompt(), build_response(*calls, inputTokens=1), *results, title="Cart", meta={"traces": [trace]}
    )
    session = sandbox.import_sessions()[OLDER_ID]
    _, edit_event, shell_event = list_events(sandbox, session)
    assert (session["title"], edit_event["file"], edit_event["content"]) == ("Cart", "cart.py", "-a\n+b")
    assert (shell_event["failed"], shell_event["output"], shell_event["duration_seconds"]) == (True, "No rule", 3)


def test_the_ledger_counts_only_where_messages_have_no_usage(sandbox):
    ledger = {"events": [{"id": "e", "tokens": {"input": 1, "output": 2}, "toMessageId": 1}]}
    counts = {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 3, "cacheCreationInputTokens": 4}
    write_thread(sandbox, build_prompt(), build_response(), usageLedger=ledger)
    assert list(sandbox.import_sessions()[OLDER_ID]["tokens"].values()) == [1, 2, 0, 0, 0]
    write_thread(sandbox, build_prompt(), build_response(**counts), usageLedger=ledger)
    assert list(sandbox.import_sessions()[OLDER_ID]["tokens"].values()) == [1, 2, 3, 4, 0]


def test_a_rewritten_file_repeats_nothing_and_loses_nothing(sandbox):
    write_thread(sandbox, build_prompt(), build_response(state="streaming", text="Do", outputTokens=1))
    sandbox.import_sessions()
    write_thread(sandbox, build_prompt(), build_response(outputTokens=9))
    sandbox.import_sessions()
    write_thread(sandbox, build_prompt(10), build_response(second=11, text="Redone", outputTokens=5))
    session = sandbox.import_sessions()[OLDER_ID]
    assert [event["content"] for event in list_events(sandbox, session)] == ["Go", "Done", "Go", "Redone"]
    assert (session["tokens"]["output"], session["status"]) == (14, "completed")


@pytest.mark.parametrize(
    ("final_messages", "status"),
    [
        ([build_response(state="cancelled")], "interrupted"),
        ([build_response(state="error")], "failed"),
        ([build_response(build_tool_call("Bash")), build_tool_result("Bash", "cancelled")], "interrupted"),
    ],
)
def test_a_cancelled_or_failed_turn_ends_with_an_error_event(sandbox, final_messages, status):
    write_thread(sandbox, build_prompt(), *final_messages)
    session = sandbox.import_sessions()[OLDER_ID]
    assert (session["status"], list_events(sandbox, session)[-1]["type"]) == (status, "Error")


def test_the_thread_that_started_another_is_its_parent(sandbox):
    write_thread(sandbox, build_prompt())
    write_thread(sandbox, build_prompt(fromExecutorThreadID=OLDER_ID), name=NEWER_ID)
    write_thread(sandbox, build_prompt(fromExecutorThreadID=OLDER_ID), name="T-third", parentThreadID=NEWER_ID)
    sessions = sandbox.import_sessions()
    assert [get_parent_link(sessions[name]) for name in (NEWER_ID, "T-third")] == [
        (OLDER_ID, "spawned"),
        (NEWER_ID, "spawned"),
    ]


@pytest.mark.parametrize(
    ("first", "second", "roles"),
    [
        ("T-b", "T-a", ("parent", "child")),
        (OLDER_ID, NEWER_ID, ("parent", "child")),
        (OLDER_ID, NEWER_ID, ("child", "parent")),
    ],
)
def test_a_handoff_continues_the_earlier_thread(sandbox, first, second, roles):
    for name, other, role in zip((first, second), (second, first), roles, strict=True):
        write_thread(
            sandbox, build_prompt(), name=name, relationships=[{"type": "handoff", "role": role, "threadID": other}]
        )
    sessions = sandbox.import_sessions()
    assert (sessions[first]["parent"], get_parent_link(sessions[second])) == (None, (first, "continuation"))


def test_an_export_is_detected_by_content_and_is_the_same_session(sandbox):
    messages = build_prompt(), build_response(text="Half \ud83d", inputTokens=4)
    write_thread(sandbox, *messages)
    sandbox.import_sessions()
    sandbox.write_file("export.json", "\ufeff" + json.dumps(build_thread(*messages), indent=2).replace("\n", "\r\n"))
    sandbox.write_file("other.json", {"id": "chat", "messages": [{"messageId": 1, "id": OLDER_ID}]})
    sandbox.run_command("import", str(sandbox.home / "export.json"))
    assert [session["tokens"]["input"] for session in sandbox.list_sessions().values()] == [4]
    assert [SOURCES["amp"].detect_format(str(sandbox.home / name)) for name in ("export.json", "other.json")] == [
        True,
        False,
    ]


def test_an_invalid_message_is_reported_and_the_others_are_imported(sandbox):
    write_thread(sandbox, build_prompt(), build_response() | {"role": 5}, build_response(inputTokens=4))
    file = sandbox.home / f".local/share/amp/threads/{OLDER_ID}.json"
    assert "message 2 was skipped" in SOURCES["amp"].read(str(file), Cursor()).records[-1].reason
    sandbox.import_sessions()
    file.write_text(file.read_text()[:50])
    assert [error.reason for error in SOURCES["amp"].read(str(file), Cursor()).records] == ["it is not valid JSON"]
    assert sandbox.import_sessions()[OLDER_ID]["tokens"]["input"] == 4


@pytest.mark.parametrize("count", [None, float("nan"), float("inf"), "many"])
def test_an_unknown_count_makes_the_cost_a_lower_bound(sandbox, count):
    thread = build_thread(build_prompt(), build_response(inputTokens=count, outputTokens=7))
    sandbox.write_file(f".local/share/amp/threads/{OLDER_ID}.json", json.dumps(thread))
    session = sandbox.import_sessions()[OLDER_ID]
    assert (session["tokens"]["output"], session["cost_complete"]) == (7, False)


def test_the_input_total_resolves_a_null_cache_count(sandbox):
    response = build_response(inputTokens=4, cacheCreationInputTokens=None, totalInputTokens=4)
    write_thread(sandbox, build_prompt(), response)
    assert sandbox.import_sessions()[OLDER_ID]["cost_complete"]


def test_unknown_blocks_and_usage_fields_are_counted(sandbox):
    response = build_response({"type": "video"}, inputTokens=4, videoTokens=1)
    write_thread(sandbox, build_prompt(), response, env={"initial": {"platform": {"clientVersion": "9"}}})
    sandbox.import_sessions()
    assert get_unknown_counts() == {("9", "record_type", "video"): 1, ("9", "usage_field", "videoTokens"): 1}

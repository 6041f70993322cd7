import json
from types import SimpleNamespace

import pytest

from sessions.sources.registry import SOURCES
from tests.support.sandbox import encode_jsonl, get_parent_link
from tests.support.transcripts.gemini import (
    CHATS_DIRECTORY,
    MAIN_ID,
    OTHER_ID,
    build_header,
    build_response,
    build_tool_call,
    build_user_message,
)

FILE = f"{CHATS_DIRECTORY}/session-1-aaaaaaaa.jsonl"


def write_chat(sandbox, lines, path=FILE):
    sandbox.write_file(path, encode_jsonl(lines).decode())


def count_events(sandbox):
    return len(sandbox.list_events(SimpleNamespace(id=MAIN_ID)))


@pytest.mark.parametrize("line_by_line", [False, True])
def test_a_message_that_is_logged_again_counts_once(sandbox, line_by_line):
    calls = [[], [build_tool_call("glob", "scheduled", 2)], [build_tool_call("glob", "success", 3)]]
    lines = [
        build_header(),
        build_user_message("u", 1, "Go"),
        *(build_response("a", 2, "Looking", *tool_calls) for tool_calls in calls),
        build_response("b", 4, "Done"),
    ]
    for end in range(2 if line_by_line else len(lines), len(lines) + 1):
        write_chat(sandbox, lines[:end])
        session = sandbox.import_sessions()[MAIN_ID]
    assert (session["status"], count_events(sandbox)) == ("completed", 4)
    assert list(session["tokens"].values()) == [80, 20, 120, 0, 0]


def test_a_rewritten_document_neither_repeats_nor_loses_messages(sandbox):
    first, second = (
        [build_user_message("u", 1, "Go"), build_response("a", 2, "One")],
        [build_user_message("v", 3, "More"), build_response("b", 4, "Two")],
    )
    for messages in (first, first + second, second):
        sandbox.write_file(
            FILE.removesuffix("l"), "\ufeff" + json.dumps(build_header() | {"messages": messages}, indent=2)
        )
        session = sandbox.import_sessions()[MAIN_ID]
    assert (session["tokens"]["output"], count_events(sandbox)) == (20, 4)


@pytest.mark.parametrize("as_list", [False, True])
def test_compression_keeps_usage_and_does_not_repeat_messages(sandbox, as_list):
    retained = [build_user_message("s", 5, "<state_snapshot>Goal</state_snapshot>"), build_user_message("u2", 5, "Go")]
    edit = [{"$set": {"messages": retained}}] if as_list else [*retained, {"$patch": {"removeIds": ["u", "a"]}}]
    write_chat(
        sandbox,
        [
            build_header(),
            build_user_message("u", 1, "Go"),
            build_response("a", 2, "One"),
            *edit,
            build_user_message("v", 5, "More"),
        ],
    )
    assert (sandbox.import_sessions()[MAIN_ID]["tokens"]["output"], count_events(sandbox)) == (10, 4)


def test_a_copy_is_a_fork_and_counts_only_its_own_calls(sandbox):
    history = [
        build_user_message("same", 0, "<session_context>\n  - /srv/app"),
        build_user_message("u", 1, "Go"),
        build_response("a", 2, "One"),
    ]
    write_chat(sandbox, [build_header(), *history, {"$set": {"summary": "A title"}}])
    write_chat(
        sandbox,
        [build_header(OTHER_ID, 10), *history, build_user_message("v", 11, "Again"), build_response("b", 12, "Two")],
        f"{CHATS_DIRECTORY}/copy.jsonl",
    )
    sessions = sandbox.import_sessions()
    assert (get_parent_link(sessions[OTHER_ID]), sessions[OTHER_ID]["tokens"]["output"]) == ((MAIN_ID, "fork"), 10)
    assert (sessions[MAIN_ID]["title"], sessions[MAIN_ID]["project"]) == ("A title", "app")


@pytest.mark.parametrize(("reason", "status"), [("MAX_TURNS", "failed"), ("ABORTED", "interrupted")])
def test_a_subagent_with_no_reply_takes_its_status_from_the_parent(sandbox, reason, status):
    call = build_tool_call("invoke_agent", "success", 9, agent_name="tester", prompt="Test")
    call |= {"agentId": OTHER_ID, "resultDisplay": {"terminateReason": reason}}
    write_chat(sandbox, [build_header(), build_user_message("u", 1, "Go"), build_response("a", 2, "", call)])
    write_chat(
        sandbox,
        [build_header(OTHER_ID, 3, "subagent"), build_user_message("p", 3, "Test")],
        f"{CHATS_DIRECTORY}/{MAIN_ID}/{OTHER_ID}.jsonl",
    )
    sandbox.run_command("import", str(sandbox.home / FILE))
    child = sandbox.list_sessions()[OTHER_ID]
    assert (get_parent_link(child), child["status"]) == ((MAIN_ID, "subagent"), status)


def test_a_mention_of_the_header_fields_is_not_a_session(sandbox):
    write_chat(sandbox, [{"sessionId": MAIN_ID, "message": build_header()}], "other.jsonl")
    assert not SOURCES["gemini"].detect_format(str(sandbox.home / "other.jsonl"))


def test_chats_of_the_macos_sandbox_are_found(sandbox):
    write_chat(sandbox, [build_header(), build_user_message("u", 1, "Go")], f".cache/{FILE}")
    assert list(sandbox.import_sessions()) == [MAIN_ID]

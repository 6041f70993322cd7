import pytest

from sessions.sources.registry import SOURCES
from tests.support.sandbox import encode_jsonl, get_parent_link
from tests.support.transcripts.copilot import (
    FORK_ID,
    MAIN_ID,
    USAGE,
    build_delegation,
    build_event,
    build_session_start,
    build_shutdown,
    build_turn,
)
from tests.support.unknown_inputs import get_unknown_counts


def write_event_log(sandbox, lines, session=MAIN_ID):
    sandbox.write_file(f".copilot/session-state/{session}/events.jsonl", encode_jsonl(lines).decode())


def test_compaction_is_counted_and_exit_totals_are_not_added_again(sandbox):
    compaction = build_event(2, "session.compaction_complete", compactionTokensUsed=USAGE)
    write_event_log(sandbox, [build_session_start(), *build_turn(1), compaction, build_shutdown(3, 1, 5)])
    assert list(sandbox.import_sessions()[MAIN_ID]["tokens"].values()) == [20, 5, 120, 60, 0]


def test_without_usage_records_each_exit_adds_what_is_new(sandbox):
    lines = [
        build_session_start(),
        build_event(1, "user.message", content="Go"),
        build_shutdown(2, 3, 10),
        build_shutdown(3, 5, 17),
    ]
    for end in (3, 4):
        write_event_log(sandbox, lines[:end])
        session = sandbox.import_sessions()[MAIN_ID]
    assert session["tokens"]["output"] == 17


def test_nested_and_background_subagents_have_their_own_usage_and_ending(sandbox):
    outer, inner = build_delegation(2, None, "outer", executionMode="background"), build_delegation(3, "outer", "inner")
    write_event_log(
        sandbox,
        [
            build_session_start(),
            *build_turn(1),
            *outer,
            *inner,
            *build_turn(4, "inner"),
            build_event(5, "abort"),
            build_shutdown(6, 2, 10),
        ],
    )
    sessions = {
        name: (*get_parent_link(session), session["status"], session["tokens"]["output"])
        for name, session in sandbox.import_sessions().items()
    }
    assert sessions == {
        MAIN_ID: (None, None, "interrupted", 5),
        "outer": (MAIN_ID, "background", "interrupted", 0),
        "inner": ("outer", "subagent", "completed", 5),
    }


def test_a_fork_repeats_neither_usage_nor_subagents(sandbox):
    history = [*build_turn(1), *build_delegation(2, None, "child"), *build_turn(3, "child")]
    fork_notice = build_event(
        10, "session.info", infoType="fork", message=f'Forked from "Go" ({MAIN_ID}) as "Go (fork)" ({FORK_ID}).'
    )
    write_event_log(sandbox, [build_session_start(), *history])
    write_event_log(sandbox, [build_session_start(FORK_ID, 10), *history, fork_notice, *build_turn(11)], FORK_ID)
    sessions = sandbox.import_sessions()
    assert (get_parent_link(sessions[FORK_ID]), get_parent_link(sessions["child"])) == (
        (MAIN_ID, "fork"),
        (MAIN_ID, "subagent"),
    )
    assert [session["tokens"]["output"] for session in sandbox.run_json("session", "list", "--all")] == [5, 5, 5]


@pytest.mark.parametrize("yaml_name", ["It's done", "'It''s done'", '"It\'s done"', ">-\r\n  It's\r\n  done"])
def test_a_given_name_is_the_title(sandbox, yaml_name):
    write_event_log(sandbox, [build_session_start(), *build_turn(1)])
    directory = f".copilot/session-state/{MAIN_ID}"
    sandbox.write_file(
        f"{directory}/workspace.yaml", f"\ufeffid: {MAIN_ID}\r\nname: {yaml_name}\r\nuser_named: true\r\n"
    )
    sandbox.run_command("import", str(sandbox.home / directory / "events.jsonl"))
    assert sandbox.list_sessions()[MAIN_ID]["title"] == "It's done"


def test_other_files_with_the_same_names_are_not_detected(sandbox):
    sandbox.write_file("other/events.jsonl", {"type": "session.start"})
    sandbox.write_file("other/workspace.yaml", "id: 1")
    assert not any(SOURCES["copilot"].detect_format(str(file)) for file in (sandbox.home / "other").iterdir())


def build_reply(second, output):
    return build_event(second, "assistant.message", content="Done", outputTokens=output)


def test_a_log_without_a_session_directory_is_read(sandbox):
    lines = [build_session_start(), *build_turn(1)]
    sandbox.write_file(f".copilot/session-state/{MAIN_ID}.jsonl", encode_jsonl(lines).decode())
    assert sandbox.import_sessions()[MAIN_ID]["title"] == "Go"


@pytest.mark.parametrize(("request_count", "output"), [(2, 90), (3, 110)], ids=["restarted", "cumulative"])
def test_replies_are_a_lower_bound_until_each_exit(sandbox, request_count, output):
    lines = [
        build_session_start(),
        build_reply(1, 20),
        build_shutdown(2, 1, 20),
        build_event(3, "session.resume"),
        build_reply(4, 50),
        build_reply(5, 40),
        build_shutdown(6, request_count, output),
    ]
    for end, expected in {2: (20, False), 3: (20, True), 6: (110, False), 7: (110, True)}.items():
        write_event_log(sandbox, lines[:end])
        session = sandbox.import_sessions()[MAIN_ID]
        assert (session["tokens"]["output"], session["cost_complete"]) == expected


@pytest.mark.parametrize("killed_output", [20, None])
def test_a_killed_process_stays_a_lower_bound_after_a_resume(sandbox, killed_output):
    resumed = [build_event(2, "session.resume"), build_reply(3, 50), build_shutdown(4, 1, 50)]
    write_event_log(sandbox, [build_session_start(), build_reply(1, killed_output), *resumed])
    session = sandbox.import_sessions()[MAIN_ID]
    assert (session["tokens"]["output"], session["cost_complete"]) == (50 + (killed_output or 0), False)


@pytest.mark.parametrize("count", [None, float("nan"), float("inf")])
@pytest.mark.parametrize("kind", ["session.usage_record", "session.shutdown"])
def test_an_unknown_count_makes_the_cost_a_lower_bound(sandbox, kind, count):
    usage = USAGE | {"inputTokens": count, "outputTokens": 7}
    event = build_event(1, kind, usage=usage, modelMetrics={USAGE["model"]: {"usage": usage}})
    write_event_log(sandbox, [build_session_start(), build_event(1, "user.message", content="Go"), event])
    session = sandbox.import_sessions()[MAIN_ID]
    assert (session["tokens"]["output"], session["cost_complete"]) == (7, False)


def test_a_fork_is_a_lower_bound_until_its_parent_is_imported(sandbox):
    notice = build_event(10, "session.info", infoType="fork", message=f'Forked from "Go" ({MAIN_ID}).')
    write_event_log(sandbox, [build_session_start(FORK_ID, 10), *build_turn(1), notice, *build_turn(11)], FORK_ID)
    assert not sandbox.import_sessions()[FORK_ID]["cost_complete"]
    write_event_log(sandbox, [build_session_start(), *build_turn(1)])
    assert sandbox.import_sessions()[FORK_ID]["cost_complete"]


def test_unknown_types_and_usage_fields_are_counted(sandbox):
    usage_record = build_event(1, "session.usage_record", usage=USAGE | {"videoTokens": 1})
    write_event_log(sandbox, [build_session_start(), usage_record, build_event(2, "video"), build_event(3, "hook.end")])
    sandbox.import_sessions()
    assert get_unknown_counts() == {
        ("1.0.102", "record_type", "video"): 1,
        ("1.0.102", "usage_field", "videoTokens"): 1,
    }

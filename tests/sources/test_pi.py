import json

import pytest

from sessions.sources.registry import SOURCES
from tests.support.sandbox import encode_jsonl, get_parent_link
from tests.support.transcripts.pi import (
    build_entry,
    build_message,
    build_response,
    build_session_path,
    build_tool_call,
    build_tool_result,
)
from tests.support.unknown_inputs import get_unknown_counts


def write_session(sandbox, name, *entries, created_second=0, **header):
    lines = [build_entry(created_second, "session", id=name, cwd="/work/shop", **header), *entries]
    sandbox.write_file(build_session_path(name), encode_jsonl(lines).decode())


def list_events(sandbox, session):
    return sandbox.create_client().get(f"/api/sessions/{session['id']}/events/").json()["events"]


def test_every_kind_of_usage_counts_at_the_recorded_cost(sandbox):
    extra = {"input": 10, "cost": {"total": 1}}
    write_session(
        sandbox,
        "one",
        build_message(1, "user", "Go"),
        build_response(
            2,
            [build_tool_call("lookup")],
            "toolUse",
            input=1,
            cacheRead=3,
            cacheWrite=9,
            cacheWrite1h=5,
            cost={"total": 0.5},
        ),
        build_tool_result(3, "lookup", usage=extra),
        *(build_entry(4, kind, summary="So far", usage=extra) for kind in ("compaction", "branch_summary", "usage")),
    )
    session = sandbox.import_sessions()["one"]
    assert list(session["tokens"].values()) == [41, 0, 3, 4, 5]
    assert session["estimated_cost"] == 4.5


def test_a_call_with_no_recorded_cost_has_the_list_price(sandbox):
    write_session(sandbox, "one", build_message(1, "user", "Go"), build_response(2, input=1000, cost={"total": 0}))
    assert sandbox.import_sessions()["one"]["estimated_cost"] == pytest.approx(0.003)


@pytest.mark.parametrize(
    ("stop", "status"),
    [("stop", "completed"), ("error", "failed"), ("aborted", "interrupted"), ("length", "interrupted")],
)
def test_a_user_command_after_the_last_response_does_not_change_the_status(sandbox, stop, status):
    user_command = build_message(3, "bashExecution", None, command="ls", output="cart.py", exitCode=0)
    write_session(sandbox, "one", build_message(1, "user", "Go"), build_response(2, stop=stop), user_command)
    assert sandbox.import_sessions()["one"]["status"] == status


def test_the_last_title_wins_and_can_be_removed(sandbox):
    lines = [
        build_message(1, "user", "Go"),
        build_entry(3, "session_info", name="Old"),
        build_entry(2, "session_info", name="New"),
    ]
    write_session(sandbox, "one", *lines)
    assert sandbox.import_sessions()["one"]["title"] == "New"
    write_session(sandbox, "one", *lines, build_entry(4, "session_info", name=""))
    assert sandbox.import_sessions()["one"]["title"] == "Go"


def test_parallel_calls_have_their_own_durations_and_edits_have_diffs(sandbox):
    edit = build_tool_call("edit", path="/work/shop/cart.py", edits=[{"oldText": "a", "newText": "b"}])
    results = build_tool_result(9, "edit", durationMs=500), build_tool_result(9, "bash", durationMs=7000, isError=True)
    write_session(
        sandbox,
        "one",
        build_message(1, "user", "Go"),
        build_response(2, [edit, build_tool_call("bash", command="make")], "toolUse"),
        *results,
    )
    _, edit_event, shell_event = list_events(sandbox, sandbox.import_sessions()["one"])
    assert (edit_event["file"], edit_event["content"], edit_event["duration_seconds"]) == ("cart.py", "-a\n+b", 0.5)
    assert (shell_event["failed"], shell_event["duration_seconds"]) == (True, 7)


@pytest.mark.parametrize("field", ["parentSession", "branchedFrom"])
def test_only_copied_entries_distinguish_a_fork_from_a_new_child(sandbox, field):
    history, parent = (
        [build_message(1, "user", "Go"), build_response(2, input=100)],
        {field: f"/moved/{build_session_path('the_root')}"},
    )
    write_session(sandbox, "fork", created_second=10, **parent)
    sandbox.import_sessions()
    write_session(
        sandbox,
        "fork",
        *history,
        build_message(11, "user", "Again"),
        build_response(12, input=7),
        created_second=10,
        **parent,
    )
    write_session(
        sandbox, "child", build_message(21, "user", "Other"), build_response(22, input=5), created_second=20, **parent
    )
    write_session(sandbox, "the_root", *history)
    sessions = sandbox.import_sessions()
    assert [get_parent_link(sessions[name]) for name in ("fork", "child")] == [
        ("the_root", "fork"),
        ("the_root", "spawned"),
    ]
    assert [sessions[name]["tokens"]["input"] for name in ("the_root", "fork", "child")] == [100, 7, 5]


def test_subagents_are_counted_once_and_are_not_repeated_under_a_fork(sandbox):
    messages = [line["message"] for line in (build_message(3, "user", "Task: Review"), build_response(4, input=30))]
    runs = [
        {"agent": "reviewer", "task": "Review", "exitCode": 0, "messages": messages},
        {"agent": "missing", "task": "Test", "exitCode": 1, "messages": [], "stderr": "Unknown agent"},
    ]
    history = [
        build_message(1, "user", "Go"),
        build_response(2, [build_tool_call("subagent")], "toolUse", input=1),
        build_tool_result(5, "subagent", details={"results": runs}, usage={"input": 30}),
        build_entry(5, "usage", kind="subagent", usage={"input": 30}),
    ]
    write_session(sandbox, "root", *history)
    write_session(sandbox, "fork", *history, created_second=10, parentSession=build_session_path("root"))
    sessions = sandbox.import_sessions().values()
    children = {
        session["title"]: (session["parent"], session["status"])
        for session in sessions
        if session["relation"] == "subagent"
    }
    assert children == {"Review": ("root", "completed"), "Test": ("root", "failed")}
    assert (len(sessions), sum(session["tokens"]["input"] for session in sessions)) == (4, 31)


def test_an_early_file_that_gains_ids_repeats_nothing(sandbox):
    lines = [build_message(1, "user", "Go"), build_response(2, input=100)]
    write_session(sandbox, "one", *lines, created_second=5)
    sandbox.import_sessions()
    write_session(
        sandbox,
        "one",
        *(line | {"id": f"{index:08x}"} for index, line in enumerate(lines)),
        created_second=5,
        version=3,
    )
    session = sandbox.import_sessions()["one"]
    assert (session["tokens"]["input"], len(list_events(sandbox, session))) == (100, 2)


def test_a_renamed_file_is_detected_by_its_header(sandbox):
    lines = [
        build_entry(0, "session", id="one", cwd="/work/shop"),
        build_message(1, "user", "Go"),
        build_response(2, input=4),
    ]
    sandbox.write_file("copy.jsonl", "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, lines)))
    sandbox.write_file("other.jsonl", {"type": "session", "id": "two"})
    sandbox.run_command("import", str(sandbox.home / "copy.jsonl"))
    assert sandbox.list_sessions()["one"]["tokens"]["input"] == 4
    assert not SOURCES["pi"].detect_format(str(sandbox.home / "other.jsonl"))


@pytest.mark.parametrize("variable", ["PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"])
def test_a_moved_directory_is_found(sandbox, monkeypatch, variable):
    write_session(sandbox, "one", build_message(1, "user", "Go"))
    monkeypatch.setenv(variable, str((sandbox.home / ".pi/agent").rename(sandbox.home / "moved")))
    assert list(sandbox.import_sessions()) == ["one"]


def test_a_fork_of_a_missing_file_has_only_a_lower_bound_for_its_tree(sandbox):
    write_session(
        sandbox,
        "fork",
        build_message(1, "user", "Go"),
        build_response(2, input=9),
        created_second=10,
        parentSession=build_session_path("root"),
    )
    assert not sandbox.import_sessions()["root"]["subtree_cost_complete"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("report", [build_entry(9, "usage", kind="subagent"), build_tool_result(9, "delegate")])
def test_a_child_with_its_own_file_is_not_counted_again_in_its_parent(sandbox, report, order):
    def build_report(input_tokens):
        usage = {"usage": {"input": input_tokens}}
        return report | ({"message": report["message"] | usage} if "message" in report else usage)

    child = [
        build_message(4, "user", "Help"),
        build_response(5, input=10),
        build_response(6, input=20),
        build_response(20, input=400),
    ]
    files = [
        (
            "root",
            [
                build_message(1, "user", "Go"),
                build_response(7, input=30),
                build_report(30),
                build_entry(11, "usage", usage={"input": 5}),
            ],
            {},
        ),
        ("child", child, {"created_second": 3, "parentSession": build_session_path("root")}),
    ]
    for name, lines, header in files[::order]:
        write_session(sandbox, name, *lines, **header)
        sessions = sandbox.import_sessions()
    assert [sessions[name]["tokens"]["input"] for name in ("root", "child")] == [35, 430]


def test_a_title_before_the_header_names_the_session(sandbox):
    lines = [
        {"type": "title", "title": "Barrels", "source": "auto"},
        build_entry(0, "session", id="one", cwd="/work/shop"),
        build_message(1, "user", "Go"),
    ]
    sandbox.write_file("saved/copy.jsonl", encode_jsonl(lines).decode())
    sandbox.run_command("import", str(sandbox.home / "saved/copy.jsonl"))
    session = sandbox.list_sessions()["one"]
    assert (session["title"], session["project"]) == ("Barrels", "shop")


@pytest.mark.parametrize("is_reversed", [False, True])
def test_children_with_their_own_files_are_linked_and_counted_once(sandbox, is_reversed):
    directory = build_session_path("root").removesuffix(".jsonl")
    paths = {
        "root": f"{directory}.jsonl",
        "first": f"{directory}/aa/run-0/session.jsonl",
        "second": f"{directory}/aa/run-1/session.jsonl",
        "nested": f"{directory}/aa/run-1/session/bb/run-0/session.jsonl",
    }
    children = {"root": ["first", "second"], "second": ["nested"]}
    for name in reversed(paths) if is_reversed else paths:
        lines = [build_entry(0, "session", id=name, cwd="/work/shop"), build_message(1, "user", "Task: Go")]
        if name in children:
            messages = [build_response(3, output=7)["message"]]
            runs = [{"agent": "scout", "sessionFile": paths[child], "messages": messages} for child in children[name]]
            lines += [
                build_response(2, [build_tool_call("subagent")], "toolUse"),
                build_tool_result(4, "subagent", details={"results": runs}, usage={"output": 14}),
            ]
        sandbox.write_file(paths[name], encode_jsonl([*lines, build_response(5, output=7)]).decode())
        sessions = sandbox.import_sessions()
    assert {
        name: (*get_parent_link(item), item["prompt"], item["tokens"]["output"]) for name, item in sessions.items()
    } == {
        "root": (None, None, "Task: Go", 7),
        "first": ("root", "subagent", "Go", 7),
        "second": ("root", "subagent", "Go", 7),
        "nested": ("second", "subagent", "Go", 7),
    }
    assert not SOURCES["pi"].matches_filename("sessions/--shop--/subagent-artifacts/aa_scout_transcript.jsonl")


@pytest.mark.parametrize("count", [None, float("nan"), float("inf")])
def test_an_unknown_count_makes_the_cost_a_lower_bound(sandbox, count):
    write_session(sandbox, "one", build_message(1, "user", "Go"), build_response(2, input=count, output=7))
    session = sandbox.import_sessions()["one"]
    assert (session["tokens"]["output"], session["cost_complete"]) == (7, False)


def test_a_fork_is_a_lower_bound_until_its_parent_is_imported(sandbox):
    history = [build_message(1, "user", "Go"), build_response(2, output=7)]
    own_response = build_response(11, output=7)
    write_session(sandbox, "fork", *history, own_response, created_second=10, parentSession=build_session_path("one"))
    assert not sandbox.import_sessions()["fork"]["cost_complete"]
    write_session(sandbox, "one", *history)
    assert sandbox.import_sessions()["fork"]["cost_complete"]


def test_unknown_types_and_usage_fields_are_counted(sandbox):
    entries = [build_response(1, output=7, video=1), build_entry(2, "video"), build_entry(3, "label")]
    write_session(sandbox, "one", *entries, version=3)
    sandbox.import_sessions()
    assert get_unknown_counts() == {("format 3", "record_type", "video"): 1, ("format 3", "usage_field", "video"): 1}

import json
from compression import zstd

import pytest

from sessions.models import Session
from sessions.sources.base import Cursor
from sessions.sources.registry import SOURCES
from tests.support.sandbox import BASE_TIME, get_parent_link


def build_usage(prompt, cached=0, output=0):
    return {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output}


def write_token_count(thread, total, last):
    thread.add_line("event_msg", type="token_count", info={"total_token_usage": total, "last_token_usage": last})


def write_reply_without_usage(thread, text="Done"):
    thread.wait(1).add_line("response_item", type="message", role="assistant", content=[{"text": text}])


def test_input_is_split_from_the_cache_and_token_counts_are_not_added_again(sandbox):
    thread = sandbox.create_codex().add_prompt("Go")
    write_reply_without_usage(thread)
    usage = build_usage(1000, 600, 50) | {"cache_write_input_tokens": 100}
    thread.add_line("token_usage_record", response_id="r1", model="gpt-5.5", usage=usage)
    write_token_count(thread, usage, usage)
    assert list(sandbox.import_sessions()[thread.id]["tokens"].values()) == [300, 50, 600, 100, 0]


def test_older_files_count_a_call_only_when_the_total_moves(sandbox):
    thread = sandbox.create_codex().add_prompt("Go")
    thread.add_line("event_msg", type="token_count", info=None)
    write_reply_without_usage(thread)
    for total, last in ((100, 100), (100, 100), (300, 200), (300, 200), (40, 40)):
        write_token_count(thread.wait(1), build_usage(total), build_usage(last))
    assert sandbox.import_sessions()[thread.id]["tokens"]["input"] == 340


def test_an_older_fork_does_not_count_the_history_that_it_replays(sandbox):
    parent = sandbox.create_codex().add_prompt("First question")
    write_reply_without_usage(parent)
    write_token_count(parent, build_usage(100), build_usage(100))
    copied = [write.record for write in sandbox.recording.writes]
    fork = sandbox.create_codex(BASE_TIME + 60, forked_from_id=parent.id)
    for record in copied:
        fork.add_line(record["type"], **record["payload"])
    fork.add_prompt("Second question")
    write_token_count(fork, build_usage(100), build_usage(100))
    write_reply_without_usage(fork)
    write_token_count(fork, build_usage(130), build_usage(30))
    sessions = sandbox.import_sessions()
    assert (sessions[parent.id]["tokens"]["input"], sessions[fork.id]["tokens"]["input"]) == (100, 30)
    assert (get_parent_link(sessions[fork.id]), sessions[fork.id]["title"]) == ((parent.id, "fork"), "Second question")


def test_a_fork_that_copies_nothing_keeps_all_of_its_usage(sandbox):
    parent = sandbox.create_codex().add_prompt("One").add_reply("Ok")
    fork = sandbox.create_codex(BASE_TIME + 60, forked_from_id=parent.id).add_prompt("Two")
    write_token_count(fork, build_usage(9_000_000), build_usage(500))
    write_reply_without_usage(fork)
    write_token_count(fork, build_usage(9_000_030), build_usage(30))
    assert sandbox.import_sessions()[fork.id]["tokens"]["input"] == 30


def test_a_subagent_skips_the_history_that_it_inherits(sandbox):
    parent = sandbox.create_codex().add_prompt("Delegate")
    child = sandbox.create_codex(
        BASE_TIME + 5, parent_thread_id=parent.id, forked_from_id=parent.id, subagent_history_start_ordinal=5
    )
    child.add_prompt("Delegate").add_line("event_msg", type="turn_aborted", reason="interrupted")
    child.add_prompt("Own task").add_reply("Done")
    session = sandbox.import_sessions()[child.id]
    assert (get_parent_link(session), session["delegated_prompt"], session["status"]) == (
        (parent.id, "subagent"),
        "Own task",
        "completed",
    )


def test_a_subagent_is_linked_to_its_spawn_call(sandbox):
    parent = sandbox.create_codex().add_prompt("Go")
    child = parent.spawn_agent("auth_review", "Review auth", role="explorer").wait(20).add_reply("Fine")
    parent.wait_for(child).add_reply("Done")
    sessions = sandbox.import_sessions()
    assert (sessions[child.id]["title"], sessions[child.id]["agent"]) == ("Auth review", "explorer")
    assert sandbox.list_events(parent)[1]["child_session_ids"] == [sessions[child.id]["id"]]
    assert sessions[parent.id]["timing"]["children"] > 15


def test_a_reviews_mirrored_commands_stay_with_the_reviewer(sandbox):
    parent = sandbox.create_codex().add_line("event_msg", type="item_completed", item={"type": "EnteredReviewMode"})
    reviewer = sandbox.create_codex(
        BASE_TIME + 1, parent_thread_id=parent.id, source={"subagent": "review"}
    ).add_prompt("Review")
    for thread in (parent, reviewer):
        thread.add_line("event_msg", type="item_completed", item={"type": "CommandExecution", "command": "git diff"})
    parent.wait(5).add_line("event_msg", type="item_completed", item={"type": "ExitedReviewMode"})
    sessions = sandbox.import_sessions()
    assert (sessions[parent.id]["tools_used"], sessions[reviewer.id]["tools_used"]) == (["review"], ["exec_command"])


def test_a_scripts_commands_and_patches_are_the_tool_calls(sandbox):
    thread = (
        sandbox.create_codex()
        .add_prompt("Go")
        .add_line("response_item", type="custom_tool_call", name="exec", call_id="c", input="js")
    )
    command = {"type": "CommandExecution", "id": "exec-1", "command": ["bash", "-lc", "pytest"], "exit_code": 1}
    change = {"type": "FileChange", "id": "exec-2", "changes": {"/work/app/a.py": {"unified_diff": "@@\n-a\n+b\n"}}}
    for item in (command, change):
        thread.wait(3).add_line("event_msg", type="item_completed", item=item)
    thread.add_line("response_item", type="custom_tool_call_output", call_id="c", output=[{"text": "Script completed"}])
    assert sandbox.import_sessions()[thread.id]["tools_used"] == ["apply_patch", "exec_command"]
    shell_event, edit_event = sandbox.list_events(thread)[2:]
    assert (shell_event["content"], shell_event["failed"], shell_event["duration_seconds"]) == (
        {"cmd": "pytest"},
        True,
        3,
    )
    assert (edit_event["type"], edit_event["file"], edit_event["content"]) == ("FileEdit", "a.py", "@@\n-a\n+b")


def test_direct_tools_report_failure_in_their_output(sandbox):
    thread = (
        sandbox.create_codex()
        .add_prompt("Go")
        .run_command("true")
        .run_command("false", code=1)
        .apply_patch("a.py", "-a\n+b")
    )
    thread.add_result(
        thread.add_call("shell", {"command": ["ls"]}), json.dumps({"output": "no", "metadata": {"exit_code": 2}})
    )
    sandbox.import_sessions()
    assert [event["failed"] for event in sandbox.list_events(thread)[1:]] == [False, True, False, True]


@pytest.mark.parametrize(
    ("final_event", "status"),
    [
        ({"type": "task_complete"}, "completed"),
        ({"type": "task_complete", "error": {"message": "HTTP 400"}}, "failed"),
        ({"type": "turn_aborted", "reason": "interrupted"}, "interrupted"),
        ({"type": "task_started"}, "interrupted"),
    ],
)
def test_status_is_that_of_the_last_turn(sandbox, final_event, status):
    thread = (
        sandbox.create_codex().add_prompt("One").add_reply("Ok").add_prompt("Two").add_line("event_msg", **final_event)
    )
    session = sandbox.import_sessions()[thread.id]
    assert (session["status"], session["error_message"]) == (status, "HTTP 400" if status == "failed" else "")


def test_archiving_and_compressing_change_nothing(sandbox):
    thread = (
        sandbox.create_codex()
        .set_title("Old name")
        .set_title("New name")
        .add_prompt("Go")
        .run_command("ls")
        .add_reply("Done")
    )
    before = sandbox.import_sessions()
    assert before[thread.id]["title"] == "New name"
    archived = sandbox.home / ".codex/archived_sessions" / (sandbox.get_path(thread).name + ".zst")
    archived.parent.mkdir()
    archived.write_bytes(zstd.compress(sandbox.get_path(thread).read_bytes()))
    sandbox.get_path(thread).unlink()
    assert sandbox.run_json("import")["files_read"] == 1
    assert sandbox.list_sessions() == before


def test_a_revert_continues_in_a_second_file_of_the_same_thread(sandbox):
    thread = sandbox.create_codex().add_prompt("One").add_reply("Undone")
    before = sandbox.import_sessions()[thread.id]["tokens"]["output"]
    revert = sandbox.create_codex(BASE_TIME + 60, id=thread.id, history_base={"thread_id": thread.id})
    revert.add_prompt("Two").add_reply("Kept")
    (session,) = sandbox.import_sessions().values()
    assert (session["result"], session["title"], session["parent"]) == ("Kept", "One", None)
    assert session["tokens"]["output"] > before


def test_removing_a_line_from_an_older_file_counts_nothing_twice(sandbox):
    thread = sandbox.create_codex().add_prompt("Go")
    write_reply_without_usage(thread)
    write_token_count(thread, build_usage(100), build_usage(100))
    for write in sandbox.recording.writes:
        del write.record["ordinal"]
    before = sandbox.import_sessions()
    lines = sandbox.get_path(thread).read_bytes().splitlines(keepends=True)
    sandbox.get_path(thread).write_bytes(b"".join([lines[0], *lines[2:]]))
    assert (sandbox.import_sessions()[thread.id]["tokens"], len(sandbox.list_events(thread))) == (
        before[thread.id]["tokens"],
        2,
    )


def test_a_fork_that_lost_its_first_line_is_not_taken_for_its_parent(sandbox):
    parent = sandbox.create_codex().add_prompt("One").add_reply("Ok")
    copied = [write.record for write in sandbox.recording.writes]
    before = sandbox.import_sessions()[parent.id]["tokens"]
    fork = sandbox.create_codex(BASE_TIME + 60, forked_from_id=parent.id)
    for record in copied:
        fork.add_line(record["type"], **record["payload"])
    fork.add_prompt("Two").add_reply("Ok")
    sandbox.flush()
    sandbox.get_path(fork).write_bytes(sandbox.get_path(fork).read_bytes()[200:])
    sessions = sandbox.import_sessions()
    assert (sessions[parent.id]["tokens"], sessions[fork.id]["parent"], sessions[fork.id]["title"]) == (
        before,
        parent.id,
        "Two",
    )


def test_a_thread_continues_after_a_review_that_was_killed(sandbox):
    thread = sandbox.create_codex().add_line("event_msg", type="item_completed", item={"type": "EnteredReviewMode"})
    thread.wait(60).add_prompt("Never mind").add_reply("Ok")
    sandbox.import_sessions()
    assert "Never mind" in [event["content"] for event in sandbox.list_events(thread)]


def test_a_compressed_file_that_is_truncated_is_reported(sandbox):
    thread = sandbox.create_codex().add_prompt("Go").add_reply("Ok")
    sandbox.flush()
    sandbox.get_path(thread).with_suffix(".jsonl.zst").write_bytes(
        zstd.compress(sandbox.get_path(thread).read_bytes())[:-20]
    )
    sandbox.get_path(thread).unlink()
    assert "cut short" in sandbox.run_command("import")


def test_a_truncated_compressed_file_gives_the_lines_before_the_truncation(sandbox):
    thread = sandbox.create_codex().add_prompt("Go").add_reply("Ok")
    sandbox.flush()
    path = sandbox.get_path(thread)
    path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(path.read_bytes()) + zstd.compress(b"{}\n")[:-2])
    path.unlink()
    assert "cut short" in sandbox.run_command("import")
    assert [event["content"] for event in sandbox.list_events(thread)] == ["Go", "Ok"]


@pytest.mark.parametrize("prefix", [b"", zstd.compress(b"{}\n")], ids=["first frame", "later frame"])
def test_a_corrupt_compressed_file_raises_os_error(tmp_path, prefix):
    (path := tmp_path / "rollout-1.jsonl.zst").write_bytes(prefix + b"not a Zstandard frame")
    with pytest.raises(OSError, match="decompress"):
        SOURCES["codex"].read(str(path), Cursor())


@pytest.mark.parametrize(("phase", "expected"), [("final_answer", ("completed", "Shipped")), ("commentary", None)])
def test_a_final_answer_completes_the_turn(sandbox, phase, expected):
    thread = sandbox.create_codex().add_prompt("Go")
    thread.add_line("response_item", type="message", role="assistant", content=[{"text": "Shipped"}], phase=phase)
    sandbox.import_sessions()
    session = sandbox.run_json("session", "show", thread.id)
    assert (session["status"], session["result"]) == (expected or ("interrupted", ""))


def test_the_output_header_hides_neither_the_error_nor_a_repeat(sandbox):
    thread = sandbox.create_codex().add_prompt("Go")
    for index, code in enumerate((2, 2, 2, 0)):
        header = f"Chunk ID: a{index}\nWall time: 0.{index} seconds\nProcess exited with code {code}\n"
        call_id = thread.add_call("exec_command", {"cmd": "make"})
        thread.add_result(call_id, f"{header}Original token count: {index}\nOutput:\nNo rule\n")
    sandbox.import_sessions()
    outputs = [event["output"] for event in sandbox.list_events(thread)[1:]]
    assert outputs == ["No rule\nProcess exited with code 2"] * 3 + ["No rule\n"]
    assert Session.objects.get(native_id=thread.id).repeat_count == 3


@pytest.mark.parametrize(
    "wrapper",
    [
        "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\n",
        "\n# Files mentioned by the user:\n\n## a.png: /work/a.png\n\n## My request for Codex:\n",
        "# Files mentioned by the user:\r\n\r\n## a.png: /work/a.png\r\n\r\n## My request:\r\n",
    ],
)
def test_a_prompt_is_separated_from_the_editors_context(sandbox, wrapper):
    thread = sandbox.create_codex().add_prompt(f"{wrapper}Fix it\n")
    assert sandbox.import_sessions()[thread.id]["title"] == "Fix it"
    assert [event["role"] for event in sandbox.list_events(thread)] == ["context", "prompt"]


def test_tool_searches_and_generated_images_are_tool_calls(sandbox):
    thread = sandbox.create_codex().add_prompt("Go")
    thread.add_line("response_item", type="tool_search_call", call_id="c", arguments={"query": "issues"})
    tools = [{"type": "namespace", "name": "tracker", "tools": [{"name": "create"}]}, {"name": "lookup"}]
    thread.add_line("response_item", type="tool_search_output", call_id="c", tools=tools)
    thread.add_line("response_item", type="image_generation_call", revised_prompt="A pear", result="AAAA")
    sandbox.import_sessions()
    assert [(event["tool"], event["content"], event["output"]) for event in sandbox.list_events(thread)[1:]] == [
        ("tool_search", {"query": "issues"}, "tracker.create\nlookup"),
        ("image_generation", "A pear", "[image]"),
    ]


def test_a_remote_that_names_no_repository_does_not_name_the_project(sandbox):
    thread = sandbox.create_codex(git={"repository_url": "https://github.com/..git"}).add_prompt("Go")
    assert sandbox.import_sessions()[thread.id]["project"] == "app"

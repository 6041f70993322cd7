import os
import time

import psutil
import pytest

from tests.support.sandbox import BASE_TIME

HOUR = 3600


def report_process(sandbox, agent, status="busy", started=None):
    started_at = (started or psutil.Process().create_time() + 0.2) * 1000
    report = {"pid": os.getpid(), "sessionId": agent.id, "status": status, "startedAt": started_at}
    sandbox.write_file(f".claude/sessions/{os.getpid()}.json", report | {"updatedAt": time.time() * 1000})


def test_a_failed_child_is_failed_whatever_its_parent_was_told(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Task", "Do").add_api_error("API Error: 500")
    root.collect_result(child).add_reply("Done")
    found = sandbox.import_sessions()
    assert (found[root.id]["status"], found[child.id]["status"]) == ("completed", "failed")
    assert found[child.id]["error_message"] == "API Error: 500"


def test_local_commands_and_fillers_do_not_change_the_status(sandbox):
    agent = sandbox.create_claude().add_prompt("Go").add_prompt("[Request interrupted by user for tool use]")
    agent.add_reply("No response requested.", model="<synthetic>").add_prompt("<command-name>/exit</command-name>")
    assert sandbox.import_sessions()[agent.id]["status"] == "interrupted"


def test_silence_interrupts_an_open_turn_with_no_write_and_a_write_revives_it(sandbox, monkeypatch):
    agent = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    call = agent.add_call("Bash", {"command": "make"})
    assert sandbox.import_sessions()[agent.id]["status"] == "in-progress"
    with monkeypatch.context() as later:
        now = time.time()
        later.setattr(time, "time", lambda: now + 31 * 60)
        assert sandbox.list_sessions()[agent.id]["status"] == "interrupted"
    agent.add_result(call, "ok")
    assert sandbox.import_sessions()[agent.id]["status"] == "in-progress"


def test_a_working_child_keeps_its_silent_parent_alive(sandbox):
    root = sandbox.create_claude(sandbox.get_recent_time(HOUR)).add_prompt("Go")
    child = root.add_delegation("Task", "Do")
    assert sandbox.import_sessions()[root.id]["status"] == "interrupted"
    for _ in range(5):
        child.add_tool_call("Bash", {"command": "make"}, duration_seconds=600)
    found = sandbox.import_sessions()[root.id]
    assert found["status"] == "in-progress"
    assert found["timing"]["children"] == pytest.approx(HOUR, abs=20)


def test_a_process_counts_only_if_its_start_time_matches_too(sandbox):
    agent = sandbox.create_claude(sandbox.get_recent_time(HOUR)).add_prompt("Go")
    agent.add_call("Bash", {"command": "make"})
    report_process(sandbox, agent, started=BASE_TIME)
    assert sandbox.import_sessions()[agent.id]["status"] == "interrupted"
    report_process(sandbox, agent)
    assert sandbox.import_sessions()[agent.id]["status"] == "in-progress"
    report_process(sandbox, agent, "waiting")
    assert sandbox.import_sessions()[agent.id]["status"] == "waiting"


def test_a_question_waits_for_the_person(sandbox):
    agent = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    call = agent.add_call("AskUserQuestion", {"questions": [{"question": "Which one?"}]})
    assert sandbox.import_sessions()[agent.id]["status"] == "waiting"
    agent.wait(40).add_result(call, "The first")
    found = sandbox.import_sessions()[agent.id]
    assert (found["status"], found["timing"]["person"]) == ("in-progress", 40)


def test_the_parts_add_up_and_parallel_work_is_counted_once(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    first, second = (
        root.add_call("Bash", {"command": "a"}, seconds=4),
        root.add_call("Bash", {"command": "b"}, seconds=0),
    )
    root.wait(10).add_result(first, "").wait(5).add_result(second, "")
    children = [
        root.add_delegation("One", "1"),
        root.add_delegation("Two", "2"),
    ]  # the second starts 2 s into the first
    for child in children:
        root.collect_result(child.add_reply("Done", seconds=29.8))
    root.add_reply("Done", seconds=3).wait(60).add_prompt("Thanks").add_reply("Welcome", seconds=1)
    found = sandbox.import_sessions()[root.id]
    assert found["timing"] == {"model": 4 + 2 + 3 + 1, "tools": 15, "children": 32, "person": 60}
    assert found["total_time_seconds"] == pytest.approx(root.clock - BASE_TIME)


def test_a_session_resumed_next_morning_is_not_a_long_job(sandbox):
    agent = (
        sandbox.create_claude()
        .add_prompt("Go")
        .add_reply("Done", seconds=10)
        .wait(16 * HOUR)
        .add_prompt("More")
        .add_reply("Ok", seconds=10)
    )
    assert sandbox.import_sessions()[agent.id]["total_time_seconds"] == 20
    assert 'class="model" d="M0 1H500M500 1H1000"' in sandbox.create_client().get("/").text


def test_a_night_in_the_middle_of_a_childs_work_is_left_out_of_the_parent_too(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Task", "Do").add_tool_call("Bash", {"command": "a"}, duration_seconds=100)
    child.add_tool_call(
        "Edit", {"file_path": "a", "old_string": "a", "new_string": "b"}, duration_seconds=12 * HOUR
    ).add_reply("Ok", seconds=50)
    root.collect_result(child).add_reply("Done")
    assert sandbox.import_sessions()[root.id]["total_time_seconds"] == pytest.approx(2 + 104 + 50 + 2)


def test_a_killed_call_does_not_last_until_the_resume(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    call = agent.add_call("Bash", {"command": "make"})
    agent.wait(HOUR).add_result(call, "Interrupted", failed=True, toolCallEnded="end_unknown").add_prompt(
        "Go on"
    ).add_reply("Ok")
    assert sandbox.import_sessions()[agent.id]["total_time_seconds"] == 4


def test_a_long_session_adds_up_however_it_is_appended(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    slow = agent.add_call("Bash", {"command": "serve", "timeout": 3_600_000}, seconds=1)
    for _ in range(4):
        for _ in range(250):
            agent.add_tool_call("Read", {"file_path": "a"}, model_seconds=2, duration_seconds=1)
        found = sandbox.import_sessions()[agent.id]
    assert found["timing"] == {"model": 2001, "tools": 1000, "children": 0, "person": 0}
    agent.add_result(slow, "stopped")
    assert sandbox.import_sessions()[agent.id]["timing"] == {"model": 1, "tools": 3000, "children": 0, "person": 0}


@pytest.mark.parametrize(
    "text", ["<command-message>review</command-message><command-name>/review</command-name>", "<task-notification>"]
)
def test_a_skill_or_a_notice_opens_a_turn(sandbox, text):
    agent = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go").add_reply("Done").add_prompt(text)
    assert sandbox.import_sessions()[agent.id]["status"] == "in-progress"

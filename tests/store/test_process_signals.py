import time

from tests.support.processes import start_idle_process, write_hook_line, write_process_file


def test_subagent_leaves_waiting_on_approval_and_stays_so_at_another_prompt(sandbox):
    root = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    child = root.add_delegation("Child", "Do", background=True)
    child.add_call("Bash", {"command": "make"})
    write_hook_line(sandbox, ("claude-code", child.id, root.id, ""), type="signal", state="waiting")
    statuses = []
    with start_idle_process() as process:
        for delay, process_status in enumerate(("waiting", "busy", "waiting")):
            write_process_file(sandbox, root, process, process_status, time.time() + delay)
            statuses.append(sandbox.import_sessions()[child.id]["status"])
    assert statuses == ["waiting", "in-progress", "in-progress"]


def test_turn_cancelled_before_its_first_token_is_interrupted(sandbox):
    root = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    with start_idle_process() as process:
        write_process_file(sandbox, root, process, "idle", root.clock + 3)
        assert sandbox.import_sessions()[root.id]["status"] == "interrupted"
        root.wait(10).add_prompt("Again")
        assert sandbox.import_sessions()[root.id]["status"] == "in-progress"

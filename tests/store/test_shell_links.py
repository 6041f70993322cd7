import pytest

from tests.support.sandbox import BASE_TIME, get_parent_link


def create_overlapping_sessions(
    sandbox, command, output="", prompt="Review the cart for rounding errors", duration_seconds=30, client="claude"
):
    parent = sandbox.create_claude().add_prompt("Go")
    call = parent.add_call("Bash", {"command": command})
    child = getattr(sandbox, f"create_{client}")(parent.clock + 5).add_prompt(prompt).add_reply("Done")
    parent.wait(duration_seconds).add_result(call, output.format(id=child.id)).add_reply("Finished")
    return parent, child


@pytest.mark.parametrize(
    "case",
    [
        {"command": 'claude -p "Review the cart for rounding errors"'},
        {"command": "./second-opinion.sh 'Review the cart for rounding errors'"},
        {"command": r'claude -p "Say \"hello\" twice"', "prompt": 'Say "hello" twice'},
        {"command": "git diff | claude -p 'Review this diff'", "prompt": "Review this diff\n+ a line"},
        {"command": "claude -p hi", "prompt": "hi"},
        {"command": '"$HOME/bin/claude" -p "Review it"', "prompt": "Review it"},
        {"command": 'cat a.py | claude -p "explain"', "prompt": "import os\nexplain"},
        {"command": "claude -p < task.txt", "output": '{{"session_id":"{id}"}}'},
        {"command": "claude --bg < task.txt", "output": "backgrounded · {id:.8}", "duration_seconds": 1},
        {"command": 'nohup claude -p "Review the cart for rounding errors" &', "duration_seconds": 0.1},
        {"command": "codex exec - < task.txt", "output": "session id: {id}", "client": "codex"},
    ],
    ids=lambda case: case["command"],
)
def test_a_session_is_linked_to_the_command_that_started_it(sandbox, case):
    parent, child = create_overlapping_sessions(sandbox, **case)
    assert get_parent_link(sandbox.import_sessions()[child.id]) == (parent.id, "spawned")


@pytest.mark.parametrize(
    "case",
    [
        {"command": "npm run build"},
        {"command": "npm test", "prompt": "test"},
        {"command": "sleep 20; ls ~/.claude/projects/*", "output": "{id}.jsonl"},
        {"command": 'claude -p "Something else entirely"'},
        {"command": "echo Review the cart for rounding errors", "duration_seconds": 0.1},
    ],
    ids=lambda case: case["command"],
)
def test_proximity_in_time_is_not_a_link(sandbox, case):
    _, unrelated = create_overlapping_sessions(sandbox, **case)
    # A control: a session that starts at the same time, and whose prompt a command does contain.
    parent, child = create_overlapping_sessions(sandbox, 'claude -p "Summarise the log"', prompt="Summarise the log")
    sessions = sandbox.import_sessions()
    assert get_parent_link(sessions[unrelated.id]) == (None, None)
    assert get_parent_link(sessions[child.id]) == (parent.id, "spawned")


def test_the_same_prompt_typed_later_is_not_a_child(sandbox):
    parent, child = create_overlapping_sessions(sandbox, 'claude -p "Review the cart for rounding errors"')
    later = sandbox.create_claude(BASE_TIME + 60).add_prompt("Review the cart for rounding errors").add_reply("Done")
    sessions = sandbox.import_sessions()
    assert get_parent_link(sessions[later.id]) == (None, None)
    assert get_parent_link(sessions[child.id]) == (parent.id, "spawned")


def test_each_run_of_a_repeated_command_gets_its_own_child(sandbox):
    parent, children = sandbox.create_claude().add_prompt("Go"), []
    for pause in (20, 600, 1790, 1810, 30_000, 20):
        call = parent.wait(pause).add_call("Bash", {"command": "claude -p 'Review the cart'"})
        helper = sandbox.create_claude(parent.clock).add_prompt(f"Help {len(children)}")
        helpers_call = helper.wait(40).add_call("Bash", {"command": "claude -p 'Review the cart'"})
        children.append(
            (sandbox.create_claude(parent.clock + 2).add_prompt("Review the cart").add_reply("Done"), parent)
        )
        children.append(
            (sandbox.create_claude(helper.clock + 2).add_prompt("Review the cart").add_reply("Done"), helper)
        )
        helper.wait(5).add_result(helpers_call, "").add_reply("Finished")
        parent.wait(10).add_result(call, "").wait(60)
    sessions = sandbox.import_sessions()
    assert [sessions[child.id]["parent"] for child, _ in children] == [
        expected_parent.id for _, expected_parent in children
    ]


def test_codex_can_start_claude_and_its_wait_is_a_wait_on_a_child(sandbox):
    parent = sandbox.create_codex().add_prompt("Go")
    call = parent.add_call("exec_command", {"cmd": 'claude -p "Summarise the README for me"'})
    child = sandbox.create_claude(parent.clock + 1).add_prompt("Summarise the README for me").add_reply("Done")
    parent.wait(10).add_result(call, "Done").add_reply("Finished")
    assert sandbox.import_sessions(parent)[parent.id]["timing"]["tools"] == 10
    sessions = sandbox.import_sessions()
    assert get_parent_link(sessions[child.id]) == (parent.id, "spawned")
    assert (sessions[parent.id]["timing"]["tools"], sessions[parent.id]["timing"]["children"]) == (0, 10)


def test_a_forks_copy_of_the_command_did_not_start_anything(sandbox):
    parent, child = create_overlapping_sessions(sandbox, 'claude -p "Review the cart for rounding errors"')
    fork = parent.create_fork().add_prompt("Again").add_reply("Ok")
    sandbox.import_sessions(fork, child)
    assert sandbox.import_sessions()[child.id]["parent"] == parent.id


def test_a_prompt_that_matches_a_non_client_command_is_not_a_link(sandbox):
    busy = sandbox.create_claude().add_prompt("Go")
    busy.add_call(
        "Bash", {"command": 'git commit -m "Start the development server"', "description": "Run the unit tests now"}
    )
    typed, headless = sandbox.create_claude(BASE_TIME + 60), sandbox.create_claude(BASE_TIME + 60)
    typed.extra = {"entrypoint": "cli"}
    typed.add_prompt("Start the development server")
    headless.add_prompt("Run the unit tests now")
    assert [session["parent"] for session in sandbox.import_sessions().values()] == [None] * 3

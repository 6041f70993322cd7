"""Tasks whose runner resumes a client's session, or writes no transcript."""

import json

import pytest

from htmlgraph._client_command import parse_client_command

SESSION_ID = "0b5e1f0a-3c1d-4e8f-9a27-6d4c2b1a0f99"


def run_task(sandbox, runner, script="echo The answer"):
    """Return the task's id, and the harness, status and result of its stored session."""
    program = f"bin/{runner.split()[0]}"
    sandbox.write_file(program, f"#!/bin/sh\ncat >/dev/null\n{script}")
    (sandbox.home / program).chmod(0o700)
    code = f"""
with sdk.session("top"):
    task = Task(prompt="Go on", runner={f"{sandbox.home}/bin/{runner}"!r})
session = task.read()
print(json.dumps([task.id, session.harness, session.status, session.result]))
"""
    return json.loads(sandbox.run_python(code))


@pytest.mark.parametrize(
    ("runner", "is_cost_complete"),
    [("claude -p --no-session-persistence", False), ("codex exec --ephemeral", False), ("claude -p --continue", True)],
)
def test_runner_without_an_identifiable_transcript_is_an_sdk_session(sandbox, runner, is_cost_complete):
    task_id, *stored = run_task(sandbox, runner)
    session = sandbox.list_sessions()[task_id]
    assert stored == ["sdk", "completed", "The answer"]
    assert (session["parent"], session["cost_complete"]) == ("top", is_cost_complete)


@pytest.mark.parametrize(("client", "runner"), [("claude", "claude -p --resume {}"), ("codex", "codex exec resume {}")])
@pytest.mark.parametrize("exit_status", [0, 1])
def test_resumed_session_is_readable_and_unchanged(sandbox, client, runner, exit_status):
    earlier = getattr(sandbox, f"create_{client}")().add_prompt("Start").add_reply("Resumed answer")
    sandbox.flush()
    script = f"echo session id: {earlier.id} >&2; exit {exit_status}"
    task_id, _, status, result = run_task(sandbox, runner.format(earlier.id), script)
    expected = (False, "failed", "") if exit_status else (True, "completed", "Resumed answer")
    assert (task_id == earlier.id, status, result) == expected
    session = sandbox.list_sessions()[earlier.id]
    assert (session["parent"], session["status"]) == (None, "completed")


@pytest.mark.parametrize(
    ("options", "native_id", "is_resume"),
    [
        (f"--resume={SESSION_ID}", SESSION_ID, True),
        ("-r nightly", "", True),
        (f"--resume {SESSION_ID} --fork-session", "", False),
        (f"--session-id {SESSION_ID}", SESSION_ID, False),
    ],
)
def test_claude_options_determine_the_session(options, native_id, is_resume):
    assert parse_client_command(["claude", *options.split()]) == ("claude-code", native_id, is_resume, False)

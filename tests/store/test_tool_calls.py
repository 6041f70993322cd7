"""Counting calls and prompts, and the time of each tool."""

import pytest
from django.apps import apps
from django.db.migrations.loader import MigrationLoader

from sessions.models import Session, SessionDetail

HOUR = 3600


def add_patch(thread, paths, output="Success."):
    files = "".join(f"*** Update File: {path}\n@@\n-old\n+new\n" for path in paths)
    call_id = thread.add_call("apply_patch", {"input": f"*** Begin Patch\n{files}*** End Patch"})
    return thread.wait(1).add_result(call_id, output)


def get_tool_times(sandbox):
    tools = sandbox.create_client().get("/api/sessions/1/waterfall/").json()["tools"]
    return {tool["tool"]: tool["took_ms"] / 1000 for tool in tools}


def list_repeat_counts(sandbox):
    return [item["times"] for item in sandbox.create_client().get("/api/health/").json()["repeated"]]


def test_a_patch_of_many_files_is_one_call(sandbox):
    thread, error = sandbox.create_codex(branch="DEV-1").add_prompt("Go"), "apply_patch verification failed"
    paths = [f"{index}.py" for index in range(15)]
    for other_path in ("a.py", "b.py"):
        add_patch(thread, [*paths, other_path], error)
    add_patch(add_patch(thread, paths, error), paths)
    assert sandbox.import_sessions()[thread.id]["tool_call_count"] == 4
    client = sandbox.create_client()
    feature = client.get("/api/features/DEV-1/").json()
    assert feature["tools"] == [{"tool": "apply_patch", "calls": 4, "failures": 3, "took_ms": 4000}]
    assert (feature["failed_calls"], len(feature["files"]), list_repeat_counts(sandbox)) == (3, 15, [])
    (side,) = client.get("/api/sessions/1/compare/").json()["sides"]
    assert side["tools"] == [{"tool": "apply_patch", "calls": 4, "failures": 3}]
    add_patch(add_patch(thread, paths, error), paths, error)
    sandbox.import_sessions()
    assert list_repeat_counts(sandbox) == [3]


def test_simultaneous_edits_are_separate_calls(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    for call_id in [agent.add_call("Write", {"file_path": path, "content": "x"}, seconds=0) for path in "abc"]:
        agent.add_result(call_id, "Read it first", failed=True)
    assert (sandbox.import_sessions()[agent.id]["tool_call_count"], list_repeat_counts(sandbox)) == (3, [])


def test_prompt_count_includes_only_own_typed_prompts(sandbox):
    root = sandbox.create_claude().add_prompt("Go").add_prompt("<command-name>/model</command-name>")
    child = root.add_delegation("Task", "Do", background=True).add_reply("Ok").add_prompt("More").add_reply("Ok")
    root.add_notice(child, "Ended").add_reply("Done").add_prompt("Ask Codex")
    call_id = root.add_call("Bash", {"command": "codex exec 'Look into the problem'"})
    spawned = sandbox.create_codex(root.clock + 1).add_prompt("Look into the problem").add_reply("Found it")
    root.wait(10).add_result(call_id, "Found it").add_reply("Done")
    fork = root.create_fork().add_prompt("Another way").add_reply("Ok")
    sessions = sandbox.import_sessions()
    counts = [
        (sessions[agent.id]["prompt_count"], sessions[agent.id]["tool_call_count"])
        for agent in (root, child, spawned, fork)
    ]
    assert counts == [(2, 2), (0, 0), (0, 0), (1, 0)]


def test_an_upgrade_corrects_a_session_whose_transcript_is_gone(sandbox):
    thread = add_patch(sandbox.create_codex().add_prompt("https://github.com/acme/shop/pull/1"), ["a.py", "b.py"])
    sandbox.import_sessions()
    sandbox.get_path(thread).unlink()
    Session.objects.update(title="old", derived_title="old")
    SessionDetail.objects.update(tools={"apply_patch": [2, 0, 2000, 2000]}, prompt_count=0, checkpoint=b"old format")
    assert get_tool_times(sandbox) == {"apply_patch": 2}
    migrations = MigrationLoader(None).disk_migrations
    (migration,) = (value for (_, name), value in migrations.items() if name.endswith("_prompt_count"))
    migration.operations[-1].code(apps, None)
    session = sandbox.import_sessions()[thread.id]
    assert (session["title"], session["tool_call_count"], session["prompt_count"]) == ("shop#1", 1, 1)


@pytest.mark.parametrize(
    ("arguments", "duration_seconds", "expected_tools", "expected_person"),
    [
        ({}, 135, 135, 0),
        ({}, 900, 120, 780),
        ({"timeout": 300_000}, 900, 300, 600),
        ({"timeout": "1800000"}, 900, 900, 0),
        ({"timeout": ["invalid"]}, 900, 120, 780),
        ({}, 17 * HOUR, 120, 0),
    ],
)
def test_time_past_a_shell_timeout_is_a_wait(sandbox, arguments, duration_seconds, expected_tools, expected_person):
    agent = sandbox.create_claude().add_prompt("Go")
    agent.add_tool_call("Bash", {"command": "make"} | arguments, duration_seconds=duration_seconds).add_reply("Done")
    timing = sandbox.import_sessions()[agent.id]["timing"]
    assert (timing["tools"], timing["person"]) == (expected_tools, expected_person)
    assert get_tool_times(sandbox) == {"Bash": expected_tools}
    slowest_calls = sandbox.create_client().get("/api/sessions/1/waterfall/").json()["slowest"]
    assert len(slowest_calls) == (expected_tools == duration_seconds)


def test_each_client_has_its_own_timeout(sandbox):
    thread = sandbox.create_codex().add_prompt("Go").run_command("make", duration_seconds=100).add_reply("Done")
    timing = sandbox.import_sessions()[thread.id]["timing"]
    assert (timing["tools"], timing["person"]) == (10, 90)


def test_time_queued_behind_another_call_is_not_a_wait(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    call_ids = [agent.add_call("Bash", {"command": command}, seconds=0) for command in "abc"]
    for call_id, seconds in zip(call_ids, (100, 110, 500), strict=True):
        agent.wait(seconds).add_result(call_id, "")
    timing = sandbox.import_sessions()[agent.id]["timing"]
    assert (timing["tools"], timing["person"], get_tool_times(sandbox)) == (330, 380, {"Bash": 330})


def test_the_pane_lists_tool_times_without_waits(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    agent.add_tool_call("Bash", {"command": "make"}, duration_seconds=17 * HOUR)
    agent.add_tool_call("WebFetch", {"url": "a"}, duration_seconds=5 * HOUR).add_reply("Done")
    sandbox.import_sessions()
    table = sandbox.create_client().get("/s/1/?tab=timing").text.partition("By tool")[2].partition("</table>")[0]
    assert ("2m 00s" in table, "h 00m" in table) == (True, False)

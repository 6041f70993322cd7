"""Backups, deleting, and keeping projects out."""

import shutil
import stat
import subprocess

import pytest
from django.core.management import CommandError
from django.db import connection

from tests.support.sandbox import BASE_TIME
from tests.support.storage import count_index_matches, is_stored_anywhere


def test_deleting_removes_the_text_for_good_and_keeps_the_address_retired(sandbox):
    doomed = (
        sandbox.create_claude()
        .set_title("zanzibar")
        .add_prompt("Feature: f-1 - zanzibar")
        .add_tool_call("Bash", {"command": "zanzibar"}, "shared")
    )
    doomed.collect_result(doomed.add_delegation("zanzibar", "zanzibar").add_reply("zanzibar"))
    doomed.create_fork().add_prompt("Fork").add_reply("Ok")
    retained = (
        sandbox.create_claude(BASE_TIME + 999).add_prompt("Kept").add_tool_call("Bash", {"command": "ls"}, "shared")
    )
    sandbox.import_sessions()
    link = sandbox.create_share("1")
    assert is_stored_anywhere(sandbox, "zanzibar")
    assert "Deleted 3 sessions" in sandbox.run_command("session", "delete", "1", "--yes")
    assert not is_stored_anywhere(sandbox, "zanzibar")
    assert (count_index_matches("shared"), sandbox.list_events(retained)[1]["output"]) == (1, "shared")
    assert sandbox.create_client("anonymous").get(link).status_code == 404

    late_fork = doomed.create_fork().add_prompt("Late").add_reply("Ok")
    doomed.add_delegation("zanzibar", "zanzibar too").add_reply("Ok")
    sandbox.flush()
    shutil.copytree(sandbox.home / doomed.project_directory, sandbox.home / ".claude/projects/-copy")
    found = sandbox.import_sessions()
    assert set(found) == {retained.id, late_fork.id}
    assert "1" not in {session["address"] for session in found.values()}
    assert [event["content"] for event in sandbox.list_events(late_fork, "?inherited")] == ["Late", "Ok"]


def test_deleting_a_child_corrects_its_parents_total(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    root.collect_result(root.add_delegation("Task", "Do").add_reply("Ok"))
    sandbox.import_sessions()
    sandbox.run_command("session", "delete", "1a", "--yes")
    (left,) = sandbox.import_sessions().values()
    assert (left["subtree_cost"], left["child_session_ids"]) == (left["estimated_cost"], [])


def test_prune_takes_whole_trees_by_age_or_project(sandbox):
    sandbox.create_claude().add_prompt("Old").add_reply("Ok")
    revived = sandbox.create_claude().add_prompt("Old root").add_reply("Ok")
    revived.create_fork(sandbox.get_recent_time() - BASE_TIME).add_prompt("Recent fork").add_reply("Ok")
    sandbox.create_claude(sandbox.get_recent_time(), cwd="/work/other").add_prompt("Other").add_reply("Ok")
    sandbox.import_sessions()
    with pytest.raises(CommandError, match="Say what to delete"):
        sandbox.run_command("prune")
    assert "Would delete 1 session in 1 tree" in sandbox.run_command("prune", "--older-than", "30", "--dry-run")
    sandbox.run_command("prune", "--older-than", "30", "--yes")
    sandbox.run_command("prune", "--project", "other", "--yes")
    assert sorted(session["title"] for session in sandbox.import_sessions().values()) == ["Old root", "Recent fork"]


@pytest.mark.parametrize("pattern", ["Client-X", "client-*", "/work/private"])
def test_an_excluded_project_is_not_stored_until_it_is_wanted_again(sandbox, pattern):
    (sandbox.data / "config.toml").write_text(f"exclude_projects = ['{pattern}']")
    hidden = sandbox.create_claude(cwd="/work/private/client-x").set_title("zanzibar").add_prompt("zanzibar")
    sandbox.create_codex(cwd="/work/private/client-x").add_prompt("zanzibar")
    shown = sandbox.create_claude().add_prompt("Shown")
    sandbox.import_sessions()
    hidden.add_delegation("zanzibar", "zanzibar").add_reply("zanzibar")
    assert list(sandbox.import_sessions()) == [shown.id]
    assert not is_stored_anywhere(sandbox, "zanzibar")
    (sandbox.data / "config.toml").unlink()
    assert len(sandbox.import_sessions()) == 4


def test_a_backup_made_while_serving_opens_whole_and_replaces_nothing(make_sandbox, tmp_path):
    sandbox = make_sandbox()
    agent = sandbox.create_claude().add_prompt("Go").add_tool_call("Bash", {"command": "ls"}, "a.py").add_reply("Ok")
    before = sandbox.import_sessions()
    sandbox.start_server()
    backup = tmp_path / "backup"
    sandbox.run_command("backup", str(backup))
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    with pytest.raises(CommandError, match="exists"):
        sandbox.run_command("backup", str(backup))
    restored = make_sandbox()
    connection.close()
    if url := restored.environment.get("HTMLGRAPH_DATABASE_URL"):
        subprocess.run(["pg_restore", "--clean", "--dbname", url, backup], check=True)
    else:
        shutil.copy(backup, restored.data / "htmlgraph.sqlite3")
    assert restored.list_sessions() == before
    assert (restored.list_events(agent)[1]["output"], count_index_matches("a py")) == ("a.py", 1)


def test_a_codex_subagent_goes_the_way_of_its_parent(sandbox):
    (sandbox.data / "config.toml").write_text("exclude_projects = ['private', '~nobody-has-this-name/x']")
    excluded, deleted = (
        sandbox.create_codex(cwd="/work/private").add_prompt("Go"),
        sandbox.create_codex().add_prompt("Go").add_reply("Ok"),
    )
    sandbox.import_sessions()
    sandbox.run_command("session", "delete", "1", "--yes")
    for parent in (excluded, deleted):
        parent.cwd = "/tmp/scratch"
        child = parent.spawn_agent("task", "Do")
        sandbox.import_sessions()
        child.spawn_agent("deeper", "Do")
    assert sandbox.import_sessions() == {}

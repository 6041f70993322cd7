"""Worktrees, and history that is kept in a repository."""

import shutil
import subprocess

import pytest
from django.core.management import CommandError

from sessions.models import Event
from tests.support.processes import start_idle_process
from tests.support.repositories import run_git
from tests.support.sandbox import build_usage, wait_until
from tests.support.secrets import SECRETS, contains_secret
from tests.support.team import get_portable_fields


def test_a_worktree_is_renamed_once_and_not_while_it_is_in_use(sandbox, repository):
    run_git(repository, "worktree", "add", "-b", "DEV-1-retry", old := sandbox.home / "trees/goofy")
    agent = (
        sandbox.create_claude(sandbox.get_recent_time(), cwd=str(old))
        .set_title("Retry logic: ../again?")
        .add_prompt("Go")
        .add_tool_call("Bash", {})
    )
    sandbox.flush()
    assert sandbox.run_command("worktree", "name", "1").strip() == "1-retry-logic-again"
    with pytest.raises(CommandError, match="in use by 1"):
        sandbox.run_command("worktree", "rename", "1")
    agent.add_reply("Done")
    other = sandbox.create_claude(sandbox.get_recent_time(60), cwd=str(old)).add_prompt("Other").add_reply("Ok")
    sandbox.flush()
    with subprocess.Popen(["cat"], cwd=old, stdin=subprocess.PIPE), pytest.raises(CommandError, match="in use by cat"):
        sandbox.run_command("worktree", "rename", "1")
    new = old.with_name("1-retry-logic-again")
    assert (
        sandbox.run_command("worktree", "rename", "1").strip()
        == sandbox.run_command("worktree", "rename", "1").strip()
        == str(new)
    )
    with pytest.raises(CommandError, match="once already"):
        sandbox.run_command("worktree", "rename", "2")
    main, moved = sandbox.run_json("worktree", "list")
    assert (main["sessions"], moved["path"], moved["branch"], moved["status"]) == (
        [],
        str(new),
        "DEV-1-retry",
        "completed",
    )
    run_git(repository, "worktree", "add", "-b", "next", old)
    sandbox.create_claude(sandbox.get_recent_time(-1), cwd=str(old)).add_prompt("Next job").add_reply("Ok", 0)
    sandbox.flush()
    assert sandbox.run_command("worktree", "rename", "3").strip() == str(old.with_name("3-next-job"))
    assert moved["cost"] == pytest.approx(
        sum(sandbox.list_sessions()[transcript.id]["estimated_cost"] for transcript in (agent, other))
    )


def test_rename_overrides_only_a_stale_client_lock_and_updates_the_resume_command(sandbox, repository):
    run_git(repository, "worktree", "add", old := sandbox.home / "trees/goofy")
    session = sandbox.create_claude(cwd=str(old)).add_prompt("Retry").add_reply("Ok")
    sandbox.flush()
    with start_idle_process() as process:
        client_reason = f"claude session goofy (pid {process.pid} start 935139)"
        for reason in ("On a removable disk", client_reason):
            run_git(repository, "worktree", "lock", "--reason", reason, old)
            with pytest.raises(CommandError, match="locked"):
                sandbox.run_command("worktree", "rename", "1")
            run_git(repository, "worktree", "unlock", old)
    run_git(repository, "worktree", "lock", "--reason", client_reason, old)
    new = old.with_name("1-retry")
    assert sandbox.run_command("worktree", "rename", "1").strip() == str(new)
    assert f"cd {new} && claude --resume {session.id}" in sandbox.run_command("session", "show", "1")


@pytest.fixture
def exported(sandbox, repository):
    root = sandbox.create_claude(cwd=str(repository), branch="DEV-1-x").add_prompt(f"Use {SECRETS['github']}")
    root.collect_result(
        root.add_delegation("Child", "Do").add_tool_call("Bash", {"command": "ls"}, "a\r\nb").add_reply("Ok")
    ).add_reply("Done")
    root.create_fork().add_prompt("Again").add_reply("Ok")
    sandbox.import_sessions()
    sandbox.run_command("feature", "status", "DEV-1", "done")
    sandbox.run_command("feature", "note", "DEV-1", "Shipped")
    sandbox.run_command("export", "--as", "laptop")
    return root


def read_exported_files(repository):
    return {file: file.read_bytes() for file in (repository / ".htmlgraph").glob("*/*")}


def test_an_export_is_redacted_stable_and_of_this_project_alone(sandbox, repository, exported):
    before = read_exported_files(repository)
    sandbox.create_claude(cwd="/gone/app").add_prompt("Of the same name").add_reply("Ok")
    sandbox.flush()
    assert "3 sessions, 0 files changed" in sandbox.run_command("export")
    assert (read_exported_files(repository), contains_secret(b"".join(before.values()).decode())) == (before, False)
    assert len(sandbox.import_sessions()) == 4  # its own export adds nothing
    sandbox.run_command("session", "delete", "1b", "--yes")
    sandbox.run_command("export")
    assert len(read_exported_files(repository)) == len(before) - 1


@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_a_clone_gets_the_same_trees_and_totals(sandbox, make_sandbox, repository, exported, saved_on_windows):
    for file, data in read_exported_files(repository).items() if saved_on_windows else ():
        file.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))
    expected, teammate = get_portable_fields(sandbox), make_sandbox()
    found = teammate.import_sessions()
    for sessions in (expected, got := get_portable_fields(teammate)):
        sessions[exported.id] |= {"title": "", "prompt": ""}  # these hold the secret
    assert got == expected
    assert sorted(session["address"] for session in found.values()) == ["laptop:1", "laptop:1a", "laptop:1b"]
    feature = teammate.create_client().get("/api/features/DEV-1/").json()
    assert (feature["status"], [note["text"] for note in feature["notes"]]) == ("done", ["Shipped"])
    earlier = read_exported_files(repository)
    exported.set_title("New").add_prompt("More").add_reply("Later")
    sandbox.enter().flush()
    sandbox.run_command("export")
    assert (later := teammate.enter().import_sessions())[exported.id]["result"] == "Later"
    for file, data in earlier.items():
        file.write_bytes(data)
    assert teammate.import_sessions() == later


def test_notes_of_an_inferred_and_merged_feature_survive_an_export(sandbox, make_sandbox, repository):
    sandbox.create_claude(cwd=str(repository)).add_prompt("https://github.com/Acme/Shop/issues/12").add_reply("Ok")
    sandbox.create_claude(cwd=str(repository), branch="DEV-1").add_prompt("Go").add_reply("Ok")
    sandbox.import_sessions()
    sandbox.run_command("feature", "note", "DEV-1", "Remember")
    sandbox.run_command("feature", "merge", "DEV-1", "Acme/Shop#12")
    sandbox.run_command("export")
    teammate = make_sandbox()
    teammate.import_sessions()
    feature = teammate.create_client().get("/api/features/Acme~Shop%2312/").json()
    assert (feature["sessions"], [note["text"] for note in feature["notes"]]) == (2, ["Remember"])


def test_searches_regions_and_missing_usage_survive_an_export(sandbox, make_sandbox, repository):
    usage = build_usage(input=1000) | {"inference_geo": "us", "server_tool_use": {"web_search_requests": 2}}
    agent = sandbox.create_claude(cwd=str(repository)).add_prompt("Go").add_reply("Ok", usage=usage)
    fork = sandbox.create_codex(cwd=str(repository), forked_from_id="missing").add_prompt("Go").add_reply("Ok")
    sandbox.flush()
    sandbox.run_command("export")
    sessions = make_sandbox().import_sessions()
    assert (sessions[agent.id]["estimated_cost"], sessions[fork.id]["cost_complete"]) == (pytest.approx(0.0255), False)


def test_serve_takes_in_a_clones_export(make_sandbox, repository, exported):
    teammate = make_sandbox()
    teammate.start_server()
    assert wait_until(lambda: len(teammate.list_sessions()) == 3)


def test_a_transcript_beats_its_export_and_a_broken_file_is_named(sandbox, make_sandbox, repository, exported):
    total = sum(session["estimated_cost"] for session in sandbox.list_sessions().values())
    (repository / ".htmlgraph/sessions/broken.ndjson").write_text("<<<<<<< HEAD\n")
    moved = make_sandbox()
    shutil.copytree(sandbox.home / ".claude", moved.home / ".claude")
    assert "broken.ndjson: line 1: it has an unresolved merge conflict" in moved.run_command("import")
    assert sum(session["estimated_cost"] for session in moved.run_json("session", "list", "--all")) == pytest.approx(
        total
    )


def test_a_transcript_that_arrives_after_its_export_takes_its_place(sandbox, make_sandbox, repository, exported):
    expected, moved = get_portable_fields(sandbox), make_sandbox()
    moved.import_sessions()
    moved.create_client().post("/s/laptop:1a/rename/", {"title": "Mine"})
    link = moved.create_share("laptop:1a")
    shutil.copytree(sandbox.home / ".claude", moved.home / ".claude")
    moved.run_command("import")
    found = moved.run_json("session", "list", "--all")
    assert sorted(session["address"] for session in found) == ["1", "1a", "1b"]
    assert sum(session["estimated_cost"] for session in found) == pytest.approx(expected[exported.id]["subtree_cost"])
    assert moved.run_json("session", "show", "1a")["title"] == "Mine"
    assert moved.run_json("session", "show", "laptop:1a")["address"] == "1a"
    shared = moved.create_client("anonymous").get(f"{link}api/sessions/?all").json()["sessions"]
    assert [each["address"] for each in shared] == ["1a"]
    assert "1a Mine" in moved.run_command("share", "list")


@pytest.mark.parametrize("export_first", [True, False])
def test_an_export_fills_in_what_a_shorter_transcript_lacks(sandbox, make_sandbox, repository, exported, export_first):
    def count_stored_data(sandbox):
        found = sandbox.run_json("session", "list", "--all")
        return sum(session["tokens"]["output"] for session in found), Event.objects.filter(inherited=False).count()

    exported.add_prompt("More").add_reply("Later")
    sandbox.import_sessions()
    sandbox.run_command("export")
    expected, transcript_bytes, moved = (
        count_stored_data(sandbox),
        sandbox.get_path(exported).read_bytes(),
        make_sandbox(),
    )
    if export_first:
        moved.import_sessions()
    shutil.copytree(sandbox.home / ".claude", moved.home / ".claude")
    for data, sessions in ((b"".join(transcript_bytes.splitlines(keepends=True)[:-2]), 4), (transcript_bytes, 3)):
        moved.get_path(exported).write_bytes(data)
        moved.run_command("import")
        assert (count_stored_data(moved), len(moved.run_json("session", "list", "--all"))) == (expected, sessions)


def test_a_deleted_session_does_not_come_back_from_an_export(sandbox, make_sandbox, repository, exported):
    moved = make_sandbox()
    shutil.copytree(sandbox.home / ".claude", moved.home / ".claude")
    moved.run_command("import")
    moved.run_command("session", "delete", "1", "--yes")
    for file in read_exported_files(repository):
        file.write_bytes(file.read_bytes() + b"\n")
    assert moved.import_sessions() == {}


def test_two_exports_of_one_run_count_once_and_its_author_can_still_push(
    sandbox, make_sandbox, repository, exported, monkeypatch
):
    moved = make_sandbox()
    shutil.copytree(sandbox.home / ".claude", moved.home / ".claude")
    server = make_sandbox()
    server.import_sessions()
    moved.enter().run_command("export")
    server.enter().run_command("import")
    assert (len(read_exported_files(repository)), len(server.run_json("session", "list", "--all"))) == (8, 3)
    server.start_server("--team")
    monkeypatch.setenv("HTMLGRAPH_TOKEN", server.run_command("token", "create", "laptop", "--ingest").strip())
    assert "Sent 3 sessions" in sandbox.enter().run_command("push", server.url, "--all-projects")

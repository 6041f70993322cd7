"""A database that is restored or copied to a second machine."""

import shutil
import subprocess

import pytest
from django.db import connection

from sessions.demo.transcripts import Recording
from sessions.models import Installation
from tests.support.repositories import run_git
from tests.support.sandbox import BASE_TIME
from tests.support.team import push_sessions


def restore_backup(source, make_sandbox, tmp_path):
    source.enter().run_command("backup", str(backup_path := tmp_path / "backup"))
    copy = make_sandbox()
    copy.recording = Recording(seed=1)
    connection.close()
    if url := copy.environment.get("HTMLGRAPH_DATABASE_URL"):
        subprocess.run(["pg_restore", "--clean", "--dbname", url, backup_path], check=True)
    else:
        shutil.copy(backup_path, copy.data / "htmlgraph.sqlite3")
    return copy


def get_titles_by_address(sandbox):
    return {session["address"]: session["title"] for session in sandbox.enter().run_json("session", "list", "--all")}


@pytest.mark.parametrize(("has_fingerprint", "label"), [(True, "laptop-2"), (False, "laptop.2")])
def test_both_copies_new_work_gets_an_address(laptop, server, make_sandbox, tmp_path, has_fingerprint, label):
    shared = laptop.create_claude().add_prompt("Before").add_reply("Ok")
    push_sessions(laptop, server)
    desktop = restore_backup(laptop, make_sandbox, tmp_path)
    if not has_fingerprint:  # as in a backup of version 0.1.0
        Installation.objects.update(fingerprint=None)
    shared.set_title("Renamed").add_prompt("Later").add_reply("Ok")
    for sandbox, title in ((laptop, "On the laptop"), (desktop, "On the desktop")):
        sandbox.create_claude(BASE_TIME + 99).add_prompt(title).add_reply("Ok")
        push_sessions(sandbox, server)
    assert get_titles_by_address(server) == {
        "laptop:1": "Renamed",
        "laptop:2": "On the laptop",
        f"{label}:2": "On the desktop",
    }


def test_a_tree_pushed_after_the_backup_is_not_pushed_twice(laptop, server, make_sandbox, tmp_path):
    replacement = restore_backup(laptop, make_sandbox, tmp_path)
    laptop.create_claude().add_prompt("After the backup").add_reply("Ok")
    push_sessions(laptop, server)
    shutil.copytree(laptop.home, replacement.home, dirs_exist_ok=True)
    push_sessions(replacement, server)
    assert get_titles_by_address(server) == {"laptop:1": "After the backup"}


def test_a_copy_pushes_its_new_work_with_another_token(laptop, server, make_sandbox, tmp_path, monkeypatch):
    laptop.create_claude().add_prompt("Before").add_reply("Ok")
    push_sessions(laptop, server)
    desktop = restore_backup(laptop, make_sandbox, tmp_path)
    monkeypatch.setenv("HTMLGRAPH_TOKEN", server.enter().run_command("token", "create", "desktop", "--sdk").strip())
    desktop.create_claude(BASE_TIME + 99).add_prompt("New").add_reply("Ok")
    assert "belong to another token" in push_sessions(desktop, server)
    assert get_titles_by_address(server) == {"laptop:1": "Before", "desktop:2": "New"}
    code = "with sdk.session('run') as run: pass\nwith sdk.session(parent=run.read()) as child: pass\n"
    code += "print(child.read().parent.native_id)"
    assert desktop.enter().run_python(code, HTMLGRAPH_URL=server.url) == "run"


def test_a_copy_exports_its_new_work_under_its_own_namespace(sandbox, make_sandbox, tmp_path, monkeypatch):
    (repository := tmp_path / "app").mkdir()
    run_git(repository, "init")
    monkeypatch.chdir(repository)
    sandbox.import_sessions(sandbox.create_claude(cwd=str(repository)).add_prompt("Before").add_reply("Ok"))
    desktop = restore_backup(sandbox, make_sandbox, tmp_path)
    for exporter, label in ((sandbox, "laptop"), (desktop, "desktop")):
        exporter.enter().create_claude(BASE_TIME + 99, cwd=str(repository)).add_prompt(label).add_reply("Ok")
        exporter.flush()
        exporter.run_command("export", "--as", label)
    teammate = make_sandbox()
    teammate.run_command("import")
    assert get_titles_by_address(teammate) == {"laptop:1": "Before", "laptop:2": "laptop", "desktop:2": "desktop"}


def test_a_moved_directory_keeps_its_namespace_but_a_copied_one_does_not(sandbox, tmp_path):
    def read_namespace(directory):
        output = sandbox.run_subprocess("doctor", HTMLGRAPH_HOME=str(directory), HTMLGRAPH_DATABASE_URL="")
        return next(line for line in output.splitlines() if line.startswith("Namespace"))

    namespace = read_namespace(original := tmp_path / "original")
    copy_namespace = read_namespace(shutil.copytree(original, tmp_path / "copy"))
    assert read_namespace(original.rename(tmp_path / "moved")) == namespace
    assert read_namespace(tmp_path / "copy") == copy_namespace != namespace


def test_a_remote_delete_by_address_spares_the_other_copys_session(laptop, server, make_sandbox, tmp_path):
    laptop.create_claude().add_prompt("Before").add_reply("Ok")
    push_sessions(laptop, server)
    desktop = restore_backup(laptop, make_sandbox, tmp_path)
    for sandbox, title in ((laptop, "On the laptop"), (desktop, "On the desktop")):
        sandbox.create_claude(BASE_TIME + 99).add_prompt(title).add_reply("Ok")
        push_sessions(sandbox, server)
    desktop.run_command("session", "delete", "2", "--yes")
    outputs = [desktop.run_command("session", "delete", "2", "--remote", "--yes") for _ in range(2)]
    assert [output.partition(" from")[0] for output in outputs] == ["Deleted 1 session", "Deleted 0 sessions"]
    assert get_titles_by_address(server) == {"laptop:1": "Before", "laptop:2": "On the laptop"}

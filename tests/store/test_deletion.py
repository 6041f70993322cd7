"""What a deletion removes, here and on a team server, and what may be imported afterwards."""

import os
import shutil

import pytest
from django.apps import apps
from django.core.management import CommandError
from django.db import connection

from sessions.models import Session, SourceFile, StoredMetadata, Token
from sessions.sources.formats import jsonl
from sessions.store.db.session_tables import SESSION_MODELS
from tests.support.sandbox import BASE_TIME, build_usage
from tests.support.storage import is_stored_anywhere
from tests.support.team import get_portable_fields, push_sessions

DAY_SECONDS = 86_400


def list_contents(sandbox, transcript):
    return [event["content"] for event in sandbox.list_events(transcript, "?inherited")]


def list_stored_paths():
    return [os.fsdecode(bytes(path)) for path in SourceFile.objects.values_list("path", flat=True)]


@pytest.mark.parametrize("step_bytes", [jsonl.BATCH_BYTES, 200])
@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_pruned_session_is_imported_from_where_it_was_resumed(sandbox, monkeypatch, client, step_bytes):
    monkeypatch.setattr(jsonl, "BATCH_BYTES", step_bytes)
    transcript = (
        getattr(sandbox, f"create_{client}")().set_title("zanzibar").add_prompt("zanzibar").add_reply("zanzibar")
    )
    old_address = sandbox.import_sessions()[transcript.id]["address"]
    sandbox.run_command("prune", "--older-than", "14", "--yes")
    assert sandbox.import_sessions() == {}
    sandbox.get_path(transcript).touch()
    assert (sandbox.import_sessions(), StoredMetadata.objects.count()) == ({}, 0)

    transcript.wait(20 * DAY_SECONDS).add_prompt("Resumed").add_reply("New work")
    session = sandbox.import_sessions()[transcript.id]
    assert (session["title"], session["project"], session["status"]) == ("Resumed", "app", "completed")
    assert session["address"] not in (None, old_address)
    assert list_contents(sandbox, transcript) == ["Resumed", "New work"]
    assert not is_stored_anywhere(sandbox, "zanzibar")


def test_only_the_new_calls_and_children_of_a_pruned_session_count(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    root.collect_result(root.add_delegation("Old", "Do").add_reply("Ok")).add_reply("Ok")
    sandbox.import_sessions()
    sandbox.run_command("prune", "--project", "app", "--yes")
    root.wait(DAY_SECONDS).add_prompt("Again")
    child = root.add_delegation("New", "Do").add_reply("Ok", usage=build_usage(output=7))
    sessions = sandbox.import_sessions()
    assert {key: session["parent"] for key, session in sessions.items()} == {root.id: None, child.id: root.id}
    assert (sessions[child.id]["title"], sessions[child.id]["tokens"]["output"]) == ("New", 7)
    assert sessions[root.id]["tokens"]["input"] == 4  # one call


def test_a_session_pruned_on_the_server_takes_new_work(laptop, server):
    transcript = laptop.create_claude().add_prompt("zanzibar").add_reply("Ok")
    push_sessions(laptop, server)
    server.enter().run_command("prune", "--older-than", "14", "--yes")
    push_sessions(laptop, server)
    assert get_portable_fields(server) == {}
    transcript.wait(DAY_SECONDS).add_prompt("Resumed").add_reply("New work")
    push_sessions(laptop, server)
    assert list_contents(server.enter(), transcript) == ["Resumed", "New work"]
    assert not is_stored_anywhere(server, "zanzibar")


@pytest.mark.parametrize("arguments", [["session", "delete", "1"], ["prune", "--project", "zanzibar"]])
def test_a_deleted_sessions_path_is_not_stored(sandbox, arguments):
    root = sandbox.create_claude(cwd="/work/zanzibar").add_prompt("Go")
    root.collect_result(root.add_delegation("Task", "Do").add_reply("Ok"))
    retained = sandbox.create_claude(BASE_TIME + 99).add_prompt("Kept").add_reply("Ok")
    sandbox.import_sessions()
    sandbox.run_command(*arguments, "--yes")
    shutil.copytree(sandbox.home / root.project_directory, sandbox.home / f"{root.project_directory}-copy")
    assert list(sandbox.import_sessions()) == [retained.id]
    assert list_stored_paths() == [str(sandbox.get_path(retained))]
    assert not is_stored_anywhere(sandbox, "zanzibar")
    assert sandbox.run_json("import")["files_read"] == 0


@pytest.mark.parametrize("cause", ["moved", "read again"])
def test_a_deleted_sdk_session_does_not_return_from_the_spool(sandbox, monkeypatch, cause):
    sandbox.run_python("htmlgraph.HierarchicalSession('zanzibar').set_context('key', 'zanzibar')")
    sandbox.run_python("with sdk.session('run', title='zanzibar'): sdk.spikes.create('zanzibar').save()")
    for native_id in sandbox.import_sessions():
        sandbox.run_command("session", "delete", native_id, "--yes")
    if cause == "moved":
        connection.close()
        sandbox.data = sandbox.data.rename(sandbox.data.with_name("moved"))
        sandbox.environment["HTMLGRAPH_HOME"] = str(sandbox.data)
        monkeypatch.setenv("HTMLGRAPH_HOME", str(sandbox.data))
        if connection.vendor == "sqlite":
            monkeypatch.setitem(connection.settings_dict, "NAME", sandbox.data / "htmlgraph.sqlite3")
    else:
        SourceFile.objects.all().delete()
    assert (sandbox.import_sessions(), sandbox.create_client().get("/api/notes/").json()["notes"]) == ({}, [])
    sandbox.run_python("with sdk.session('run', title='Reused'): pass")
    assert [session["title"] for session in sandbox.import_sessions().values()] == ["Reused"]


def test_only_a_remote_delete_removes_the_servers_copy(laptop, server):
    mistake = laptop.create_claude().add_prompt("zanzibar")
    mistake.collect_result(mistake.add_delegation("zanzibar", "zanzibar").add_reply("Ok"))
    retained = laptop.create_claude(BASE_TIME + 99).add_prompt("Kept").add_reply("Ok")
    push_sessions(laptop, server)
    laptop.run_command("session", "delete", "2", "--yes")
    assert f"Deleted 2 sessions from {server.url}" in laptop.run_command("session", "delete", "1", "--remote", "--yes")
    assert (get_portable_fields(laptop), list(get_portable_fields(server))) == ({}, [retained.id])
    assert not is_stored_anywhere(server, "zanzibar")

    assert "Deleted 1 session from" in laptop.enter().run_command(
        "session", "delete", "2", "--remote", server.url, "--yes"
    )
    assert get_portable_fields(server) == {}


def test_a_failed_remote_delete_deletes_nothing(laptop, server, monkeypatch):
    transcript = laptop.create_claude().add_prompt("Go").add_reply("Ok")
    laptop.import_sessions()
    with pytest.raises(CommandError, match="Name the server"):
        laptop.run_command("session", "delete", "1", "--remote", "--yes")
    push_sessions(laptop, server)
    monkeypatch.setenv("HTMLGRAPH_TOKEN", server.enter().run_command("token", "create", "other", "--ingest").strip())
    with pytest.raises(CommandError, match=r"nothing was deleted here.*not this token"):
        laptop.enter().run_command("session", "delete", "1", "--remote", "--yes")
    assert list(get_portable_fields(laptop)) == list(get_portable_fields(server)) == [transcript.id]


def test_a_remote_delete_of_a_pruned_session_is_permanent(laptop, server):
    transcript = laptop.create_claude().add_prompt("Go").add_reply("Ok")
    push_sessions(laptop, server)
    laptop.run_command("prune", "--older-than", "14", "--yes")
    laptop.run_command("session", "delete", transcript.id, "--remote", "--yes")
    transcript.wait(DAY_SECONDS).add_prompt("Resumed").add_reply("Ok")
    assert laptop.import_sessions() == get_portable_fields(server) == {}


def test_a_new_event_at_the_cutoff_itself_is_imported(sandbox):
    transcript = sandbox.create_claude().add_prompt("Go").add_reply("Ok")
    sandbox.import_sessions()
    sandbox.run_command("prune", "--older-than", "14", "--yes")
    transcript.add_reply("In the same millisecond", seconds=0)
    sandbox.import_sessions()
    assert list_contents(sandbox, transcript) == ["In the same millisecond"]


def test_the_registry_lists_every_table_that_references_a_session():
    references = {
        model
        for model in apps.get_app_config("htmlgraph").get_models()
        if any(field.related_model is Session for field in model._meta.concrete_fields)
    }
    assert references - {Session, Token} == set(SESSION_MODELS)

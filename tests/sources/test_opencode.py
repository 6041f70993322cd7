import json
import shutil
import sqlite3
from types import SimpleNamespace

import pytest

from sessions.core.records import Event, ParseError
from sessions.sources.base import Cursor
from sessions.sources.clients.opencode import changes
from sessions.sources.discovery import discover_files, list_default_paths
from sessions.sources.registry import SOURCES
from tests.support.sandbox import get_parent_link, wait_until
from tests.support.transcripts.opencode import TOKENS, Database
from tests.support.unknown_inputs import get_unknown_counts


@pytest.fixture
def database(sandbox, monkeypatch):
    for name in ("XDG_DATA_HOME", "OPENCODE_DB"):
        monkeypatch.delenv(name, raising=False)
    database = Database(sandbox.home / ".local/share/opencode/opencode.db")
    yield database
    database.connection.close()


def get_visible_events(result):
    return [record for record in result.records if isinstance(record, Event) and record.kind != "Marker"]


def test_usage_cost_and_title(sandbox, database):
    database.add_session("one")
    database.add_prompt("one", '"Say \\"hello\\" twice"')
    database.add_response("one")
    one = sandbox.import_sessions()["one"]
    assert (one["title"], one["status"], one["estimated_cost"]) == ('Say "hello" twice', "completed", 0.25)
    assert [one["tokens"][kind] for kind in ("input", "output", "cache_read", "cache_write_5m")] == [10, 25, 300, 40]


@pytest.mark.parametrize(("name", "status"), [("APIError", "failed"), ("MessageAbortedError", "interrupted")])
def test_an_error_sets_the_status(sandbox, database, name, status):
    database.add_turn("one")
    database.add_response("one", error={"name": name, "data": {"message": "No"}})
    assert sandbox.import_sessions()["one"]["status"] == status


def test_updated_rows_replace_their_events(sandbox, database):
    database.add_session("one")
    database.add_prompt("one")
    call = database.add_response("one", time={}, finish=None, tokens=None, cost=0)
    running = {"status": "running", "input": {"command": "make"}, "time": {"start": call.at + 1}}
    database.add_part(call, "a", type="text", text="I will")
    database.add_part(call, "b", type="tool", tool="bash", state=running)
    assert sandbox.import_sessions()["one"]["status"] != "completed"
    database.add_part(call, "a", type="text", text="I will build it")
    done = running | {"status": "completed", "output": "Broken", "metadata": {"exit": 2}}
    database.add_part(call, "b", type="tool", tool="bash", state=done)
    database.add_response("one", call.at)
    one = sandbox.import_sessions()["one"]
    events = sandbox.list_events(SimpleNamespace(id=one["id"]))
    assert (one["status"], one["estimated_cost"], len(events)) == ("completed", 0.25, 3)
    assert "I will build it" in json.dumps(events[1])
    assert "Broken" in json.dumps(events[2])


def test_lineage_and_copies_are_counted_once(sandbox, database):
    prompt, response = database.add_turn("top")
    database.add_part(
        response, type="tool", tool="task", state={"status": "completed", "metadata": {"sessionId": "child"}}
    )
    database.add_turn("child", parent="top", title="Count jars (@counter subagent)")
    database.add_turn("grandchild", parent="child")
    database.add_session("fork")
    database.add_prompt("fork", at=prompt.at)
    database.add_response("fork", response.at)
    own = database.add_prompt("fork", "Try again"), database.add_response("fork")
    database.add_session("second")
    for message, write in zip((prompt, response, *own), (database.add_prompt, database.add_response) * 2, strict=True):
        write("second", at=message.at)
    sessions = sandbox.import_sessions()
    assert [get_parent_link(sessions[name]) for name in ("child", "grandchild", "fork", "second")] == [
        ("top", "subagent"),
        ("child", "subagent"),
        ("top", "fork"),
        ("fork", "fork"),
    ]
    assert (sessions["child"]["title"], sessions["fork"]["title"]) == ("Count jars", "Try again")
    assert sum(session["estimated_cost"] or 0 for session in sessions.values()) == 1


def test_edits_survive_a_bad_row_which_stays_reported(database):
    _, response = database.add_turn("one")
    database.replace_row("part", "bad", response.key, "one", 1, "{")
    edit = {"filePath": "notes.txt", "oldString": "old", "newString": "new \ud83d"}
    database.add_part(response, type="tool", tool="edit", state={"status": "completed", "input": edit})
    first = SOURCES["opencode"].read(str(database.path), Cursor())
    assert (get_visible_events(first)[-1].path, get_visible_events(first)[-1].text) == (
        "notes.txt",
        "-old\n+new \ufffd",
    )
    [error] = SOURCES["opencode"].read(str(database.path), first.cursor).records
    assert isinstance(error, ParseError)
    assert "part bad" in error.reason


def test_a_large_database_is_read_in_batches(sandbox, database, monkeypatch):
    monkeypatch.setattr(changes, "BATCH_BYTES", 1)
    for name in "abc":
        database.add_turn(name)
    assert set(sandbox.import_sessions()) == set("abc")


@pytest.mark.parametrize("suffixes", [("",), ("", "-wal"), ("", "-wal", "-shm")])
def test_a_copy_is_detected_and_left_as_it_was(sandbox, database, tmp_path, suffixes):
    database.add_turn("one")
    if "-wal" not in suffixes:
        database.connection.close()
    (directory := tmp_path / "odd ?#% name").mkdir()
    for suffix in suffixes:
        shutil.copy(f"{database.path}{suffix}", directory / f"backup.db{suffix}")
    before = {file: file.read_bytes() for file in directory.iterdir()}
    sandbox.run_command("import", str(directory))
    assert set(sandbox.list_sessions()) == {"one"}
    assert {file: file.read_bytes() for file in directory.iterdir()} == before


def test_other_files_are_not_detected(tmp_path):
    other = sqlite3.connect(tmp_path / "other.db")
    other.execute("CREATE TABLE session (id)")
    other.close()
    (tmp_path / "opencode.db").write_text("Not a database. " * 20)
    assert not any(SOURCES["opencode"].detect_format(str(file)) for file in tmp_path.iterdir())


def test_channels_and_moved_databases(sandbox, database, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(sandbox.home / "elsewhere"))
    monkeypatch.setenv("OPENCODE_DB", str(sandbox.home / "moved"))
    for name, path in (("channel", "elsewhere/opencode/opencode-beta.db"), ("moved", "moved")):
        other = Database(sandbox.home / path)
        other.add_turn(name)
        other.connection.close()
    assert set(sandbox.import_sessions()) == {"channel", "moved"}


def test_reading_does_not_look_like_a_change(sandbox, database):
    database.add_turn("one")
    before = discover_files(list_default_paths())
    sandbox.run_subprocess("import")
    assert discover_files(list_default_paths()) == before


def test_the_server_sees_a_write_that_only_reaches_the_log(sandbox, database):
    def list_native_ids():
        return {
            session["native_id"] for session in json.loads(sandbox.run_subprocess("session", "list", "--all", "--json"))
        }

    database.add_turn("one")
    sandbox.start_server()
    wait_until(lambda: "one" in list_native_ids())
    before = database.path.stat().st_mtime_ns
    database.add_turn("two")
    wait_until(lambda: "two" in list_native_ids())
    assert database.path.stat().st_mtime_ns == before
    database.connection.close()
    database.connection = sqlite3.connect(database.path, isolation_level=None)
    for name in ("three", "four"):
        database.add_turn(name)
        wait_until(lambda name=name: name in list_native_ids())


@pytest.mark.parametrize(
    ("version", "total", "expected_output"),
    [("1.3.10", 370, 20), ("1.3.10", 375, 25), ("1.18.0", 370, 20), ("1.1.0", None, 20), ("1.18.0", None, 25)],
)
def test_reasoning_is_added_only_if_the_output_excludes_it(sandbox, database, version, total, expected_output):
    database.add_session("one")
    database.connection.execute(f"ALTER TABLE session ADD version DEFAULT '{version}'")
    database.add_response("one", tokens=TOKENS | ({"total": total} if total else {}))
    assert sandbox.import_sessions()["one"]["tokens"]["output"] == expected_output


@pytest.mark.parametrize("count", [None, float("nan"), float("inf")])
def test_an_unknown_count_makes_the_cost_a_lower_bound(sandbox, database, count):
    database.add_session("one")
    database.add_response("one", tokens=TOKENS | {"input": count})
    one = sandbox.import_sessions()["one"]
    assert (one["tokens"]["output"], one["cost_complete"]) == (25, False)


def test_unknown_parts_and_usage_fields_are_counted_once(sandbox, database):
    database.add_session("one")
    database.add_part(database.add_response("one", tokens=TOKENS | {"video": 1}), type="video")
    for changed_session in ("two", "one", "two"):
        database.add_prompt(changed_session)
        sandbox.import_sessions()
        assert get_unknown_counts() == {("", "record_type", "video"): 1, ("", "usage_field", "video"): 1}

"""OpenCode 2's tables, alone and beside the earlier ones."""

import json

import pytest

from sessions.models import Event
from sessions.sources.registry import SOURCES
from tests.support.images import ENCODED_PNG
from tests.support.sandbox import get_parent_link
from tests.support.transcripts.opencode import TOKENS, Database

SCHEMA = """
CREATE TABLE session_v2 (id PRIMARY KEY, parent_id, fork_session_id, directory, title, time_created, time_updated);
CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
"""


@pytest.fixture
def database(sandbox, monkeypatch):
    for name in ("XDG_DATA_HOME", "OPENCODE_DB"):
        monkeypatch.delenv(name, raising=False)
    database = Database(sandbox.home / ".local/share/opencode/opencode.db")
    database.connection.executescript(SCHEMA)
    yield database
    database.connection.close()


def add_session(database, name, parent=None, origin=None, at=None):
    at = at or next(database.clock)
    database.replace_row("session_v2", name, parent, origin, "/work/app", None, at, at)
    return at


def add_row(database, session, row_type, at=None, **data):
    now = next(database.clock)
    at = at or now
    database.replace_row("session_message", f"{session}-{at}", session, row_type, at, at, now, json.dumps(data))
    return at


def add_response(database, session, *content, at=None):
    fields = {"model": {"id": "some-model"}, "tokens": TOKENS, "cost": 0.25, "finish": "stop", "content": content}
    return add_row(database, session, "assistant", at, time={"completed": next(database.clock)}, **fields)


def build_tool(name, metadata=None, **arguments):
    content = [{"type": "text", "text": "Output"}]
    state = {"status": "completed", "input": arguments, "content": content, "metadata": metadata}
    return {"type": "tool", "id": name, "name": name, "state": state}


def test_a_new_database_has_messages_tools_and_subagents(sandbox, database):
    database.connection.executescript("DROP TABLE session; DROP TABLE message; DROP TABLE part")
    add_session(database, "root")
    add_row(database, "root", "user", text="Go")
    add_response(
        database,
        "root",
        {"type": "reasoning", "text": "Plan", "state": {"status": 1}},
        build_tool("edit", path="/work/app/a.py", oldString="a", newString="b"),
        build_tool("shell", {"exit": 1}, command="make"),
        build_tool("subagent", {"sessionID": "child"}, agent="explore", description="Look", prompt="Look around"),
        {"type": "text", "text": "Done"},
    )
    add_row(database, "root", "compaction", status="completed", tokens=TOKENS, cost=0.5)
    add_row(database, "root", "idle", outcome="interrupted")
    add_session(database, "child", parent="root")
    add_row(database, "child", "user", text="You are a subagent spawned by another session.\nLook around")
    add_response(database, "child")
    sessions = sandbox.import_sessions()
    root, child = sessions["root"], sessions["child"]
    assert (root["status"], root["estimated_cost"], root["cost_complete"]) == ("interrupted", 0.75, True)
    assert (get_parent_link(child), child["agent"], child["prompt"]) == (("root", "subagent"), "explore", "Look around")
    events = Event.objects.filter(session__native_id="root").exclude(kind="Marker").order_by("position")
    assert list(events.values_list("kind", "role", "failed")) == [
        ("Message", "prompt", False),
        ("Message", "thinking", False),
        ("FileEdit", "tool", False),
        ("ToolUse", "shell", True),
        ("ToolUse", "delegation", False),
        ("Message", "reply", False),
        ("Compaction", "", False),
    ]
    assert SOURCES["opencode"].detect_format(str(database.path))


def test_a_migrated_session_counts_once_and_continues(sandbox, database):
    prompt, response = database.add_turn("one")
    sandbox.import_sessions()
    add_session(database, "one", at=prompt.at - 100)
    add_row(database, "one", "user", prompt.at, text="Tidy the shelf")
    add_response(database, "one", at=response.at)
    assert sandbox.import_sessions()["one"]["estimated_cost"] == 0.25
    add_row(database, "one", "user", text="Again")
    add_response(database, "one")
    assert sandbox.import_sessions()["one"]["estimated_cost"] == 0.5
    assert Event.objects.filter(role="prompt").count() == 2


@pytest.mark.parametrize("has_origin", [True, False])
def test_a_fork_bills_only_its_own_calls(sandbox, database, has_origin):
    add_session(database, "one")
    prompt_at, response_at = add_row(database, "one", "user", text="Go"), add_response(database, "one")
    add_session(database, "fork", origin="one")
    add_row(database, "fork", "user", prompt_at, text="Go")
    add_response(database, "fork", at=response_at)
    add_response(database, "fork")
    if not has_origin:
        database.connection.execute("DELETE FROM session_v2 WHERE id = 'one'")
    fork = sandbox.import_sessions()["fork"]
    assert (get_parent_link(fork), fork["estimated_cost"], fork["cost_complete"]) == (("one", "fork"), 0.25, has_origin)


def test_images_skills_and_compaction_summaries_are_named(sandbox, database):
    add_session(database, "one")
    add_row(database, "one", "user", text="Look", files=[{"mime": "image/png", "data": ENCODED_PNG}])
    add_row(database, "one", "skill", text="Steps")
    add_row(database, "one", "compaction", status="completed", summary="So far")
    sandbox.import_sessions()
    assert list(Event.objects.filter(role="context").order_by("position").values_list("name", "preview")) == [
        ("Image", "PNG, 1 kB"),
        ("Skill", "Steps"),
        ("Compaction summary", "So far"),
    ]

import sqlite3
from contextlib import closing

import pytest

from sessions.models import Event, Feature, Note, Session
from sessions.sources.fields import parse_timestamp
from sessions.sources.registry import SOURCES
from sessions.store import edits
from tests.support.sandbox import get_parent_link, wait_until
from tests.support.transcripts.legacy import DAY, build_activity, build_edge, build_log_entry, build_page


def write_session(sandbox, name, *steps, body="", **data):
    log = f"{body}<section data-activity-log><ol>{''.join(steps)}</ol></section>"
    data = {"started_at": f"{DAY}T10:00:00", "last_activity": f"{DAY}T08:00:05+00:00", "status": "ended"} | data
    sandbox.write_file(f"app/.htmlgraph/sessions/{name}.html", build_page(name, "session", log, **data))


def write_feature(sandbox, status, updated):
    page = build_page("feat-1", "feature", build_edge("implemented-in", "top"), "Carts", status=status, updated=updated)
    sandbox.write_file("app/.htmlgraph/features/feat-1.html", page)


def write_event_rows(sandbox, *rows):
    columns = "event_id, agent_id, event_type, timestamp, tool_name, tool_input, output_summary, status, session_id"
    with closing(sqlite3.connect(sandbox.home / "app/.htmlgraph/htmlgraph.db")) as connection, connection:
        connection.execute(f"CREATE TABLE agent_events ({columns})")
        connection.executemany("INSERT INTO agent_events VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'top')", rows)


def import_project(sandbox):
    sandbox.run_command("import", str(sandbox.home / "app"))
    return sandbox.list_sessions()


def list_visible_events(name):
    return list(Event.objects.filter(session__native_id=name).exclude(kind="Marker").order_by("position"))


def test_every_kind_of_link(sandbox):
    write_session(sandbox, "top", build_activity("e1", "Task", "Look around"))
    write_session(sandbox, "named", parent_session="top")
    write_session(sandbox, "top-code-review", agent="code-review-spawner")
    write_session(sandbox, "caused", build_activity("e2", "Read", "a.py", extra='data-parent="e1"'))
    write_session(sandbox, "later", body=build_edge("continued-from", "top"), total_cost="0.25")
    assert {name: get_parent_link(session) for name, session in import_project(sandbox).items() if name != "top"} == {
        "named": ("top", "subagent"),
        "top-code-review": ("top", "subagent"),
        "caused": ("top", "subagent"),
        "later": ("top", "continuation"),
    }
    assert Session.objects.get(native_id="later").cost == 250_000_000


def test_an_event_in_all_three_stores_is_one_event_at_its_true_time(sandbox):
    write_session(sandbox, "top", build_activity("e1", "Bash", "Bash: ls"))
    sandbox.write_file("app/.htmlgraph/events/top.jsonl", build_log_entry("e1", "Bash", "Bash: ls") * 2)
    write_event_rows(sandbox, ("r1", "claude-code", "tool_call", f"{DAY} 08:00:05", "Bash", "{}", "a.py", "recorded"))
    import_project(sandbox)
    assert [(event.preview, event.at) for event in list_visible_events("top")] == [
        ("ls", parse_timestamp(f"{DAY}T08:00:05Z"))
    ]


def test_a_delegation_row_is_a_child(sandbox):
    write_session(sandbox, "top", build_activity("e1", "Task", "Task (Explore): Survey"))
    tool_input, output_summary = '{"description": "Survey", "prompt": "Map it"}', '{"last_assistant_message": "Mapped"}'
    write_event_rows(
        sandbox, ("r1", "a77", "task_delegation", f"{DAY} 08:00:01", "Task", tool_input, output_summary, "completed")
    )
    child = import_project(sandbox)["a77"]
    assert (get_parent_link(child), child["status"]) == (("top", "subagent"), "completed")
    assert [event.preview for event in list_visible_events("a77")] == ["Map it", "Mapped"]
    assert len(list_visible_events("top")) == 1


@pytest.mark.parametrize(
    ("markup", "data"), [("List<User> &lt;", {}), ("List&lt;User&gt; &amp;lt;", {"project_dir": "/app"})]
)
def test_markup_characters_in_text_are_preserved(sandbox, markup, data):
    write_session(sandbox, "top", build_activity("e1", "Grep", markup), **data)
    import_project(sandbox)
    assert list_visible_events("top")[0].preview == "List<User> &lt;"


def test_a_feature_follows_its_page_until_it_is_edited(sandbox):
    write_session(sandbox, "top")
    write_feature(sandbox, "blocked", f"{DAY}T10:00:00")
    import_project(sandbox)
    assert Session.objects.get().feature == "feat-1"
    assert Feature.objects.values_list("title", "status").get() == ("Carts", "blocked")
    edits.update_feature("feat-1", status="todo")
    write_feature(sandbox, "done", f"{DAY}T11:00:00")
    import_project(sandbox)
    assert Feature.objects.get().status == "todo"


def test_a_spike_is_a_note_on_the_session_that_worked_on_it(sandbox):
    write_session(sandbox, "top", body=build_edge("worked-on", "spk-1"))
    findings = '<section data-findings><h3>Findings</h3><div class="findings-content">Use Map<K></div></section>'
    sandbox.write_file("app/.htmlgraph/spikes/spk-1.html", build_page("spk-1", "spike", findings, "Caching"))
    import_project(sandbox)
    note = Note.objects.get()
    assert (note.title, note.session_uid) == ("Caching", Session.objects.get().uid)
    assert note.text.startswith("Use Map<K>")
    assert not Feature.objects.exists()


def test_a_bare_import_reads_it_beside_an_export(sandbox, monkeypatch):
    write_session(sandbox, "top", build_activity("e1", "Read", "a.py"))
    sender = {"htmlgraph": 1, "namespace": "a" * 32, "label": "laptop", "project": "app", "notes": []}
    features = [{"id": "feat-9", "title": "Exported", "status": "done", "changed_at": 5}]
    sandbox.write_file("app/.htmlgraph/namespaces/laptop.json", sender | {"features": features})
    (sandbox.home / "app/.git").mkdir()
    (sandbox.home / "app/src").mkdir()
    monkeypatch.chdir(sandbox.home / "app/src")
    assert list(sandbox.import_sessions()) == ["top"]
    assert Feature.objects.get().custom_title == "Exported"


def test_invalid_files_are_reported_and_valid_lines_are_imported(sandbox):
    lines = "\ufeff" + build_log_entry("e1", "Read", "a.py") + "\n{oops\n" + build_log_entry("e2", "Read", "b.py")
    sandbox.write_file("app/.htmlgraph/events/top.jsonl", lines.replace("\n", "\r\n"))
    sandbox.write_file("app/.htmlgraph/htmlgraph.db", "no database" * 20)
    assert len(sandbox.run_json("import", str(sandbox.home / "app"))["skipped"]) == 2
    assert [event.preview for event in list_visible_events("top")] == ["a.py", "b.py"]


def test_other_files_are_not_detected(sandbox):
    others = {
        "a.html": '<article id="a" data-type="feature">',
        "b.jsonl": f'{{"data": {build_log_entry("e", "Read", "")[:-1]}}}',
    }
    for name, content in others.items():
        sandbox.write_file(name, content)
        assert not SOURCES["htmlgraph"].detect_format(str(sandbox.home / name))


def test_a_session_can_name_the_row_that_started_it(sandbox):
    write_session(sandbox, "helper", build_activity("e1", "Read", "a.py", extra='data-parent="r1"'))
    write_event_rows(
        sandbox, ("r1", "claude-code", "task_delegation", f"{DAY} 08:00:01", "Task", "{}", None, "started")
    )
    assert get_parent_link(import_project(sandbox)["helper"]) == ("top", "subagent")


def test_an_open_database_is_reimported_and_a_closed_one_is_not_modified(sandbox):
    write_session(sandbox, "top", status="active")
    write_event_rows(
        sandbox, ("r1", "claude-code", "task_delegation", f"{DAY} 08:00:01", "Task", "{}", None, "started")
    )
    directory = sandbox.home / "app/.htmlgraph"
    with closing(sqlite3.connect(directory / "htmlgraph.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        assert list(import_project(sandbox)) == ["top"]
        connection.execute("UPDATE agent_events SET agent_id = 'a77', status = 'completed'")
        assert import_project(sandbox)["a77"]["status"] == "completed"
    assert import_project(sandbox).keys() == {"top", "a77"}
    assert {file.name for file in directory.iterdir()} == {"sessions", "htmlgraph.db"}


def test_a_server_in_the_repository_follows_the_directory(sandbox, monkeypatch):
    write_session(sandbox, "top")
    monkeypatch.chdir(sandbox.home / "app")
    sandbox.start_server()
    cookie = sandbox.get_owner_cookie()
    wait_until(lambda: sandbox.send_request("/api/sessions/top/", Cookie=cookie).status == 200)
    write_session(sandbox, "later")
    wait_until(lambda: sandbox.send_request("/api/sessions/later/", Cookie=cookie).status == 200)


@pytest.mark.parametrize("transcript_first", [True, False])
def test_a_run_that_also_has_a_transcript_is_counted_once(sandbox, transcript_first):
    agent = sandbox.create_claude().add_prompt("Go").add_reply("Ok")
    write_session(sandbox, agent.id, body=build_edge("worked-on", "feature-7"), total_cost="9")
    write_session(sandbox, "unknown-cost")
    for action in (sandbox.import_sessions, lambda: import_project(sandbox))[:: 1 if transcript_first else -1]:
        action()
    summary = Session.objects.get(native_id=agent.id, harness="htmlgraph")
    listed = [each for each in sandbox.run_json("session", "list", "--all") if each["native_id"] == agent.id]
    assert [(each["harness"], each["features"]) for each in listed] == [("claude-code", ["feature-7"])]
    assert sandbox.run_json("session", "show", summary.uid) == listed[0]
    assert summary.cost == 0
    assert not Session.objects.get(native_id="unknown-cost").cost_complete


def test_events_from_a_hook_registered_twice_count_once(sandbox):
    times = ("10:00:05", "10:00:05.010", "10:00:09")
    write_session(
        sandbox, "top", *(build_activity(f"e{index}", "Read", "a.py", time) for index, time in enumerate(times))
    )
    import_project(sandbox)
    assert [event.name for event in list_visible_events("top")].count("Read") == 2

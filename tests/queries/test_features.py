import pytest
from django.core.management import CommandError

from tests.support.sandbox import BASE_TIME


@pytest.fixture
def root(sandbox):
    root = sandbox.create_claude(branch="DEV-1-inbox").add_prompt("Go")
    root.collect_result(root.add_delegation("Child", "Do", agent="Explore").add_reply("Ok", 30)).add_reply("Done")
    sandbox.import_sessions()
    return root


def count_sessions_by_feature(sandbox):
    return {item["id"]: item["sessions"] for item in sandbox.run_json("feature", "list")}


def test_manual_link_takes_priority_and_survives_imports(sandbox, root):
    sandbox.run_command("feature", "link", "1", "mine")
    root.add_prompt("Feature: other-2 - Other\nMore").add_reply("Ok")
    sandbox.import_sessions()
    assert count_sessions_by_feature(sandbox) == {"mine": 2}
    sandbox.run_command("feature", "link", "1a", "dev-1")
    assert count_sessions_by_feature(sandbox) == {"mine": 1, "DEV-1": 1}
    sandbox.run_command("feature", "unlink", "1a")
    assert count_sessions_by_feature(sandbox) == {"mine": 1, "": 1}
    sandbox.run_command("feature", "unlink", "1a", "--automatic")
    assert count_sessions_by_feature(sandbox) == {"mine": 2}


def test_the_page_links_renames_sets_the_status_and_keeps_notes(sandbox, root):
    client = sandbox.create_client()
    client.post("/s/1a/feature/", {"feature": "side"})
    client.post("/features/side/change/", {"title": "<b>Side</b>", "status": "done"})
    client.post("/features/side/notes/", {"text": "<script>one</script>"})
    sandbox.run_command("feature", "note", "SIDE", "two")
    report = client.get("/api/features/side/").json()
    assert (report["title"], report["status"], report["sessions"]) == ("<b>Side</b>", "done", 1)
    page = client.get("/features/side/").text
    assert ("<b>Side" in page, "<script>one" in page) == (False, False)
    assert [item["id"] for item in client.get("/api/features/?status=done").json()["features"]] == ["side"]
    removal = {"remove": report["notes"][0]["id"]}
    assert sandbox.create_client("member").post("/features/side/notes/", removal).status_code == 404
    client.post("/features/side/notes/", removal)
    assert [note["text"] for note in client.get("/api/features/side/").json()["notes"]] == ["two"]
    assert (
        sandbox.create_client("anonymous").get(sandbox.create_share("side") + "api/features/side/").json()["notes"]
        == []
    )


def test_custom_title_survives_imports(sandbox, root):
    sandbox.run_command("feature", "rename", "DEV-1", "Mine")
    sandbox.run_command("feature", "status", "DEV-1", "blocked")
    root.add_prompt("Feature: DEV-1 - Theirs\nMore")
    sandbox.import_sessions()
    assert [(item["title"], item["status"]) for item in sandbox.run_json("feature", "list")] == [("Mine", "blocked")]


def test_bad_input_changes_nothing(sandbox, root):
    for arguments in (("link", "1", "a/b"), ("rename", "nope", "Title"), ("note", "DEV-1", " ")):
        with pytest.raises(CommandError):
            sandbox.run_command("feature", *arguments)
    assert sandbox.create_client().post("/s/1/feature/", {"feature": "a b"}).status_code == 400
    assert count_sessions_by_feature(sandbox) == {"DEV-1": 2}


def test_feature_report_spans_days_and_clients(sandbox, root):
    thread = sandbox.create_codex(BASE_TIME + 86_400, branch="DEV-1-more").add_prompt("On")
    thread.run_command("make", "broken", code=2).apply_patch("src/a.py", "-a\n+b\n+c").add_reply("Done")
    sandbox.import_sessions()
    report = sandbox.create_client().get("/api/features/DEV-1/").json()
    assert [(tree["session"]["harness"], tree["sessions"]) for tree in report["trees"]] == [
        ("claude-code", 2),
        ("codex", 1),
    ]
    assert (report["agents"][0]["agent"], report["agents"][0]["agent_ms"]) == ("Explore", 30_000)
    assert [sum(item[name] for item in report["agents"]) for name in ("time_share", "cost_share")] == pytest.approx(
        [1, 1]
    )
    assert (report["failed_calls"], report["elapsed_ms"] < 60_000) == (1, True)
    assert [(item["path"], item["added"], item["removed"]) for item in report["files"]] == [("src/a.py", 2, 1)]
    assert sandbox.run_json("feature", "list")[0]["agent_ms"] == report["agent_ms"]


def test_the_list_counts_time_that_is_still_running(sandbox):
    sandbox.create_claude(sandbox.get_recent_time(100), branch="DEV-2").add_prompt("Go").add_call(
        "Bash", {"command": "make"}
    )
    sandbox.import_sessions()
    assert sandbox.run_json("feature", "list")[0]["agent_ms"] >= 100_000


def test_linking_moves_children_with_the_same_feature(sandbox):
    root = sandbox.create_claude().add_prompt("Feature: f-1\nGo")
    for feature in ("f-1", "f-3"):
        root.collect_result(root.add_delegation("Child", f"Feature: {feature}\nDo").add_reply("Ok"))
    sandbox.import_sessions()
    sandbox.run_command("feature", "link", "1", "f-2")
    assert count_sessions_by_feature(sandbox) == {"f-2": 2, "f-3": 1}
    hidden = sandbox.create_client("anonymous").get(sandbox.create_share("1") + "api/features/").json()["features"]
    assert [(item["id"], item["sessions"]) for item in hidden] == [("", 3)]


def test_share_link_hides_a_title_derived_outside_its_scope(sandbox):
    sandbox.create_claude().add_prompt("Feature: other-1\nGo").add_reply("Ok").add_prompt("Feature: f-1 - OUTSIDE\nOn")
    sandbox.create_claude(BASE_TIME + 99).add_prompt("Feature: f-1\nGo").add_reply("Ok")
    sandbox.import_sessions()
    anonymous_client, link = sandbox.create_client("anonymous"), sandbox.create_share("f-1")
    for page in ("features/", "features/f-1/", "features/f-1/brief/", "s/2/?tab=details"):
        assert (
            "OUTSIDE" in sandbox.create_client().get(f"/{page}").text,
            "OUTSIDE" in anonymous_client.get(link + page).text,
        ) == (
            True,
            False,
        )

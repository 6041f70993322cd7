"""Merging and moving, and how inferred keys behave in URLs, share links and redaction."""

from urllib.parse import quote

import pytest
from django.core.management import CommandError

from sessions.models import Session, Token
from tests.support.features import ISSUE_URL, add_commit, add_session, list_features, open_pull_request

ISSUE, BRANCH = "acme/shop#12", "api:docs/notes"


@pytest.fixture
def history(sandbox):
    open_pull_request(add_commit(add_session(sandbox, f"Fix {ISSUE_URL}"), "main"), 40)
    add_session(sandbox, "Write the notes", "docs/notes", cwd="/work/api")
    add_session(sandbox, "Unrelated")
    sandbox.import_sessions()


def list_shared_addresses(sandbox, link):
    sessions = sandbox.create_client("anonymous").get(link + "api/sessions/?all").json()["sessions"]
    return sorted(session["address"] for session in sessions)


def test_a_merge_keeps_notes_status_and_links_and_can_be_undone(sandbox, history):
    sandbox.run_command("feature", "note", BRANCH, "Remember")
    sandbox.run_command("feature", "status", BRANCH, "blocked")
    links = [sandbox.create_share(key) for key in (ISSUE, BRANCH)]
    sandbox.run_command("feature", "merge", BRANCH, ISSUE_URL)
    add_session(sandbox, "More notes", "docs/notes", cwd="/work/api")
    sandbox.import_sessions()
    assert list_features(sandbox) == {ISSUE: 3, "": 1}
    report = sandbox.create_client().get("/api/features/api:docs~notes/").json()
    assert (report["id"], report["status"], report["notes"][0]["text"]) == (ISSUE, "blocked", "Remember")
    assert [list_shared_addresses(sandbox, link) for link in links] == [["1"], ["2", "4"]]
    assert list_shared_addresses(sandbox, sandbox.create_share(BRANCH)) == ["1", "2", "4"]
    assert len(sandbox.run_json("session", "find-feature", BRANCH)) == 3
    with pytest.raises(CommandError, match="itself"):
        sandbox.run_command("feature", "merge", ISSUE, BRANCH)
    sandbox.run_command("feature", "unmerge", BRANCH)
    assert list_features(sandbox) == {ISSUE: 1, BRANCH: 2, "": 1}


def test_the_pages_merge_and_move_in_bulk(sandbox, history):
    client = sandbox.create_client()
    assert client.post("/merge-features/", {"source": [ISSUE, BRANCH], "feature": "epic-1"}).url == "/features/epic-1/"
    assert list_features(sandbox) == {"epic-1": 2, "": 1}
    assert (
        client.post("/move-sessions/", {"session": ["2", "3"], "feature": "acme/web#5"}, follow=True).status_code == 200
    )
    assert list_features(sandbox) == {"epic-1": 1, "acme/web#5": 2}
    for fields in ({"session": ["1"]}, {"feature": "x-1"}, {"session": ["1"], "feature": "a b"}):
        assert client.post("/move-sessions/", fields).status_code == 400
    assert client.post("/move-sessions/", {"session": ["1", "99"], "feature": "x-1"}).status_code == 404
    sandbox.run_command("feature", "link", "1", "2", "3", "x-1")
    assert list_features(sandbox) == {"x-1": 3}


def test_keys_work_in_urls_and_commands(sandbox, history):
    client = sandbox.create_client()
    for key, segment in ((ISSUE, "acme~shop%2312"), (ISSUE, quote(ISSUE, safe="")), (BRANCH, "api%3Adocs~notes")):
        assert client.get(f"/api/features/{segment}/").json()["id"] == key
        assert key in client.get(f"/features/{segment}/brief/").text
        assert "Mine" in client.post(f"/features/{segment}/notes/", {"text": "Mine"}, follow=True).text
        assert key in sandbox.run_command("session", "brief", key)
    assert 'href="features/acme~shop%2312/"' in client.get("/").text
    assert "/preview/everything/feature/acme~shop%2312/" in client.get("/s/1/share/?kind=feature").text
    assert client.get("/preview/everything/feature/acme~shop%2312/api/sessions/").json()["count"] == 1


def test_a_link_from_before_inference_shows_only_declared_sessions(sandbox):
    add_session(sandbox, "Go", "DEV-1-inbox")
    add_session(sandbox, "Go", "sam/dev-1-more")
    sandbox.import_sessions()
    link = sandbox.create_share("DEV-1")
    assert list_shared_addresses(sandbox, link) == ["1", "2"]
    Token.objects.update(member_features=None)
    assert list_shared_addresses(sandbox, link) == ["1"]


def test_a_later_join_neither_widens_a_link_nor_loses_a_note(sandbox):
    add_session(sandbox, "Start", "cart", cwd="/work/api")
    sandbox.import_sessions()
    sandbox.run_command("feature", "note", "api:cart", "Remember")
    link = sandbox.create_share("api:cart")
    add_commit(add_session(sandbox, ISSUE_URL, "cart", cwd="/work/api"), "cart")
    sandbox.import_sessions()
    assert (list_features(sandbox), list_shared_addresses(sandbox, link)) == ({ISSUE: 2}, ["1"])
    assert "Remember" in sandbox.run_command("session", "brief", ISSUE)


def test_a_pattern_that_matches_the_url_or_the_branch_masks_the_key(sandbox, history):
    add_session(sandbox, "Go", "sam/moon-77-launch")
    sandbox.import_sessions()
    (sandbox.data / "config.toml").write_text(r"redact = ['https://github\.com/acme/\S+', 'moon-\d+']")
    client = sandbox.create_client("viewer")
    for path in ("/", "/features/", "/costs/", "/api/sessions/", "/s/1/?tab=details", "/digest/?from=2020-01-01"):
        page = client.get(path).text
        assert [text for text in ("acme", "MOON") if text in page] == [], path
    assert client.get("/api/features/acme~shop%2312/").status_code == 404


def test_outcome_commits_and_cost_groups(sandbox, history):
    Session.objects.filter(address="1").update(outcome="merged")
    client = sandbox.create_client()
    report = client.get("/api/features/acme~shop%2312/").json()
    assert (report["outcome"], report["commits"][0]["sha"], report["pull_requests"][0]["number"]) == (
        "merged",
        "1a2b3c4",
        40,
    )
    assert {item["id"]: item["outcome"] for item in sandbox.run_json("feature", "list")}[ISSUE] == "merged"
    costs = client.get("/api/costs/").json()
    for by, expected in (("outcome", {"merged", "unknown"}), ("pull_request", {"acme/shop#40", "(none)"})):
        assert {group["name"] for group in costs["by"][by]} == expected
        assert sum(group["cost"] for group in costs["by"][by]) == pytest.approx(costs["cost"])
    assert sandbox.run_json("costs", "--pull-request", "acme/shop#40")["cost"] == report["cost"]
    anonymous_client, link = sandbox.create_client("anonymous"), sandbox.create_share(ISSUE)
    shared = anonymous_client.get(link + "api/costs/").json()["by"]
    assert [group["name"] for by in ("outcome", "pull_request") for group in shared[by]] == ["(hidden)"] * 2
    assert anonymous_client.get(link + "api/features/").json()["features"][0]["outcome"] == "unknown"


def test_a_budget_and_a_link_follow_a_branch_to_its_pull_request(sandbox):
    agent = sandbox.create_claude(sandbox.get_recent_time(20), branch="retries").add_prompt("Go").add_reply("Ok")
    sandbox.import_sessions()
    sandbox.run_command("budget", "set", "monthly", "1", "--feature", "app:retries")
    link = sandbox.create_share("app:retries")
    agent.add_prompt("Open it").add_tool_call(
        "Bash", {"command": "gh pr create"}, "https://example.com/acme/app/pull/7"
    )
    sandbox.import_sessions()
    [budget] = sandbox.run_json("budget", "list")
    assert (budget["name"], budget["cost"] > 0, list_shared_addresses(sandbox, link)) == ("acme/app#7", True, ["1"])


def test_a_link_does_not_name_the_feature_that_it_joins_later(sandbox):
    sandbox.import_sessions(sandbox.create_claude(branch="retries").add_prompt("Go").add_reply("Ok"))
    link, client = sandbox.create_share("app:retries"), sandbox.create_client("anonymous")
    later = sandbox.create_claude(branch="retries").add_prompt("Fix https://example.com/acme/outside/issues/9")
    later.add_tool_call("Bash", {"command": "git commit"}, "[retries abcdef1] Fix it").add_reply("Ok")
    sandbox.import_sessions()
    assert list_shared_addresses(sandbox, link) == ["1"]
    for page in ("", "s/1/", "api/sessions/", "api/features/", "costs/", "api/digest/?from=2026-05-28"):
        assert "outside" not in client.get(link + page, follow=True).text, page

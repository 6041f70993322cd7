from datetime import datetime

import pytest
from django.core.management import CommandError

from tests.support.features import ISSUE_URL, add_commit, add_session, open_pull_request
from tests.support.sandbox import BASE_TIME
from tests.support.secrets import SECRETS, contains_secret

FIRST_DAY, SECOND_DAY = (datetime.fromtimestamp(BASE_TIME + days * 86_400).date().isoformat() for days in (0, 1))


@pytest.fixture
def history(sandbox):
    root = add_session(sandbox, f"Fix {ISSUE_URL}", cwd="/work/shop")
    root.collect_result(root.add_delegation("Child", "Delegated").add_reply("Ok"))
    add_commit(root, "cart").wait(86_400).add_prompt("Open it")
    open_pull_request(root, 40).add_reply("Shall I merge it?")
    add_session(sandbox, f"<img src=x> [a](b) {SECRETS['github']}", cwd="/work/api", clock=BASE_TIME)
    sandbox.import_sessions()


def get_feature(digest, key):
    return next(feature for project in digest["projects"] for feature in project["features"] if feature["id"] == key)


def test_each_day_has_its_own_prompts_commits_and_cost(sandbox, history):
    digests = [sandbox.run_json("digest", "--from", day, "--to", day) for day in (FIRST_DAY, SECOND_DAY)]
    first, second = (get_feature(digest, "acme/shop#12") for digest in digests)
    assert [[item["prompt"] for item in day["requests"]] for day in (first, second)] == [
        [f"Fix {ISSUE_URL}"],
        ["Open it"],
    ]
    assert [(day["commit_count"], len(day["pull_requests"])) for day in (first, second)] == [(1, 0), (0, 1)]
    assert [item["reason"] for item in second["open"]] == ["question"]
    for digest in digests:
        assert digest["cost"] == sandbox.run_json("costs", "--from", digest["from"], "--to", digest["to"])["cost"]


def test_the_markdown_is_escaped_and_redacted(sandbox, history):
    markdown = sandbox.run_command("digest", "--to", SECOND_DAY)
    assert "- Committed: Fix the cart (`1a2b3c4`)" in markdown
    assert "- Opened: <https://github.com/acme/shop/pull/40>" in markdown
    assert r"- Asked: \<img src=x\> \[a\](b)" in markdown
    page = sandbox.create_client().get(f"/digest/?to={SECOND_DAY}").text
    assert ("<img src=x" in page, contains_secret(page), contains_secret(markdown)) == (False, False, False)


def test_a_share_link_covers_only_its_sessions(sandbox, history):
    client, path = sandbox.create_client("anonymous"), f"api/digest/?to={SECOND_DAY}"
    digest = client.get(sandbox.create_share("acme/shop#12") + path).json()
    assert [project["name"] for project in digest["projects"]] == ["shop"]
    structure = client.get(sandbox.create_share("acme/shop#12", "--structure-only") + path).text
    assert [text for text in ("shop", "cart", "Open it", "1a2b3c4") if text in structure] == []


def test_an_empty_period_leads_to_the_latest_activity(sandbox, history):
    assert "No session was active" in sandbox.run_command("digest", "--to", "2001-01-01")
    assert f"to={SECOND_DAY}" in sandbox.create_client().get("/digest/?to=2001-01-01").text
    with pytest.raises(CommandError, match="is after"):
        sandbox.run_command("digest", "--from", SECOND_DAY, "--to", FIRST_DAY)

import itertools
import re

import pytest

from sessions.core import feature_keys
from sessions.core.config import DEFAULT_TICKET_PATTERN
from sessions.models import Feature
from tests.support.features import ISSUE_URL, add_commit, add_session, list_features, open_pull_request
from tests.support.sandbox import BASE_TIME
from tests.support.team import push_sessions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fix https://github.com/Acme/shop/issues/12.", "Acme/shop#12"),
        ("[it](https://github.com/acme/shop/pull/7/files#r1)", "acme/shop#7"),
        ("https://github.com/acme/shop/issues/12#issuecomment-99", "acme/shop#12"),
        ("https://git.example.com/a/b/c/-/issues/3", "a/b/c#3"),
        ("https://git.example.com/a/b/-/merge_requests/3", "a/b!3"),
        ("https://api.github.com/repos/acme/shop/pulls/4", "acme/shop#4"),
        ("https://github.com/acme/shop/issues", None),
        ("https://github.com/acme/shop/actions/runs/5", None),
        ("https://example.com/news/all/issues/2024-spring", None),
    ],
)
def test_issue_urls(text, expected):
    issue = feature_keys.find_issue(text)
    assert (issue and issue.key) == expected


@pytest.mark.parametrize(
    ("branch", "expected"),
    [
        ("alex/ent-109-retry", "ENT-109"),
        ("Ent-7", "ENT-7"),
        ("fix-ent-109", "ENT-109"),
        ("issue-63-fix", "ISSUE-63"),
        ("docs/fix-gh-63", "ISSUE-63"),
        *((name, "") for name in ("utf-8", "fix-utf-8", "fix/utf-8-names", "gpt-5", "patch-1", "phase-2-api")),
        *((name, "") for name in ("fix-login-2", "renovate/jest-30.x", "notes-2026-07-01", "handle-status-404")),
    ],
)
def test_tickets_in_any_letter_case(branch, expected):
    assert feature_keys.find_any_case_ticket(branch, re.compile(DEFAULT_TICKET_PATTERN)) == expected


def test_long_lived_branches():
    long_lived = ["main", "Master", "next", "develop", "release/2.1", "release-3", "1.x", "v2", "HEAD", ""]
    work_branches = ["release-notes", "maintain-docs", "fix/main", "dev/alex/retry"]
    assert list(filter(feature_keys.is_work_branch, long_lived + work_branches)) == work_branches


def test_the_rules_apply_in_order(sandbox):
    expected = {
        add_session(sandbox, f"Feature: f-1\n{ISSUE_URL}0", "ops-1"): "f-1",
        add_session(sandbox, f"{ISSUE_URL}1", "DEV-1-inbox"): "DEV-1",
        add_session(sandbox, f"{ISSUE_URL}2", "ops-2"): "acme/shop#122",
        open_pull_request(add_session(sandbox, "Go", "alex/ent-109-retry"), 40): "ENT-109",
        open_pull_request(add_session(sandbox, "Go", "retry"), 41): "acme/shop#41",
        add_session(sandbox, "Go", "fix/cache", cwd="/work/api"): "api:fix/cache",
        add_session(sandbox, "Go", "fix/cache", cwd="/work/web"): "web:fix/cache",
        add_commit(add_session(sandbox, "Go", cwd="/work/api"), "sam/ops-77-logs"): "OPS-77",
        add_session(sandbox, "Go").add_prompt(ISSUE_URL): None,
    }
    sessions = sandbox.import_sessions()
    assert [next(iter(sessions[item.id]["features"]), None) for item in expected] == list(expected.values())
    total = sandbox.run_json("costs")["cost"]
    assert sum(item["cost"] for item in sandbox.run_json("feature", "list")) == pytest.approx(total)


def test_children_inherit_and_their_pull_request_counts_for_the_tree(sandbox):
    root = add_session(sandbox, "Ship it")
    child = root.add_delegation("Open", f"See {ISSUE_URL}")
    root.collect_result(open_pull_request(child, 40))
    sandbox.import_sessions()
    assert list_features(sandbox) == {"acme/shop#40": 2}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_issue_its_branch_and_its_pull_request_join_in_any_order(sandbox, order):
    transcripts = [
        add_commit(add_session(sandbox, f"Fix the cart, see {ISSUE_URL}"), "cart"),
        open_pull_request(add_session(sandbox, "Open it", "cart"), 40),
        add_session(sandbox, "Review https://github.com/ACME/Shop/pull/40"),
    ]
    for index in order:
        sandbox.import_sessions(transcripts[index])
    add_session(sandbox, "More", "cart", clock=BASE_TIME + 9000)
    sandbox.import_sessions()
    assert list_features(sandbox) == {"acme/shop#12": 4}
    assert sandbox.run_json("feature", "list")[0]["title"] == "Fix the cart, see #12"
    groups = sandbox.run_json("costs", "--by", "pull_request")["groups"]
    assert [group["name"] for group in groups] == ["ACME/Shop#40"]


def test_weak_or_ambiguous_evidence_joins_nothing(sandbox):
    add_session(sandbox, "Start", "one", cwd="/work/api")
    add_session(sandbox, f"What is {ISSUE_URL}?", "one", cwd="/work/api")
    for digit in "34":
        add_commit(add_session(sandbox, ISSUE_URL + digit, "two", cwd="/work/api"), "two")
    add_session(sandbox, "More", "two", cwd="/work/api")
    sandbox.import_sessions()
    assert list_features(sandbox) == dict.fromkeys(
        ["api:one", "api:two", "acme/shop#12", "acme/shop#123", "acme/shop#124"], 1
    )


def test_an_issue_number_in_a_branch_belongs_to_its_project(sandbox):
    add_session(sandbox, "Go", "issue-12-fix", cwd="/work/api")
    sandbox.import_sessions()
    assert list_features(sandbox) == {"ISSUE-12": 1}
    add_session(sandbox, "Go", "issue-12", cwd="/work/shop")
    add_session(sandbox, ISSUE_URL, cwd="/work/shop")
    sandbox.import_sessions()
    assert list_features(sandbox) == {"api:ISSUE-12": 1, "acme/shop#12": 2}


def test_manual_links_win_and_an_unlinked_tree_stays_unlinked(sandbox):
    root = add_session(sandbox, ISSUE_URL)
    root.collect_result(root.add_delegation("Child", "Do").add_reply("Ok"))
    sandbox.import_sessions()
    sandbox.run_command("feature", "unlink", "1")
    open_pull_request(root, 40)
    sandbox.import_sessions()
    assert list_features(sandbox) == {"": 2}
    sandbox.run_command("feature", "unlink", "1", "--automatic")
    assert list_features(sandbox) == {"acme/shop#12": 2}


def test_deleting_a_tree_removes_its_keys_and_its_joins(sandbox):
    add_session(sandbox, ISSUE_URL, "cart", cwd="/work/api")
    add_session(sandbox, "More", "cart", cwd="/work/api")
    sandbox.import_sessions()
    sandbox.run_command("session", "delete", "1", "--yes")
    assert list_features(sandbox) == {"api:cart": 1}
    assert list(Feature.objects.values_list("key", flat=True)) == ["api:cart"]


def test_a_server_infers_features_and_follows_the_senders_edits(laptop, server):
    add_session(laptop, ISSUE_URL)
    moved = add_session(laptop, "Go", "alex/ent-109-retry")
    moved.branch = "main"
    moved.wait(5).add_prompt("Merged").add_reply("Ok")
    add_session(laptop, "Go", "cart", cwd="/work/api")
    push_sessions(laptop, server)
    assert list_features(server) == list_features(laptop) == {"acme/shop#12": 1, "ENT-109": 1, "api:cart": 1}
    laptop.run_command("feature", "merge", "api:cart", "ENT-109")
    laptop.run_command("feature", "unlink", "1")
    push_sessions(laptop, server)
    assert list_features(server) == {"": 1, "ENT-109": 2}
    laptop.run_command("feature", "unmerge", "api:cart")
    laptop.run_command("feature", "unlink", "1", "--automatic")
    push_sessions(laptop, server)
    assert list_features(server) == {"acme/shop#12": 1, "ENT-109": 1, "api:cart": 1}

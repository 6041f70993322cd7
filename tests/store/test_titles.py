import pytest

from sessions.core.issue_urls import shorten_issue_url
from sessions.store.derive.titles import derive_title

FILE_LIST = "# Files mentioned by the user:\n\n## cart.py: /work/app/cart.py\n\n"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Implement the following plan:\n\n# Add retries\n\n## Context\nIt fails", "Add retries"),
        ("Implement the following plan:\r\n\r\n# Add retries\r\n\r\nIt fails", "Add retries"),
        ("PLEASE IMPLEMENT THIS PLAN:\n## Split the cart\n- one", "Split the cart"),
        (
            "Implement the following plan:\n\n# Plan\n\n## Context\nUploads time out often\n# Steps",
            "Uploads time out often",
        ),
        ("Implement the following plan:", "Implement the following plan:"),
        (f"\n{FILE_LIST}## My request for Codex:\nFix the total", "Fix the total"),
        (f"{FILE_LIST * 100}## My request:\nFix the total", "Fix the total"),
        (f"{FILE_LIST}## My request for Codex:\n", "cart.py: /work/app/cart.py"),
        ("https://github.com/acme/shop/issues/123 fix this", "shop#123 fix this"),
        ("https://github.com/acme/shop.js/pull/7/files#diff-1a, review it", "shop.js#7, review it"),
        ("https://github.com/acme/shop/issues/9#issuecomment-5\n\nFind the cause", "shop#9 Find the cause"),
        ("[an issue](https://git.example.com/group/team/shop/-/merge_requests/4) rebase", "shop#4 rebase"),
        ("https://github.com/acme/shop/issues which are easy?", "https://github.com/acme/shop/issues which are easy?"),
        ("Close https://github.com/acme/shop/issues/1", "Close https://github.com/acme/shop/issues/1"),
    ],
)
def test_derive_title(prompt, expected):
    assert shorten_issue_url(derive_title(prompt)) == expected


def test_a_fork_with_no_prompt_takes_the_title_of_the_copied_one(sandbox):
    parent = (
        sandbox.create_claude().add_prompt("Implement the following plan:\n\n# Add retries\n\nSteps").add_reply("Ok")
    )
    fork = parent.create_fork().add_reply("More")
    sessions = sandbox.import_sessions()
    assert [sessions[agent.id]["title"] for agent in (parent, fork)] == ["Add retries"] * 2


def test_an_issue_url_is_redacted_before_it_is_shortened(sandbox):
    (sandbox.data / "config.toml").write_text("redact = ['github[.]com/acme/[^ ]+']")
    agent = sandbox.create_claude().add_prompt("https://github.com/acme/falcon/issues/12 fix it").add_reply("Ok")
    assert sandbox.import_sessions()[agent.id]["title"] == "falcon#12 fix it"
    assert "falcon" not in sandbox.create_client("anonymous").get(sandbox.create_share("1")).text

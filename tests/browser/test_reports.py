"""Each report is at most two clicks from the Orchestration tab."""

import pytest
from playwright.sync_api import expect


@pytest.fixture(autouse=True)
def history(sandbox, open_dashboard):
    root = sandbox.create_claude(branch="DEV-7-sign-in").set_title("Sign-in").add_prompt("Add sign-in")
    docs, tests = root.add_delegation("Write docs", "Describe it"), root.add_delegation("Run tests", "Make them pass")
    change = {"file_path": "/work/app/src/auth.py", "old_string": "expires = 0", "new_string": "expires = 3600"}
    tests.add_tool_call("Edit", change, reply_text="Tokens never expired.").add_tool_call(
        "Bash", {"command": "pytest", "timeout": 600_000}, "3 passed", duration_seconds=300
    )
    root.collect_result(docs.add_reply("Docs are written", 20)).collect_result(
        tests.add_reply("They pass now")
    ).add_reply("Done")
    open_dashboard()


def test_a_subagents_log_and_handoff(page, get_row):
    get_row("1b").click()
    expect(page.locator(".event.shell")).to_contain_text("pytest")
    page.get_by_role("button", name="Copy handoff").click()
    expect(page.locator("[data-copied]")).to_be_visible()
    assert "src/auth.py (+1 -1)" in page.evaluate("navigator.clipboard.readText()")


def test_delegations_report_and_comparison(page, get_row):
    get_row("1").click()
    page.get_by_role("link", name="Delegations").click()
    expect(page.locator(".item")).to_contain_text(["Docs are written", "They pass now"])
    page.locator(".item").get_by_role("link", name="Compare").first.click()
    expect(page.locator("main")).to_contain_text("Describe it")
    expect(page.locator("main")).to_contain_text("Make them pass")


def test_feature_critical_path_and_waterfall(page):
    page.get_by_role("link", name="Features").click()
    page.get_by_role("link", name="DEV-7").click()
    expect(page.locator("#critical-path tr")).to_contain_text(["Sign-in", "Run tests", "Sign-in"])
    expect(page.locator("#slowest tr").first).to_contain_text("pytest")
    bar = page.locator(".lane", has_text="Write docs").locator(".track > :first-child > *").first
    width = bar.bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    assert bar.bounding_box()["width"] > 1.5 * width
    page.locator("#slowest a").first.click()
    expect(page.locator(".event.shell .body")).to_contain_text("3 passed")


def test_file_history(page):
    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name="src/auth.py").click()
    for expected_text in ("1b Run tests", "Tokens never expired.", "+expires = 3600"):
        expect(page.locator(".item")).to_contain_text(expected_text)


def test_a_search_result_opens_its_event(page):
    page.keyboard.press("/")
    page.keyboard.type("3 passed\n")
    page.locator(".snippet").click()
    expect(page.locator(".event.shell .body")).to_contain_text("3 passed")


def test_a_session_is_linked_to_a_feature_from_its_pane(sandbox, page, get_row):
    page.goto(sandbox.url + "/s/1a/?tab=details")
    page.get_by_label("Feature to link to").fill("manual")
    page.get_by_role("button", name="Link", exact=True).click()
    expect(get_row("1a")).to_contain_text("manual")


def test_features_are_merged_from_the_list(sandbox, page, open_dashboard):
    for branch in ("fix/cart", "DEV-1"):
        sandbox.create_claude(branch=branch, cwd="/work/shop").add_prompt("Go").add_reply("Done")
    open_dashboard("/features/")
    page.get_by_label("Select DEV-1").check()
    page.get_by_label("Merge the selected features into").fill("shop:fix/cart")
    page.get_by_role("button", name="Merge").click()
    expect(page.locator("h1")).to_contain_text("shop:fix/cart")
    page.get_by_role("button", name="Unmerge DEV-1").click()
    expect(page.locator("h1")).to_contain_text("DEV-1")

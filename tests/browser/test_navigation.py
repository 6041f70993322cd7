import re

import pytest
from playwright.sync_api import expect

from tests.support.sandbox import BASE_TIME


@pytest.fixture
def history(sandbox):
    root = sandbox.create_claude().add_prompt("Old tree")
    child = root.add_delegation("Child", "Do")
    child.add_tool_call("Edit", {"file_path": "/work/app/a.py", "old_string": "old", "new_string": "new"})
    child.collect_result(child.add_delegation("Grandchild", "Do").add_api_error("API Error")).add_reply("Ok")
    root.collect_result(child).add_reply("Done")
    sandbox.create_codex(BASE_TIME + 86_400).add_prompt("New tree").add_reply("Ok")


def test_keyboard_navigation_in_the_tree(history, page, open_dashboard, get_row):
    open_dashboard()
    for key, focused in (("ArrowDown", "2"), ("End", "1"), ("ArrowRight", "1")):
        page.keyboard.press(key)
        expect(get_row(focused)).to_be_focused()
    expect(get_row("1a")).to_be_visible()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#pane h1")).to_have_text("1a Child")
    page.keyboard.press("ArrowLeft")
    expect(get_row("1")).to_be_focused()
    page.keyboard.press("ArrowLeft")
    expect(get_row("1a")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator("#pane")).to_be_hidden()


def test_typing_an_address_opens_the_session(history, page, open_dashboard, get_row):
    open_dashboard("/?client=codex")
    page.keyboard.type("1a1")
    page.keyboard.press("Enter")
    expect(page.locator("#pane h1")).to_have_text("1a1 Grandchild")
    expect(get_row("1a1")).to_be_focused()


def test_filters_are_in_the_url_and_back_works(history, page, open_dashboard, get_row):
    open_dashboard()
    page.get_by_label("Status").select_option("failed")
    expect(get_row("1a1")).to_be_visible()
    expect(get_row("2")).to_have_count(0)
    get_row("1a1").click()
    expect(page).to_have_url(re.compile(r"/s/1a1/\?.*status=failed"))
    page.go_back()
    expect(page.locator("#pane")).to_be_hidden()
    page.go_back()
    expect(get_row("2")).to_be_visible()
    expect(page.get_by_label("Status")).to_have_value("")


def test_expand_and_collapse_all(history, page, open_dashboard):
    open_dashboard("/s/1a/")
    page.get_by_label("Expand all").click()
    expect(page.get_by_role("treeitem")).to_have_count(4)
    page.get_by_label("Collapse all").click()
    expect(page.get_by_role("treeitem")).to_have_count(2)


def test_a_delegation_links_to_its_child_and_back(history, page, open_dashboard, get_row):
    open_dashboard("/s/1/")
    page.locator("#log").get_by_role("link", name="1a Child").click()
    expect(get_row("1a")).to_have_attribute("aria-selected", "true")
    page.locator(".crumbs").get_by_role("link", name="1 Old tree").click()
    expect(page.locator(".event.linked[open]")).to_contain_text("subagent_type")


def test_an_opened_event_is_in_the_url(history, page, open_dashboard):
    open_dashboard("/s/1a/")
    page.get_by_text("a.py").click()
    expect(page.locator(".diff .added")).to_have_text("+new")
    page.reload()
    expect(page.locator(".diff .removed")).to_have_text("-old")


def test_the_resume_command_is_copied(history, page, open_dashboard):
    open_dashboard("/s/2/")
    page.get_by_role("button", name="Copy resume command").click()
    expect(page.locator("[data-copied]")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("cd /work/app && codex resume ")


def test_many_children_are_paginated(sandbox, page, open_dashboard, get_row):
    root = sandbox.create_claude().add_prompt("Wide")
    for _ in range(60):
        root.add_delegation("Part", "Do").add_reply("Ok")
    open_dashboard()
    page.get_by_text("Show later sessions (10)").click()
    get_row("1bh").click()
    expect(page.locator("#pane h1")).to_have_text("1bh Part")
    page.get_by_text("Show earlier sessions (50)").click()
    expect(get_row("1a")).to_be_visible()


@pytest.mark.parametrize("path", ["/?expand=all", "/s/1a/?unfold=1", "/s/1a/?tab=cost"])
def test_a_narrow_viewport_has_no_horizontal_overflow(history, page, open_dashboard, path):
    page.set_viewport_size({"width": 360, "height": 700})
    open_dashboard(path)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert [panel.bounding_box()["width"] for panel in page.locator(".split > :visible").all()] == [360]


def test_back_from_an_address_returns_to_the_page_that_was_shown(sandbox, page, open_dashboard, get_row):
    for index in range(70):
        sandbox.create_claude(BASE_TIME + index).add_prompt("Go").add_reply("Ok")
    open_dashboard()
    for address in ("5", "35"):
        page.keyboard.type(address + "\n")
        expect(get_row(address)).to_be_focused()
    page.go_back()
    expect(get_row("5")).to_be_visible()
    page.go_back()
    expect(get_row("70")).to_be_visible()


def test_back_resets_a_filter_that_still_has_focus(history, page, open_dashboard):
    open_dashboard()
    page.get_by_label("Status").focus()
    page.get_by_label("Status").select_option("failed")
    expect(page.locator("#choose-status.set")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Status")).to_have_value("")

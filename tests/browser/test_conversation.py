import re

import pytest
from playwright.sync_api import expect

from tests.support.sandbox import wait_until


@pytest.fixture
def long_session(sandbox):
    agent = sandbox.create_claude()
    for number in range(1, 41):
        agent.add_prompt(f"Prompt number {number}.")
        output = "padding\n" * 80 + "a rare needle" if number == 33 else "ok"
        agent.add_tool_call("Bash", {"command": f"step {number}"}, output, failed=number in (20, 37))
        agent.add_reply(f"Answer number {number}.\n\n" + "A long paragraph. " * 60)
    return agent


def get_message(page, text):
    return page.locator("#stream .message", has_text=text)


def test_the_outline_and_keys_move_between_turns(long_session, page, open_dashboard):
    open_dashboard("/s/1/conversation/")
    page.locator("#outline a", has_text="30. Prompt").click()
    expect(get_message(page, "Prompt number 30.")).to_be_in_viewport(ratio=1)
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile(r"turn=31$"))
    expect(page.locator("#outline [aria-current]")).to_contain_text("31. Prompt")
    page.go_back()
    expect(get_message(page, "Prompt number 30.")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Answers only").click()
    expect(page.locator("#stream .run")).to_have_count(0)
    page.reload()
    expect(get_message(page, "Prompt number 30.")).to_be_in_viewport(ratio=1)


def test_scrolling_loads_both_directions_without_a_jump(long_session, page, open_dashboard):
    open_dashboard("/s/1/conversation/?turn=20")
    expect(get_message(page, "Prompt number 19.")).to_be_attached()
    expect(get_message(page, "Prompt number 20.")).to_be_in_viewport(ratio=1)
    page.mouse.move(700, 500)

    def scroll_to_last_answer():
        page.mouse.wheel(0, 2000)
        return get_message(page, "Answer number 40.").count()

    assert wait_until(scroll_to_last_answer) == 1


def test_the_error_key_opens_each_failure(long_session, page, open_dashboard):
    open_dashboard("/s/1/conversation/")
    for command in ("step 20", "step 37"):
        page.keyboard.press("e")
        expect(page.locator(".linked pre.command", has_text=command)).to_be_in_viewport()
    page.keyboard.press("e")
    expect(page.get_by_role("alert")).to_contain_text("No later error")


@pytest.mark.parametrize("route", ["find", "search"])
def test_a_match_in_text_that_is_not_loaded_is_highlighted(long_session, page, open_dashboard, route):
    if route == "find":
        open_dashboard("/s/1/conversation/")
        page.keyboard.press("f")
        page.keyboard.type("rare need")
        page.keyboard.press("Enter")
    else:
        open_dashboard()
        page.goto(page.url + "search/?q=needle")
        page.locator("a.snippet").click()
    expect(page.locator(".linked", has_text="step 33")).to_be_in_viewport()
    is_match_visible = """() => [...(CSS.highlights.get("match") ?? [])].some((range) => {
        const { x, y } = range.getBoundingClientRect();
        return document.elementFromPoint(x + 2, y + 2)?.matches("pre.output");
    })"""
    wait_until(lambda: page.evaluate(is_match_visible))


def test_children_expand_in_place_to_any_depth(sandbox, page, open_dashboard):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Middle", "Do")
    child.collect_result(child.add_delegation("Leaf", "Look").add_reply("The deepest answer"))
    root.collect_result(child.add_reply("Ok")).add_reply("Done")
    open_dashboard("/s/1/conversation/")
    for title in ("Middle", "Leaf"):
        page.locator(".child-card > summary", has_text=title).click()
    expect(get_message(page, "The deepest answer")).to_be_visible()


def test_a_live_session_grows_and_keeps_what_is_open(sandbox, page, open_dashboard):
    agent = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    call_id = agent.add_call("Bash", {"command": "make test"})
    open_dashboard("/s/1/conversation/")
    page.locator(".run > summary").click()
    expect(page.locator("pre.command")).to_be_visible()
    agent.add_result(call_id, "all tests pass").add_reply("Green").add_prompt("Now ship it")
    sandbox.flush()
    expect(page.locator("pre.output")).to_have_text("all tests pass")
    expect(get_message(page, "Now ship it")).to_be_in_viewport()
    expect(page.locator("#outline .turn-link")).to_have_count(2)


def test_the_conversation_runs_on_into_the_next_leg(long_session, page, open_dashboard):
    long_session.create_fork().add_prompt("Resumed later").add_reply("Carried on")
    open_dashboard("/s/1/conversation/?turn=40")
    expect(get_message(page, "Resumed later")).to_be_attached()
    page.keyboard.press("j")
    expect(page.locator("#session-header h1")).to_contain_text("1a")
    expect(page).to_have_url(re.compile("/s/1a/conversation/"))


@pytest.mark.parametrize(("path", "earlier_text"), [("1a/conversation/", "40."), ("1/conversation/?turn=30", "29.")])
def test_preloading_earlier_events_keeps_the_position(long_session, page, open_dashboard, path, earlier_text):
    long_session.create_fork().add_prompt("Resumed later").add_reply("Carried on")
    open_dashboard(f"/s/{path}")
    expect(get_message(page, f"Prompt number {earlier_text}")).to_be_attached()
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 500))")  # the URL follows a scroll after a delay
    assert f"/s/{path}" in page.url


def test_clearing_a_filter_in_the_pane_keeps_the_open_event(long_session, page, open_dashboard):
    open_dashboard("/s/1/?errors=1")
    page.locator("#log .event > summary", has_text="step 37").click()
    page.locator("#log-filters").get_by_role("button", name="Errors").click()
    expect(page.locator("#log .event", has_text="Answer number 36")).to_be_attached()
    expect(page.locator("#log .event[open]", has_text="step 37")).to_be_in_viewport()
    page.goto(page.url.partition("?")[0] + "?event=unknown")
    expect(page.locator("#log [role=alert]")).to_contain_text("no event “unknown”")


def test_a_phone_reaches_the_outline(long_session, page, open_dashboard):
    page.set_viewport_size({"width": 360, "height": 700})
    open_dashboard("/s/1/conversation/")
    page.get_by_role("button", name="Turns").click()
    page.locator("#outline a", has_text="12. Prompt").click()
    expect(get_message(page, "Prompt number 12.")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_needs_you_list_can_be_dismissed(sandbox, page, open_dashboard):
    sandbox.create_claude().add_prompt("Fix it").add_reply("Fixed.\n\nShall I push?")
    open_dashboard()
    expect(page.locator("#needs-you .need")).to_have_text("Asked you Shall I push?")
    expect(page).to_have_title("(1) HtmlGraph")
    page.get_by_role("button", name="Dismiss 1").click()
    expect(page.locator("#needs-you")).to_have_count(0)
    expect(page).to_have_title("HtmlGraph")


def test_the_pane_is_resizable_and_a_row_opens_its_conversation(sandbox, page, open_dashboard, get_row):
    sandbox.create_claude().add_prompt("Go").add_reply("Done")
    open_dashboard("/s/1/")
    page.locator("#splitter").hover()
    page.mouse.down()
    page.mouse.move(600, 400)
    page.mouse.up()
    page.reload()
    expect(page.locator("#pane")).to_have_css("width", "900px")
    get_row("1").press("c")
    expect(get_message(page, "Done")).to_be_visible()

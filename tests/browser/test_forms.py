import re

import pytest
from playwright.sync_api import expect

from sessions.models import Note, Token
from tests.support.sandbox import BASE_TIME


@pytest.fixture
def history(sandbox):
    root = sandbox.create_claude(branch="DEV-7-sign-in").add_prompt("Add sign-in")
    root.add_tool_call("Bash", {"command": "pytest"}, "3 passed").add_reply("Done")


def test_a_form_is_posted_once_and_keeps_the_input_of_the_others(history, sandbox, page, open_dashboard):
    open_dashboard()
    page.goto(sandbox.url + "/features/DEV-7/")
    note = page.get_by_label("Note")
    note.fill("A draft")
    page.get_by_label("Status").select_option("blocked")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1 .state")).to_have_text("blocked")
    expect(note).to_have_value("A draft")

    page.get_by_label("Title").fill("Unsaved")
    # The second submission would cancel the first one's navigation, after its request was sent.
    is_sent = note.evaluate("""({ form }) => {
        const results = [];
        addEventListener("submit", (event) => results.push(!event.defaultPrevented));
        form.requestSubmit();
        form.requestSubmit();
        return results;
    }""")
    assert is_sent == [True, False]
    expect(page.locator(".item .prose")).to_have_text("A draft")
    expect(page.get_by_label("Title")).to_have_value("Unsaved")
    expect(note).to_have_value("")
    assert Note.objects.count() == 1

    page.goto(sandbox.url + "/settings/")
    page.get_by_label("Token name").fill("script")
    page.get_by_role("button", name="Create token").click()
    expect(page.get_by_label("The token")).to_have_value(re.compile("hg_"))
    page.reload()
    expect(page.get_by_text("User: owner")).to_have_count(1)
    expect(page.get_by_label("The token")).to_have_count(0)


def test_a_share_link_stays_visible_when_an_option_changes(history, page, open_dashboard):
    open_dashboard("/s/1/")
    page.get_by_role("button", name="Share").click()
    create_button, links = page.get_by_role("button", name="Create link"), page.locator("#share .new-secret")
    create_button.evaluate("button => { button.click(); button.click(); }")
    expect(create_button).to_have_count(0)
    page.get_by_label("Expires after").select_option("30")
    create_button.click()
    expect(links).to_contain_text(["7 days", "30 days"])
    assert Token.objects.filter(kind="share").count() == 2


def test_filters_apply_when_complete_and_match_the_page_after_back(history, sandbox, page, open_dashboard):
    open_dashboard("/?when=dates")
    for path in ("/?when=dates", "/costs/"):
        page.goto(sandbox.url + path)
        page.get_by_label("From").focus()
        page.keyboard.type("01022026")
        page.get_by_label("To", exact=True).focus()
        page.keyboard.type("03042026")
        assert page.evaluate("location.href") == sandbox.url + path
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile("from=2026-01-02&to=2026-03-04"))
    expect(page.get_by_text("No model call matches")).to_be_visible()
    page.get_by_label("Date").select_option(index=1)
    expect(page).to_have_url(re.compile("when="))
    page.evaluate("history.back()")
    expect(page.get_by_label("From")).to_have_value("2026-01-02")
    expect(page.get_by_label("Date")).to_have_value("")

    page.locator("#go input").fill("21a")
    page.keyboard.press("Escape")
    expect(page.locator("#go input")).to_have_value("")


def test_a_reload_keeps_the_page_and_a_tool_link_clears_other_filters(history, sandbox, page, open_dashboard, get_row):
    for index in range(35):
        sandbox.create_claude(BASE_TIME + 1000 + index).add_prompt("Go").add_reply("Ok")
    open_dashboard("/s/36/")
    page.get_by_role("button", name="Next").click()
    expect(get_row("1")).to_be_visible()
    page.reload()
    expect(get_row("1")).to_be_visible()
    expect(page).to_have_url(re.compile("page=2"))

    page.goto(sandbox.url + "/s/1/?tab=timing&errors=1&slow=1&type=Message")
    page.get_by_role("button", name="Bash").click()
    expect(page.locator("#log .event")).to_contain_text(["pytest"])

from playwright.sync_api import expect


def test_each_action_reports_that_the_server_is_down(sandbox, page, open_dashboard):
    sandbox.create_claude().add_prompt("Go").add_tool_call("Bash", {"command": "pytest"}, "3 passed").add_reply("Ok")
    open_dashboard("/s/1/conversation/")
    dashboard = page.context.new_page()
    dashboard.goto(sandbox.url + "/s/1/")
    dashboard.get_by_role("button", name="Share").click()
    expect(dashboard.get_by_text("Nothing is masked")).to_be_visible()
    sandbox.stop_server()

    def expect_notice(tab, text):
        expect(tab.locator(".toast")).to_have_text(f"{text}. The server is not responding.")

    dashboard.get_by_role("button", name="Create link").click()
    expect_notice(dashboard, "Cannot create the link")
    dashboard.locator(".toast").click()  # fails if the dialog covers it
    dashboard.keyboard.press("Escape")
    dashboard.get_by_role("button", name="Copy handoff").click()
    expect_notice(dashboard, "Nothing was copied")
    dashboard.locator(".event.shell summary").click()
    expect_notice(dashboard, "Cannot open the event")
    expect(dashboard.locator(".event[open]")).to_have_count(0)
    page.keyboard.press("e")
    expect_notice(page, "Cannot find the next error")


def test_a_server_error_is_shown_until_a_retry_succeeds(sandbox, page, open_dashboard, get_row):
    for prompt in ("First", "Second"):
        sandbox.create_claude().add_prompt(prompt).add_reply("Ok")
    open_dashboard("/s/1/")
    indicator = page.locator("#connection")
    page.route("**/s/**", lambda route: route.fulfill(status=500))
    get_row("2").click()
    expect(page.locator("#pane")).to_contain_text("Cannot load this session. The server answered with status 500.")
    expect(page.locator("#pane h1")).to_have_count(0)
    expect(indicator).to_have_text("Out of date")
    page.unroute("**/s/**")
    expect(page.locator("#pane h1 .address")).to_have_text("2")
    expect(indicator).to_have_text("Live")

    page.route("**/*part=*", lambda route: route.fulfill(status=500))
    page.goto(sandbox.url + "/s/1/conversation/")
    expect(indicator).to_have_text("Out of date")
    page.unroute("**/*part=*")
    expect(indicator).to_have_text("Live")

"""Report pages follow the data, and leave the user's position and input alone."""

import pytest
from playwright.sync_api import expect


def edit_file(session, name):
    return session.add_tool_call("Edit", {"file_path": f"/work/app/{name}", "old_string": "a", "new_string": "b"})


@pytest.fixture
def root(sandbox):
    return sandbox.create_claude(sandbox.get_recent_time(900), branch="DEV-7").add_prompt("Go").add_reply("Done")


def record_refreshes(page):
    requests = []
    page.on("request", lambda request: request.resource_type == "fetch" and requests.append(request.url))
    return requests


def test_every_report_shows_new_work_without_a_reload(sandbox, page, open_dashboard, root):
    root.collect_result(root.add_delegation("First child", "Help").add_reply("Ok")).add_reply("Done")
    open_dashboard()
    paths = (
        *("/costs/", "/costs/concurrency/", "/health/", "/features/", "/features/DEV-7/", "/files/", "/search/?q=Ok"),
        *("/s/1/waterfall/", "/s/1/delegations/", "/s/1/compare/", "/budgets/"),
    )
    sandbox.run_command("budget", "set", "monthly", "100")
    texts = {}
    for path in paths:
        tab = page.context.new_page()
        tab.goto(sandbox.url + path)
        tab.evaluate("window.isOriginal = true")
        texts[tab] = tab.locator(".report").text_content()
    for _ in range(3):
        root.add_tool_call("Bash", {"command": "make"}, "No rule", failed=True)
    edit_file(root, "new.py").collect_result(root.add_delegation("Second child", "Help").add_reply("Ok"))
    root.add_reply("Done")
    sandbox.flush()
    sandbox.run_command("budget", "set", "monthly", "200")
    for tab, text in texts.items():
        expect(tab.locator(".report")).not_to_have_text(text)
        assert tab.evaluate("window.isOriginal"), tab.url


def test_drafts_and_focus_survive_an_update(sandbox, page, open_dashboard, root):
    open_dashboard("/features/DEV-7/")
    page.get_by_label("Title").fill("Unsaved title")
    page.get_by_label("Status").select_option("blocked")
    note = page.get_by_label("Note")
    note.press_sequentially("First half")
    top = note.bounding_box()["y"]
    edit_file(root, "new.py").add_reply("Done")
    sandbox.flush()
    sandbox.run_command("feature", "note", "DEV-7", "From elsewhere")
    for text in ("new.py", "From elsewhere"):
        expect(page.locator("main")).to_contain_text(text)
    assert note.bounding_box()["y"] == pytest.approx(top, abs=1)
    page.keyboard.type(", second half")
    expect(note).to_have_value("First half, second half")
    expect(page.get_by_label("Title")).to_have_value("Unsaved title")
    expect(page.get_by_label("Status")).to_have_value("blocked")
    page.get_by_role("button", name="Add note").click()
    expect(page.locator(".item").filter(has_text="First half, second half")).to_be_visible()


def test_an_unedited_field_follows_the_data(sandbox, page, open_dashboard, root):
    open_dashboard("/features/DEV-7/")
    sandbox.run_command("feature", "status", "DEV-7", "done")
    expect(page.get_by_label("Status")).to_have_value("done")


def test_rows_in_view_keep_their_position_and_a_selection_is_kept(sandbox, page, open_dashboard, root):
    for index in range(40):
        edit_file(root, f"file{index}.py")
    page.set_viewport_size({"width": 1200, "height": 400})
    open_dashboard("/files/")
    row = page.get_by_role("link", name="file20.py")
    row.evaluate("element => element.scrollIntoView({block: 'center'})")
    top = row.bounding_box()["y"]
    edit_file(edit_file(root, "new.py"), "file23.py")
    sandbox.flush()
    expect(page.locator("tr").first).to_contain_text("file23.py")
    assert row.bounding_box()["y"] == pytest.approx(top, abs=1)

    row.select_text()
    edit_file(root, "later.py")
    sandbox.flush()
    expect(page.locator("#connection")).to_have_text("Out of date")
    assert page.evaluate("getSelection().toString()") == "file20.py"
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("tr").first).to_contain_text("later.py")
    expect(page.locator("#connection")).to_have_text("Live")


def test_a_zoomed_waterfall_keeps_its_times(sandbox, page, open_dashboard, root):
    root.add_prompt("More").add_tool_call("Bash", {"command": "make"}, duration_seconds=95).add_reply("Done")
    open_dashboard("/s/1/waterfall/")
    page.get_by_role("button", name="Zoom in").click()
    ticks = page.locator("#waterfall .ruler span").all_text_contents()
    root.add_prompt("More").collect_result(root.add_delegation("Child", "Help").add_reply("Ok", 50)).add_reply("Done")
    sandbox.flush()
    expect(page.locator(".lane")).to_have_count(2)
    expect(page.locator("#waterfall .ruler span")).to_have_text(ticks)
    assert len(set(page.locator(".lane svg").evaluate_all("bars => bars.map(bar => bar.getAttribute('viewBox'))"))) == 1


def test_changes_are_coalesced_and_a_hidden_tab_requests_nothing(sandbox, page, open_dashboard, root):
    open_dashboard("/features/DEV-7/")
    page.clock.install()
    page.wait_for_timeout(1500)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    page.wait_for_timeout(300)
    requests = record_refreshes(page)

    def change_title(title):
        sandbox.run_command("feature", "rename", "DEV-7", title)
        page.wait_for_timeout(150)

    for index in range(8):
        change_title(f"Title {index}")
        page.clock.run_for(25)
    page.clock.resume()
    expect(page.locator("h1")).to_contain_text("Title 7")
    assert 1 <= len(requests) <= 3

    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    requests.clear()
    change_title("While hidden")
    page.wait_for_timeout(1500)
    assert requests == []
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("h1")).to_contain_text("While hidden")


def test_a_budget_is_set_from_the_costs_page(page, open_dashboard, root):
    open_dashboard("/costs/")
    page.get_by_role("link", name="Set a budget").click()
    page.get_by_label("What the budget is for").select_option("feature:DEV-7")
    page.get_by_label("Amount in US dollars").fill("25")
    page.get_by_role("button", name="Set budget").click()
    expect(page.locator(".gauge")).to_contain_text("of $25.00")
    page.get_by_role("link", name="← Costs").click()
    expect(page.locator("#limits")).to_contain_text("Daily budget for feature DEV-7")

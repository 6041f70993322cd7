from playwright.sync_api import expect

LONG_TEXT = "\n\n".join(f"Paragraph {number}" for number in range(40))
LONG_PATH = "/work/app/src/components/authentication/providers/single_sign_on_provider.py"
# Return the text of each matching element that its own box, an ancestor or the viewport clips.
LIST_CLIPPED_TEXTS = """elements => elements.filter((element) => {
    const range = new Range();
    range.selectNodeContents(element);
    const { right } = range.getBoundingClientRect();
    for (let box = element; box; box = box.parentElement) {
        if (getComputedStyle(box).overflowX !== "visible" && right > box.getBoundingClientRect().right + 1) return true;
    }
    return right > innerWidth;
}).map((element) => element.textContent)"""


def test_a_phone_clips_no_cost_path_or_tab_and_reaches_the_end_of_a_log(sandbox, page, open_dashboard):
    root = sandbox.create_claude().add_prompt("Go")
    for _ in range(130):
        root.add_tool_call("Edit", {"file_path": LONG_PATH, "old_string": "a", "new_string": "b"})
    root.add_reply("The last reply")
    sandbox.create_claude().add_prompt("Fail").add_api_error("API Error")
    sandbox.create_claude(sandbox.get_recent_time(5)).add_prompt("Run").add_call("Bash", {"command": "sleep 99"})
    page.set_viewport_size({"width": 340, "height": 700})
    open_dashboard(f"/s/{root.id}/?start=0")
    page.get_by_role("button", name="End", exact=True).click()
    expect(page.locator(".event.reply").last).to_be_in_viewport()
    expect(page.locator(".event.reply").last).to_contain_text("The last reply")
    for path, selector in (
        ("/", ".masthead nav a, #grand-total b, .total"),
        (f"/s/{root.id}/?tab=cost", "#cost td:last-child, .metrics dd"),
        ("/files/", "td code"),
    ):
        page.goto(sandbox.url + path)
        assert page.locator(selector).count()
        assert page.locator(selector).evaluate_all(LIST_CLIPPED_TEXTS) == []


def test_open_texts_leave_room_for_the_log_and_outlast_their_turn(sandbox, page, open_dashboard):
    root = sandbox.create_claude(sandbox.get_recent_time()).add_prompt(LONG_TEXT).add_reply(LONG_TEXT)
    page.set_viewport_size({"width": 1366, "height": 657})
    open_dashboard("/s/1/")
    for summary in page.locator(".brief > summary").all():
        summary.click()
    expect(page.locator(".brief[open]")).to_have_count(2)
    log_box = page.locator("#log").bounding_box()
    assert log_box["height"] >= 240
    assert 657 - log_box["y"] >= 150

    root.add_prompt("The next turn")
    sandbox.flush()
    expect(page.locator("#log")).to_contain_text("The next turn")
    expect(page.locator(".brief[open] > .prose")).to_contain_text(["Paragraph 39", "Paragraph 39"])
    page.locator("#brief-Result .label").click()
    expect(page.locator("#brief-Result")).to_have_count(0)

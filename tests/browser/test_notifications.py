import time

from playwright.sync_api import expect

from tests.support.sandbox import wait_until
from tests.support.webhook_receiver import run_receiver

# Headless Chromium has no notification centre, so the constructor is replaced.
RECORD_NOTIFICATIONS = """
window.Notification = class {
  static get permission() { return localStorage.permission ?? "default"; }
  static async requestPermission() { return (localStorage.permission = "granted"); }
  constructor(title) { recordNotification(title); }
};
"""


def test_a_notification_is_shown_once_by_whichever_tab_is_open(sandbox, page, open_dashboard):
    titles = []
    page.context.expose_function("recordNotification", lambda title: titles.append(title))
    page.context.add_init_script(RECORD_NOTIFICATIONS)
    open_dashboard()
    settings, report = page.context.new_page(), page.context.new_page()
    report.goto(sandbox.url + "/costs/")
    settings.goto(sandbox.url + "/settings/")
    settings.get_by_role("button", name="Switch on").click()
    expect(settings.get_by_text("Browser notifications are on.")).to_be_visible()

    def finish_session(title):
        sandbox.create_claude(time.time()).set_title(title).add_prompt("Go").add_reply("Done", 0.01)
        sandbox.flush()
        wait_until(lambda: report.wait_for_timeout(50) or any(title in shown for shown in titles))

    # The first tab holds the lock.
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    finish_session("First")
    page.close()
    report.reload()
    finish_session("Second")
    report.wait_for_timeout(500)
    assert titles == ["Finished: 1 First", "Finished: 2 Second"]


def test_settings_explains_a_blocked_permission_and_tests_the_webhook(sandbox, page, open_dashboard):
    page.context.add_init_script("Object.defineProperty(Notification, 'permission', {value: 'denied'})")
    open_dashboard()
    page.get_by_role("link", name="Settings").click()
    expect(page.locator("#notification-permission")).to_contain_text("blocks notifications")
    with run_receiver() as receiver:
        page.get_by_label("Webhook URL").fill(receiver.url)
        page.get_by_role("button", name="Save and send a test").click()
        expect(page.get_by_text("accepted the test message")).to_be_visible()
    assert receiver.list_titles() == ["Test from HtmlGraph"]
    assert "webhookpathsecret" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#webhook .chip")).to_have_text("off")

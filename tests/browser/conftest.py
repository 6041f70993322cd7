import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import CHROMIUM

expect.set_options(timeout=15_000)


@pytest.fixture(scope="package")  # ends before any other package's test, which Playwright's event loop would break
def browser():
    assert CHROMIUM, "Install Chromium, or name it in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, sandbox):
    """Any script error or content security violation fails the test."""
    context = browser.new_context(
        viewport={"width": 1500, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def open_dashboard(page, sandbox):
    def open_path(path="/"):
        sandbox.import_sessions()
        sandbox.start_server()
        page.goto(sandbox.sign_in_url)
        page.goto(sandbox.url + path)
        expect(page.locator("#connection")).to_have_text("Live")

    return open_path


@pytest.fixture
def get_row(page):
    return lambda ref: page.locator(f'[role=treeitem][data-ref="{ref}"]')

"""The core flows in Firefox. Playwright needs its own build of Firefox, so Selenium drives the system's."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from sessions.models import Note, Token
from tests.support.programs import FIREFOX, GECKODRIVER
from tests.support.sandbox import wait_until

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not ((FIREFOX and GECKODRIVER) or os.environ.get("CI")), reason="no Firefox or geckodriver"),
]


class GeckodriverService(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver has no such endpoint, and Selenium leaves the error response unclosed."""


class Firefox(webdriver.Firefox):
    def find_one(self, selector):
        return wait_until(lambda: self.find_elements(By.CSS_SELECTOR, selector))[0]

    def get_property(self, selector, name):
        """One command, so that a refresh cannot replace the element between the lookup and the read."""
        return self.execute_script("return document.querySelector(arguments[0])?.[arguments[1]]", selector, name)

    def wait_for_text(self, selector, text):
        wait_until(lambda: text in (self.get_property(selector, "textContent") or ""))

    def press_keys(self, *keys):
        ActionChains(self).send_keys(*keys).perform()


@pytest.fixture
def root(sandbox):
    root = sandbox.create_claude(sandbox.get_recent_time(), branch="DEV-7-sign-in").add_prompt("Add sign-in")
    root.collect_result(root.add_delegation("Write docs", "Describe it").add_reply("Ok"))
    return root.add_tool_call("Bash", {"command": "pytest"}, "3 passed").add_reply("Done")


@pytest.fixture
def firefox(sandbox, root):
    assert FIREFOX and GECKODRIVER, "Install Firefox and geckodriver."
    sandbox.import_sessions()
    sandbox.start_server()
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("-headless")
    with Firefox(options, GeckodriverService(GECKODRIVER)) as driver:
        driver.set_window_size(1400, 1200)
        driver.get(sandbox.sign_in_url)
        driver.wait_for_text("#connection", "Live")
        yield driver


def test_the_tree_pane_and_conversation_are_live_and_report_an_outage(sandbox, root, firefox):
    firefox.press_keys(Keys.ARROW_DOWN, Keys.ENTER)
    firefox.find_one(".event.shell summary").click()
    firefox.wait_for_text(".event.shell .body", "3 passed")
    firefox.find_one("#log .child a").click()
    firefox.wait_for_text("#pane h1", "1a Write docs")
    firefox.back()
    firefox.wait_for_text("#pane h1", "1 Add sign-in")
    root.add_prompt("Now add sign-out").add_reply("Added")
    sandbox.flush()
    firefox.wait_for_text("#log", "Now add sign-out")

    firefox.get(sandbox.url + "/s/1/conversation/")
    firefox.press_keys("f", "3 passed", Keys.ENTER)
    firefox.wait_for_text("#stream .linked", "3 passed")
    root.add_prompt("A third turn")
    sandbox.flush()
    firefox.wait_for_text("#outline", "A third turn")
    sandbox.stop_server()
    firefox.find_one("[data-copy-from]").click()
    firefox.wait_for_text(".toast", "The server is not responding.")


def test_forms_post_once_and_filters_match_the_page(sandbox, firefox):
    firefox.get(sandbox.url + "/features/DEV-7/")
    firefox.find_one("textarea").send_keys("A draft")
    Select(firefox.find_one("#choose-status")).select_by_value("blocked")
    firefox.find_one("#choose-status + button").click()
    firefox.wait_for_text("h1 .state", "blocked")
    wait_until(lambda: firefox.get_property("textarea", "value") == "A draft")
    ActionChains(firefox).double_click(firefox.find_one("form.top button")).perform()
    firefox.wait_for_text(".item .prose", "A draft")
    assert Note.objects.count() == 1

    firefox.get(sandbox.url + "/settings/")
    firefox.find_one("[name=name]").send_keys("script", Keys.ENTER)
    firefox.find_one(".new-secret")
    firefox.refresh()
    assert Token.objects.filter(kind="read").count() == 1

    firefox.get(sandbox.url + "/costs/")
    firefox.execute_script("arguments[0].focus()", firefox.find_one(".controls [name=to]"))
    firefox.press_keys("02022020")
    assert firefox.current_url.endswith("/costs/")
    firefox.press_keys(Keys.ENTER)
    firefox.wait_for_text(".empty-state", "No model call matches")
    firefox.back()
    firefox.find_one("#sessions")
    wait_until(lambda: firefox.get_property(".controls [name=to]", "value") == "")

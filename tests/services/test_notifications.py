import threading

import pytest
from django.db import connection
from django.db.models import F

from sessions.core.clock import get_epoch_ms
from sessions.models import BrowserSubscription, Installation, Notification, Session, Webhook
from sessions.models.notifications import NotificationKind
from sessions.services.notifications import slack, webhook
from sessions.services.notifications.detection import detect_notifications
from tests.support.plan_limits import add_rate_limits, build_window
from tests.support.processes import start_idle_process, write_process_file
from tests.support.sandbox import wait_until
from tests.support.secrets import SECRETS, contains_secret
from tests.support.team import push_sessions
from tests.support.webhook_receiver import SECRET_PATH, run_receiver

ALL_KINDS = NotificationKind.values


@pytest.fixture
def receiver(sandbox):
    """A receiver whose webhook was saved an hour ago."""
    with run_receiver() as receiver:
        save_webhook(sandbox, receiver.url)
        yield receiver


def save_webhook(sandbox, url, kinds=ALL_KINDS, **fields):
    response = sandbox.create_client().post("/settings/webhook/", {"url": url, "kinds": kinds} | fields, follow=True)
    Webhook.objects.update(enabled_at=get_epoch_ms() - 3_600_000)
    return response


def subscribe_browser(sandbox, role="owner", **fields):
    client = sandbox.create_client(role)
    client.post("/settings/notifications/", {"kinds": ALL_KINDS} | fields)
    BrowserSubscription.objects.update(enabled_at=get_epoch_ms() - 3_600_000)
    return client


def list_browser_titles(client):
    return [message["title"] for message in client.get("/notifications/").json()["messages"]]


def start_session(sandbox, title="Work", seconds_ago=120, **options):
    return sandbox.create_claude(sandbox.get_recent_time(seconds_ago), **options).set_title(title).add_prompt("Go")


def deliver_all():
    while webhook.deliver_next():
        pass


def notify(sandbox):
    """Do what a server does, twice, since a second pass must add nothing."""
    sandbox.import_sessions()
    for _ in range(2):
        detect_notifications()
        deliver_all()


def make_retries_due():
    Notification.objects.filter(webhook_due_at__isnull=False).update(webhook_due_at=1)


def test_nothing_is_recorded_until_switched_on_nor_for_what_preceded_it(sandbox):
    start_session(sandbox).add_reply("Done")
    notify(sandbox)
    with run_receiver() as receiver:
        sandbox.create_client().post("/settings/webhook/", {"url": receiver.url, "kinds": ALL_KINDS})
        notify(sandbox)
    assert (Notification.objects.count(), receiver.requests) == (0, [])


def test_each_way_of_stopping_notifies_once(sandbox, receiver):
    start_session(sandbox, "Finishes", 300).add_reply("Done")
    start_session(sandbox, "Fails", 280).add_api_error("API Error: 529")
    start_session(sandbox, "Asks", 260).add_reply("Which database should I use?")
    start_session(sandbox, "Opens a question", 240).add_call("AskUserQuestion", {"questions": [{"question": "Why?"}]})
    start_session(sandbox, "Runs", 220).add_call("Bash", {"command": "make"})
    start_session(sandbox, "Is interrupted", 200).add_prompt("[Request interrupted by user]")
    notify(sandbox)
    expected = ["Finished: 1 Finishes", "Failed: 2 Fails", "Asked you: 3 Asks", "Asked you: 4 Opens a question"]
    assert receiver.list_titles() == expected
    assert "API Error: 529" in receiver.requests[1].body["text"]
    assert "Which database should I use?" in receiver.requests[2].body["text"]


def test_only_the_chosen_kinds_are_sent(sandbox, receiver):
    save_webhook(sandbox, "", ["finished"])
    start_session(sandbox, "Asks", 200).add_reply("Shall I go on?")
    start_session(sandbox).add_api_error("API Error")
    notify(sandbox)
    assert receiver.list_titles() == ["Finished: 1 Asks"]


def test_each_permission_prompt_notifies(sandbox, receiver):
    session = start_session(sandbox)
    session.add_call("Bash", {"command": "rm -r build"})
    with start_idle_process() as process:
        for offset, status in enumerate(("waiting", "busy", "waiting")):
            write_process_file(sandbox, session, process, status, session.clock + offset + 1)
            notify(sandbox)
    assert receiver.list_titles() == ["Needs permission: 1 Work"] * 2
    assert "rm -r build" in receiver.requests[0].body["text"]


def test_a_tree_finishes_with_its_last_session_and_again_after_a_new_prompt(sandbox, receiver):
    root = start_session(sandbox)
    child = root.add_delegation("Child", "Help", background=True)
    root.add_reply("Started it")
    notify(sandbox)
    assert receiver.requests == []
    child.wait(10).add_reply("Helped")
    notify(sandbox)
    assert receiver.list_titles() == ["Finished: 1 Work"]
    root.wait(20).add_prompt("More").add_reply("Done")
    notify(sandbox)
    root.create_fork(5).set_title("Resumed").add_prompt("Again").add_reply("Done")
    notify(sandbox)
    assert receiver.list_titles() == ["Finished: 1 Work", "Finished: 1 Work", "Finished: 1b Resumed"]


@pytest.mark.parametrize("has_transcript", [True, False])
def test_a_parent_that_awaits_a_background_agent_has_not_stopped(sandbox, receiver, has_transcript):
    root = start_session(sandbox).add_tool_call("TodoWrite", {"todos": [{"content": "Review", "status": "pending"}]})
    child = root.add_delegation("Child", "Help", background=True)
    if not has_transcript:
        sandbox.discard(child)
    root.add_reply("Started it")
    notify(sandbox)
    if has_transcript:
        child.add_reply("Helped")
    root.add_notice(child, "Helped").add_response({"type": "thinking", "thinking": "That is all"})
    notify(sandbox)
    assert receiver.requests == []
    root.add_reply("Done")
    notify(sandbox)
    assert receiver.list_titles() == ["Open tasks: 1 Work"]


def test_old_history_does_not_notify(sandbox, receiver):
    sandbox.run_command("budget", "set", "monthly", "0.01")
    start_session(sandbox, seconds_ago=1800).add_api_error("API Error")
    for reply in ("Done", "Shall I go on?"):
        closed = start_session(sandbox, seconds_ago=1800).add_reply(reply)
        closed.wait(1700).add_line("system", subtype="away_summary", content="A recap")
        closed.add_prompt("<command-name>/exit</command-name>")
    add_rate_limits(sandbox.create_codex(sandbox.get_recent_time(1800)), build_window(100))
    notify(sandbox)
    assert receiver.list_titles() == []


def test_detection_waits_for_a_long_import(sandbox, receiver):
    start_session(sandbox).add_reply("Done")
    sandbox.import_sessions()
    Installation.objects.update(import_total=10, import_reported_at=get_epoch_ms())
    detect_notifications()
    assert not Notification.objects.exists()
    Installation.objects.update(import_total=0)
    detect_notifications()
    assert Notification.objects.count() == 1


def test_a_budget_notifies_at_each_threshold_once(sandbox, receiver):
    save_webhook(sandbox, "", ["budget"])
    sandbox.run_command("budget", "set", "monthly", "10")
    session = start_session(sandbox, seconds_ago=0)
    titles = []
    for dollars in (7.5, 0.5, 1, 1, 5):  # at $25 for a million
        session.add_reply("Done", 0.01, usage={"input_tokens": 0, "output_tokens": int(dollars * 40_000)})
        notify(sandbox)
        titles.append(receiver.list_titles())
    first, second = "Monthly budget passed 80%", "Monthly budget passed 100%"
    assert titles == [[], [first], [first], [first, second], [first, second]]
    assert "$8.00 of $10.00" in receiver.requests[0].body["text"]


def test_a_plan_limit_notifies_once_for_each_threshold_and_window(sandbox, receiver):
    thread = sandbox.create_codex(sandbox.get_recent_time())
    # Parallel sessions report slightly different percentages and reset times.
    for percent, reset_seconds in ((79, 900), (81, 900), (82, 925), (100, 900), (99, 901), (100, 18_900), (99, 18_900)):
        add_rate_limits(thread.wait(1), build_window(percent, resets_in_seconds=reset_seconds))
        notify(sandbox)
    assert receiver.list_titles() == [f"Codex five-hour limit passed {percent}%" for percent in (80, 100, 100)]


def test_the_body_is_redacted_and_injects_nothing(sandbox, receiver):
    Installation.objects.update(server_url="http://localhost:1")
    start_session(sandbox, "<!channel> & @here").add_reply(f"Use {SECRETS['github']} at <https://example.com|this>?")
    notify(sandbox)
    (request,) = receiver.requests
    *lines, link = request.body["text"].splitlines()
    assert link == "http://localhost:1/s/1/conversation/"
    assert lines[0] == "Asked you: 1 &lt;!channel&gt; &amp; @\u200bhere"
    assert ("[redacted]" in lines[1], contains_secret(lines[1]), "://" in lines[1]) == (True, False, False)


@pytest.mark.parametrize(
    ("text", "trigger"),
    [
        *(("<@U123>", "<"), ("@everyone", "@e"), ("#general", "#g"), ("HTTP://localhost", "://")),
        *(("www.example.com", "e.com"), ("[safe](/path)", "]("), ("mailto:a", "mailto:"), ("пример.рф", "р.рф")),
    ],
)
def test_escaping_breaks_mentions_and_links(text, trigger):
    assert trigger not in slack.escape_text(text)


def test_a_failed_delivery_is_retried_later_with_the_same_key(sandbox, receiver):
    receiver.responses += [(500, {}), (429, {"Retry-After": "120"})]
    start_session(sandbox).add_reply("Done")
    sandbox.import_sessions()
    detect_notifications()
    delays = []
    for _ in range(2):
        assert webhook.deliver_next()
        delays.append(Notification.objects.get().webhook_due_at - Webhook.objects.get().attempted_at)
        make_retries_due()
    assert delays == pytest.approx([2000, 120_000], abs=1500)
    assert "status 429" in sandbox.create_client().get("/settings/").text
    deliver_all()
    assert (len(receiver.requests), len({request.headers["Idempotency-Key"] for request in receiver.requests})) == (
        3,
        1,
    )
    assert (Notification.objects.get().webhook_due_at, Webhook.objects.get().error) == (None, "")


@pytest.mark.parametrize(("status", "expected_count"), [(503, 7), (404, 1), (307, 1)])
def test_attempts_are_limited_and_no_redirect_is_followed(sandbox, receiver, status, expected_count):
    receiver.responses += [(status, {"Location": "/elsewhere"})] * 20
    start_session(sandbox).add_reply("Done")
    notify(sandbox)
    for _ in range(10):
        make_retries_due()
        deliver_all()
    assert [request.path for request in receiver.requests] == [SECRET_PATH] * expected_count


def test_the_test_button_reports_the_result_and_the_url_is_never_shown(sandbox, receiver):
    pages = [save_webhook(sandbox, "", test="").text]
    assert ("accepted the test" in pages[0], receiver.list_titles()) == (True, ["Test from HtmlGraph"])
    with run_receiver() as stopped_receiver:
        pass
    pages.append(save_webhook(sandbox, stopped_receiver.url, test="").text)
    assert "could not be reached" in pages[1]
    assert not any("webhookpathsecret" in page for page in pages)
    assert 'id="webhook"' not in sandbox.create_client("member").get("/settings/").text


@pytest.mark.parametrize(
    "url",
    [
        "file:///a",
        "http://example.invalid/a",
        "https://",
        "https://a b",
        "https://a:port",
        "https://[",
        "https://a/\x00",
    ],
)
def test_an_invalid_url_is_rejected(sandbox, url):
    assert (save_webhook(sandbox, url).status_code, Webhook.objects.count()) == (400, 0)


@pytest.mark.parametrize("action", ["delete", "exclude", "remove webhook"])
def test_a_pending_delivery_is_dropped_with_its_subject(sandbox, receiver, action):
    start_session(sandbox, "Confidential").add_reply("Confidential?")
    sandbox.import_sessions()
    detect_notifications()
    assert "onfidential" not in str(list(Notification.objects.values()))
    if action == "delete":
        sandbox.run_command("session", "delete", "1", "--yes")
        assert not Notification.objects.exists()
    elif action == "exclude":
        (sandbox.data / "config.toml").write_text("exclude_projects = ['app']")
    else:
        sandbox.create_client().post("/settings/webhook/remove/")
        save_webhook(sandbox, receiver.url)
    deliver_all()
    assert receiver.requests == []


def test_browser_messages_are_limited_to_the_viewers_scope_and_cursor(sandbox):
    owner, viewer = subscribe_browser(sandbox), subscribe_browser(sandbox, "viewer")
    member = subscribe_browser(sandbox, "member", own="on")
    start_session(sandbox, "Private", 200, cwd="/work/private").add_reply("Done")
    start_session(sandbox, SECRETS["github"], 150).add_reply("Done")
    pushed = start_session(sandbox, "Pushed").add_reply("Done")
    notify(sandbox)
    Session.objects.filter(native_id=pushed.id).update(person="the-member")
    (sandbox.data / "config.toml").write_text("exclude_projects = ['private']")
    assert list_browser_titles(owner) == [
        "Finished: 1 Private",
        f"Finished: 2 {SECRETS['github']}",
        "Finished: 3 Pushed",
    ]
    viewer_titles = list_browser_titles(viewer)
    assert (len(viewer_titles), contains_secret(viewer_titles[0])) == (2, False)
    assert list_browser_titles(member) == ["Finished: 3 Pushed"]
    assert list_browser_titles(sandbox.create_client("admin")) == []
    cursor = owner.get("/notifications/").json()["cursor"]
    assert owner.get("/notifications/", {"after": cursor}).json() == {"messages": [], "cursor": cursor}
    Notification.objects.update(revision=F("revision") - 600_000)
    assert list_browser_titles(owner) == []


def test_concurrent_detection_and_delivery_send_each_once(sandbox, receiver):
    for _ in range(10):
        start_session(sandbox).add_reply("Done")
    sandbox.import_sessions()
    barrier = threading.Barrier(4)

    def run_server_tasks():
        barrier.wait()
        detect_notifications()
        deliver_all()
        connection.close()

    threads = [threading.Thread(target=run_server_tasks) for _ in range(barrier.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(receiver.list_titles()) == sorted(f"Finished: {address} Work" for address in range(1, 11))


def test_servers_deliver_once_with_no_page_open_and_across_a_restart(sandbox, receiver):
    sandbox.start_server()
    sandbox.start_server("--team")
    start_session(sandbox, "First").add_reply("Done")
    sandbox.flush()
    wait_until(lambda: receiver.requests)
    sandbox.stop_server()
    receiver.responses.append((503, {}))
    start_session(sandbox, "Second", 60).add_reply("Done")
    sandbox.flush()
    sandbox.start_server()
    wait_until(lambda: len(receiver.requests) >= 3)
    assert receiver.list_titles() == ["Finished: 1 First", "Finished: 2 Second", "Finished: 2 Second"]


def test_a_team_server_notifies_about_pushed_work_and_a_persons_budget(server, laptop):
    with run_receiver() as receiver:
        save_webhook(server.enter(), receiver.url)
        start_session(laptop, "Old", 7200).add_reply("Done")
        start_session(laptop, "Asks", 30).add_reply("Shall I go on?")
        push_sessions(laptop, server)
        wait_until(lambda: receiver.requests)
        server.enter().run_command("budget", "set", "monthly", "0.01", "--person", "laptop")
        wait_until(lambda: len(receiver.requests) >= 2)
    assert receiver.list_titles() == ["Asked you: laptop:2 Asks", "Monthly budget for person laptop passed 100%"]

"""One run is one session, by any route and in any order of arrival."""

import shutil

import pytest

from sessions.models import Body, CostBucket, Event, Installation, Session
from sessions.queries import sync_changes
from sessions.queries.scope.base import Scope
from sessions.store import deletion
from sessions.store.ingest import pushes
from tests.web.test_otlp_senders import build_claude_spans, in_both_orders, issue_token, run_steps, send_spans


def record_run(sandbox, **options):
    """A root with a subagent and a fork. Every sandbox generates the same ids."""
    root = sandbox.create_claude(**options).add_prompt("Plan the work")
    child = root.add_delegation("Child", "Do it").add_reply("Ok")
    root.collect_result(child).add_reply("Done")
    return root, child, root.create_fork().add_prompt("Again").add_reply("Redone")


def push(sender, server, username="user"):
    """Send what `server` lacks, as `push` does, and return the count of sessions sent."""
    sender.enter().import_sessions()
    namespace = Installation.objects.get().namespace.hex
    server.enter()
    received = dict(Session.objects.filter(namespace=namespace).values_list("uid", "pushed_revision"))
    sender.enter()
    parts = list(sync_changes.iter_changed_parts(scope := Scope(), namespace, scope.get_sessions(), received))
    server.enter()
    pushes.import_push(namespace, username, f"token {username}", parts)
    return len(parts)


def describe_sessions(sandbox):
    sessions = sandbox.enter().run_json("session", "list", "--all")
    native_ids = {session["id"]: session["native_id"] for session in sessions}
    assert get_total_cost(sandbox) == pytest.approx(sum(session["estimated_cost"] for session in sessions))
    fields = ("native_id", "placeholder", "estimated_cost", "subtree_cost", "subtree_cost_complete", "result")
    return sorted((*map(session.get, fields), native_ids.get(session["parent_session_id"], "")) for session in sessions)


def get_total_cost(sandbox):
    sandbox.enter()
    return sum(CostBucket.objects.values_list("cost", flat=True)) / 10**9


def count_linked_children(sandbox, transcript):
    return sum(len(event["child_session_ids"]) for event in sandbox.enter().list_events(transcript))


def list_shared(sandbox, link):
    sessions = sandbox.enter().create_client("anonymous").get(f"{link}api/sessions/?all").json()["sessions"]
    return sorted(session["native_id"] for session in sessions)


@in_both_orders
@pytest.mark.parametrize("missing_index", [None, 0, 1, 2])
def test_a_second_data_directory_adds_nothing(make_sandbox, missing_index, is_reversed):
    old, new, server = make_sandbox(), make_sandbox(), make_sandbox()
    record_run(old)
    transcripts = record_run(new)
    if missing_index is not None:
        new.discard(transcripts[missing_index])
    run_steps(is_reversed, lambda: push(old, server), lambda: push(new, server))
    assert describe_sessions(server) == describe_sessions(old)
    assert (push(old, server), push(new, server)) == (0, 0)
    root = transcripts[0]
    server.enter()
    assert len({server.run_json("session", "show", ref)["id"] for ref in ("user:1", "user-2:1", root.id)}) == 1
    assert count_linked_children(server, root) == count_linked_children(old, root) > 0


@in_both_orders
@pytest.mark.parametrize("is_continued", [False, True])
def test_an_unmarked_fork_is_billed_once_for_its_parents_calls(make_sandbox, is_continued, is_reversed):
    old, new, complete, server = (make_sandbox() for _ in range(4))
    for sandbox in (old, complete, new):
        parent = sandbox.create_claude().add_prompt("Plan").add_reply("Done")
        fork = parent.create_fork(marked=False).add_prompt("Again").add_reply("Redone")
        if is_continued and sandbox is not old:
            fork.add_prompt("More").add_reply("Later")
    new.discard(parent)
    complete.enter().import_sessions()
    run_steps(is_reversed, lambda: push(old, server), lambda: push(new, server))
    assert get_total_cost(server) == pytest.approx(get_total_cost(complete))
    assert len(describe_sessions(server)) == 2


def test_the_longest_copy_is_listed_as_either_one_grows(make_sandbox):
    old, new, server = make_sandbox(), make_sandbox(), make_sandbox()
    (old_root, child, fork), (new_root, _, _) = record_run(old), record_run(new)
    push(old, server)
    link = server.create_share("user:1")
    server.create_client().post("/s/user:1/rename/", {"title": "Mine"})
    for sender, root, reply_count in ((new, new_root, 1), (old, old_root, 2), (new, new_root, 2)):
        for _ in range(reply_count):
            root.add_prompt("More").add_reply("Later")
        push(sender, server)
        assert describe_sessions(server) == describe_sessions(sender)
        assert server.enter().run_json("session", "show", "user:1")["title"] == "Mine"
        assert count_linked_children(server, root) == count_linked_children(sender, root) > 0
        assert list_shared(server, link) == sorted([root.id, child.id, fork.id])


@in_both_orders
def test_another_users_copy_changes_nothing(make_sandbox, is_reversed):
    own, other, server = make_sandbox(), make_sandbox(), make_sandbox()
    record_run(own)
    record_run(other)[0].add_prompt("More").add_delegation("Extra", "Do more").add_reply("Ok")
    run_steps(is_reversed, lambda: push(own, server), lambda: push(other, server, "other"))
    assert describe_sessions(server) == sorted(describe_sessions(own) + describe_sessions(other))


@in_both_orders
def test_a_push_does_not_change_a_local_transcript(make_sandbox, is_reversed):
    other, server = make_sandbox(), make_sandbox()
    record_run(other)[0].add_prompt("More").add_reply("Changed")
    root, _, _ = record_run(server)
    run_steps(is_reversed, lambda: server.enter().import_sessions(), lambda: push(other, server))
    local = server.run_json("session", "show", "1")
    assert (local["native_id"], local["result"], len(local["child_session_ids"])) == (root.id, "Done", 2)
    assert len(describe_sessions(server)) == 6


def test_a_link_does_not_gain_the_better_copys_other_children(make_sandbox):
    old, new, server = make_sandbox(), make_sandbox(), make_sandbox()
    root, child, fork = record_run(old)
    old.discard(fork)
    push(old, server)
    link = server.create_share("user:1")
    record_run(new)[0].add_prompt("More").add_reply("Later")
    push(new, server)
    assert server.run_json("session", "show", "user:1")["address"] == "user-2:1"
    assert list_shared(server, link) == sorted([root.id, child.id])


@pytest.mark.parametrize("is_remote", [False, True])
def test_deleting_a_run_deletes_every_copy_for_good(make_sandbox, is_remote):
    old, new, newest, server = (make_sandbox() for _ in range(4))
    for sender in (old, new, newest):
        record_run(sender)
    push(old, server)
    push(new, server)
    if is_remote:
        superseded = Session.objects.get(address="user-2:1")
        assert deletion.delete_pushed(superseded.namespace, "token other", [superseded.uid]) == 0
        assert deletion.delete_pushed(superseded.namespace, "token user", [superseded.uid]) == 3
    else:
        server.run_command("session", "delete", "user:1", "--yes")
    for sender in (old, new, newest):
        push(sender, server)
    assert (Session.objects.count(), Event.objects.count(), Body.objects.count()) == (0, 0, 0)


@in_both_orders
@pytest.mark.parametrize("is_marked", [True, False])
def test_an_export_and_a_fork_without_its_parent_are_billed_once(
    sandbox, make_sandbox, repository, is_marked, is_reversed
):
    parent = sandbox.create_claude(cwd=str(repository)).add_prompt("Private plan").add_reply("Done")
    fork = parent.create_fork(marked=is_marked).add_prompt("Again").add_reply("Redone")
    sandbox.import_sessions()
    sandbox.run_command("export", "--as", "user")
    moved, links = make_sandbox(), []

    def import_export():
        moved.run_command("import", str(repository / ".htmlgraph"))
        links.extend([] if is_reversed else [moved.create_share("user:1a")])

    def import_fork():
        moved.get_path(fork).parent.mkdir(parents=True)
        moved.run_command("import", shutil.copy(sandbox.get_path(fork), moved.get_path(fork)))

    run_steps(is_reversed, import_export, import_fork)
    assert get_total_cost(moved) == pytest.approx(get_total_cost(sandbox))
    assert moved.enter().run_json("session", "show", fork.id)["person"] == "owner"
    assert moved.run_json("session", "show", parent.id)["result"] == "Done"
    for link in links:
        assert "Private plan" not in moved.create_client("anonymous").get(f"{link}api/sessions/?all").text


@in_both_orders
@pytest.mark.parametrize(("username", "expected_persons"), [("user", ["user"]), ("other", ["other", "user"])])
def test_spans_outrank_only_their_senders_export(
    sandbox, make_sandbox, repository, username, expected_persons, is_reversed
):
    transcript = sandbox.create_claude(cwd=str(repository)).add_prompt("From the export").add_reply("Done")
    sandbox.import_sessions()
    sandbox.run_command("export", "--as", "user")
    server = make_sandbox()
    spans = build_claude_spans(transcript.id, 5)[:2]
    run_steps(is_reversed, server.import_sessions, lambda: send_spans(server, issue_token(username), *spans))
    sessions = sorted(server.run_json("session", "list", "--all"), key=lambda session: session["person"])
    assert [session["person"] for session in sessions] == expected_persons
    assert (sessions[0]["prompt"], sessions[0]["tokens"]["output"]) == ("From spans", 5)


@in_both_orders
def test_another_users_push_does_not_replace_an_export(sandbox, make_sandbox, repository, monkeypatch, is_reversed):
    record_run(sandbox, cwd=str(repository))
    sandbox.import_sessions()
    sandbox.run_command("export", "--as", "user")
    other, server = make_sandbox(), make_sandbox()
    record_run(other)
    monkeypatch.chdir(other.home)
    directory = str(repository / ".htmlgraph")
    run_steps(
        is_reversed, lambda: server.enter().run_command("import", directory), lambda: push(other, server, "other")
    )
    assert len(describe_sessions(server)) == 6


def test_a_link_to_spans_follows_their_transcript(sandbox):
    transcript = sandbox.create_claude().add_prompt("Go").add_reply("Done")
    send_spans(sandbox, issue_token("laptop"), *build_claude_spans(transcript.id, 1)[:2])
    link, uid = sandbox.create_share("1"), Session.objects.get().uid
    sandbox.import_sessions()
    assert sandbox.run_json("session", "show", uid)["result"] == "Done"
    assert list_shared(sandbox, link) == [transcript.id]

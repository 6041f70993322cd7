"""Lineage that is incomplete, circular or very deep."""

import pytest

from tests.support.histories import group_by_file
from tests.support.sandbox import BASE_TIME, get_parent_link
from tests.support.snapshot import take_snapshot
from tests.support.transcripts import write_files


def test_a_missing_parent_that_arrives_later_gives_the_same_tree(sandbox, clean_import):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Task", "Do").add_reply("Ok")
    root.collect_result(child).create_fork().add_prompt("Again").add_reply("Ok")
    files = group_by_file(sandbox.recording.writes)
    expected = clean_import(files)
    write_files(sandbox.enter().home, {path: data for path, data in files.items() if path != root.path})
    sandbox.run_command("import")
    waiting = sandbox.list_sessions()
    assert (waiting[root.id]["placeholder"], waiting[child.id]["parent"]) == (True, root.id)
    write_files(sandbox.home, {root.path: files[root.path]})
    sandbox.run_command("import")
    assert take_snapshot(sandbox) == expected
    assert all(sandbox.list_sessions()[key]["address"] == process["address"] for key, process in waiting.items())


@pytest.mark.parametrize("order", [1, -1])
def test_two_sessions_that_name_each_other_make_one_tree(sandbox, order):
    older, newer = sandbox.create_codex(), sandbox.create_codex(BASE_TIME + 60)
    for write, other in zip(sandbox.recording.writes, (newer, older), strict=True):
        write.record["payload"]["parent_thread_id"] = other.id
    for thread in (older, newer)[::order]:
        found = sandbox.import_sessions(thread.add_prompt("Go").add_reply("Ok"))
    assert [get_parent_link(found[transcript.id]) for transcript in (older, newer)] == [
        (None, None),
        (older.id, "subagent"),
    ]
    assert found[older.id]["subtree_cost"] == pytest.approx(
        sum(session["estimated_cost"] for session in found.values())
    )
    assert sandbox.create_client().get(f"/s/{newer.id}/").status_code == 200


def test_sixty_levels_have_addresses_totals_and_pages(sandbox):
    line = [sandbox.create_claude().add_prompt("Go")]
    for level in range(60):
        line.append(line[-1].add_delegation(f"Level {level}", f"Go on {level}"))
    for parent, child in zip(line[-2::-1], line[:0:-1], strict=True):
        parent.collect_result(child.add_reply("Ok"))
    found, client = sandbox.import_sessions(), sandbox.create_client()
    assert [found[transcript.id]["parent"] for transcript in line[1:]] == [transcript.id for transcript in line[:-1]]
    assert found[line[-1].id]["address"] == "1" + "a1" * 30
    assert found[line[0].id]["subtree_cost"] == pytest.approx(
        sum(session["estimated_cost"] for session in found.values())
    )
    assert "Level 59" in sandbox.run_command("export", "1", "--html", "-o", "-")
    assert sandbox.run_command("session", "tree", "1", "--json").count('"native_id"') == 61
    for path in (f"/s/1{'a1' * 30}/", "/?expand=all", "/s/1/waterfall/", sandbox.create_share("1") + "?expand=all"):
        assert "Level 59" in client.get(path, follow=True).text, path


def test_a_chain_past_the_depth_limit_continues_as_another_tree(sandbox):
    chain = [sandbox.create_codex().add_prompt("Go")]
    for _ in range(249):
        chain.append(chain[-1].spawn_agent("task", "Deeper"))
    sessions = sandbox.import_sessions()
    roots = [key for key, session in sessions.items() if session["parent"] is None]
    assert roots == [chain[0].id, chain[200].id]
    total_cost = sum(session["estimated_cost"] for session in sessions.values())
    assert sum(sessions[key]["subtree_cost"] for key in roots) == pytest.approx(total_cost)


def test_a_placeholder_root_is_named_after_its_first_child(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    for task in ("Survey the code", "Fix it"):
        root.collect_result(root.add_delegation(task, task).add_reply("Ok"))
    sandbox.discard(root)
    assert sandbox.import_sessions()[root.id]["title"] == "Parent of: Survey the code"


@pytest.mark.parametrize(
    ("title", "expected"), [("1", "Add retries"), ("21a", "Add retries"), ("1 Retries", "Retries"), ("2fa", "2fa")]
)
def test_a_title_that_is_only_an_address_falls_back_to_the_prompt(sandbox, title, expected):
    root = sandbox.create_claude().add_prompt("Add retries").add_reply("Ok")
    sandbox.import_sessions()
    assert sandbox.import_sessions(root.set_title(title))[root.id]["title"] == expected

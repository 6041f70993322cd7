"""A resumed conversation is one piece of work in the handoff, in a share link and on a team server."""

import pytest

from tests.support.team import push_sessions


def add_tasks(agent, *texts):
    return agent.add_tool_call("TodoWrite", {"todos": [{"content": text, "status": "pending"} for text in texts]})


def record_legs(sandbox):
    first = add_tasks(sandbox.create_claude().add_prompt("Build the importer"), "Write docs")
    first.add_tool_call("Edit", {"file_path": "/work/app/first_leg.py", "old_string": "a", "new_string": "b"})
    return first, first.add_reply("Part one is done.").create_fork().add_prompt("Continue")


@pytest.fixture
def legs(sandbox):
    return record_legs(sandbox)


def test_a_later_legs_handoff_has_the_earlier_work(sandbox, legs):
    legs[1].add_tool_call("Bash", {"command": "npm test"}, "3 tests failed", failed=True)
    legs[1].add_tool_call("Bash", {"command": "npm run lint"}).add_reply("这是一个很长的回答。" * 2000)
    sandbox.import_sessions()
    brief = sandbox.run_command("session", "brief", "1a")
    assert all(text in brief for text in ("first_leg.py", "3 tests failed", "Write docs", "很长的回答。" + "这是"))


def test_the_first_legs_page_covers_the_last_leg(sandbox, legs):
    legs[1].add_reply("All done.")
    sandbox.import_sessions()
    client = sandbox.create_client()
    assert f"--resume {legs[1].id}" in client.get("/s/1/conversation/").text
    assert "All done." in client.get("/s/1/conversation/markdown/").text
    page = sandbox.create_client("anonymous").get(sandbox.create_share("1")).text
    summary = page.partition('aria-label="Summary"')[2].partition("</section>")[0]
    assert "2 turns" in summary and "All done." in summary


@pytest.mark.parametrize(("shared_ref", "task_count"), [("1", 1), ("1a", 0)])
def test_a_link_shows_inherited_tasks_only_with_their_source(sandbox, legs, shared_ref, task_count):
    sandbox.import_sessions()
    path = sandbox.create_share(shared_ref) + "api/sessions/1a/conversation/"
    assert len(sandbox.create_client("anonymous").get(path).json()["tasks"]) == task_count


def test_a_push_keeps_the_legs_and_their_tasks(laptop, server):
    first, second = record_legs(laptop)

    def list_pushed_attention():
        push_sessions(laptop, server)
        sessions = server.enter().list_sessions()
        return [sessions[leg.id]["attention"] for leg in (first, second)]

    second.add_reply("More is done.")
    assert list_pushed_attention() == ["", "open_tasks"]
    first.wait(600).add_prompt("The first leg continues").add_reply("Ok.")
    assert list_pushed_attention() == ["open_tasks", "open_tasks"]


def test_rewound_work_is_in_neither_the_handoff_nor_the_task_list(sandbox):
    agent = sandbox.create_claude().add_prompt("Start").add_reply("Ok.")
    parent_uuid = agent.lines[-1]["uuid"]
    add_tasks(agent.wait(5).add_prompt("Drop the table"), "Drop it").add_reply("Dropping.")
    agent.wait(5).add_prompt("Write docs instead", parentUuid=parent_uuid).add_reply("Done.")
    assert sandbox.import_sessions()[agent.id]["attention"] == ""
    brief = sandbox.run_command("session", "brief", "1")
    assert "Write docs instead" in brief and "Drop" not in brief

"""Turns, attention and resumed sessions."""

import pytest

from sessions.core.closing_question import find_closing_question
from tests.support.histories import generate_history

TASKS = [{"content": "Write it", "status": "completed"}, {"content": "Test it", "status": "pending"}]


def list_turns(sandbox, transcript):
    sandbox.import_sessions()
    return sandbox.run_json("session", "turns", transcript.id)


def test_a_turn_has_its_prompt_answer_time_and_children(sandbox):
    agent = sandbox.create_claude().add_prompt("First")
    agent.add_tool_call("Bash", {"command": "make"}, "no", failed=True, duration_seconds=10, reply_text="Trying")
    agent.add_reply("One", seconds=3).wait(300).add_prompt("Second")
    child = agent.add_delegation("Part", "Do")
    agent.collect_result(child.add_reply("Ok", seconds=40)).add_reply("Two")
    first, second = list_turns(sandbox, agent)
    child_document = sandbox.list_sessions()[child.id]
    assert [(turn["index"], turn["prompt"], turn["answer"]) for turn in (first, second)] == [
        (1, "First", "One"),
        (2, "Second", "Two"),
    ]
    assert first["duration_seconds"] == pytest.approx(15, abs=0.2)
    assert 40 < second["duration_seconds"] < 50
    assert (first["failure_count"], second["failure_count"]) == (1, 0)
    assert second["child_session_ids"] == [child_document["id"]]
    assert second["subtree_cost"] == pytest.approx(second["cost"] + child_document["estimated_cost"])


@pytest.mark.parametrize("seed", range(3))
def test_turn_costs_add_up_to_the_sessions(sandbox, seed):
    sandbox.recording.writes += generate_history(seed)
    sessions = sandbox.import_sessions().values()
    assert len(sessions) > 3
    for session in sessions:
        turns = sandbox.run_json("session", "turns", session["id"])
        assert len(turns) == session["turn_count"]
        assert sum(turn["cost"] for turn in turns) == pytest.approx(session["estimated_cost"])
        assert sum(turn["subtree_cost"] for turn in turns) == pytest.approx(session["subtree_cost"])


def test_work_before_the_first_prompt_is_a_turn(sandbox):
    agent = sandbox.create_claude().add_reply("Carrying on").add_prompt("Next").add_reply("Done")
    assert [turn["prompt"] for turn in list_turns(sandbox, agent)] == ["", "Next"]


def test_only_a_command_that_starts_work_starts_a_turn(sandbox):
    agent = sandbox.create_claude().add_prompt("Go").add_reply("Done")
    agent.add_prompt("<command-name>/cost</command-name>").wait(5).add_prompt("<command-name>/init</command-name>")
    assert [turn["prompt"] for turn in list_turns(sandbox, agent.add_reply("Written"))] == ["Go", "/init"]


def test_turns_do_not_depend_on_checkpoints(sandbox):
    agent = sandbox.create_claude()
    for number in range(260):
        agent.add_prompt(f"Prompt {number}").add_reply(f"Answer {number}")
        if number in (220, 240):
            sandbox.import_sessions()
    turns = list_turns(sandbox, agent)
    assert [(turn["prompt"], turn["answer"]) for turn in turns] == [(f"Prompt {n}", f"Answer {n}") for n in range(260)]
    assert {round(turn["duration_seconds"]) for turn in turns} == {2}


@pytest.mark.parametrize(
    ("answer", "is_question"),
    [
        ("Fixed.\n\nWant me to push it?", True),
        ("Want me to push it? (There is a backup branch.)", True),
        ("**Which one?**\n\n1. Redis\n2. Memcached", True),
        ("完了しました。続けますか？", True),
        ("Why did it fail? The cache was stale.\n\nIt is fixed.", False),
        ("Use `a ? b : c` or `colou?r`, as in https://example.com/?q=1", False),
        ('It now asks "Are you sure?" first.', False),
        ("Which one do you want?\n\n1. A\n\n2. B", True),
        ("Shall I run this?\n\n```\nmake clean\n\nmake\n```", True),
        ("What do you prefer? Both work.", True),
        ("Why did it fail? The cache was stale. I fixed it.", False),
        ("Done.\n\n| Check | Passed? |\n|---|---|\n| lint | yes |", False),
        ("", False),
    ],
)
def test_a_closing_question(answer, is_question):
    assert bool(find_closing_question(answer)) == is_question


def test_attention_is_the_first_reason_that_applies(sandbox):
    def start_session():
        return sandbox.create_claude().add_prompt("Go").add_tool_call("TodoWrite", {"todos": TASKS})

    open_question, killed = start_session(), start_session()
    open_question.add_call("AskUserQuestion", {"questions": [{"question": "Which?"}]})
    running = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    expected = {
        open_question.id: "question",
        start_session().add_reply("Shall I push?").id: "question",
        start_session().add_api_error("Overloaded").id: "failed",
        start_session().add_reply("Stopping here.").id: "open_tasks",
        killed.id: "open_tasks",
        start_session().add_tool_call("TodoWrite", {"todos": TASKS[:1]}).add_reply("Done.").id: "",
        running.add_tool_call("TodoWrite", {"todos": TASKS}).id: "",
    }
    assert {name: session["attention"] for name, session in sandbox.import_sessions().items()} == expected


def test_a_child_whose_result_was_taken_needs_no_attention(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    root.collect_result(root.add_delegation("Part", "Do").add_reply("Shall I go on?")).add_reply("Done.")
    assert [session["attention"] for session in sandbox.import_sessions().values()] == ["", ""]


def test_dismissal_lasts_until_the_next_activity(sandbox):
    agent = sandbox.create_claude().add_prompt("Go").add_reply("Shall I push?")
    sandbox.import_sessions()
    assert sandbox.create_client().post("/s/1/dismiss/").status_code == 302
    assert sandbox.import_sessions()[agent.id]["attention"] == ""
    agent.add_prompt("Yes").add_reply("And tag it?")
    assert sandbox.import_sessions()[agent.id]["attention"] == "question"


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_fork_is_a_resumption_until_its_parent_continues(sandbox, is_marked):
    parent = sandbox.create_claude().add_prompt("Go").add_reply("Shall I push?")
    fork = parent.create_fork(marked=is_marked).add_prompt("Yes").add_reply("Pushed.")

    def list_legs():
        return [leg["address"] for leg in sandbox.create_client().get("/api/sessions/1a/conversation/").json()["legs"]]

    sessions = sandbox.import_sessions()
    assert (list_legs(), sessions[fork.id]["relation"], sessions[parent.id]["attention"]) == (["1", "1a"], "fork", "")
    parent.wait(100).add_prompt("No").add_reply("Shall I revert?")
    assert sandbox.import_sessions()[parent.id]["attention"] == "question"
    assert list_legs() == ["1a"]


def test_the_task_list_follows_single_changes(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    for number, subject in enumerate(("Read", "Write", "Drop"), 1):
        agent.add_tool_call("TaskCreate", {"subject": subject}, f"Task #{number} created successfully: {subject}")
    for task_id, status in (("1", "completed"), ("2", "in_progress"), ("3", "deleted")):
        agent.add_tool_call("TaskUpdate", {"taskId": task_id, "status": status})
    agent.add_tool_call("TaskUpdate", {"taskId": "2", "status": "completed"}, "No such task", failed=True)
    sandbox.import_sessions()
    assert sandbox.create_client().get("/api/sessions/1/conversation/").json()["tasks"] == [
        {"text": "Read", "status": "completed"},
        {"text": "Write", "status": "in-progress"},
    ]

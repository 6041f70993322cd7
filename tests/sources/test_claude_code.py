import json

import pytest

from tests.support.sandbox import BASE_TIME, build_usage, get_parent_link


def test_subagents_nest_under_the_agent_that_called_them(sandbox):
    root = sandbox.create_claude().add_prompt("Audit")
    child = root.add_delegation("Audit pricing", "Look at pricing", "Explore")
    grandchild = child.add_delegation("Check docs", "Read the docs").add_reply("Fine.\n\nMore detail.")
    root.collect_result(child.collect_result(grandchild).add_reply("Done")).add_reply("All done")
    sessions = sandbox.import_sessions()
    assert [get_parent_link(sessions[session.id]) for session in (root, child, grandchild)] == [
        (None, None),
        (root.id, "subagent"),
        (child.id, "subagent"),
    ]
    assert [sessions[session.id]["address"] for session in (root, child, grandchild)] == ["1", "1a", "1a1"]
    assert (sessions[child.id]["agent"], sessions[child.id]["delegated_prompt"]) == ("Explore", "Look at pricing")
    assert sessions[grandchild.id]["summary"] == "Fine."
    assert sessions[root.id]["subtree_cost"] == pytest.approx(
        sum(session["estimated_cost"] for session in sessions.values())
    )


def test_a_background_agent_that_was_killed_is_interrupted_at_once(sandbox):
    root = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
    child = root.add_delegation("Slow checks", "Run them", background=True)
    child.add_call("Bash", {"command": "sleep 600"})
    assert sandbox.import_sessions()[child.id]["status"] == "in-progress"
    root.add_notice(child, "Stopped", status="killed").add_reply("Stopped it")
    session = sandbox.import_sessions()[child.id]
    assert (get_parent_link(session), session["status"]) == ((root.id, "background"), "interrupted")


@pytest.mark.parametrize("tool", ["Task", "Agent"])
def test_flat_agent_files_are_matched_by_prompt_and_then_by_result(sandbox, tool):
    root = sandbox.create_claude().add_prompt("Go")
    children = []
    for task in ("First", "Second"):
        child = root.create_subagent()
        child.call_id = root.add_call(tool, {"description": task, "prompt": "The same words"})
        child.path = f"{root.project_directory}/agent-{child.id}.jsonl"
        children.append(child.wait(3).add_prompt("The same words").add_reply("Done"))
    assert [sandbox.import_sessions()[child.id]["title"] for child in children] == ["First", "Second"]
    first, second = children
    first.call_id, second.call_id = second.call_id, first.call_id
    root.collect_result(first).collect_result(second)
    assert [sandbox.import_sessions()[child.id]["title"] for child in children] == ["Second", "First"]


def test_agents_inside_the_parents_file_are_named_after_their_calls(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    calls = [root.add_call("Task", {"description": name, "prompt": f"Do {name}"}) for name in ("one", "two")]
    children = [root.create_subagent(), root.create_subagent()]
    for child, name in zip(children, ("one", "two"), strict=True):
        child.path, child.agent_id, child.extra = root.path, "", {"isSidechain": True}
        child.add_prompt(f"Do {name}")
    children[1].add_reply("Two", usage=build_usage(output=22))
    children[0].add_api_error("API Error: 500")
    sessions = sandbox.import_sessions()
    assert [(sessions[call]["title"], sessions[call]["status"]) for call in calls] == [
        ("one", "failed"),
        ("two", "completed"),
    ]
    assert sessions[calls[1]]["tokens"]["output"] == 22


def test_workflow_agents_are_children_of_the_workflow_call(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    call = root.add_call("Workflow", {"script": "parallel()"})
    root.add_result(call, "Launched", toolUseResult={"status": "async_launched", "runId": "wf_1"}).add_reply("Started")
    agent = root.create_subagent()
    directory = f"{root.project_directory}/{root.id}/subagents/workflows/wf_1"
    agent.path = f"{directory}/agent-{agent.id}.jsonl"
    agent.add_prompt("[Workflow harness] Rules. The computed task text follows:\n  Inspect auth.").add_reply("Fine")
    sandbox.write_file(f"{directory}/journal.jsonl", {"type": "started", "agentId": agent.id})
    sessions = sandbox.import_sessions()
    assert len(sessions) == 2
    assert (get_parent_link(sessions[agent.id]), sessions[agent.id]["delegated_prompt"]) == (
        (root.id, "subagent"),
        "Inspect auth.",
    )
    assert sandbox.list_events(root)[1]["child_session_ids"] == [sessions[agent.id]["id"]]


def test_teammates_in_process_and_in_their_own_pane(sandbox):
    lead = sandbox.create_claude().add_prompt("Form a team")
    in_process, in_pane = lead.create_subagent(), sandbox.create_claude(BASE_TIME + 10)
    in_pane.extra = {"teamName": "crew", "agentName": "reviewer"}
    for teammate, name in ((in_process, in_process.id), (in_pane, "reviewer@crew")):
        call = lead.add_call("Agent", {"description": "Review", "prompt": "Review the cart"})
        lead.add_result(call, "Spawned", toolUseResult={"status": "teammate_spawned", "agentId": name})
        teammate.add_prompt(
            '<teammate-message teammate_id="team-lead">\nReview the cart\n</teammate-message>'
        ).add_reply("Ok")
    sessions = sandbox.import_sessions()
    assert (get_parent_link(sessions[in_process.id]), get_parent_link(sessions[in_pane.id])) == (
        (lead.id, "background"),
        (lead.id, "spawned"),
    )
    assert sessions[in_pane.id]["delegated_prompt"] == "Review the cart"


def test_a_forked_subagent_is_not_counted_for_its_copy_of_the_parents_call(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    call = root.add_call("Agent", {"subagent_type": "fork", "prompt": "Try it"})
    child = root.create_subagent()
    child.write({"type": "fork-context-ref", "parentSessionId": root.id})
    child.add_line("assistant", message=root.lines[-1]["message"])
    blocks = [{"type": "tool_result", "tool_use_id": call}, {"type": "text", "text": "Rules. Your directive: Try it"}]
    child.add_line("user", message={"content": blocks})
    child.add_reply("Tried", usage=build_usage(output=9))
    session = sandbox.import_sessions()[child.id]
    assert (get_parent_link(session), session["delegated_prompt"], session["tools_used"]) == (
        (root.id, "background"),
        "Try it",
        [],
    )
    assert sum(session["tokens"].values()) == 9


def test_a_side_question_that_copies_the_parent_counts_only_its_own_usage(sandbox):
    root = sandbox.create_claude().add_prompt("Go").add_reply("Big answer", usage=build_usage(output=5000))
    side_question = root.create_subagent()
    for line in root.lines:
        side_question.add_line(line["type"], message=line["message"], uuid=line["uuid"], timestamp=line["timestamp"])
    side_question.add_prompt("By the way?").add_reply("Yes", usage=build_usage(output=3))
    sessions = sandbox.import_sessions()
    assert (sessions[root.id]["tokens"]["output"], sessions[side_question.id]["tokens"]["output"]) == (5000, 3)
    assert get_parent_link(sessions[side_question.id]) == (root.id, "subagent")


@pytest.mark.parametrize("marked", [True, False], ids=["marked", "nothing names the parent"])
def test_nested_forks_count_only_their_own_turns(sandbox, marked):
    a = sandbox.create_claude().add_prompt("Plan").add_reply("A", usage=build_usage(output=1))
    b = a.create_fork(marked=marked).add_prompt("Try B").add_reply("B", usage=build_usage(output=10))
    c = b.create_fork(marked=marked).add_prompt("Try C").add_reply("C", usage=build_usage(output=100))
    a.wait(300).add_prompt("Back to A").add_reply("A again", usage=build_usage(output=1000))
    d = a.create_fork(marked=marked).add_prompt("Try D").add_reply("D", usage=build_usage(output=10_000))
    sessions = sandbox.import_sessions()
    assert [sessions[session.id]["parent"] for session in (a, b, c, d)] == [None, a.id, b.id, a.id]
    assert [sessions[session.id]["tokens"]["output"] for session in (a, b, c, d)] == [1001, 10, 100, 10_000]
    assert [event["content"] for event in sandbox.list_events(c)] == ["Try C", "C"]
    assert [event["inherited"] for event in sandbox.list_events(c, "?inherited")] == [True] * 4 + [False] * 2
    assert (sessions[c.id]["title"], sessions[c.id]["total_time_seconds"]) == ("Try C", 2)


def test_a_fork_with_its_timestamps_reset_is_found_by_its_shared_lines(sandbox):
    parent = sandbox.create_claude().add_prompt("Plan").add_reply("A", usage=build_usage(output=1))
    fork = sandbox.create_claude(BASE_TIME + 100)
    for line in parent.lines:
        fork.add_line(line["type"], message=line["message"], uuid=line["uuid"])
    fork.add_prompt("Other way").add_reply("B", usage=build_usage(output=10))
    assert sandbox.import_sessions(fork)[fork.id]["tokens"]["output"] == 11
    sessions = sandbox.import_sessions()
    assert (get_parent_link(sessions[fork.id]), sessions[fork.id]["tokens"]["output"]) == ((parent.id, "fork"), 10)
    assert sessions[fork.id]["address"] == "1"  # it moves, and keeps its address


def test_a_fork_of_a_deleted_session_leaves_the_cost_with_the_placeholder(sandbox):
    parent = sandbox.create_claude().add_prompt("Plan").add_reply("A", usage=build_usage(output=1))
    forks = [parent.create_fork().add_prompt("Try").add_reply("B", usage=build_usage(output=10)) for _ in range(2)]
    sandbox.discard(parent)
    sessions = sandbox.import_sessions()
    assert sessions[parent.id]["placeholder"]
    assert [sessions[session.id]["tokens"]["output"] for session in (parent, *forks)] == [1, 10, 10]


def test_a_missing_parent_is_a_placeholder_until_it_arrives(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Task", "Do it").add_reply("Done")
    before = sandbox.import_sessions(child)[root.id]
    assert (before["placeholder"], before["address"], before["project"]) == (True, "1", "app")
    after = sandbox.import_sessions()[root.id]
    assert (after["placeholder"], after["id"], after["address"], after["title"]) == (False, before["id"], "1", "Go")


def test_two_sessions_that_name_each_other_still_form_a_tree(sandbox):
    older, newer = sandbox.create_claude(), sandbox.create_claude(BASE_TIME + 50)
    for one, other in ((older, newer), (newer, older)):
        one.add_prompt("Copied", forkedFrom={"sessionId": other.id}).add_prompt("Own").add_reply("Done")
    sessions = sandbox.import_sessions()
    assert (get_parent_link(sessions[older.id]), get_parent_link(sessions[newer.id])) == (
        (None, None),
        (older.id, "fork"),
    )


def test_sixty_levels_of_nesting(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    for level in range(60):
        agent = agent.add_delegation(f"Level {level}", "Deeper")
    agent.add_reply("Bottom")
    session = sandbox.import_sessions()[agent.id]
    assert session["address"] == "1" + "a1" * 30
    assert b"Bottom" in sandbox.create_client().get(f"/s/{session['address']}/").content


def test_short_agent_ids_do_not_collide_between_sessions(sandbox):
    for _ in range(2):
        child = sandbox.create_claude().add_prompt("Go").create_subagent()
        child.path = child.path.replace(child.id, "a1")
        child.add_prompt("Warmup").add_reply("Ready")
    sandbox.import_sessions()
    agents = [session for session in sandbox.run_json("session", "list", "--all") if session["native_id"] == "a1"]
    assert [agent["title"] for agent in agents] == ["Warmup", "Warmup"]


def test_a_background_fork_is_named_by_its_job_file(sandbox):
    parent, fork = (
        sandbox.create_claude().add_prompt("One").add_reply("Ok"),
        sandbox.create_claude(BASE_TIME + 9).add_prompt("Two").add_reply("Ok"),
    )
    sandbox.write_file(
        f".claude/jobs/{fork.id[:8]}/state.json", json.dumps({"sessionId": fork.id, "forkParentSessionId": parent.id})
    )
    assert get_parent_link(sandbox.import_sessions()[fork.id]) == (parent.id, "fork")


def test_forks_of_a_missing_session_are_siblings_and_a_missing_fork_keeps_its_parent(sandbox):
    deleted = sandbox.create_claude().add_prompt("Plan").add_tool_call("Bash", {"command": "ls"})
    first, second, deleted_fork = (
        deleted.create_fork(delay_seconds).add_prompt("Try").add_reply("Ok") for delay_seconds in (100, 200, 300)
    )
    last = deleted_fork.create_fork().add_prompt("Again").add_reply("Ok")
    sandbox.discard(deleted)
    sandbox.discard(deleted_fork)
    sessions = sandbox.import_sessions()
    assert [sessions[session.id]["parent"] for session in (first, second, deleted_fork, last)] == [deleted.id] * 3 + [
        deleted_fork.id
    ]
    assert [sessions[session.id]["total_time_seconds"] for session in (first, second)] == [2, 2]


def test_a_child_whose_transcript_is_gone_makes_the_total_a_lower_bound(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    root.collect_result(root.add_delegation("Task", "Do").add_reply("Ok")).add_reply("Done")
    assert not sandbox.import_sessions(root)[root.id]["subtree_cost_complete"]
    assert "its cost is unknown" in sandbox.create_client().get("/s/1a/").text
    assert sandbox.import_sessions()[root.id]["subtree_cost_complete"]

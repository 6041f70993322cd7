from tests.queries.test_consistency import spend_dollars
from tests.support.sandbox import BASE_TIME, build_usage

NO_USAGE = build_usage()


def add_turn(agent, prompt, dollars):
    agent.wait(60).add_prompt(prompt)
    call = {"type": "tool_use", "id": agent.recording.generate_id("toolu_"), "name": "Write"}
    agent.add_response(call | {"input": {"file_path": f"{prompt}.py", "content": "x"}}, usage=NO_USAGE)
    return spend_dollars(agent.add_result(call["id"], "Written"), dollars)


def add_delegation(agent, dollars):
    agent.generate_usage = lambda: (0, 0, 0)
    agent.collect_result(spend_dollars(agent.add_delegation("Task", "Do"), dollars))
    return agent.add_reply("Delegated", usage=NO_USAGE)


def compare(sandbox, left, right):
    report = sandbox.create_client().get(f"/api/sessions/{left.id}/compare/?with={right.id}").json()
    return [
        (round(side["subtree_cost"], 2), side["prompt"], [file["path"] for file in side["files"]])
        for side in report["sides"]
    ]


def test_a_parent_and_its_fork_are_compared_after_the_fork_point(sandbox):
    parent = add_delegation(add_turn(sandbox.create_claude(), "shared", 10), 20)
    fork = add_turn(parent.create_fork(), "second", 5)
    add_delegation(add_turn(parent.wait(600), "first", 1), 2)
    sandbox.import_sessions()
    expected = [(3, "first", ["first.py"]), (5, "second", ["second.py"])]
    assert (compare(sandbox, parent, fork), compare(sandbox, fork, parent)) == (expected, expected[::-1])
    report = sandbox.create_client().get(f"/api/sessions/{parent.id}/compare/").json()
    assert [(side["total_time_seconds"], side["tokens"], len(side["tools"])) for side in report["sides"]] == [
        (10.2, 40_004, 2),
        (4, 200_000, 1),
    ]
    assert report["diverged_at"] < report["sides"][1]["files"][0]["last_at"]


def test_a_later_fork_includes_what_it_inherited_after_the_earlier_fork_point(sandbox):
    parent = add_turn(sandbox.create_claude(), "shared", 10)
    early = add_turn(parent.create_fork(), "early", 1)
    late = add_turn(add_turn(parent.wait(600), "middle", 2).create_fork(), "late", 4)
    add_turn(parent.wait(600), "last", 8)
    sandbox.import_sessions()
    assert compare(sandbox, early, late) == [(1, "early", ["early.py"]), (6, "middle", ["late.py", "middle.py"])]


def test_a_parent_that_never_continued_has_no_cost_and_no_result(sandbox):
    parent = add_turn(sandbox.create_claude(), "shared", 10)
    add_turn(parent.create_fork(), "more", 1)
    sandbox.import_sessions()
    side = sandbox.create_client().get("/api/sessions/1/compare/").json()["sides"][0]
    assert [side[key] for key in ("subtree_cost", "total_time_seconds", "result", "tools")] == [0, 0, "", []]


def test_unrelated_sessions_are_compared_whole(sandbox):
    first = add_delegation(add_turn(sandbox.create_claude(), "first", 1), 2)
    second = add_turn(sandbox.create_claude(BASE_TIME + 900), "second", 4)
    sandbox.import_sessions()
    assert compare(sandbox, first, second) == [(3, "first", ["first.py"]), (4, "second", ["second.py"])]
    client = sandbox.create_client()
    assert '<option value="1">' in client.get("/s/2/compare/").text
    sides = client.get("/api/sessions/1a/compare/").json()["sides"]
    assert [round(side["subtree_cost"], 2) for side in sides] == [2, 1]  # the parent's side excludes the child


def test_a_link_to_a_fork_shows_nothing_of_its_parent(sandbox):
    parent = add_turn(sandbox.create_claude(), "private", 10)
    add_turn(parent.create_fork(), "public", 1)
    sandbox.import_sessions()
    client, url = sandbox.create_client("anonymous"), sandbox.create_share("1a") + "api/sessions/1a/compare/"
    text = client.get(url).text
    assert ("public" in text, "private" in text, client.get(f"{url}?with=1").status_code) == (True, False, 404)

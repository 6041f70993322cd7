from pytest import approx

from tests.support.metered import READ_RATE, WRITE_RATE, build_text, start_claude
from tests.support.sandbox import BASE_TIME


def load_findings(sandbox, query=""):
    sandbox.import_sessions()
    findings = sandbox.create_client().get(f"/api/health/{query}").json()["findings"]
    assert findings == sorted(findings, key=lambda finding: -finding["cost"])
    return {finding["reason"] or finding["kind"]: finding for finding in findings}


def load_groups(sandbox, by, *arguments):
    return {group["name"]: group["cost"] for group in sandbox.run_json("costs", "--by", by, *arguments)["groups"]}


def test_a_long_session_with_no_waste_has_no_findings(sandbox):
    agent = start_claude(sandbox).run_steps(200)
    for _ in range(5):
        agent.add_tool_call("Bash", {"command": "git status"}, build_text(300))
    assert load_findings(sandbox) == {}


def test_each_kind_of_finding_has_its_price_and_evidence(sandbox):
    start_claude(sandbox).add_tool_call("Bash", {"command": "cat log"}, build_text(140_000)).run_steps(4)
    reader = start_claude(sandbox, cwd="/work/other")
    for _ in range(3):
        reader.add_tool_call("Read", {"file_path": "a.py"}, build_text(4000))
    reader.add_reply("Done")
    paused = start_claude(sandbox).add_reply("Done")
    missed_tokens = paused.evict_cache()
    paused.wait(4000).add_prompt("Back").add_reply("Done")
    heavy = start_claude(sandbox)
    heavy.unsent_tokens = 70_000
    heavy.run_steps(3)

    findings = load_findings(sandbox)
    expected_costs = {
        "oversized_output": 140_000 * (WRITE_RATE + 3 * READ_RATE),
        "startup_context": 30_000 * (WRITE_RATE + 2 * READ_RATE),
        "expired": missed_tokens * (WRITE_RATE - READ_RATE),
        "repeated_reads": 4000 * (2 * WRITE_RATE + READ_RATE),
        "large_context": (10_100 + 10_210 + 10_320 + 10_430) * READ_RATE,
    }
    assert {name: finding["cost"] for name, finding in findings.items()} == approx(expected_costs, rel=2e-3)
    previews = [findings[name]["evidence"][0]["preview"] for name in expected_costs]
    assert previews == ["cat log", "", "Back", "a.py", "cat log"]
    assert list(load_findings(sandbox, "?project=other")) == ["repeated_reads"]
    assert findings["expired"]["advice"] in sandbox.create_client().get("/health/").text


def test_a_retry_loop_costs_the_calls_that_received_the_repeated_failures(sandbox):
    looping, prompted = start_claude(sandbox), start_claude(sandbox)
    for _ in range(4):
        looping.add_tool_call("Bash", {"command": "make"}, "denied", failed=True)
        prompted.add_tool_call("Bash", {"command": "make"}, "denied", failed=True).add_reply("No").add_prompt("Again")
    looping.add_reply("Stopped")
    (evidence,) = load_findings(sandbox)["retry_loop"]["evidence"]
    call_costs = [point["cost"] for point in sandbox.run_json("session", "costs", looping.id)["context"]]
    assert (evidence["count"], evidence["cost"]) == (4, approx(sum(call_costs[2:])))


def test_a_compaction_agent_is_not_blamed_for_its_parents_context(sandbox):
    parent = start_claude(sandbox).add_reply("Done")
    agent = parent.create_subagent()
    agent.path = agent.path.replace(agent.id, "acompact-1")
    agent.id = agent.agent_id = "acompact-1"
    agent.context = 120_000
    agent.add_prompt("Summarize").add_reply("A summary")
    assert load_findings(sandbox) == {}
    assert sandbox.run_json("session", "costs", "1a")["startup_tokens"] > 120_000


def test_outliers_are_shown_on_request(sandbox):
    client = sandbox.create_client()
    assert ['id="dear"' in client.get(f"/health/{query}").text for query in ("", "?outliers=1")] == [False, True]


def test_costs_are_grouped_by_tool_server_and_skill_in_the_period_that_paid(sandbox):
    agent = start_claude(sandbox).add_tool_call("mcp__docs__search", {"query": "a"}, build_text(5000))
    agent.add_tool_call("Skill", {"skill": "review"}, "Ok").add_prompt(build_text(2000), isMeta=True)
    agent.unsent_tokens += 2000
    agent.add_reply("Done").wait(3 * 86_400).add_prompt("More").add_reply("Done")
    start_claude(sandbox, BASE_TIME, cwd="/work/other").run_steps(2)
    sandbox.import_sessions()
    search_cost, skill_cost = 5000 * (WRITE_RATE + 2 * READ_RATE), 2000 * (WRITE_RATE + READ_RATE)
    total = sum(load_groups(sandbox, "project").values())
    assert load_groups(sandbox, "mcp_server") == approx({"docs": search_cost, "(none)": total - search_cost}, rel=2e-3)
    assert load_groups(sandbox, "skill") == approx({"review": skill_cost, "(none)": total - skill_cost}, rel=2e-3)
    tools = load_groups(sandbox, "tool")
    assert total - tools["(none)"] == approx(load_groups(sandbox, "category")["tool_results"])
    assert load_groups(sandbox, "tool", "--project", "other").keys() == {"Bash", "(none)"}
    last_day = max(load_groups(sandbox, "day"))
    assert load_groups(sandbox, "mcp_server", "--from", last_day)["docs"] == approx(5000 * READ_RATE, rel=3e-3)

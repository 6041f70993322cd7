import re

import pytest
from pytest import approx

from sessions.models import CostAttribution, Session, ToolCost
from sessions.store.derive import attribution, attribution_inputs
from tests.support.histories import generate_history
from tests.support.metered import (
    OUTPUT_RATE,
    OUTPUT_TOKENS,
    READ_RATE,
    STARTUP_TOKENS,
    WRITE_RATE,
    MeteredClaude,
    build_text,
    load_costs,
    start_claude,
    start_codex,
)
from tests.support.sandbox import build_usage, encode_jsonl
from tests.support.secrets import SECRETS, contains_secret
from tests.support.transcripts import RUNS, pi, write_files


def add_large_result(agent, tokens=26_000, command="pytest -vv"):
    return agent.add_tool_call("Bash", {"command": command}, build_text(tokens))


def assert_categories_add_up(sandbox):
    for session in sandbox.list_sessions().values():
        report = sandbox.run_json("session", "costs", session["id"])
        nanodollars = [round(cost * 1e9) for cost in report["categories"].values()]
        assert len(nanodollars) == 7 and min(nanodollars) >= 0
        assert sum(nanodollars) == round(session["subtree_cost"] * 1e9)
        assert report["cost_complete"] == session["subtree_cost_complete"]


@pytest.mark.parametrize("seed", range(3))
def test_categories_add_up_to_each_subtree(sandbox, seed):
    sandbox.recording.writes += generate_history(seed)
    sandbox.import_sessions()
    assert_categories_add_up(sandbox)


@pytest.mark.parametrize("client", RUNS)
def test_categories_add_up_for_each_client(sandbox, client):
    write_files(sandbox.home, RUNS[client](1, 4, lambda: "some text"))
    sandbox.run_command("import", str(sandbox.home))
    assert Session.objects.exists()
    assert_categories_add_up(sandbox)


def test_a_large_result_pays_one_write_and_a_read_in_each_later_call(sandbox):
    agent = add_large_result(start_claude(sandbox).run_steps(3)).run_steps(9).add_reply("Done")
    report = load_costs(sandbox, agent)
    item = report["items"][0]
    assert (item["preview"], item["tokens"], item["calls"]) == ("pytest -vv", 26_000, 10)
    assert item["cost"] == approx(26_000 * (WRITE_RATE + 9 * READ_RATE))
    assert item["event_id"] == next(event["id"] for event in sandbox.list_events(agent) if len(event["output"]) > 100)
    assert report["categories"]["startup_context"] == approx(STARTUP_TOKENS * (WRITE_RATE + 13 * READ_RATE), rel=1e-3)
    assert report["categories"]["output"] == approx(14 * OUTPUT_TOKENS * OUTPUT_RATE)
    assert (report["cache_misses"], report["categories"]["unattributed"]) == ([], 0)

    sandbox.get_path(agent).unlink()
    CostAttribution.objects.all().delete()
    Session.objects.update(stale_from=0)
    assert load_costs(sandbox, agent) == report


def test_codex_results_enter_the_call_after_the_one_that_requested_them(sandbox):
    thread = start_codex(sandbox).run_command("ls", "a").run_command("cat log", build_text(26_000))
    item = load_costs(sandbox, thread.run_command("pwd", "/").add_reply("Done"))["items"][0]
    assert (item["preview"], item["tokens"], item["calls"]) == ("cat log", approx(26_000, abs=10), 2)


def test_parallel_results_share_the_growth_by_their_length(sandbox):
    agent = start_claude(sandbox)
    agent.add_response(
        *({"type": "tool_use", "id": name, "name": "Read", "input": {"file_path": name}} for name in "ab")
    )
    agent.add_result("a", build_text(1000)).add_result("b", build_text(3000)).add_reply("Done")
    items = load_costs(sandbox, agent)["items"]
    assert [(item["preview"], item["tokens"]) for item in items] == [("b", 3000), ("a", 1000)]


def test_reads_of_one_file_are_one_item(sandbox):
    agent = start_claude(sandbox)
    for offset in range(14):
        agent.add_tool_call("Read", {"file_path": "/work/app/a.py", "offset": offset}, build_text(500))
    (item,) = load_costs(sandbox, agent.add_reply("Done"))["items"]
    assert (item["count"], item["tokens"]) == (14, 7000)


def test_a_compaction_ends_the_cost_of_an_item_and_is_not_a_cache_miss(sandbox):
    agent = add_large_result(start_claude(sandbox), 8000).run_steps(3).add_compaction(15_000).run_steps(5)
    report = load_costs(sandbox, agent)
    item = next(item for item in report["items"] if item["tool"] == "Bash")
    assert (item["calls"], item["cost"]) == (3, approx(8000 * (WRITE_RATE + 2 * READ_RATE)))
    assert [point["call"] for point in report["context"] if point["compacted"]] == [5]
    assert report["cache_misses"] == []


@pytest.mark.parametrize(
    ("pause_seconds", "message", "expected_reason"),
    [
        (7200, {}, "expired"),
        (10, {}, "unknown"),
        (10, {"model": "claude-opus-4-5"}, "model_changed"),
        (7200, {"model": "claude-opus-4-5"}, "expired"),
        (7200, {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}}, "tools_changed"),
        (7200, {"diagnostics": {"cache_miss_reason": {"type": "unavailable"}}}, "expired"),
    ],
)
def test_a_cache_miss_costs_the_price_paid_less_the_read_price(sandbox, pause_seconds, message, expected_reason):
    agent = add_large_result(start_claude(sandbox)).add_reply("Done")
    tokens = agent.evict_cache()
    report = load_costs(sandbox, agent.wait(pause_seconds).add_prompt("More").add_reply("Done", **message))
    (miss,) = report["cache_misses"]
    assert (miss["reason"], miss["tokens"]) == (expected_reason, tokens)
    assert miss["cost"] == report["categories"]["cache_misses"] == approx(tokens * (WRITE_RATE - READ_RATE), rel=1e-4)
    assert miss["event_id"] == next(event["id"] for event in sandbox.list_events(agent) if event["content"] == "More")
    assert report["items"][0]["cost"] == approx(26_000 * (WRITE_RATE + READ_RATE), rel=1e-3)
    assert "in cache misses" in sandbox.create_client().get("/s/1/").text


def test_auxiliary_calls_and_web_searches_do_not_measure_the_context(sandbox):
    agent = add_large_result(start_claude(sandbox))
    cached, added = agent.cached_tokens, agent.unsent_tokens
    usage = build_usage(output=OUTPUT_TOKENS, cache_read_input=cached, cache_creation_input=added)
    iterations = [
        {"type": "advisor_message", "model": "claude-opus-4-6", **build_usage(input=90_000, output=50)},
        {"type": "message", "model": "claude-opus-4-5", **build_usage(input=300, output=5)},
    ]
    agent.add_reply("Advised", usage=usage | {"iterations": iterations})
    agent.add_result(agent.add_call("WebSearch", {"query": "a"}), "Found", toolUseResult={"searchCount": 2})
    report = load_costs(sandbox, agent.run_steps(2))
    assert (len(report["context"]), report["cache_misses"], report["categories"]["unattributed"]) == (5, [], 0)
    assert not any(point["compacted"] for point in report["context"])
    assert report["items"][0]["tokens"] == 26_000
    assert_categories_add_up(sandbox)


@pytest.mark.parametrize(("marked", "tolerance"), [(False, 1e-3), (True, 0.4)])
def test_a_fork_pays_only_for_reading_what_it_inherited(sandbox, marked, tolerance):
    """A marked fork has no copies of its parent's calls, so the sizes are estimated from the text."""
    parent = add_large_result(start_claude(sandbox)).add_reply("Done")
    fork = parent.create_fork(marked=marked)
    fork.__class__, fork.cached_tokens, fork.unsent_tokens = MeteredClaude, parent.cached_tokens, OUTPUT_TOKENS
    report = load_costs(sandbox, fork.add_prompt("Another way").run_steps(2))
    item = report["items"][0]
    assert (item["preview"], item["calls"]) == ("pytest -vv", 2)
    assert item["cost"] == approx(26_000 * 2 * READ_RATE, rel=tolerance)
    assert (len(report["context"]), report["cache_misses"]) == (2, [])
    assert_categories_add_up(sandbox)


def test_a_recorded_cost_is_divided_and_a_reported_total_is_unattributed(sandbox):
    lines = [
        pi.build_entry(0, "session", id="run", cwd="/work/shop"),
        pi.build_message(1, "user", "Go"),
        pi.build_response(2, input=1000, output=200, cost={"total": 4}),
        pi.build_entry(3, "usage", model="claude-sonnet-4-5", usage={"input": 9000, "output": 9, "cost": {"total": 1}}),
    ]
    write_files(sandbox.home, {pi.build_session_path("run"): encode_jsonl(lines)})
    sandbox.import_sessions()
    categories = sandbox.run_json("session", "costs", "1")["categories"]
    assert {name: cost for name, cost in categories.items() if cost} == {
        "startup_context": 2,
        "output": 2,
        "unattributed": 1,
    }


def test_an_unpriced_session_is_ranked_by_tokens_and_never_shown_as_free(sandbox):
    agent = add_large_result(start_claude(sandbox, model="no-such-model").run_steps(2)).add_reply("Done")
    report = load_costs(sandbox, agent)
    assert (report["cost_complete"], report["items"][0]["tokens"]) == (False, 26_000)
    assert "$0.00" not in sandbox.create_client().get("/s/1/costs/").text


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_an_append_reduces_only_recent_calls_and_gives_the_same_result(sandbox, monkeypatch, client):
    monkeypatch.setattr(attribution, "CHECKPOINT_LAG", 5)
    agent, load_calls, call_counts = (
        (start_codex if client == "codex" else start_claude)(sandbox),
        attribution_inputs.load_calls,
        [],
    )
    monkeypatch.setattr(
        attribution_inputs,
        "load_calls",
        lambda *arguments: call_counts.append(len(calls := load_calls(*arguments))) or calls,
    )

    def load_stored_result():
        report = load_costs(sandbox, agent)
        return report, sorted(ToolCost.objects.values_list("position", "at", "tool", "cost"))

    for step_count in (40, 1, 7, 13, 1):
        for index in range(step_count):
            agent.add_result(agent.add_call(f"tool{index % 3}", {"command": str(index)}), build_text(50 * index)).wait(
                200
            )
        appended = load_stored_result()
    assert call_counts[-1] < 15
    Session.objects.update(stale_from=0)
    assert load_stored_result() == appended and call_counts[-1] == 62


def test_a_price_change_reaches_the_calls_before_the_checkpoint(sandbox, monkeypatch):
    monkeypatch.setattr(attribution, "CHECKPOINT_LAG", 5)
    agent = start_claude(sandbox, model="private").run_steps(30)
    assert load_costs(sandbox, agent)["categories"]["output"] == 0
    (sandbox.data / "prices.toml").write_text("[private]\ninput = 1\noutput = 10\n")
    assert load_costs(sandbox, agent)["categories"]["output"] == approx(30 * OUTPUT_TOKENS * 10e-6)


def test_the_context_limit_comes_from_the_client_or_the_price_list(sandbox):
    now = sandbox.get_recent_time()
    listed, unlisted = (
        start_claude(sandbox, now, model=model).run_steps(1) for model in ("claude-haiku-4-5", "no-such-model")
    )
    exceeded = add_large_result(start_claude(sandbox, model="claude-haiku-4-5"), 250_000).add_reply("Done")
    recorded = start_codex(sandbox).add_line("event_msg", type="task_started", model_context_window=123_000)
    unanswered = start_claude(sandbox)
    recorded.add_reply("Done")
    sessions = sandbox.import_sessions()
    limits = [sessions[agent.id]["context_limit"] for agent in (listed, unlisted, exceeded, recorded, unanswered)]
    assert limits == [200_000, None, None, 123_000, None]
    assert (sessions[recorded.id]["context_tokens"], sessions[unanswered.id]["context_tokens"]) == (20_000, None)
    titles = re.findall(r'title="([^"]+) tokens in the context"', sandbox.create_client().get("/").text)
    assert sorted(titles) == ["20,000", "20,000 of 200,000"]


def test_a_delegation_is_compared_with_carrying_its_context_in_the_parent(sandbox):
    parent = start_claude(sandbox)
    child = parent.add_delegation("Search", "Find it")
    child.__class__ = MeteredClaude
    add_large_result(child, 30_000).add_reply("Found")
    parent.collect_result(child).run_steps(4).add_compaction(500).run_steps(3)
    saving = load_costs(sandbox, parent)["children"][0]["estimated_saving"]
    assert (saving["tokens"], saving["calls"], saving["cost"]) == (30_100, 4, approx(30_100 * 4 * READ_RATE))
    client = sandbox.create_client()
    assert client.get("/api/sessions/1/delegations/").json()["delegations"][0]["estimated_saving"] == saving
    assert "an estimated $0.06" in client.get("/s/1/delegations/").text


def test_share_links_redact_items_and_structure_only_links_show_no_text(sandbox):
    agent = add_large_result(start_claude(sandbox), command=f"deploy PRIVATE {SECRETS['github']}")
    agent.add_tool_call("Skill", {"skill": "PRIVATE-skill"}, build_text(900)).add_reply("Done")
    expected = load_costs(sandbox, agent)["categories"]
    client = sandbox.create_client("anonymous")
    for options, shows_text in (((), True), (("--structure-only",), False)):
        base = sandbox.create_share("1", *options)
        assert client.get(f"{base}api/sessions/1/costs/").json()["categories"] == expected
        for page in ("s/1/costs/", "api/sessions/1/costs/", "health/", "api/health/", "costs/", "api/costs/"):
            text = client.get(f"{base}{page}?stack=skill").text
            assert ("PRIVATE" in text, contains_secret(text)) == (shows_text, False), page


def test_a_shared_fork_does_not_name_the_tools_that_it_inherited(sandbox):
    parent = start_claude(sandbox).add_tool_call("mcp__PRIVATE__query", {"query": "a"}, build_text(900))
    fork = parent.add_reply("Done").create_fork(marked=False).add_prompt("Again").add_reply("Done")
    assert "mcp__PRIVATE__query" in [item["tool"] for item in load_costs(sandbox, fork)["items"]]
    base, client = sandbox.create_share("1a"), sandbox.create_client("anonymous")
    for page in ("api/sessions/1a/costs/", "api/costs/?stack=mcp_server", "api/health/"):
        response = client.get(base + page)
        assert (response.status_code, "PRIVATE" in response.text) == (200, False), page


def test_the_command_prints_the_summary_and_the_items(sandbox):
    add_large_result(start_claude(sandbox)).run_steps(3)
    sandbox.import_sessions()
    output = sandbox.run_command("session", "costs", "1")
    assert "over 4 calls with a median of 46.2k tokens; the largest share went to tool results." in output
    assert "$0.19  26.0k tokens in 3 calls: Bash pytest -vv" in output

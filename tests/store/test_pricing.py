from datetime import UTC, datetime

import pytest
from django.core.management import CommandError
from genai_prices import Usage, calc_price

from sessions.store.pricing import PriceList
from tests.support.sandbox import build_usage


def test_a_response_on_several_lines_is_one_call_with_its_highest_output(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    for output, prompt in ((2, 900), (300, 100), (2, 900)):
        agent.add_reply("Part", id="msg_1", usage=build_usage(input=prompt, output=output))
        sessions = sandbox.import_sessions()[agent.id]
    assert (sessions["tokens"]["input"], sessions["tokens"]["output"]) == (100, 300)


def test_a_copy_with_the_finished_count_corrects_the_original(sandbox):
    parent = sandbox.create_claude().add_prompt("Go").add_reply("A", usage=build_usage(output=2), stop_reason=None)
    sandbox.flush()
    parent.lines[-1]["message"] |= {"usage": build_usage(output=250), "stop_reason": "end_turn"}
    fork = parent.create_fork(marked=False).add_prompt("More").add_reply("B", usage=build_usage(output=7))
    sessions = sandbox.import_sessions()
    assert (sessions[parent.id]["tokens"]["output"], sessions[fork.id]["tokens"]["output"]) == (250, 7)


def test_counts_that_were_never_finished_are_a_lower_bound(sandbox):
    agent = sandbox.create_claude().add_prompt("Go").add_reply("Done", stop_reason=None)
    sessions = sandbox.import_sessions()[agent.id]
    assert (sessions["status"], sessions["cost_complete"]) == ("completed", False)
    assert "≥$" in sandbox.run_command("session", "list")


def test_cache_writes_are_split_by_lifetime(sandbox):
    split = {"cache_creation": {"ephemeral_1h_input_tokens": 60, "ephemeral_5m_input_tokens": 10}}
    agent = sandbox.create_claude().add_prompt("Go").add_reply("A", usage=build_usage(cache_creation_input=100) | split)
    agent.add_reply("A zeroed copy", usage=build_usage(cache_creation_input=0) | split)
    tokens = sandbox.import_sessions()[agent.id]["tokens"]
    assert (tokens["cache_write_5m"], tokens["cache_write_1h"]) == (40, 60)


def test_the_compaction_call_is_billed_to_its_session(sandbox):
    agent = sandbox.create_claude().add_prompt("Go").add_reply("Ok", usage=build_usage(output=1))
    side = agent.create_subagent()
    side.path = f"{agent.project_directory}/{agent.id}/subagents/model-calls/calls.jsonl.record"
    side.add_line("attachment", attachment={"sent": {"model": agent.model}})
    side.add_line("attachment", attachment={"came": {"usage": build_usage(output=500), "stop_reason": "end_turn"}})
    (sessions,) = sandbox.import_sessions().values()
    assert (sessions["tokens"]["output"], sessions["cost_complete"]) == (501, True)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5-20250929", "claude-opus-4-6", "gpt-5.4", "gpt-5.5"])
@pytest.mark.parametrize("cached", [0, 198_400, 198_401, 400_000])
@pytest.mark.parametrize("month", [2, 11])
def test_prices_agree_with_the_library(sandbox, model, cached, month):
    timestamp = datetime(2026, month, 10, tzinfo=UTC)
    counts = {"cache_read_tokens": cached, "cache_write_tokens": 600, "cache_write_1h_tokens": 400}
    expected = calc_price(
        Usage(input_tokens=1600 + cached, output_tokens=77, **counts), model, genai_request_timestamp=timestamp
    )
    cost, priced = PriceList().compute_cost(model, "", int(timestamp.timestamp() * 1000), (1000, 77, cached, 200, 400))
    assert priced
    assert cost / 1e9 == pytest.approx(float(expected.total_price), abs=1e-9)


def test_fast_mode_has_its_own_price_or_is_flagged(sandbox):
    def session(model, speed):
        return (
            sandbox.create_claude(1_798_000_000, model=model)
            .add_prompt("Go")
            .add_reply("Ok", usage=build_usage(output=1000) | {"speed": speed})
        )

    standard, fast, unknown = (
        session("claude-opus-5", "standard"),
        session("claude-opus-5", "fast"),
        session("claude-haiku-4-5", "fast"),
    )
    sessions = sandbox.import_sessions()
    assert sessions[fast.id]["estimated_cost"] == 2 * sessions[standard.id]["estimated_cost"]
    assert [sessions[transcript.id]["cost_complete"] for transcript in (standard, fast, unknown)] == [True, True, False]


def test_an_unknown_model_is_unpriced_until_it_is_given_a_price(sandbox):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Task", "Do", model="house-model-1.5").add_reply(
        "Ok", usage=build_usage(input=10**6, output=10**6)
    )
    sessions = sandbox.import_sessions()
    assert (sessions[child.id]["cost_complete"], sessions[root.id]["subtree_cost_complete"]) == (False, False)
    assert "No price for house-model-1.5" in sandbox.run_command("doctor")

    (sandbox.data / "prices.toml").write_bytes(b'\xef\xbb\xbf["House-Model-1.5"]\r\nInput = 2\r\noutput = "8"\r\n')
    assert "1 call changed" in sandbox.run_command("reprice")
    sessions = sandbox.list_sessions()
    assert (sessions[child.id]["estimated_cost"], sessions[child.id]["cost_complete"]) == (10, True)
    assert sessions[root.id]["subtree_cost"] == pytest.approx(10 + sessions[root.id]["estimated_cost"])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[gpt-5.5]\ninput = 1\noutput = 1", "in quotes"),
        ("[m]\ninput = 1", "output"),
        ("[m]\ninput = -1\noutput = 1", "input"),
        ("[m]\ninput = 1,5", "line 2"),
    ],
)
def test_a_bad_price_file_names_its_fault(sandbox, content, complaint):
    (sandbox.data / "prices.toml").write_text(content)
    with pytest.raises(CommandError, match=f"prices.toml.*{complaint}"):
        sandbox.run_command("reprice")

"""Usage outside the plain token counts, unknown counts, and responses whose ids are reused."""

import json

import pytest

from sessions.sources.clients.codex.schema import LINE_FORMAT, hash_payload
from tests.support.sandbox import BASE_TIME, build_usage, encode_jsonl
from tests.support.transcripts import gemini

SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-4-7"
UNKNOWN_COUNTS = ["null", "NaN", "Infinity", "-Infinity", "1e999"]


def get_cost(session):
    return pytest.approx(session["estimated_cost"]), session["cost_complete"]


def import_reply(sandbox, usage, model=SONNET):
    """Import a response of two lines, each of which repeats `usage`."""
    agent = sandbox.create_claude(model=model).add_prompt("Go")
    agent.add_response({"type": "text", "text": "One"}, {"type": "text", "text": "Two"}, usage=usage)
    return sandbox.import_sessions()[agent.id]


def replace_placeholder(file, count):
    file.write_text(file.read_text().replace('"UNKNOWN"', count))


@pytest.mark.parametrize(
    ("iteration", "expected"),
    [
        ({"type": "advisor_message", "model": OPUS} | build_usage(input=10_000, output=1000), (0.003 + 0.075, True)),
        ({"type": "compaction"} | build_usage(input=10_000, output=1000), (0.003 + 0.045, True)),
        ({"type": "message", "model": OPUS} | build_usage(input=10_000, output=40), (0.003 + 0.051, True)),
        ({"type": "message", "model": OPUS} | build_usage(input=10_000), (0.003, False)),
        ({"type": "message", "model": SONNET} | build_usage(input=400), (0.003, True)),
        ({"type": "critic"} | build_usage(input=10_000), (0.003, False)),
    ],
    ids=["advisor", "compaction", "declined", "declined-without-output", "included", "unknown"],
)
def test_an_iteration_outside_the_top_level_counts_is_billed_once(sandbox, iteration, expected):
    assert get_cost(import_reply(sandbox, build_usage(input=1000) | {"iterations": [iteration]})) == expected


@pytest.mark.parametrize(
    ("region", "expected"),
    [("us", (0.033, True)), ("global", (0.03, True)), ("not_available", (0.03, True)), ("moon", (0.03, False))],
)
def test_restricted_inference_has_a_surcharge(sandbox, region, expected):
    assert get_cost(import_reply(sandbox, build_usage(input=10_000) | {"inference_geo": region})) == expected


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (f"anthropic/{SONNET}", 0.09),
        (f"gateway/anthropic/{SONNET}", 0.09),
        ("anthropic/claude-4.6-opus-20260205", 0.15),
    ],
)
def test_a_routed_model_has_its_vendors_prices(sandbox, model, expected):
    usage = build_usage(input=10_000, cache_creation_input=10_000)
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 10_000}
    assert get_cost(import_reply(sandbox, usage, model)) == (expected, True)


def test_web_searches_are_billed_and_survive_repricing(sandbox):
    usage = build_usage(input=4000) | {"server_tool_use": {"web_search_requests": 3}}
    assert get_cost(import_reply(sandbox, usage, f"anthropic/{SONNET}")) == (0.042, True)
    for search_price, expected in (("", (0.004, False)), ("web_searches = 20", (0.064, True))):
        (sandbox.data / "prices.toml").write_text(f'["{SONNET}"]\ninput = 1\noutput = 1\n{search_price}')
        sandbox.run_command("reprice")
        assert [get_cost(session) for session in sandbox.list_sessions().values()] == [expected]


def test_the_web_search_tool_is_billed_once_across_a_fork(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    agent.add_response({"type": "tool_use", "id": "search", "name": "WebSearch"}, usage=build_usage())
    agent.add_result("search", "Links", toolUseResult={"query": "pears", "searchCount": 2})
    fork = agent.create_fork().add_prompt("More")
    sessions = sandbox.import_sessions()
    assert [get_cost(sessions[transcript.id]) for transcript in (agent, fork)] == [(0.02, True), (0, True)]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ({"type": "web_search_call", "action": {"type": "search"}}, (0.02, True)),
        ({"type": "web_search_call", "action": {"type": "open_page"}}, (0.01, True)),
        ({"type": "image_generation_call", "status": "completed"}, (0.01, False)),
    ],
)
def test_codex_server_tools_are_billed_with_their_response(sandbox, call, expected):
    thread = sandbox.create_codex().add_prompt("Go").add_line("response_item", **call)
    for response_id in ("first", "second"):
        thread.add_line("token_usage_record", response_id=response_id, usage=build_usage(input=1000))
    assert get_cost(sandbox.import_sessions()[thread.id]) == expected


@pytest.mark.parametrize("message_id", ["relay", "msg_5f0c2a9e41b7d3866c"])
@pytest.mark.parametrize("line_by_line", [False, True])
def test_responses_that_reuse_an_id_are_separate_calls(sandbox, message_id, line_by_line):
    agent = sandbox.create_claude()
    for input_count in (100, 200, 400):
        agent.add_prompt("Go")
        for _ in range(2):
            agent.add_reply("Part", id=message_id, usage=build_usage(input=input_count))
            if line_by_line:
                sandbox.import_sessions()
    fork = agent.create_fork(marked=False).add_prompt("More").add_reply("Ok", id=message_id, usage=build_usage(input=7))
    sessions = sandbox.import_sessions()
    assert [sessions[transcript.id]["tokens"]["input"] for transcript in (agent, fork)] == [700, 7]


def test_unrelated_sessions_behind_one_relay_are_each_billed(sandbox):
    for _ in range(2):
        sandbox.create_claude().add_prompt("Go").add_reply("Ok", id="relay", usage=build_usage(input=100))
    assert [(item["tokens"]["input"], item["parent"]) for item in sandbox.import_sessions().values()] == [
        (100, None)
    ] * 2


def test_a_tool_result_between_the_lines_of_a_response_does_not_split_it(sandbox):
    agent, message_id = sandbox.create_claude().add_prompt("Go"), "msg_5f0c2a9e41b7d3866c"
    for call_id, stop_reason, input_count in (("a", None, 90), ("b", "tool_use", 100), ("c", "tool_use", 100)):
        block = {"type": "tool_use", "id": call_id, "name": "Read"}
        agent.add_response(block, id=message_id, stop_reason=stop_reason, usage=build_usage(input=input_count))
        agent.add_result(call_id, "text")
    assert sandbox.import_sessions()[agent.id]["tokens"]["input"] == 100


@pytest.mark.parametrize("count", UNKNOWN_COUNTS)
def test_an_unknown_count_makes_the_cost_a_lower_bound(sandbox, count):
    usage = build_usage(input=1000, output="UNKNOWN")
    agent = sandbox.create_claude().add_prompt("Go").add_reply("Ok", usage=usage)
    thread = sandbox.create_codex().add_prompt("Go").add_line("token_usage_record", usage=usage)
    sandbox.flush()
    response = gemini.build_response("r", 2, "Ok") | {"tokens": {"input": 1000, "output": "UNKNOWN"}}
    chat, document = (f"{gemini.CHATS_DIRECTORY}/session-1.{suffix}" for suffix in ("jsonl", "json"))
    sandbox.write_file(chat, encode_jsonl([gemini.build_header(), response]).decode())
    sandbox.write_file(document, gemini.build_header(gemini.OTHER_ID) | {"messages": [response | {"id": "other"}]})
    for path in (agent.path, thread.path, chat, document):
        replace_placeholder(sandbox.home / path, count)
    sessions = sandbox.import_sessions().values()
    assert [(session["tokens"]["input"], session["cost_complete"]) for session in sessions] == [(1000, False)] * 4


def test_an_unknown_cached_count_prices_the_input_as_cached(sandbox):
    usage = build_usage(input=10_000, cached_input=None)
    thread = sandbox.create_codex().add_prompt("Go").add_line("token_usage_record", usage=usage)
    assert get_cost(sandbox.import_sessions()[thread.id]) == (0.005, False)


def test_a_codex_fork_is_a_lower_bound_until_its_parent_is_imported(sandbox):
    parent = sandbox.create_codex().add_prompt("One").add_reply("Ok")
    fork = sandbox.create_codex(BASE_TIME + 60, forked_from_id=parent.id).add_prompt("Two").add_reply("Ok")
    for transcript, expected in ((fork, False), (parent, True)):
        assert sandbox.import_sessions(transcript)[fork.id]["cost_complete"] is expected
        (group,) = sandbox.run_json("costs", "--by", "client")["groups"]
        assert group["cost_complete"] is expected


def test_keys_of_codex_lines_without_ordinals_never_change():
    """A push or an export would otherwise add each call a second time."""
    counts = build_usage(input=5, output=2) | {"total_tokens": 7}
    payloads = (
        {"type": "token_count", "info": {"total_token_usage": counts, "last_token_usage": counts}},
        {"type": "message", "role": "assistant", "content": "Done", "phase": "final_answer", "status": "completed"},
    )
    hashes = [hash_payload(LINE_FORMAT.decode(json.dumps({"payload": payload})).payload) for payload in payloads]
    assert hashes == [39821820, 2872234570]

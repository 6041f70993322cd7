import time
from datetime import datetime

import pytest

from sessions.models import ModelCall
from tests.support.plan_limits import add_rate_limits, build_window


def import_limits(sandbox, *transcripts):
    sandbox.import_sessions(*transcripts)
    return sandbox.run_json("limits")


def get_shares(limits):
    return [(limit["window_minutes"], limit["used_share"]) for limit in limits]


def parse_time(text):
    return datetime.fromisoformat(text).timestamp() if text else None


@pytest.fixture
def thread(sandbox):
    return sandbox.create_codex(int(sandbox.get_recent_time(601))).add_prompt("Go").wait(0.99)


def test_both_windows_have_their_reset_and_reading_times(sandbox, thread):
    primary, secondary = build_window(29.0), build_window(104, 10080, resets_in_seconds=90_000)
    add_rate_limits(thread, primary, secondary)
    limits = import_limits(sandbox)
    assert get_shares(limits) == [(300, 0.29), (10080, 1.04)]
    assert [parse_time(limit["resets_at"]) for limit in limits] == [primary["resets_at"], secondary["resets_at"]]
    assert {(limit["client"], limit["plan"], parse_time(limit["observed_at"])) for limit in limits} == {
        ("codex", "pro", thread.clock)
    }
    assert sandbox.create_client().get("/api/budgets/").json()["plan_limits"] == limits
    page = sandbox.create_client().get("/costs/").text
    assert all(text in page for text in ("Codex five-hour limit", "29%", "Reached · 104%", "read 10m ago"))
    assert "five-hour" not in sandbox.create_client("anonymous").get(sandbox.create_share(thread.id) + "costs/").text


@pytest.mark.parametrize(
    ("rate_limits", "reset_offset"),
    [
        ({"primary": {"used_percent": 12, "window_minutes": 299, "resets_in_seconds": 7200}}, 7200),
        ({"primary_used_percent": 12.0, "primary_window_minutes": 299}, None),
    ],
)
def test_earlier_formats(sandbox, thread, rate_limits, reset_offset):
    thread.add_line("event_msg", type="token_count", info=None, rate_limits=rate_limits)
    (limit,) = import_limits(sandbox)
    assert get_shares([limit]) == [(300, 0.12)]
    assert parse_time(limit["resets_at"]) == (reset_offset and thread.clock + reset_offset)


@pytest.mark.parametrize("window", [build_window(95, resets_in_seconds=-60), {"used_percent": 95, "window_minutes": 5}])
def test_a_reading_past_its_reset_is_not_current(sandbox, thread, window):
    add_rate_limits(thread, window)
    (limit,) = import_limits(sandbox)
    assert (limit["used_share"], limit["recorded_share"]) == (None, 0.95)
    page = sandbox.create_client().get("/costs/").text
    assert ("No current reading" in page, "Near" in page) == (True, False)
    assert "95%" not in sandbox.run_command("limits")


@pytest.mark.parametrize("is_reversed", [False, True])
def test_the_latest_reading_replaces_every_window_in_any_order(sandbox, thread, is_reversed):
    add_rate_limits(thread, build_window(10), build_window(20, 10080))
    later = add_rate_limits(sandbox.create_codex(thread.clock + 5), build_window(75, 43200), plan_type="free")
    for transcript in (later, thread) if is_reversed else (thread, later):
        limits = import_limits(sandbox, transcript)
    assert get_shares(limits) == [(43200, 0.75)]


def test_a_models_own_limit_does_not_replace_the_main_one(sandbox, thread):
    add_rate_limits(add_rate_limits(thread, build_window(60)).wait(1), build_window(1), limit_id="codex_spark")
    assert [(limit["name"], limit["used_share"]) for limit in import_limits(sandbox)] == [
        ("", 0.6),
        ("codex_spark", 0.01),
    ]


def test_repeated_copied_empty_and_future_readings_do_not_replace_a_fresh_one(sandbox, thread):
    old_window = build_window(10)
    import_limits(sandbox, add_rate_limits(thread, old_window))
    add_rate_limits(sandbox.create_codex(thread.clock + 10), build_window(85))
    add_rate_limits(add_rate_limits(thread.wait(20), old_window).wait(1))
    add_rate_limits(sandbox.create_codex(thread.clock, forked_from_id=thread.id), old_window)
    add_rate_limits(sandbox.create_codex(time.time() + 86_400), old_window)
    assert get_shares(import_limits(sandbox)) == [(300, 0.85)]


def test_an_unchanged_reading_of_a_new_call_is_fresh(sandbox, thread):
    window = build_window(10)
    for total in (100, 200):
        add_rate_limits(thread.wait(60), window, info={"total_token_usage": {"input_tokens": total}})
    assert parse_time(import_limits(sandbox)[0]["observed_at"]) == thread.clock


def test_an_invalid_reading_is_reported_and_its_call_is_still_counted(sandbox, thread):
    usage = {"input_tokens": 100, "output_tokens": 1}
    add_rate_limits(thread, build_window("many"), info={"total_token_usage": usage, "last_token_usage": usage})
    assert import_limits(sandbox) == []
    assert ModelCall.objects.get().input == 100
    assert "used_percent" in sandbox.run_json("doctor")["skipped"][0]["reason"]

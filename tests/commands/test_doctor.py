"""The price list's date, and the counts of unknown record types and usage fields."""

import tomllib
from pathlib import Path

from sessions.core import price_list
from sessions.sources.registry import SOURCES
from tests.support.sandbox import build_usage, encode_jsonl
from tests.support.transcripts import RUNS, gemini, write_files


def list_unknown_inputs(sandbox):
    sandbox.import_sessions()
    return [tuple(entry.values()) for entry in sandbox.run_json("doctor")["unknown_inputs"]]


def test_the_price_list_date_is_that_of_the_locked_release():
    packages = tomllib.loads((Path(__file__).parents[2] / "uv.lock").read_text())["package"]
    (locked,) = (package for package in packages if package["name"] == price_list.PACKAGE)
    expected = (price_list.MINIMUM_VERSION, price_list.MINIMUM_VERSION_DATE)
    assert (locked["version"], locked["sdist"]["upload-time"][:10]) == expected


def test_doctor_and_the_costs_page_say_how_to_change_prices(sandbox):
    sandbox.create_claude().add_prompt("Go").add_reply("Ok")
    sandbox.import_sessions()
    for output in (sandbox.run_command("doctor"), sandbox.create_client().get("/costs/").text):
        for expected in (price_list.MINIMUM_VERSION_DATE, price_list.UPDATE_COMMAND, "prices.toml"):
            assert expected in output


def test_known_formats_report_nothing(sandbox):
    for build_run in RUNS.values():
        write_files(sandbox.home, build_run(1, 2, lambda: "text"))
    assert list_unknown_inputs(sandbox) == []
    assert "usage fields: none" in sandbox.run_command("doctor")


def test_unknown_types_and_fields_are_counted_by_client_version(sandbox):
    agent = sandbox.create_claude()
    agent.write({"type": "hologram", "sessionId": agent.id})
    agent.add_prompt("Go").add_reply("Ok", usage=build_usage(audio=3))
    agent.add_prompt("Again", version="3.0.0").write({"type": "hologram", "message": 7})
    thread = sandbox.create_codex().add_prompt("Go").add_line("ledger").add_line("event_msg", type="hologram")
    thread.add_line("token_usage_record", usage=build_usage(video=1))
    response = gemini.build_response("r", 2, "Ok")
    response["tokens"]["audio"] = 1
    lines = [gemini.build_header(), response, {"id": "h", "type": "hologram"}]
    sandbox.write_file(f"{gemini.CHATS_DIRECTORY}/session-1.jsonl", encode_jsonl(lines).decode())
    assert list_unknown_inputs(sandbox) == [
        ("claude-code", "2.1.358", "record_type", "hologram", 1),
        ("claude-code", "2.1.358", "usage_field", "audio_tokens", 1),
        ("claude-code", "3.0.0", "record_type", "hologram", 1),
        ("codex", "0.177.4", "record_type", "event_msg.hologram", 1),
        ("codex", "0.177.4", "record_type", "ledger", 1),
        ("codex", "0.177.4", "usage_field", "video_tokens", 1),
        ("gemini", "", "record_type", "hologram", 1),
        ("gemini", "", "usage_field", "audio", 1),
    ]
    assert "Claude Code 3.0.0\n    record type hologram: 1" in sandbox.run_command("doctor")


def test_a_line_is_counted_once_however_often_its_file_is_read(sandbox, monkeypatch):
    thread = sandbox.create_codex().add_prompt("Go").add_line("ledger")
    assert list_unknown_inputs(sandbox) == [("codex", "0.177.4", "record_type", "ledger", 1)]
    thread.add_line("ledger")
    expected = [("codex", "0.177.4", "record_type", "ledger", 2)]
    assert list_unknown_inputs(sandbox) == expected
    file = sandbox.get_path(thread)
    file.write_bytes(b"\n" + file.read_bytes())
    assert list_unknown_inputs(sandbox) == expected
    monkeypatch.setattr(SOURCES["codex"], "VERSION", SOURCES["codex"].VERSION + 1)
    assert list_unknown_inputs(sandbox) == expected
    (archive := sandbox.home / ".codex/archived_sessions").mkdir()
    file.move_into(archive)
    assert list_unknown_inputs(sandbox) == expected

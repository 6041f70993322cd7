import shutil

import pytest
from django.core.management import CommandError

from sessions.sources.discovery import list_default_paths
from sessions.sources.formats import jsonl
from sessions.store.ingest import files, writer
from tests.support.sandbox import BASE_TIME
from tests.support.storage import count_index_matches


def small_session(sandbox):
    return (
        sandbox.create_claude().add_prompt("Café ☕").add_tool_call("Bash", {"command": "ls"}, "a.py").add_reply("Done")
    )


@pytest.mark.parametrize(
    "bad",
    [
        b"not json",
        b'{"type": "user", "message": {"content": "cut of',
        b'{"type": "assistant", "message": {"usage": {"output_tokens": "many"}}}',
        b'{"type": "assistant", "message": {"usage": {"output_tokens": 1' + b"0" * 30 + b"}}}",
        b'{"type": "user", "message": null}',
        b"[" * 100_000,
        b"\xff\x00\xfe binary",
    ],
    ids=lambda bad: repr(bad[:40]),
)
def test_a_bad_line_costs_only_itself_and_is_reported(sandbox, bad):
    agent = small_session(sandbox)
    sandbox.flush()
    lines = sandbox.get_path(agent).read_bytes().split(b"\n")
    sandbox.get_path(agent).write_bytes(b"\n".join([*lines[:2], bad, *lines[2:]]))
    assert f"{sandbox.get_path(agent)}:3:" in sandbox.run_command("import")
    assert len(sandbox.list_events(agent)) == 3
    assert f"{sandbox.get_path(agent)}:3:" in sandbox.run_command("doctor")
    assert "1 line could not be read" in sandbox.create_client().get("/").text


def test_lone_surrogates_and_nul_are_kept_as_text(sandbox):
    agent = sandbox.create_claude().add_prompt("half an emoji \ud83d and \x00 a nul").add_reply("Ok")
    assert sandbox.import_sessions()[agent.id]["title"] == "half an emoji \ufffd and a nul"
    assert sandbox.list_events(agent)[0]["content"] == "half an emoji \ufffd and \x00 a nul"


def test_an_overlong_line_is_skipped(sandbox, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 2000)
    agent = sandbox.create_claude().add_prompt("Go").add_prompt("x" * 5000).add_reply("Ok")
    sandbox.flush()
    assert [(error["line"], "longer than" in error["reason"]) for error in sandbox.run_json("import")["skipped"]] == [
        (2, True)
    ]
    assert sandbox.list_sessions()[agent.id]["result"] == "Ok"


def test_an_append_reads_only_what_was_appended(sandbox):
    agent = small_session(sandbox)
    sandbox.import_sessions()
    size = sandbox.get_path(agent).stat().st_size
    agent.add_prompt("More")
    sandbox.flush()
    assert files.import_files(list_default_paths()).bytes_to_read == sandbox.get_path(agent).stat().st_size - size
    assert sandbox.run_json("import")["files_read"] == 0


def test_logs_outlive_the_history_oversized_output_included(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    saved = f"{agent.project_directory}/{agent.id}/tool-results/big.txt"
    sandbox.write_file(saved, "the whole output")
    agent.add_tool_call("Bash", {"command": "seq"}, f"<persisted-output>\nSaved to: /somewhere/else/{saved}").add_reply(
        "Ok"
    )
    before = sandbox.import_sessions()
    shutil.rmtree(sandbox.home / ".claude")
    assert sandbox.import_sessions() == before
    assert sandbox.list_events(agent)[1]["output"] == "the whole output"


def test_text_is_indexed_once_however_often_it_is_copied(sandbox):
    agent = (
        sandbox.create_claude()
        .add_prompt("Réparer le café 修复购物车")
        .add_tool_call("Bash", {"command": "a\nzebra"}, "\x1b[31mokapi")
    )
    agent.create_fork().add_prompt("Again")
    sandbox.import_sessions()
    assert [count_index_matches(words) for words in ("reparer", "购 物", "zebra", "okapi", "giraffe")] == [
        1,
        1,
        1,
        1,
        0,
    ]


def test_a_path_is_imported_wherever_it_was_copied_to(sandbox, tmp_path):
    root = sandbox.create_claude().add_prompt("Go")
    root.collect_result(root.add_delegation("Task", "Do").add_reply("Ok"))
    thread = sandbox.create_codex().add_prompt("Go")
    sandbox.flush()
    shutil.move(sandbox.home / root.project_directory, tmp_path / "copy")
    shutil.move(sandbox.get_path(thread), tmp_path / "renamed.jsonl")
    assert (
        sandbox.run_json("import", str(tmp_path / f"copy/{root.id}.jsonl"), str(tmp_path / "renamed.jsonl"))["sessions"]
        == 3
    )


def test_a_path_with_no_transcript_is_an_error(sandbox):
    sandbox.write_file("data.jsonl", {"rows": 3})
    with pytest.raises(CommandError, match="holds no transcript"):
        sandbox.run_command("import", str(sandbox.home / "data.jsonl"))
    with pytest.raises(CommandError, match="does not exist"):
        sandbox.run_command("import", str(sandbox.home / "nothing"))


def test_the_clients_own_variables_move_their_folders(sandbox, monkeypatch, tmp_path):
    small_session(sandbox)
    sandbox.create_codex().add_prompt("Go")
    sandbox.flush()
    for name, directory in (("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex")):
        monkeypatch.setenv(name, str(shutil.move(sandbox.home / directory, tmp_path / name)))
    assert sandbox.run_json("import")["sessions"] == 2


def test_an_interrupted_import_is_finished_before_any_address_is_given(sandbox, monkeypatch, tmp_path):
    older = small_session(sandbox)
    sandbox.flush()
    with monkeypatch.context() as crash:
        crash.setattr(writer, "write_batches", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            sandbox.run_command("import")
    newer = sandbox.create_claude(BASE_TIME + 500).add_prompt("Go").add_reply("Ok")
    sandbox.flush()
    sandbox.run_command("import", str(sandbox.get_path(newer)))
    assert [sandbox.list_sessions()[transcript.id]["address"] for transcript in (older, newer)] == ["1", "2"]


def test_a_mistyped_detail_does_not_cost_the_reply(sandbox):
    agent = sandbox.create_claude().add_prompt("Go")
    agent.branch = 5
    agent.add_reply("Kept")
    assert sandbox.import_sessions()[agent.id]["result"] == "Kept"

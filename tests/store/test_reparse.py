"""An improved reader corrects what a faulty one stored, and touches nothing else."""

import random
from compression import zstd
from contextlib import contextmanager

import msgspec
import pytest

from sessions.core.records import Event, MetadataUpdate, ModelCall, ParentLink, SessionMetadata, SessionRef
from sessions.sources.formats import jsonl
from sessions.sources.registry import SOURCES
from sessions.store.ingest import reparse
from tests.support.histories import group_by_file
from tests.support.sandbox import BASE_TIME
from tests.support.snapshot import take_snapshot
from tests.support.storage import count_index_matches
from tests.support.transcripts import RUNS, write_files

CLAUDE_CODE = SOURCES["claude-code"]


@contextmanager
def patch_faulty_reader():
    """It inflates counts, duplicates each call, adds an event, and gives every top session a wrong parent."""
    original_read = CLAUDE_CODE.read

    def read(path, cursor):
        result = original_read(path, cursor)
        for record in list(result.records):
            if type(record) is ModelCall:
                record.output *= 3
                result.records.append(msgspec.structs.replace(record, key=f"{record.key} again"))
            elif type(record) is Event and record.role == "prompt":
                result.records.append(msgspec.structs.replace(record, key=f"{record.key} again", text="phantom"))
                wrong_parent = ParentLink(SessionRef(CLAUDE_CODE.HARNESS, "nobody"), "spawned", "a guess")
                metadata = SessionMetadata(
                    generated_title="Wrong", parent=None if record.session.root_native_id else wrong_parent
                )
                result.records.append(MetadataUpdate(record.session, 2**61, metadata))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CLAUDE_CODE, "read", read)
        patch.setattr(CLAUDE_CODE, "VERSION", CLAUDE_CODE.VERSION + 1)
        yield


def create_session_tree(sandbox, clock=BASE_TIME):
    root = sandbox.create_claude(clock).add_prompt("Go").add_tool_call("Bash", {"command": "ls"}, "a.py")
    root.collect_result(root.add_delegation("Task", "Do").add_reply("Ok")).add_reply("Done").create_fork().add_prompt(
        "Again"
    ).add_reply("Ok")
    return root


@pytest.mark.parametrize("crash", [False, True])
def test_old_rows_are_corrected_even_in_a_file_that_has_grown(sandbox, clean_import, monkeypatch, crash):
    root = create_session_tree(sandbox)
    earlier_writes = list(sandbox.recording.writes)
    with patch_faulty_reader():
        sandbox.import_sessions()
    root.add_prompt("More").add_reply("Later")
    expected = clean_import(group_by_file(earlier_writes + sandbox.recording.writes))
    sandbox.enter().flush()
    monkeypatch.setattr(jsonl, "BATCH_BYTES", 900)
    if crash:
        with monkeypatch.context() as crashing, pytest.raises(ZeroDivisionError):
            crashing.setattr(reparse, "delete_obsolete_rows", lambda: 1 / 0)
            sandbox.run_command("import")
    sandbox.run_command("import")
    assert (take_snapshot(sandbox), count_index_matches("phantom")) == (expected, 0)


def test_addresses_titles_links_and_shares_stay(sandbox):
    root = create_session_tree(sandbox)
    with patch_faulty_reader():
        addresses = {key: session["address"] for key, session in sandbox.import_sessions().items() if key != "nobody"}
    sandbox.create_client().post(f"/s/{root.id}/rename/", {"title": "Mine"})
    sandbox.run_command("feature", "link", root.id, "feature-7")
    share, event = sandbox.create_share(root.id), sandbox.list_events(root)[-1]["id"]
    sessions = sandbox.import_sessions()
    assert {key: session["address"] for key, session in sessions.items()} == addresses
    assert (sessions[root.id]["title"], sessions[root.id]["features"]) == ("Mine", ["feature-7"])
    assert "Mine" in sandbox.create_client("anonymous").get(share, follow=True).text
    assert sandbox.list_events(root)[-1]["id"] == event


@pytest.mark.parametrize("loss", ["deleted", "truncated", "truncated and read", "excluded"])
def test_what_cannot_be_read_again_is_kept(sandbox, monkeypatch, loss):
    agent = (
        sandbox.create_claude().set_title("Kept").add_prompt("Go").add_reply("One").add_prompt("More").add_reply("Two")
    )
    sandbox.import_sessions()
    before, file = take_snapshot(sandbox), sandbox.get_path(agent)
    if loss == "deleted":
        file.unlink()
    elif loss == "excluded":
        (sandbox.data / "config.toml").write_text("exclude_projects = ['app']")
    else:
        file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[1:3]))
    if loss == "truncated and read":
        sandbox.run_command("import")
    monkeypatch.setattr(CLAUDE_CODE, "VERSION", CLAUDE_CODE.VERSION + 1)
    sandbox.run_command("import")
    assert take_snapshot(sandbox) == before


def test_a_compressed_file_that_was_truncated_loses_nothing(sandbox, monkeypatch):
    thread, rng = sandbox.create_codex().add_prompt("Go"), random.Random(0)
    for step in range(200):
        thread.run_command(f"step {step}", rng.randbytes(800).hex())
    compressed = zstd.compress(group_by_file(sandbox.recording.writes)[thread.path])
    for data in (compressed, compressed[: len(compressed) // 2]):
        write_files(sandbox.home, {f"{thread.path}.zst": data})
        sandbox.run_command("import")
        if data is compressed:
            before = take_snapshot(sandbox)
    monkeypatch.setattr(SOURCES["codex"], "VERSION", SOURCES["codex"].VERSION + 1)
    sandbox.run_command("import")
    assert take_snapshot(sandbox) == before


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("client", RUNS)
def test_every_clients_counts_are_corrected_even_in_a_file_that_moved(clean_import, make_sandbox, client, moved):
    source = SOURCES[{"legacy": "htmlgraph"}.get(client, client)]
    expected, sandbox, original_read = (
        clean_import(files := RUNS[client](1, 3, lambda: "Words")),
        make_sandbox(),
        source.read,
    )

    def read(path, cursor):
        result = original_read(path, cursor)
        for record in [record for record in result.records if type(record) is ModelCall]:
            record.output += 1000
            result.records += [] if moved else [msgspec.structs.replace(record, key=f"{record.key} again")]
        return result

    write_files(sandbox.home / "old", files)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "read", read)
        patch.setattr(source, "VERSION", source.VERSION + 1)
        sandbox.run_command("import", str(sandbox.home))
    if moved:
        (sandbox.home / "old").rename(sandbox.home / "new")
    sandbox.run_command("import", str(sandbox.home))
    tokens = {key: session["tokens"] for key, session in take_snapshot(sandbox).items()}
    assert tokens == {key: session["tokens"] for key, session in expected.items()}

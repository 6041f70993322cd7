"""Opening the database from a read-only data directory, or with an unsupported SQLite."""

import os
import sqlite3
import subprocess
import sys
from contextlib import contextmanager

import pytest
from django.core.management import CommandError
from django.db import connection

from tests.isolation import POSTGRESQL
from tests.support.programs import COMMAND

pytestmark = pytest.mark.skipif(bool(POSTGRESQL), reason="concerns the SQLite file")

# File modes restrict root only without this capability.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
SDK_PROGRAM = """
import htmlgraph
sdk = htmlgraph.SDK()
print(sdk.sessions.get("1").title)
with sdk.session("denied") as run:
    run.tool("Bash")
try:
    run.read()
except htmlgraph.SessionNotFound as error:
    print(error)
"""


@contextmanager
def make_read_only(directory):
    modes = {path: path.stat().st_mode for path in (directory, *directory.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def run_unprivileged(*command):
    return subprocess.run([*UNPRIVILEGED_PREFIX, *command], capture_output=True, text=True)


@pytest.mark.parametrize("has_open_writer", [False, True])
def test_read_only_data_directory_allows_reads_and_explains_failed_writes(sandbox, has_open_writer):
    sandbox.create_claude().add_prompt("Earlier work").add_reply("Ok")
    sandbox.import_sessions()
    if not has_open_writer:
        connection.close()
    assert (sandbox.data / "htmlgraph.sqlite3-wal").exists() == has_open_writer
    with make_read_only(sandbox.data):
        search, importer = run_unprivileged(*COMMAND, "search", "earlier"), run_unprivileged(*COMMAND, "import")
        program = run_unprivileged(sys.executable, "-c", SDK_PROGRAM)
    assert (search.returncode, search.stderr, importer.returncode, program.returncode) == (0, "", 1, 0)
    title, read_error = program.stdout.splitlines()
    assert (title, "Earlier work" in search.stdout) == ("Earlier work", True)
    for message in (importer.stderr, program.stderr, read_error):
        assert (message.count(f"{sandbox.data} is read-only"), "writable_roots" in message) == (1, True)


def test_unsupported_sqlite_version_is_rejected(sandbox, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(CommandError, match=r"SQLite 3\.37 or later, and this Python has 3\.34\.1"):
        sandbox.run_command("session", "list")

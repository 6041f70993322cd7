"""Write `tests/release/v0_1_0/` with release 0.1.0 (commit 212b299). It needs git and PostgreSQL.

    git worktree add ../release 212b299 && (cd ../release && uv sync --locked --python 3.11)
    cd tests && ../../release/.venv/bin/python -m release.generator

From `tests/`, this package is importable as `release`, while `sessions` and `tests` resolve to the release's checkout.
The names that the generator imports from those two are the release's: a rename in the current code does not apply.

After adding or changing a scenario, pass `--expected-only` to record the release's results on the existing data.
"""

import argparse
import json
import lzma
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

import django

import tests.isolation  # noqa: F401 - replaces HOME and removes the clients' variables
from tests import postgresql

from ..fixture import FIXTURE_DIRECTORY, GENERATION_DIRECTORY, ReleaseFixture
from ..installation import Installation
from ..scenarios import SCENARIOS, run_scenario

django.setup()  # the release's builders import its models

from . import audit  # noqa: E402
from .population import populate_installation  # noqa: E402


def create_installation(stack, postgresql_url, name=None):
    directory = GENERATION_DIRECTORY / name if name else Path(stack.enter_context(tempfile.TemporaryDirectory()))
    environment = {"HOME": str(directory / "home"), "HTMLGRAPH_HOME": str(directory / "data")}
    for path in environment.values():
        Path(path).mkdir(parents=True)
    if postgresql_url:
        environment["HTMLGRAPH_DATABASE_URL"] = f"{postgresql_url}/{postgresql.new_database(postgresql_url)}"
    return stack.enter_context(Installation(environment))


def dump_database(installation):
    if not installation.database_url:
        assert not (installation.data_directory / "htmlgraph.sqlite3-wal").exists(), "the database is still open"
        return (installation.data_directory / "htmlgraph.sqlite3").read_bytes()
    options = ("--no-owner", "--no-privileges", "--rows-per-insert=1000")
    dump = subprocess.check_output(["pg_dump", *options, installation.database_url])
    # psycopg cannot run psql's meta-commands, and the version comments describe this machine.
    return re.sub(rb"(?m)^(?:\\(?:un)?restrict |-- Dumped ).*\n", b"", dump)


def clear_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_data(output_directory, postgresql_url):
    GENERATION_DIRECTORY.mkdir()  # a fixed path, because the release stores absolute paths; a failed run leaves it
    files_directory = GENERATION_DIRECTORY / "files"
    with ExitStack() as stack:
        create = partial(create_installation, stack, postgresql_url)
        owner = create("owner")
        manifest = populate_installation(owner, create, files_directory)
    tables = audit.read_tables(owner)
    database = dump_database(owner)
    audit.assert_complete(tables)
    audit.assert_neutral(value for rows in tables.values() for row in rows for value in row.values())
    audit.assert_neutral([database, *(path.read_bytes() for path in files_directory.rglob("*") if path.is_file())])

    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "database.xz").write_bytes(lzma.compress(database))
    (output_directory / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
    with tarfile.open(output_directory / "files.tar.xz", "w:xz") as archive:
        archive.add(files_directory, ".", filter=clear_owner)
    shutil.rmtree(GENERATION_DIRECTORY)


def write_expected_results(vendor, postgresql_url):
    with tempfile.TemporaryDirectory() as extraction_directory:
        fixture, results = ReleaseFixture(vendor, Path(extraction_directory)), {}
        for name in SCENARIOS:
            with ExitStack() as stack:
                results[name] = run_scenario(name, fixture, partial(create_installation, stack, postgresql_url))
    content = json.dumps(results).encode()
    audit.assert_neutral([content])
    (fixture.directory / "expected.json.xz").write_bytes(lzma.compress(content))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--expected-only", action="store_true", help="keep the data, and record the scenarios again")
    parser.add_argument("--vendor", choices=("sqlite", "postgresql"), help="default: both")
    options = parser.parse_args()
    checkout = Path(postgresql.__file__).parent
    commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    assert commit.startswith("212b299"), f"this interpreter runs commit {commit.strip()}, expected 212b299"
    for vendor in [options.vendor] if options.vendor else ["sqlite", "postgresql"]:
        with postgresql.running() if vendor == "postgresql" else nullcontext() as postgresql_url:
            if not options.expected_only:
                write_data(FIXTURE_DIRECTORY / vendor, postgresql_url)
            write_expected_results(vendor, postgresql_url)


main()

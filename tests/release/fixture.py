"""Load the data that 0.1.0 wrote. Each directory under `v0_1_0/` was generated on the database that it is named after.

database.xz       The SQLite file, or a plain-SQL PostgreSQL dump.
files.tar.xz      data/: configuration and the undrained spool. export/: a git export. pushes/: recorded requests.
                  transcripts/ and spans/: input that the scenarios deliver after the upgrade.
manifest.json     Secrets and identifiers that the release printed. They are valid for this database only.
expected.json.xz  What the release returned in each scenario.
"""

import json
import lzma
import shutil
import sqlite3
import tarfile
from contextlib import closing
from functools import cached_property
from pathlib import Path

import psycopg

FIXTURE_DIRECTORY = Path(__file__).parent / "v0_1_0"
GENERATION_DIRECTORY = Path("/tmp/htmlgraph-example")
ORIGINAL_HOME, ORIGINAL_DATA_DIRECTORY = (GENERATION_DIRECTORY / "owner" / name for name in ("home", "data"))

# These run before any migration, so they use the 0.1.0 table and column names permanently.
RELOCATE_WORKTREES = "UPDATE htmlgraph_movedworktree SET path = replace(path, %s, %s)"
RELOCATE_FILES = {
    "sqlite": "UPDATE htmlgraph_sourcefile SET path = CAST(replace(CAST(path AS TEXT), %s, %s) AS BLOB)",
    "postgresql": (
        "UPDATE htmlgraph_sourcefile SET path = convert_to(replace(convert_from(path, 'UTF8'), %s, %s), 'UTF8')"
    ),
}


class ReleaseFixture:
    def __init__(self, vendor, extraction_directory):
        self.vendor, self.directory, self.files = vendor, FIXTURE_DIRECTORY / vendor, extraction_directory
        self.manifest = json.loads((self.directory / "manifest.json").read_bytes())
        with tarfile.open(self.directory / "files.tar.xz") as archive:
            archive.extractall(extraction_directory, filter="data")

    @cached_property
    def expected(self):
        return json.loads(self._decompress("expected.json.xz"))

    def copy_files(self, name, destination):
        shutil.copytree(self.files / name, destination, dirs_exist_ok=True)

    def restore(self, installation, is_data_directory_moved=False):
        """Replace the database of `installation` with the unmigrated one, and add the configuration and the spool.

        Stored file paths are rewritten to the installation's directories, as if the release had run there. With
        `is_data_directory_moved`, the paths of spool files keep pointing at the original data directory.
        """
        self.copy_files("data", installation.data_directory)
        home_paths = (str(ORIGINAL_HOME), str(installation.home.resolve()))
        data_paths = (str(ORIGINAL_DATA_DIRECTORY), str(installation.data_directory.resolve()))
        updates = [(RELOCATE_WORKTREES, home_paths), (RELOCATE_FILES[self.vendor], home_paths)]
        if not is_data_directory_moved:
            updates.append((RELOCATE_FILES[self.vendor], data_paths))
        if self.vendor == "sqlite":
            self._restore_sqlite(installation.data_directory, updates)
        else:
            self._restore_postgresql(installation.database_url, updates)

    def _restore_sqlite(self, data_directory, updates):
        for existing_file in data_directory.glob("htmlgraph.sqlite3*"):
            existing_file.unlink()
        database_path = data_directory / "htmlgraph.sqlite3"
        database_path.write_bytes(self._decompress("database.xz"))
        with closing(sqlite3.connect(database_path, isolation_level=None)) as connection:
            for statement, parameters in updates:
                connection.execute(statement.replace("%s", "?"), parameters)

    def _restore_postgresql(self, database_url, updates):
        with psycopg.connect(database_url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            connection.execute(self._decompress("database.xz"))
            connection.execute("RESET search_path")  # the dump clears it
            for statement, parameters in updates:
                connection.execute(statement, parameters)

    def _decompress(self, name):
        return lzma.decompress((self.directory / name).read_bytes())

"""Check that the fixture is complete, and that it contains no path or name of the generating machine."""

import getpass
import gzip
import re
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import psycopg
from sessions.records import Facts

import sessions
from sessions import text

from .population import PRICED_MODELS

# SQLite cannot scan the contentless search index, so its storage table `htmlgraph_search_data` represents it.
SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'htmlgraph_search'"
POSTGRESQL_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
BLOB_COLUMNS = {
    "body": ["data"],
    "dossier": ["facts"],
    "session": ["process", "stints"],
    "sessiondetail": ["segments", "recorded_segments", "axis", "checkpoint"],
    "sourcefile": ["path", "cursor"],
    "tracespan": ["data"],
}


def read_tables(installation):
    """Return the rows of every table, as dictionaries."""
    if installation.database_url:
        connection, query = psycopg.connect(installation.database_url), POSTGRESQL_TABLES
    else:
        connection, query = sqlite3.connect(installation.data_directory / "htmlgraph.sqlite3"), SQLITE_TABLES
    tables = {}
    with closing(connection):
        for (name,) in connection.execute(query).fetchall():
            cursor = connection.execute(f"SELECT * FROM {name}")
            columns = [column[0] for column in cursor.description]
            tables[name] = [dict(zip(columns, row, strict=True)) for row in cursor]
    return tables


def assert_complete(tables):
    for name, rows in tables.items():
        assert rows, f"table {name} has no rows"
    for name, columns in BLOB_COLUMNS.items():
        for column in columns:
            assert any(row[column] for row in tables[f"htmlgraph_{name}"]), f"{name}.{column} is empty in every row"
    stored_facts = {
        name for row in tables["htmlgraph_dossier"] for name in msgspec.json.decode(text.decompress(row["facts"]))
    }
    missing_facts = set(Facts.__struct_fields__) - stored_facts
    assert not missing_facts, f"no dossier has the facts {missing_facts}"
    assert any(row["unplaced"] for row in tables["htmlgraph_tracespan"]), "no span is waiting for its parent"
    listed_models = {row["model"] for row in tables["htmlgraph_modelcall"] if not row["recorded_cost"]}
    listed_models -= {*PRICED_MODELS, "house-model", ""}
    assert not listed_models, f"prices.toml lacks the models {listed_models}"


def decompress_value(value):
    if not isinstance(value, bytes):
        return str(value).encode()
    if value.startswith(b"\x1f\x8b"):
        return gzip.decompress(value)
    return text.decompress(value)


def assert_neutral(values):
    """`values` are column values or file contents, compressed or not."""
    paths = ("/work/", "/root/", sys.prefix, Path(sessions.__file__).parents[1], Path.cwd().parent)
    names = (socket.gethostname(), getpass.getuser())
    patterns = [
        *(re.escape(str(path)) for path in paths),
        *(rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in names),
    ]
    pattern = re.compile("|".join(patterns))
    for value in values:
        content = decompress_value(value).decode("latin-1")
        # Two or three letters also occur by chance in binary data, so a name must have printable neighbours.
        for match in pattern.finditer(content):
            context = content[max(0, match.start() - 4) : match.end() + 4]
            is_chance = match[0] in names and not (context.isascii() and context.isprintable())
            assert is_chance, f"the fixture contains {match[0]!r} in {context!r}"

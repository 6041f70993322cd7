"""Finding the sessions whose rows changed. Each is read again whole, under the same keys."""

import sqlite3
import time
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from sessions.core.records import ParseError, Record, UnknownInput
from sessions.sources.base import Cursor, ReadResult
from sessions.sources.clients.opencode.reader import SessionReader
from sessions.sources.clients.opencode.schema import SessionRow
from sessions.sources.formats.jsonl import BATCH_BYTES
from sessions.sources.formats.sqlite import get_last_written_path

RECENT_MS = 1000  # a row this new can change again and keep its time
# A session's own `time_updated` does not move with its messages and parts.
UPDATE_SUMMARY_SQL = (
    "SELECT IFNULL(MAX(time_updated + 0), 0), TOTAL(time_updated), COUNT(*) FROM {} WHERE session_id = :id"
)
CONTENT_TABLES = ("message", "part", "session_message")


class ScanState(msgspec.Struct):
    checksums: dict[str, int] = msgspec.field(name="stamps", default_factory=dict)  # by session id
    error_messages: dict[str, list[str]] = msgspec.field(name="problems", default_factory=dict)
    stopped_after: str = ""
    unknown_counts: dict[str, list[tuple[UnknownInput, int]]] = {}


def read_changes(path: str, database: sqlite3.Connection, tables: set[str], cursor: Cursor) -> ReadResult:
    state = msgspec.msgpack.decode(cursor.state, type=ScanState) if cursor.state else ScanState()
    now = time.time() * 1000
    stopped_after, state.stopped_after = state.stopped_after, ""
    records: list[Record] = []
    byte_count = 0
    summary_sql = " UNION ALL ".join(UPDATE_SUMMARY_SQL.format(table) for table in CONTENT_TABLES if table in tables)
    rows = _load_session_rows(database, tables)
    # Earlier batches' sessions come last, so that only the final batch checks them again.
    for session_id in sorted(rows, key=lambda session_id: (session_id <= stopped_after, session_id)):
        values, session_tables = rows[session_id]
        updates = database.execute(summary_sql, {"id": values["id"]}).fetchall()
        checksum = zlib.crc32(repr((values, updates)).encode())
        if state.checksums.get(session_id) == checksum:
            continue
        try:
            row = msgspec.convert(values, SessionRow)
        except msgspec.ValidationError as error:
            state.error_messages[session_id] = [f"session {session_id}: {error}"]
            continue
        reader = SessionReader(get_last_written_path(path), database, row, session_tables)
        reader.read()
        records += (record for record in reader.records if type(record) is not UnknownInput)
        unknown_counts = Counter(record for record in reader.records if type(record) is UnknownInput)
        state.unknown_counts[session_id] = list(unknown_counts.items())
        state.error_messages[session_id] = reader.error_messages
        is_recent = any(abs(now - latest) < RECENT_MS for latest, *_ in updates)
        state.checksums[session_id] = 0 if is_recent else checksum
        if session_id > stopped_after:  # or a large, busy session would end every batch
            byte_count += reader.byte_count
        if byte_count >= BATCH_BYTES:
            state.stopped_after = session_id
            break
    has_more = bool(state.stopped_after)
    state.error_messages = {key: reasons for key, reasons in state.error_messages.items() if reasons and key in rows}
    records += [ParseError(0, reason) for reasons in state.error_messages.values() for reason in reasons]
    # Each read replaces the file's counts, so those of unchanged sessions are repeated.
    state.unknown_counts = {key: counts for key, counts in state.unknown_counts.items() if counts and key in rows}
    records += (unknown for counts in state.unknown_counts.values() for unknown, count in counts for _ in range(count))
    offset = (cursor.offset if stopped_after else 0) + byte_count if has_more else Path(path).stat().st_size
    return ReadResult(records, Cursor(offset, state=msgspec.msgpack.encode(state)), has_more=has_more)


def _load_session_rows(database: sqlite3.Connection, tables: set[str]) -> dict[str, tuple[dict[str, Any], set[str]]]:
    """Return each session's columns by id, with the session tables that have it. `session_v2` takes priority."""
    sessions: dict[str, tuple[dict[str, Any], set[str]]] = {}
    for table in sorted(tables & {"session", "session_v2"}):
        rows = database.execute(f"SELECT * FROM {table}")
        columns = [column[0] for column in rows.description]
        for row in rows:
            new_values = dict(zip(columns, row, strict=True))
            values, session_tables = sessions.setdefault(str(new_values["id"]), ({}, set()))
            values |= new_values
            session_tables.add(table)
    return sessions

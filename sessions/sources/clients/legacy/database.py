"""Reading `htmlgraph.db`, which the tool's hooks wrote."""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from sessions.sources.clients.legacy.schema import Row
from sessions.sources.formats import json_repair
from sessions.sources.formats.sqlite import WAL_SUFFIX, open_snapshot

DATABASE_FILENAME = "htmlgraph.db"
DATABASE_FILENAMES = (DATABASE_FILENAME, DATABASE_FILENAME + WAL_SUFFIX)


class LegacyDatabase:
    """Opens the file at the first query. A missing file, table or column gives no rows."""

    def __init__(self, path: Path) -> None:
        self._path, self._exit_stack = path, ExitStack()

    def close(self) -> None:
        self._exit_stack.close()

    def find_changed_sessions(self, saved_state: bytes) -> tuple[list[str], bytes]:
        """Return the ids of the sessions whose rows changed since `saved_state`, and the new state."""
        previous = msgspec.msgpack.decode(saved_state) if saved_state else {}
        checksums: dict[str, int] = defaultdict(int)
        for table in ("sessions", "agent_events"):
            for row in self._select_rows(table):
                if session_id := row.get("session_id"):
                    checksums[session_id] = zlib.crc32(msgspec.msgpack.encode(row), checksums[session_id])
        changed_ids = [session_id for session_id, checksum in checksums.items() if checksum != previous.get(session_id)]
        return changed_ids, msgspec.msgpack.encode(checksums)

    def select_session(self, session_id: str) -> tuple[Row, list[Row]]:
        """Return the session's row and its event rows. A corrupt database is reported when it is imported itself."""
        try:
            rows = list(self._select_rows("sessions", session_id=session_id))
            return rows[0] if rows else {}, list(self._select_rows("agent_events", session_id=session_id))
        except sqlite3.Error:
            return {}, []

    def find_delegating_session(self, event_id: str) -> str:
        """Return the session id of the event `event_id` if it is a delegation, or else an empty string."""
        with suppress(sqlite3.Error):
            for row in list(self._select_rows("agent_events", event_id=event_id, event_type="task_delegation")):
                return row.get("session_id", "")
        return ""

    def select_work_items(self) -> list[Row]:
        return list(self._select_rows("features"))

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        return self._exit_stack.enter_context(open_snapshot(str(self._path)))

    def _select_rows(self, table: str, **filters: str) -> Iterator[Row]:
        if not self._path.is_file():
            return
        columns = [name for _, name, *_ in self._connection.execute(f"PRAGMA table_info({table})")]
        if not columns or filters.keys() - columns:
            return
        condition = "".join(f" AND {name} = :{name}" for name in filters)
        for row in self._connection.execute(f"SELECT * FROM {table} WHERE 1{condition} ORDER BY rowid", filters):
            yield {name: str(value) for name, value in zip(columns, row, strict=False) if value is not None}


def decode_json_column(row: Row, column: str) -> dict[str, Any]:
    """Return the JSON object in `column`, or an empty one if it is missing or invalid."""
    try:
        return json_repair.decode_json(row.get(column, "{}"), dict[str, Any])
    except ValueError, RecursionError:
        return {}

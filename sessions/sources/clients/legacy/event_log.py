"""The lines of `events/*.jsonl`."""

from pathlib import Path

import msgspec

from sessions.core.records import ParseError, Record
from sessions.sources.base import Cursor
from sessions.sources.clients.legacy.schema import LINE_FORMAT, LogEntry


class EntryCollector:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.entries: list[LogEntry] = []

    def parse_line(self, line: LogEntry) -> None:
        if line.tool or line.commit_hash:
            self.entries.append(line)

    def finish(self) -> bytes:
        return b""


def is_entry(line: bytes) -> bool:
    """Another client's line may contain the same keys, but not at the top level."""
    try:
        entry = LINE_FORMAT.decode(line.decode("utf-8-sig", "replace"))
    except msgspec.DecodeError, RecursionError:
        return False
    return bool(entry.event_id and entry.tool)


def read_event_log(file: Path) -> tuple[list[LogEntry], list[ParseError]]:
    collector, cursor, has_more = EntryCollector(), Cursor(), True
    while has_more:
        result = LINE_FORMAT.read(str(file), cursor, lambda _: collector)
        cursor, has_more = result.cursor, result.has_more
    return collector.entries, [record for record in collector.records if isinstance(record, ParseError)]

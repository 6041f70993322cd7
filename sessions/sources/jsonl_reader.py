"""The base class of readers that parse a JSON Lines transcript incrementally."""

from abc import ABC, abstractmethod
from functools import partial

import msgspec

from sessions.sources.base import Cursor, ReadResult
from sessions.sources.builder import BuilderState, RecordBuilder
from sessions.sources.formats.jsonl import LineFormat


class JsonlReader[Line, ReaderState: BuilderState](ABC):
    """Parses one batch of lines. `state` is saved in the cursor, so its encoded field names must never change."""

    LINE_FORMAT: LineFormat[Line]
    STATE_TYPE: type[ReaderState]

    def __init__(self, path: str, saved_state: bytes) -> None:
        self.state = msgspec.msgpack.decode(saved_state, type=self.STATE_TYPE) if saved_state else self.STATE_TYPE()
        self.builder = RecordBuilder(path, self.state)
        self.records = self.builder.records

    @classmethod
    def read(cls, path: str, cursor: Cursor) -> ReadResult:
        return cls.LINE_FORMAT.read(path, cursor, partial(cls, path))

    @abstractmethod
    def parse_line(self, line: Line) -> None:
        """Add the records of `line`. A ValueError is reported as that line's parse error."""

    @abstractmethod
    def add_final_records(self) -> None:
        """Add the records that summarize the batch, such as the time of the last write."""

    def finish(self) -> bytes:
        self.add_final_records()
        return msgspec.msgpack.encode(self.state)

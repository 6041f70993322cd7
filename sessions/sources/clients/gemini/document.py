"""The older format: one JSON object, which the client rewrites at every change."""

from pathlib import Path

from sessions.core.records import ParseError
from sessions.sources.base import Cursor, ReadResult
from sessions.sources.clients.gemini.reader import ChatReader
from sessions.sources.clients.gemini.schema import Line
from sessions.sources.formats import json_repair
from sessions.sources.formats.jsonl import MAX_LINE_BYTES


def read_document(path: str) -> ReadResult:
    """Read the whole file. Messages have ids, so reading it again creates no duplicates."""
    reader = ChatReader(path, b"")
    try:
        reader.parse_line(_decode_document(Path(path)))
    except (ValueError, RecursionError) as error:
        reader.records.append(ParseError(0, f"the session cannot be read: {error}"))
    reader.finish()
    return ReadResult(reader.records, Cursor())


def _decode_document(file: Path) -> Line:
    if file.stat().st_size > MAX_LINE_BYTES:
        raise ValueError(f"the file is larger than {MAX_LINE_BYTES // 2**20} MB")
    return json_repair.decode_json(file.read_bytes(), Line, strict=False)

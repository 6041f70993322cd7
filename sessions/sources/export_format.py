"""The `.htmlgraph/` directory that `htmlgraph export` writes in a repository. docs/git-history.md describes it."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from sessions.sources.push_format import PushedCall, PushedEvent, PushedNote, PushedSession, ShortText, Time

DIRECTORY_NAME = ".htmlgraph"
SESSION_FILES, NAMESPACE_FILES = "sessions/*.ndjson", "namespaces/*.json"
FORMAT: Literal[1] = 1
MAX_FILE_BYTES = 512 * 2**20

Uuid = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]


class ExportedFeature(Struct):
    id: ShortText
    title: ShortText  # given by hand
    status: Literal["todo", "in-progress", "blocked", "done"]
    changed_at: Time


class ExportedNamespace(Struct):
    htmlgraph: Literal[1]
    namespace: Uuid
    label: Annotated[str, Meta(pattern=r"^[a-z0-9._-]{1,30}\Z")]
    project: ShortText
    features: list[ExportedFeature]
    notes: list[PushedNote]


class SessionHeader(Struct):
    htmlgraph: Literal[1]
    namespace: Uuid
    session: PushedSession


class Line(Struct, omit_defaults=True):
    event: PushedEvent | None = None
    call: PushedCall | None = None


def find_export_directory(path: Path) -> Path | None:
    """Return `path` or its `.htmlgraph/` subdirectory, whichever is an export."""
    return next(
        (directory for directory in (path, path / DIRECTORY_NAME) if any(directory.glob(NAMESPACE_FILES))), None
    )


def encode_session_lines(namespace: str, parts: list[PushedSession]) -> Iterable[bytes]:
    withdrawn = sorted(key for part in parts for key in part.withdrawn)
    header_session = msgspec.structs.replace(parts[0], revision=0, events=[], calls=[], withdrawn=withdrawn)
    yield msgspec.json.encode(SessionHeader(FORMAT, namespace, header_session))
    yield from (msgspec.json.encode(Line(event=event)) for part in parts for event in part.events)
    calls = sorted((call for part in parts for call in part.calls), key=lambda call: (call.position, call.key))
    yield from (msgspec.json.encode(Line(call=call)) for call in calls)


def read_session(file: Path) -> SessionHeader:
    """Raises ValueError, with the number of the line, unless the whole file can be read."""
    header = None
    for line_number, data in enumerate(_read_bytes(file).splitlines(), 1):
        try:
            if data.strip() and header is None:
                header = msgspec.json.decode(data, type=SessionHeader)
            elif data.strip() and header:
                line = msgspec.json.decode(data, type=Line)
                header.session.events += filter(None, [line.event])
                header.session.calls += filter(None, [line.call])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ValueError(f"line {line_number}: {_describe_error(data, error)}") from None
    if header is None:
        raise ValueError("it is empty")
    return header


def read_header(file: Path) -> SessionHeader | None:
    """Return the first line of a session's file, or None if it is missing or unreadable."""
    if file.is_symlink() or not file.is_file():
        return None
    with file.open("rb") as lines, suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(lines.readline(MAX_FILE_BYTES).removeprefix(codecs.BOM_UTF8), type=SessionHeader)
    return None


def read_namespace(file: Path) -> ExportedNamespace:
    try:
        return msgspec.json.decode(data := _read_bytes(file), type=ExportedNamespace)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(_describe_error(data, error)) from None


def _read_bytes(file: Path) -> bytes:
    if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is not a plain file of up to {MAX_FILE_BYTES // 2**20} MB")
    return file.read_bytes().removeprefix(codecs.BOM_UTF8)


def _describe_error(data: bytes, error: Exception) -> str:
    if data.startswith(b"<<<<<<<") or b"\n<<<<<<<" in data:
        return "it has an unresolved merge conflict"
    return "a later HtmlGraph wrote it" if "$.htmlgraph" in str(error) else str(error)

"""The search paths, and the progress and errors of imports."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec
from django.db.models import Count, Q
from msgspec import Struct, field

from sessions.core.compression import decompress_bytes
from sessions.core.field_types import Identifier
from sessions.models import Installation, Session, SessionDetail, SkippedLine, SourceFile
from sessions.sources.base import Cursor
from sessions.sources.discovery import SearchPath, list_default_paths
from sessions.sources.formats.jsonl import INCOMPLETE_LINE_MESSAGE
from sessions.sources.registry import SOURCES

PROGRESS_EXPIRY_MS = 30_000  # a killed importer leaves its progress behind


class SkippedLineReport(Struct):
    path: str
    line: int
    reason: str

    @classmethod
    def from_os_error(cls, error: OSError) -> SkippedLineReport:
        return cls(str(error.filename), 0, str(error.strerror))

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}" if self.line else f"{self.path}: {self.reason}"


class UnknownInputCount(Struct):
    client: Identifier
    version: str  # empty if the transcripts state none
    kind: Identifier
    name: str
    count: int


class SearchedPath(NamedTuple):
    client: str
    path: str
    exists: bool
    search_path: SearchPath


class SessionCounts(Struct):
    session_count: int = field(name="sessions")
    missing_parent_count: int = field(name="missing_parents")


def list_searched_paths() -> list[SearchedPath]:
    return [
        SearchedPath(SOURCES[search_path.harness].LABEL, search_path.path, Path(search_path.path).exists(), search_path)
        for search_path in list_default_paths()
    ]


def get_import_progress(now: int) -> float | None:
    """Return the completed fraction of the running import, or None if there is none."""
    done, total, reported_at = Installation.objects.values_list(
        "import_done", "import_total", "import_reported_at"
    ).get()
    return done / total if total and now - reported_at < PROGRESS_EXPIRY_MS else None


def list_skipped_lines() -> list[SkippedLineReport]:
    rows = SkippedLine.objects.order_by("file_id", "line").values_list("file__path", "line", "reason")
    reports = [SkippedLineReport(os.fsdecode(bytes(path)), line, reason) for path, line, reason in rows]
    moved_paths = _find_moved_paths({entry.path for entry in reports})
    return [entry for entry in reports if entry.path not in moved_paths]


def count_unknown_inputs() -> list[UnknownInputCount]:
    """Only the current readers count: an earlier one's unknown types may be known by now."""
    counts_by_file = {}
    for path, harness, version, stored in SourceFile.objects.values_list("path", "harness", "reader_version", "cursor"):
        is_current = stored and harness in SOURCES and version == SOURCES[harness].VERSION
        if is_current and (counts := msgspec.msgpack.decode(decompress_bytes(stored), type=Cursor).unknown_counts):
            counts_by_file[os.fsdecode(bytes(path))] = harness, counts
    totals: Counter[tuple[str, str, str, str]] = Counter()
    for file_path in counts_by_file.keys() - _find_moved_paths(counts_by_file):
        harness, counts = counts_by_file[file_path]
        totals.update({(harness, unknown.version, unknown.kind, unknown.name): count for unknown, count in counts})
    return [UnknownInputCount(*key, count) for key, count in sorted(totals.items())]


def _find_moved_paths(paths: Collection[str]) -> set[str]:
    """Return those of `paths` that are gone, and were read again at another of `paths`, possibly compressed."""
    names = {path: Path(path).name.removesuffix(".zst") for path in paths}
    missing_paths = {path for path in paths if not os.access(path, os.F_OK)}
    existing_names = {names[path] for path in names.keys() - missing_paths}
    return {path for path in missing_paths if names[path] in existing_names}


def list_imported_paths() -> list[str]:
    return [os.fsdecode(bytes(path)) for path in SourceFile.objects.values_list("path", flat=True)]


def count_sessions() -> dict[Identifier, SessionCounts]:
    counts = (
        Session.objects.filter(is_superseded=False)
        .values("harness")
        .annotate(
            sessions=Count("pk", filter=Q(placeholder=False)),
            missing=Count("pk", filter=Q(placeholder=True, cause_key=None)),
        )
    )
    return {row["harness"]: SessionCounts(row["sessions"], row["missing"]) for row in counts.order_by("harness")}


def count_unpriced_calls() -> Counter[str]:
    unpriced: Counter[str] = Counter()
    for usage in SessionDetail.objects.filter(session__cost_complete=False).values_list("usage", flat=True):
        for entry in usage:
            unpriced[f"{entry['model']}:{entry['tier']}".removesuffix(":")] += entry["unpriced"]
    return +unpriced


def count_skipped_lines() -> int:
    """An unfinished last line is not counted, since a running client usually has one."""
    return SkippedLine.objects.exclude(reason__startswith=INCOMPLETE_LINE_MESSAGE).count()

"""Removing spool files that have been imported, since they hold text that a deletion must not leave behind."""

import os
import time
from pathlib import Path

from htmlgraph._shared.spool import SECONDS_PER_FILE
from sessions.models import SkippedLine, SourceFile
from sessions.sources import spool
from sessions.sources.discovery import DiscoveredFile, SearchPath, discover_files, list_default_paths


def list_spool_paths() -> list[SearchPath]:
    return [path for path in list_default_paths() if path.harness == spool.HARNESS]


def relink_moved_files(files: list[DiscoveredFile]) -> None:
    """Keep the spool's cursors after the data directory has moved, so that no imported line is read again."""
    path_by_name = {Path(file.path).name: os.fsencode(file.path) for file in files if file.harness == spool.HARNESS}
    if not path_by_name:
        return
    stored = {
        bytes(path): pk for path, pk in SourceFile.objects.filter(harness=spool.HARNESS).values_list("path", "pk")
    }
    for old_path, pk in list(stored.items()):
        new_path = path_by_name.get(Path(os.fsdecode(old_path)).name)
        if new_path and new_path not in stored:
            stored[new_path] = pk
            SourceFile.objects.filter(pk=pk).update(path=new_path)


def delete_imported_files(files: list[DiscoveredFile]) -> None:
    """Only from this data directory's own spool. One with an unreadable line stays, as the only copy of that line."""
    unwritten_since = (time.time() - 2 * SECONDS_PER_FILE) * 1e9
    if not any(file.harness == spool.HARNESS and file.modified_ns < unwritten_since for file in files):
        return
    imported = SourceFile.objects.filter(harness=spool.HARNESS).exclude(pk__in=SkippedLine.objects.values("file_id"))
    signatures = {
        bytes(path): (pk, signature) for pk, path, signature in imported.values_list("pk", "path", "signature")
    }
    for file in discover_files(list_spool_paths()):
        pk, signature = signatures.get(os.fsencode(file.path), (0, ""))
        if file.modified_ns < unwritten_since and signature == file.signature:
            Path(file.path).unlink(missing_ok=True)
            SourceFile.objects.filter(pk=pk).delete()

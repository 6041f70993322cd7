"""Tombstones for files that held only deleted sessions, so that neither their paths nor their cursors are stored."""

import os
from collections.abc import Collection, Iterable
from hashlib import sha256
from pathlib import PurePath

from sessions.core import metadata
from sessions.models import DeletedFile, SkippedLine, SourceFile, StoredMetadata
from sessions.models.imports import GIT_EXPORT_OWNER
from sessions.sources import spool
from sessions.sources.discovery import DiscoveredFile
from sessions.store.db import sql
from sessions.store.db.session_tables import KEYED_TABLES

MIN_ID_LENGTH = 7  # a shorter id could be in a path by chance


def hash_path(path: str | bytes) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:32]


def load_tombstones(paths: Iterable[str]) -> dict[str, DeletedFile]:
    """Return the tombstones of `paths`, by path."""
    path_by_digest = {hash_path(path): path for path in paths} if DeletedFile.objects.exists() else {}
    return {path_by_digest[digest]: row for digest, row in DeletedFile.objects.in_bulk(path_by_digest).items()}


def exclude_deleted(files: Collection[DiscoveredFile]) -> list[DiscoveredFile]:
    """Return those of `files` that may hold something to import."""
    tombstones = load_tombstones(file.path for file in files)
    return [
        file
        for file in files
        if not (tombstone := tombstones.get(file.path))
        or not (tombstone.is_permanent or tombstone.signature == file.signature)
    ]


def is_named_after(path: str, native_ids: Collection[str]) -> bool:
    """Whether one of `native_ids` is a directory in `path`, or ends its file's name."""
    *directories, name = PurePath(path).parts
    stem = name.partition(".")[0]
    candidates = (*directories, *(stem[start:] for start in range(len(stem))))
    return any(len(candidate) >= MIN_ID_LENGTH and candidate in native_ids for candidate in candidates)


def save_tombstone(path: str, signature: str, *, is_permanent: bool) -> None:
    stored = SourceFile.objects.filter(path=os.fsencode(path))
    SkippedLine.objects.filter(file__in=stored).delete()
    stored.delete()
    DeletedFile.objects.update_or_create(
        digest=hash_path(path), defaults={"signature": signature, "is_permanent": is_permanent}
    )


def find_generations(deleted_uids: Collection[str] = ()) -> tuple[set[int], set[int]]:
    """Return the parse generations with data in the sessions of `deleted_uids`, and those with data in others."""
    pairs = [
        (uid, field.parse_generation)
        for uid, stored in StoredMetadata.objects.values_list("uid", "data").iterator()
        for field in metadata.decode_metadata(stored).values()
    ]
    for table in KEYED_TABLES:
        pairs += sql.execute(
            f"SELECT uid, parse_generation FROM (SELECT DISTINCT session_id, parse_generation FROM {table}) r"
            " JOIN htmlgraph_session s ON s.id = r.session_id"
        )
    return (
        {parse_generation for uid, parse_generation in pairs if uid in deleted_uids},
        {parse_generation for uid, parse_generation in pairs if uid not in deleted_uids},
    )


def list_transcript_files() -> list[SourceFile]:
    """Spool files and git exports are left out: their names reveal nothing, and other code tracks them."""
    return list(SourceFile.objects.exclude(harness__in=(spool.HARNESS, GIT_EXPORT_OWNER)).defer("cursor"))


def tombstone_files(native_ids_by_uid: dict[str, str], *, is_permanent: bool) -> None:
    """Replace the files that hold only these sessions with tombstones."""
    deleted_generations, other_generations = find_generations(native_ids_by_uid)
    native_ids = set(native_ids_by_uid.values())
    for file in list_transcript_files():
        path = os.fsdecode(bytes(file.path))
        # A file with another name, such as a client's database, may get other sessions later.
        is_own_file = is_named_after(path, native_ids)
        if (
            is_own_file or file.parse_generation in deleted_generations
        ) and file.parse_generation not in other_generations:
            save_tombstone(path, file.signature, is_permanent=is_permanent and is_own_file)

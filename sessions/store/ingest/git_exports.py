"""Importing what teammates exported into a repository. An export is written like a push."""

import os
from collections import defaultdict
from pathlib import Path

from django.db import transaction

from htmlgraph._shared import checkout
from sessions.core.ids import compute_session_uid
from sessions.core.text import truncate_line
from sessions.models import Feature, Installation, Namespace, SkippedLine, SourceFile
from sessions.models.imports import GIT_EXPORT_OWNER
from sessions.sources import export_format
from sessions.sources.export_format import ExportedNamespace
from sessions.sources.push_format import PushedSession, convert_pushed_note
from sessions.sources.registry import HARNESS_LABELS
from sessions.store.db import locks, sql
from sessions.store.ingest import pushes
from sessions.store.ingest.batch import RowBatch
from sessions.store.ingest.lifecycle import open_import

BYTES_PER_TRANSACTION = 8 * 2**20


def find_repository_export(directory: Path) -> Path | None:
    """Return the export directory of the repository that contains `directory`."""
    location = checkout.locate_checkout(str(directory))
    return export_format.find_export_directory(
        Path(location.worktree or location.repository) / export_format.DIRECTORY_NAME
    )


def import_export(directory: Path) -> list[str]:
    """Return the paths of the files that had changed."""
    senders: dict[str, ExportedNamespace] = {}
    changed = _find_changed_files(
        [*directory.glob(export_format.NAMESPACE_FILES), *directory.glob(export_format.SESSION_FILES)]
    )
    errors: dict[Path, str] = {}
    for file in directory.glob(export_format.NAMESPACE_FILES) if changed else ():
        try:
            sender = export_format.read_namespace(file)
        except (OSError, ValueError) as error:
            errors[file] = str(error)
        else:
            senders[sender.namespace] = sender
            if file in changed and _should_import(sender):
                _import_features(sender)
    sessions_by_namespace: dict[str, list[PushedSession]] = defaultdict(list)
    size = 0
    for file in (file for file in changed if file.match(export_format.SESSION_FILES)):
        try:
            exported = export_format.read_session(file)
            if exported.namespace not in senders or exported.session.ref.harness not in HARNESS_LABELS:
                raise ValueError("its namespace has no readable file, or its client is unknown")
        except (OSError, ValueError) as error:
            errors[file] = str(error)
            continue
        sessions_by_namespace[exported.namespace].append(exported.session)
        if (size := size + file.stat().st_size) > BYTES_PER_TRANSACTION:
            _import_sessions(sessions_by_namespace, senders)
            size = 0
    _import_sessions(sessions_by_namespace, senders)
    _save_file_states(changed, errors)
    return [str(file) for file in changed]


def _find_changed_files(files: list[Path]) -> dict[Path, str]:
    query = "SELECT path, signature FROM htmlgraph_sourcefile WHERE path IN ({})"
    stored = {bytes(path): signature for path, signature in sql.execute_in(query, map(os.fsencode, files))}
    signatures = {file: f"{(status := file.lstat()).st_size} {status.st_mtime_ns}" for file in sorted(files)}
    return {file: signature for file, signature in signatures.items() if stored.get(os.fsencode(file)) != signature}


def _should_import(sender: ExportedNamespace) -> bool:
    """Local transcripts and pushes take priority over an export of them."""
    pushed = Namespace.objects.filter(pk=sender.namespace).exclude(owner_key=GIT_EXPORT_OWNER)
    return not pushes.is_own_namespace(sender.namespace) and not pushed.exists()


def _import_sessions(
    sessions_by_namespace: dict[str, list[PushedSession]], senders: dict[str, ExportedNamespace]
) -> None:
    while sessions_by_namespace:
        uuid, sessions = sessions_by_namespace.popitem()
        sessions = _exclude_deleted(uuid, _exclude_outdated(uuid, sessions))
        if sessions and _should_import(senders[uuid]):
            pushes.import_push(
                uuid,
                senders[uuid].label,
                GIT_EXPORT_OWNER,
                sorted(sessions, key=lambda session: len(session.address or "")),
                locks.NO_TIMEOUT,
            )


def _exclude_outdated(uuid: str, sessions: list[PushedSession]) -> list[PushedSession]:
    """An earlier commit may be checked out after a later one."""
    by_uid = {compute_session_uid(uuid, session.ref): session for session in sessions}
    written_at = dict(sql.execute_in("SELECT uid, written_at FROM htmlgraph_session WHERE uid IN ({})", by_uid))
    return [session for uid, session in by_uid.items() if session.written_at >= written_at.get(uid, 0)]


def _exclude_deleted(uuid: str, sessions: list[PushedSession]) -> list[PushedSession]:
    """A run that was deleted here stays so, whoever exported it."""
    names = [Installation.objects.get().namespace.hex, *Namespace.objects.values_list("pk", flat=True)]
    refs = {
        compute_session_uid(name, session.ref): session.ref
        for name in names
        for session in sessions
        if not session.ref.id_scope
    }
    tombstones = sql.execute_in("SELECT uid FROM htmlgraph_deletedsession WHERE uid IN ({})", refs)
    # The writer applies this namespace's own tombstones, which may let later activity through.
    deleted_refs = {refs[uid] for (uid,) in tombstones if uid != compute_session_uid(uuid, refs[uid])}
    return [session for session in sessions if session.ref not in deleted_refs]


def _import_features(sender: ExportedNamespace) -> None:
    batch = RowBatch(sender.namespace)
    batch.add_records([convert_pushed_note(note, None, sender.project) for note in sender.notes])
    with open_import() as context, transaction.atomic():
        context.write_batches([batch])
        for feature in (feature for feature in sender.features if feature.changed_at):
            Feature.objects.get_or_create(key=(key := truncate_line(feature.id)))
            older = Feature.objects.filter(key=key, changed_at__lt=feature.changed_at)
            older.update(
                custom_title=truncate_line(feature.title, 200), status=feature.status, changed_at=feature.changed_at
            )


@transaction.atomic
def _save_file_states(changed: dict[Path, str], errors: dict[Path, str]) -> None:
    for file, signature in changed.items():
        # A file with an error is retried, since the cause may be in another file.
        details = {"harness": GIT_EXPORT_OWNER, "signature": "" if file in errors else signature, "cursor": b""}
        stored, _ = SourceFile.objects.update_or_create(path=os.fsencode(file), defaults=details)
        SkippedLine.objects.filter(file=stored).delete()
        if file in errors:
            SkippedLine.objects.create(file=stored, line=0, reason=truncate_line(errors[file], 200))

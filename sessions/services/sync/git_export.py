"""Writing a project's history into its repository."""

import getpass
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
from django.db.models import Q, QuerySet
from django.db.models.functions import Length

from htmlgraph._shared.checkout import locate_checkout
from htmlgraph._shared.paths import canonicalize_path
from sessions.core.ids import compute_session_uid, slugify_label
from sessions.models import DeletedSession, Feature, Note, Session
from sessions.models.projects import load_exclusion_rules
from sessions.queries import namespaces, sync_changes
from sessions.queries.projects import list_repository_checkouts
from sessions.queries.scope.base import Scope
from sessions.sources import export_format
from sessions.sources.export_format import ExportedFeature, ExportedNamespace
from sessions.store.derive.trees import IN_PROCESS_RELATIONS


class ExportWriteError(Exception):
    pass


def export_project(scope: Scope, directory: Path, project: str, repositories: list[str], label: str) -> tuple[int, int]:
    """Return the counts of sessions and of changed files. Other users' files are not modified."""
    location = locate_checkout(repositories[0])
    if load_exclusion_rules().matches([location.project, location.remote], [location.repository]):
        raise ExportWriteError("the project is in exclude_projects.")
    selected = select_sessions(scope, repositories)
    clone_paths = {checkout.repository for checkout in list_repository_checkouts(repositories)}
    files = {file.stem: file for file in directory.glob(export_format.SESSION_FILES)}
    own_uuids = namespaces.list_own_uuids()
    sessions_by_namespace = namespaces.partition_by_namespace(selected, dict.fromkeys(own_uuids, files))
    session_count = changed_count = 0
    for namespace, sessions in sessions_by_namespace.items():
        for ref, group in groupby(
            sync_changes.iter_changed_parts(scope, namespace, sessions, {}), key=lambda part: part.ref
        ):
            parts, uid = list(group), compute_session_uid(namespace, ref)
            parts[0].project = scope.redact_line(project)  # the stored name depends on this machine's other projects
            file = files.pop(uid, directory / export_format.SESSION_FILES.replace("*", uid))
            # The database that this one was copied from may have exported a later state.
            stored = export_format.read_header(file) if namespace != own_uuids[-1] else None
            if not stored or stored.session.written_at <= parts[0].written_at:
                changed_count += _write_if_changed(file, export_format.encode_session_lines(namespace, parts))
            session_count += 1
        namespace_file = directory / export_format.NAMESPACE_FILES.replace("*", namespace)
        if namespace == own_uuids[-1] or (sessions.exists() and not namespace_file.exists()):
            notes = _list_sessionless_notes(selected, project, {*repositories, *clone_paths})
            changed_count += _write_namespace(scope, namespace_file, selected, notes, project, label)
    return session_count, changed_count + _delete_withdrawn_files(scope, files.values(), own_uuids)


def _write_namespace(
    scope: Scope, file: Path, sessions: QuerySet[Session], notes: QuerySet[Note], project: str, label: str
) -> bool:
    label = slugify_label(label or (export_format.read_namespace(file).label if file.exists() else getpass.getuser()))
    stored: Any = Feature.objects.filter(key__in=sessions.values("feature")).order_by("key")
    features = [
        ExportedFeature(scope.redact_line(key), scope.redact_line(title), *rest)
        for key, title, *rest in stored.values_list("key", "custom_title", "status", "changed_at")
    ]
    namespace = ExportedNamespace(
        export_format.FORMAT,
        file.stem,
        label,
        scope.redact_line(project),
        features,
        sync_changes.convert_notes(scope, notes),
    )
    return _write_if_changed(file, [msgspec.json.format(msgspec.json.encode(namespace))])


def _list_sessionless_notes(sessions: QuerySet[Session], project: str, repositories: set[str]) -> QuerySet[Note]:
    """Return the notes on no session that belong to these repositories, or to the features of `sessions`."""
    notes, canonical_paths = Note.objects.filter(session_uid=""), set(map(canonicalize_path, repositories))
    recorded_paths = notes.exclude(repository="").values_list("repository", flat=True).distinct()
    member_keys = Feature.objects.filter(canonical_key__in=sessions.values("feature")).values("key")
    return notes.filter(
        Q(repository__in=[path for path in recorded_paths if canonicalize_path(path) in canonical_paths])
        | Q(repository="", project=project)
        | Q(project="", feature__in=sessions.values("feature"))
        | Q(project="", feature__in=member_keys)
    )


def _delete_withdrawn_files(scope: Scope, files: Iterable[Path], own_uuids: list[str]) -> int:
    """Delete those of `files` that hold an own session which has been deleted or excluded since."""
    withdrawn_uids = set(DeletedSession.objects.values_list("uid", flat=True))
    if scope.exclusion_filter:
        withdrawn_uids.update(Session.objects.filter(scope.exclusion_filter).values_list("uid", flat=True))
    deleted_count = 0
    for file in files if withdrawn_uids else ():
        header = export_format.read_header(file)
        is_own = header and header.namespace in own_uuids
        if header and is_own and compute_session_uid(own_uuids[0], header.session.ref) in withdrawn_uids:
            file.unlink()
            deleted_count += 1
    return deleted_count


def select_sessions(scope: Scope, repositories: list[str]) -> QuerySet[Session]:
    """Return the own sessions of these repositories and their clones. A subagent is selected with its parent."""
    checkout_ids = {checkout.pk for checkout in list_repository_checkouts(repositories)}
    own = scope.get_sessions().filter(namespace="")
    tree_sessions = own.filter(root_id__in=own.filter(checkout_id__in=checkout_ids).values("root_id"))
    rows = tree_sessions.values_list("pk", "parent_id", "relation", "placeholder", "cause_key", "checkout_id")
    selected: set[int] = set()
    missing: set[int] = set()
    for pk, parent_id, relation, placeholder, cause_key, checkout_id in rows.order_by(Length("path")):
        if placeholder and not cause_key:  # a delegation's placeholder is selected like any subagent
            missing.add(pk)
        elif (
            parent_id in selected
            if relation in IN_PROCESS_RELATIONS and parent_id not in missing
            else checkout_id in checkout_ids
        ):
            selected |= {pk} | ({parent_id} & missing)
    return own.filter(pk__in=selected)


def _write_if_changed(file: Path, lines: Iterable[bytes]) -> bool:
    if any(path.is_symlink() for path in (file, *file.parents[:2])):  # a clone can contain symlinks to any path
        raise ExportWriteError(f"{file} is behind a symbolic link.")
    data = b"".join(line + b"\n" for line in lines)
    if file.exists() and file.read_bytes().replace(b"\r\n", b"\n") == data:
        return False
    file.parent.mkdir(parents=True, exist_ok=True)
    partial_file = file.with_suffix(".part")
    partial_file.unlink(missing_ok=True)
    partial_file.write_bytes(data)
    partial_file.replace(file)
    return True

"""Assigning sessions to checkouts, and checkouts to projects."""

from hashlib import blake2b
from typing import NamedTuple

import msgspec

from htmlgraph._shared.checkout import derive_project_name
from htmlgraph._shared.paths import canonicalize_path, resolve_symlinks
from sessions.core import projects
from sessions.core.records import SessionMetadata
from sessions.core.text import truncate_line
from sessions.models import Checkout, Session
from sessions.store.db import sql
from sessions.store.derive.loader import LoadedSession


class RecordedCheckout(NamedTuple):
    name: str
    cwd: str
    repository: str
    worktree: str
    remote: str

    def compute_digest(self) -> int:
        return int.from_bytes(blake2b(msgspec.json.encode(self), digest_size=8).digest(), signed=True)

    def list_directories(self) -> list[str]:
        recorded = set(filter(None, (self.cwd, self.repository, self.worktree)))
        return sorted(recorded | set(map(resolve_symlinks, recorded)))


def extract_checkout(metadata: SessionMetadata) -> RecordedCheckout:
    remote_of, remote = metadata.remote or ("", "")
    values = (metadata.cwd, metadata.repository, metadata.worktree, remote if remote_of == metadata.repository else "")
    return RecordedCheckout(truncate_line(metadata.project), *(truncate_line(value, 4096) for value in values))


def assign_checkouts(sessions: dict[int, LoadedSession]) -> set[int]:
    """Return the ids of the sessions whose own project changed, which may include others than `sessions`."""
    recorded = {pk: extract_checkout(session.metadata) for pk, session in sessions.items()}
    digests = {checkout: checkout.compute_digest() for checkout in set(recorded.values()) if checkout.name}
    stored = dict(sql.execute_in("SELECT id, checkout_id FROM htmlgraph_session WHERE id IN ({})", sessions))
    changes = {pk: digests.get(recorded[pk]) for pk in stored if digests.get(recorded[pk]) != stored[pk]}
    if not changes:
        return set()
    existing = Checkout.objects.only("project").in_bulk(digests.values())
    created = Checkout.objects.bulk_create(
        _build_checkout(checkout, digest) for checkout, digest in digests.items() if digest not in existing
    )
    rows = [(digest, existing[digest].project if digest in existing else "", pk) for pk, digest in changes.items()]
    sql.update_rows(Session, ("checkout_id", "own_project"), rows)
    may_rename = created or any(stored[pk] is not None for pk in changes)
    return changes.keys() | (refresh_project_names() if may_rename else set())


def refresh_project_names() -> set[int]:
    """Delete unused checkouts and name the others' projects. Return the ids of the sessions that this renames."""
    sql.execute(
        "DELETE FROM htmlgraph_checkout AS c WHERE NOT EXISTS"
        " (SELECT 1 FROM htmlgraph_session WHERE checkout_id = c.digest)"
    )
    groups = projects.group_by_identity(list(Checkout.objects.defer("directories")))
    rows = [
        (name, checkout.pk)
        for identity, name in projects.choose_names(groups).items()
        for checkout in groups[identity]
        if checkout.project != name
    ]
    sql.update_rows(Checkout, ("project",), rows)
    rename = (
        "UPDATE htmlgraph_session SET own_project = (SELECT project FROM htmlgraph_checkout WHERE digest = checkout_id)"
        " WHERE checkout_id IN ({}) RETURNING id"
    )
    return {pk for (pk,) in sql.execute_in(rename, (digest for _, digest in rows))}


def _build_checkout(recorded: RecordedCheckout, digest: int) -> Checkout:
    # The path of a removed worktree identifies no repository, nor does one whose name came from an unrecorded remote.
    is_named_by_path = truncate_line(derive_project_name(recorded.repository)) == recorded.name
    is_identifying = recorded.repository != recorded.worktree and (is_named_by_path or recorded.remote)
    repository = canonicalize_path(recorded.repository) if is_identifying else ""
    return Checkout(
        digest=digest,
        name=recorded.name,
        repository=repository,
        remote=recorded.remote,
        directories=recorded.list_directories(),
        project="",
    )

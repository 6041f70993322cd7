"""The sessions that may have worked in a clone, and what they recorded."""

from pathlib import Path

from django.db.models import Q, QuerySet

from htmlgraph._shared.checkout import locate_checkout
from htmlgraph._shared.paths import canonicalize_path
from sessions.core import artifacts
from sessions.core.commit_matching import Recorded
from sessions.core.edit_matching import RecordedEdit
from sessions.models import Artifact, Checkout, Clone, Event, Session
from sessions.models.sessions import OWNER
from sessions.queries.scope.base import get_resolved_sessions


def find_clone_path(directory: str) -> str:
    """Return the main working tree of the repository that contains `directory`, or "" if there is none."""
    checkout = locate_checkout(directory)
    return str(Path(checkout.repository).resolve()) if checkout.exists_on_disk else ""


def list_clone_paths() -> set[str]:
    """Return the clones that the owner's own sessions, or a command, used. Another user's path is never opened."""
    own_checkouts = Session.objects.filter(namespace="", person=OWNER).values("checkout_id")
    recorded = Checkout.objects.filter(pk__in=own_checkouts).exclude(repository="").values_list("repository", flat=True)
    paths = {*recorded, *Clone.objects.values_list("path", flat=True)}
    return {find_clone_path(path) for path in paths if _is_present(Path(path, ".git"))} - {""}


def list_clone_names(clone_path: str) -> set[str]:
    clone = locate_checkout(clone_path)
    return {clone.project.casefold(), clone.remote.rpartition("/")[2].casefold()} - {""}


def get_candidate_sessions(clone_path: str) -> QuerySet[Session]:
    """Those with the clone's identity, and those with its name that have neither a remote nor a directory here."""
    identities = {canonicalize_path(clone_path), locate_checkout(clone_path).remote} - {""}
    names, checkouts = list_clone_names(clone_path), list(Checkout.objects.defer("directories"))
    projects = {checkout.project for checkout in checkouts if identities & {checkout.repository, checkout.remote}}
    named_ids = [
        checkout.pk
        for checkout in checkouts
        if checkout.name.casefold() in names
        and not (checkout.remote or (checkout.repository and _is_present(Path(checkout.repository))))
    ]
    # A subagent has its parent's project, whichever directory it worked in.
    named_roots = Session.objects.filter(checkout__in=named_ids).values("root_id")
    is_named = Q(checkout__in=named_ids) | Q(root_id__in=named_roots, relation__in=("subagent", "background"))
    return get_resolved_sessions().filter(Q(project__in=projects) | is_named)


def list_records(sessions: QuerySet[Session], clone_names: set[str]) -> list[Recorded]:
    """Return the commits of `sessions`, and the pull requests that they opened in a repository of `clone_names`."""
    rows = Artifact.objects.filter(Q(kind="commit") | Q(action=artifacts.OPENED), session__in=sessions.values("pk"))
    return [
        Recorded(*values)
        for url, *values in rows.order_by("at", "pk").values_list("url", *Recorded._fields)
        if not url or any(f"/{name}/" in url.casefold() for name in clone_names)
    ]


def list_edits(events: QuerySet[Event]) -> list[RecordedEdit]:
    """Return the oldest first."""
    edits = events.filter(kind="FileEdit", inherited=False, failed=False, ended_at__isnull=False, added__gt=0)
    return sorted(map(RecordedEdit._make, edits.values_list(*RecordedEdit._fields)), key=lambda edit: edit.at)


def _is_present(path: Path) -> bool:
    return path.is_absolute() and path.exists()

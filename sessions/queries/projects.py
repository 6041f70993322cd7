"""Finding a project by its name, directory or remote."""

import os
from collections import defaultdict

from htmlgraph._shared.checkout import locate_checkout
from htmlgraph._shared.paths import canonicalize_path, is_absolute_path, normalize_path, normalize_remote
from sessions.models import Checkout
from sessions.queries.scope.base import Scope
from sessions.queries.sessions.lookup import AmbiguousReferenceError


def find_project(scope: Scope, selector: str) -> str | None:
    """Return the name of the project that `selector` denotes, or None.

    `selector` is a project's name, a clone's directory name or path, or a remote. Raises AmbiguousReference if it
    denotes several projects.
    """
    if scope.is_shared or scope.is_filter_redacted(selector):
        return None
    # Only the owner may probe this machine's directories.
    keys = {normalize_remote(selector), normalize_path(selector)} | (
        set() if scope.redactor else _resolve_directory(selector)
    )
    matches: dict[str, set[str]] = defaultdict(set)
    for checkout in Checkout.objects.defer("directories"):
        # As a sibling directory's name, it is compared by the rules of the checkout's own file system.
        sibling_path = normalize_path(f"{checkout.repository.rpartition('/')[0]}/{selector}")
        is_named = selector in (checkout.project, checkout.name) or sibling_path == checkout.repository
        if is_named or (keys - {""}) & {checkout.remote, checkout.repository}:
            matches[checkout.project].add(checkout.remote or checkout.repository)
    visible = sorted(scope.get_sessions().filter(project__in=matches).values_list("project", flat=True).distinct())
    if len(visible) > 1:
        choices = (name if scope.redactor else f"{name} ({', '.join(sorted(matches[name]))})" for name in visible)
        listing = ", ".join(scope.redact_line(choice.removesuffix(" ()")) for choice in choices)
        raise AmbiguousReferenceError(f"“{selector}” could be several projects. Use one of: {listing}.")
    return next(iter(visible), None)


def resolve_project_filter(scope: Scope, selector: str) -> str:
    """Like `find_project`, but a project's exact name always wins, so that every option of a menu works."""
    if not selector or scope.get_sessions().filter(project=selector).exists():
        return selector
    return find_project(scope, selector) or selector


def list_repository_checkouts(directories: list[str]) -> list[Checkout]:
    """Return the checkouts of the repositories that are, or were, in `directories`, and of their clones."""
    keys = {key for directory in directories for key in _resolve_directory(directory)} - {""}
    checkouts = list(Checkout.objects.defer("directories"))
    projects = {checkout.project for checkout in checkouts if keys & {checkout.repository, checkout.remote}}
    return [checkout for checkout in checkouts if checkout.project in projects and checkout.repository]


def get_network_remotes() -> dict[str, str]:
    """By project name. A remote that is a local path is omitted."""
    remotes = Checkout.objects.exclude(remote="").values_list("project", "remote")
    return {project: remote for project, remote in remotes if not is_absolute_path(remote)}


def _resolve_directory(selector: str) -> set[str]:
    """Return the repository path and the remote of a selector that is a directory."""
    if not (is_absolute_path(selector) or selector.startswith(("~", "."))):
        return set()
    path = selector if is_absolute_path(selector) else os.path.abspath(os.path.expanduser(selector))  # noqa: PTH100, PTH111
    place = locate_checkout(path)
    return {canonicalize_path(place.repository), place.remote}

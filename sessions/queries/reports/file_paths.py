"""Resolving the spellings of a file's path to its project and its path in the repository."""

import posixpath
import re
from functools import cached_property
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple

from htmlgraph._shared.checkout import make_relative_path
from htmlgraph._shared.paths import is_absolute_path, normalize_path
from sessions.models import Checkout
from sessions.queries.scope.base import Scope

# Worktree managers put the worktrees of `app` in `app.worktrees/`, `app__worktrees/` or `app-worktrees/`.
SIBLING_WORKTREE = re.compile(r"(?P<repository>.*[^/])(?:\.|__|-)worktrees/[^/]+")


class ResolvedPath(NamedTuple):
    project: str
    path: str
    repository: str = ""  # set if an absolute path was resolved


def normalize_relative_path(path: str) -> str:
    r"""Return `./src\a.py` as `src/a.py`. An absolute path is returned unchanged."""
    return path if is_absolute_path(path) or not path else posixpath.normpath(path.replace("\\", "/"))


class PathResolver:
    """It knows only the projects that `scope` may see."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def resolve(self, path: str, default_project: str) -> ResolvedPath:
        """`default_project` is that of a relative path, and of an absolute one outside every known checkout."""
        if not is_absolute_path(path):
            return ResolvedPath(default_project, normalize_relative_path(path))
        for directory in map(str, PurePosixPath(normalize_path(path)).parents):  # the innermost checkout is first
            worktree = SIBLING_WORKTREE.fullmatch(directory)
            if checkout := self._checkouts.get(directory) or (worktree and self._checkouts.get(worktree["repository"])):
                return ResolvedPath(checkout.project, make_relative_path(path, directory), checkout.repository)
        return ResolvedPath(default_project, path)

    def resolve_stored(self, path: str) -> ResolvedPath:
        """Like `resolve`, but a project with no known path, such as a pushed one, matches a directory of its name."""
        return _match_directory_name(self.resolve(path, ""), self._projects_without_path)

    def resolve_query(self, path: str) -> ResolvedPath:
        """Like `resolve`, but `path` may be in a clone that no session used."""
        return _match_directory_name(self.resolve(path, ""), self._projects)

    @cached_property
    def _projects_without_path(self) -> set[str]:
        return self._projects - {checkout.project for checkout in self._checkouts.values()}

    @cached_property
    def _projects(self) -> set[str]:
        names = self._scope.get_sessions().values_list("project", flat=True).distinct()
        return set(filter(None, map(self._scope.redact_line, names)))

    @cached_property
    def _checkouts(self) -> dict[str, Checkout]:
        """Return the checkouts by the normalized path of each repository and worktree."""
        checkouts = list(Checkout.objects.filter(project__in=self._projects).order_by("pk"))
        roots = {}
        for checkout in checkouts:
            directories = set(map(normalize_path, checkout.directories))
            # One that is inside another is a working directory, not a root.
            for directory in directories:
                if not any(directory.startswith(f"{other}/") for other in directories):
                    roots[directory] = checkout
        return roots | {checkout.repository: checkout for checkout in checkouts if checkout.repository}


def _match_directory_name(file: ResolvedPath, projects: set[str]) -> ResolvedPath:
    if is_absolute_path(path := file.path):
        for directory in reversed(PureWindowsPath(path).parents):
            if directory.name in projects:
                return ResolvedPath(directory.name, make_relative_path(path, path[: len(str(directory))]))
    return file

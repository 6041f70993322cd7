"""Which repository and worktree a working directory belongs to."""

import os
import re
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from htmlgraph._shared.paths import canonicalize_path, normalize_path, normalize_remote

MANAGED_WORKTREE = re.compile(r"^(.+?)[/\\]\.(?:claude[/\\])?worktrees[/\\][^/\\]+")
CODEX_WORKTREE = re.compile(r"^.*[/\\]\.codex[/\\]worktrees[/\\][^/\\]+[/\\][^/\\]+")
REMOTE_SECTION = re.compile(r'^\s*\[remote "([^"]+)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE | re.IGNORECASE)
MAX_CLONE_DEPTH = 8
CACHE_SECONDS = 0.05  # long enough that an import does not repeat the lookup for each file of a project


class Checkout(NamedTuple):
    project: str
    repository: str
    worktree: str = ""
    exists_on_disk: bool = False
    remote: str = ""  # normalized, so it contains no credentials


def locate_checkout(cwd: str, remote_url: str = "") -> Checkout:
    """Find the checkout on disk, or infer it from `cwd` and `remote_url` if the directory no longer exists."""
    return _locate_cached(cwd, remote_url, round(time.monotonic() / CACHE_SECONDS))


@lru_cache(256)
def _locate_cached(cwd: str, remote_url: str, cache_period: int) -> Checkout:
    remote_url = remote_url if derive_project_name(remote_url).strip("./") else ""  # it may name no repository
    remote = normalize_remote(remote_url)
    with suppress(OSError, ValueError):
        if checkout := _find_on_disk(Path(cwd)):
            return checkout._replace(remote=read_remote(checkout.repository) or remote)
    if match := MANAGED_WORKTREE.match(cwd):
        return Checkout(derive_project_name(match[1]), match[1], match[0], remote=remote)
    if match := CODEX_WORKTREE.match(cwd):
        return Checkout(derive_project_name(match[0]), match[0], match[0], remote=remote)
    return Checkout(derive_project_name(remote_url or cwd), cwd, remote=remote)


def read_remote(repository: str, max_depth: int = MAX_CLONE_DEPTH) -> str:
    """Return the normalized `origin`, else the first remote. For a local clone, that of its source, else its path."""
    with suppress(OSError, ValueError):
        git_directory = _find_git_directory(Path(repository))
        config_path = (git_directory if git_directory.exists() else Path(repository)) / "config"  # it may be bare
        urls = dict(REMOTE_SECTION.findall(config_path.read_text(encoding="utf-8", errors="replace")))
        url = (urls.get("origin") or next(iter(urls.values()), "")).strip().replace("\\\\", "\\")
        if url and max_depth:
            source = str(Path(repository, url.removeprefix("file://"))).removesuffix(f"{os.sep}.git")
            return normalize_remote(url) or read_remote(source, max_depth - 1) or canonicalize_path(source)
    return ""


def _find_git_directory(root_directory: Path) -> Path:
    dot_git = root_directory / ".git"
    return root_directory / dot_git.read_text().removeprefix("gitdir:").strip() if dot_git.is_file() else dot_git


def _find_on_disk(cwd: Path) -> Checkout | None:
    if not cwd.is_absolute():
        return None
    for directory in (cwd, *cwd.parents):
        if directory != cwd and directory == Path.home():
            break  # a dotfiles repository in the home directory is not the project of its subdirectories
        dot_git = directory / ".git"
        if dot_git.is_file():
            git_directory = _find_git_directory(directory).resolve()
            if git_directory.parent.name == "worktrees":
                common_directory = git_directory.parent.parent
                repository = str(common_directory.parent if common_directory.name.startswith(".") else common_directory)
                return Checkout(derive_project_name(repository), repository, str(directory), exists_on_disk=True)
        if dot_git.exists():
            managed_match = MANAGED_WORKTREE.match(str(cwd))
            return Checkout(
                directory.name, str(directory), managed_match[0] if managed_match else "", exists_on_disk=True
            )
    return None


def derive_project_name(path: str) -> str:
    return PureWindowsPath(path).name.removesuffix(".git") or path  # PureWindowsPath splits at both separators


def make_relative_path(path: str, checkout: str) -> str:
    if "worktrees" in path and (match := MANAGED_WORKTREE.match(path)):
        checkout = match[0]
    if checkout and path.startswith(checkout) and path[len(checkout) : len(checkout) + 1] in ("/", "\\"):
        return path[len(checkout) + 1 :].replace("\\", "/")
    prefix, normalized = f"{normalize_path(checkout)}/", normalize_path(path)
    if checkout and normalized.startswith(prefix):
        depth = normalized.removeprefix(prefix).count("/") + 1
        return "/".join(PureWindowsPath(path).parts[-depth:])  # in the letter case that was recorded
    return path


def make_repository_path(path: str, checkout: str) -> str:
    """Like `make_relative_path`, but `path` may also be in another worktree of the repository that is on disk."""
    path = make_relative_path(path, checkout)
    if checkout and Path(path).is_absolute():
        other = locate_checkout(str(Path(path).parent))
        if other.exists_on_disk and other.repository == locate_checkout(checkout).repository:
            return make_relative_path(path, other.worktree or other.repository)
    return path


def read_branch(checkout: Checkout) -> str:
    with suppress(OSError, ValueError):
        git_directory = _find_git_directory(Path(checkout.worktree or checkout.repository))
        return (git_directory / "HEAD").read_text().strip().partition("refs/heads/")[2]
    return ""

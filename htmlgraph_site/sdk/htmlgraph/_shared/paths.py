"""Comparable forms of paths and git remotes. A transcript may come from another operating system than this one."""

import os
import posixpath
import re
import sys
import unicodedata

# Before a drive letter: an extended-length prefix, a file URI's slash, or WSL's mount point.
DRIVE = re.compile(r"(?:[/\\]{2}\?[/\\]|/)?([A-Za-z]):(?=[/\\]|$)|/mnt/([a-z])(?=/|$)")
REMOTE_URL = re.compile(
    r"[a-z+]+://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d*)?/(?P<path>[^?#]+)"
    r"|(?:[^/]*@)?(?P<scp_host>[^/\\:]{2,}):(?!//)(?P<scp_path>.+)",
    re.IGNORECASE,
)


def normalize_path(path: str) -> str:
    """Return a form of `path` that is equal for every spelling of one location. It does not read the disk."""
    path = unicodedata.normalize("NFC", path)
    if drive := DRIVE.match(path):
        path = f"{drive[1] or drive[2]}:{path[drive.end() :]}"
    is_windows_path = drive or path.startswith(("\\\\", "//"))
    if is_windows_path:
        path = path.replace("\\", "/")
    if is_windows_path or sys.platform in ("darwin", "win32"):
        path = path.lower()
    return path and posixpath.normpath(path)


def resolve_symlinks(path: str) -> str:
    """Return `path` unchanged unless it is absolute on this operating system."""
    return os.path.realpath(path) if os.path.isabs(path) and "\0" not in path else path  # noqa: PTH117


def canonicalize_path(path: str) -> str:
    return normalize_path(resolve_symlinks(path))


def is_absolute_path(path: str) -> bool:
    """On any operating system."""
    return path.startswith(("/", "\\\\")) or bool(DRIVE.match(path))


def normalize_remote(url: str) -> str:
    """Return `host/owner/name`, without protocol or credentials, or "" if `url` is not a network remote."""
    match = REMOTE_URL.match(url.strip())
    if not match or is_absolute_path(url):
        return ""
    host, path = filter(None, match.groups())
    return f"{host}/{path.strip('/').removesuffix('.git')}".lower()

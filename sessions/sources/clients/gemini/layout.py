"""Deriving a session's parent and project root from the location of its chat file."""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import UUID


def parse_parent_id(path: str) -> str:
    """A subagent's directory is named after its parent."""
    directory = Path(path).parent.name
    with suppress(ValueError):
        UUID(directory)
        return directory
    return ""


def read_project_roots(path: str) -> list[str]:
    roots = []
    for directory in Path(path).parents[1:3]:
        with suppress(OSError, UnicodeError):
            roots.append((directory / ".project_root").read_text("utf-8-sig").strip())
    return roots


def find_root_by_hash(candidates: Iterable[str], project_hash: str) -> str:
    return next((root for root in candidates if sha256(root.encode()).hexdigest() == project_hash), "")

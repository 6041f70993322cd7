"""Matching the lines that a commit adds with the lines that a session's edits added."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sessions.core.commit_matching import CLOCK_TOLERANCE_MS, Commit

MAX_EDIT_AGE_MS = 14 * 86_400_000  # when it is committed
MIN_LINE_LENGTH = 5  # a shorter line, such as a closing brace, identifies nothing
MIN_MATCHED_CHARACTERS = 25
MIN_MATCHED_FRACTION = 0.6


class RecordedEdit(NamedTuple):
    """The columns of an `Event`."""

    session_id: int
    key: int
    position: int
    at: int
    path: str
    body_id: int


class EditIndex:
    """A recorded path can be absolute, or relative to a subdirectory, so paths match by their last components."""

    def __init__(self, edits: Iterable[RecordedEdit]) -> None:
        self._by_name: dict[str, list[tuple[str, RecordedEdit]]] = defaultdict(list)
        for edit in edits:
            path = "/" + edit.path.replace("\\", "/").removeprefix("./")
            self._by_name[path.rpartition("/")[2]].append((path, edit))

    def list_edits(self, repository_path: str) -> list[RecordedEdit]:
        path = f"/{repository_path}"
        same_name = self._by_name.get(path.rpartition("/")[2], ())
        return [edit for recorded, edit in same_name if recorded.endswith(path) or path.endswith(recorded)]


def can_contain(commit: Commit, edit: RecordedEdit) -> bool:
    """An amend keeps the author time, and can add a later edit."""
    return commit.authored_at - MAX_EDIT_AGE_MS <= edit.at <= commit.committed_at + CLOCK_TOLERANCE_MS


def extract_added_lines(diff: str) -> set[str]:
    """Return them without indentation, which a formatter may change."""
    lines = (line[1:].strip() for line in diff.split("\n") if line.startswith("+"))
    return {line for line in lines if len(line) >= MIN_LINE_LENGTH}


def is_edit_in_commit(edit_lines: set[str], commit_lines: set[str]) -> bool:
    """Both are the added lines of one file. An edit that rewrites a file has more lines than the commit."""
    matched = edit_lines & commit_lines
    if not matched or len(matched) < MIN_MATCHED_FRACTION * min(len(edit_lines), len(commit_lines)):
        return False
    return sum(map(len, matched)) >= MIN_MATCHED_CHARACTERS or edit_lines == commit_lines

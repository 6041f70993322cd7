"""What a session file's path says about the session."""

import re
from typing import NamedTuple

SESSION_STEM = r"(?:^|[/\\])\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{3}Z_([^/\\]+)"
SESSION_FILENAME = re.compile(rf"{SESSION_STEM}\.jsonl$")
# pi-subagents writes to `<parent's stem>/<run id>/`, and the stem of a child's own file is `session`.
CHILD_PATH = re.compile(rf"{SESSION_STEM}[/\\](?:.*[/\\]session[/\\])?([^/\\]+)[/\\].*\.jsonl$")
DEBUG_COPY = re.compile(r"[/\\]subagent-artifacts[/\\][^/\\]+$")


class ChildLocation(NamedTuple):
    root_id: str  # the top-level session's
    run_id: str  # shared by the children of one call


def parse_session_id(path: str) -> str:
    match = SESSION_FILENAME.search(path)
    return match[1] if match else ""


def parse_child_location(path: str) -> ChildLocation | None:
    match = CHILD_PATH.search(path)
    return ChildLocation(match[1], match[2]) if match else None

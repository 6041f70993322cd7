"""Parsing session and agent ids from a file's path."""

import re
from typing import NamedTuple

SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
SEPARATOR = re.compile(r"[/\\]")
NOT_ALPHANUMERIC = re.compile("[^A-Za-z0-9]")


class Location(NamedTuple):
    project_directory: str
    root_id: str  # empty if the path does not contain it
    agent_id: str
    workflow_run: str


def parse_location(path: str) -> Location:
    *directories, name = SEPARATOR.split(path)
    stem = name.removesuffix(".meta.json").removesuffix(".jsonl")
    agent_id = stem.removeprefix("agent-") if stem.startswith("agent-") else ""
    for depth in (1, 2, 3):
        if (
            len(directories) > depth + 1
            and directories[-depth] == "subagents"
            and (agent_id or name.endswith(".record"))
        ):
            workflow_run = directories[-1] if directories[-2] == "workflows" else ""
            return Location("/".join(directories[: -depth - 1]), directories[-depth - 1], agent_id, workflow_run)
    return Location("/".join(directories), stem if SESSION_ID.fullmatch(stem) else "", agent_id, "")


def get_launch_directory(cwd: str, project_directory: str) -> str:
    """`cwd` follows the agent's `cd`, but the project directory is named after where the client started."""
    name = project_directory.rpartition("/")[2]
    start = cwd[: len(name)]
    is_subdirectory = cwd[len(name) : len(name) + 1] in ("/", "\\") and "worktrees" not in cwd[len(name) :]
    return start if is_subdirectory and NOT_ALPHANUMERIC.sub("-", start) == name else cwd

"""Subagents that `/branch` moves. It copies a running agent's files to the new session, where the agent continues."""

from pathlib import Path

from sessions.sources.clients.claude_code.layout import SESSION_ID, Location
from sessions.sources.clients.claude_code.schema import Line
from sessions.sources.formats import json_repair

MAX_FIRST_LINE_BYTES = 2**20


def get_original_root_id(location: Location, first_line: Line) -> str:
    """Return the id of the session that started the agent at `location`, so that both files are one session."""
    session_id = first_line.session_id or ""
    is_moved = (
        location.agent_id
        and session_id != location.root_id
        and SESSION_ID.fullmatch(session_id)
        and Path(location.project_directory, session_id, "subagents", f"agent-{location.agent_id}.jsonl").exists()
    )
    return session_id if is_moved else location.root_id


def read_original_root_id(location: Location) -> str:
    """Like `get_original_root_id`, for an agent whose transcript is not being read."""
    path = Path(location.project_directory, location.root_id, "subagents", f"agent-{location.agent_id}.jsonl")
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            first_line = json_repair.decode_json(file.readline(MAX_FIRST_LINE_BYTES), Line, strict=False)
    except OSError, ValueError, RecursionError:
        return location.root_id
    return get_original_root_id(location, first_line)

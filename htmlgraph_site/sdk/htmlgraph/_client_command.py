"""What a runner's command line says about the client session that it runs."""

import re
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

HARNESS_BY_PROGRAM = {"claude": "claude-code", "codex": "codex"}
EPHEMERAL_OPTIONS = {"--no-session-persistence", "--ephemeral"}
CLAUDE_RESUME_OPTIONS = {"--resume", "-r", "--continue", "-c", "--from-pr"}
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class ClientCommand(NamedTuple):
    harness: str
    native_id: str  # empty unless the command line gives it
    is_resume: bool  # it appends to an existing session
    is_ephemeral: bool  # it writes no transcript


def parse_client_command(command: list[str]) -> ClientCommand | None:
    """Return None unless `command` runs a known client."""
    if not (harness := HARNESS_BY_PROGRAM.get(PurePath(command[0]).stem)):
        return None
    words = [word for argument in command[1:] for word in argument.split("=", argument.startswith("--"))]
    is_ephemeral = not EPHEMERAL_OPTIONS.isdisjoint(words)
    if harness == "codex":
        return ClientCommand(harness, "", "resume" in words, is_ephemeral)
    is_resume = not CLAUDE_RESUME_OPTIONS.isdisjoint(words) and "--fork-session" not in words
    id_options = ("--resume", "-r") if is_resume else ("--session-id",)
    values = (value for option, value in pairwise(words) if option in id_options)
    return ClientCommand(harness, next(filter(UUID_PATTERN.fullmatch, values), ""), is_resume, is_ephemeral)

"""Locating Claude Desktop's Cowork sessions. Each has its own `.claude` directory, next to the user's files."""

import sys
from pathlib import Path

from sessions.sources.base import get_directory

DIRECTORY_NAME = "local-agent-mode-sessions"
PLATFORM = sys.platform


def list_directories() -> list[Path]:
    if PLATFORM == "darwin":
        roots = [Path.home() / "Library/Application Support"]
    elif PLATFORM == "win32":
        # A Microsoft Store installation has a private roaming directory.
        packages = get_directory("LOCALAPPDATA", "AppData/Local") / "Packages"
        roots = [get_directory("APPDATA", "AppData/Roaming"), *sorted(packages.glob("Claude_*/LocalCache/Roaming"))]
    else:
        roots = [get_directory("XDG_CONFIG_HOME", ".config")]
    return [root / "Claude" / DIRECTORY_NAME for root in roots]


def is_outside_transcripts(path: str) -> bool:
    """Return whether `path` is another file of a Cowork session, such as its audit log or an upload."""
    _, found, relative_path = path.partition(DIRECTORY_NAME)
    return bool(found) and "/.claude/projects/" not in relative_path.replace("\\", "/")

"""Detecting a read-only data directory, which is what a command in an agent's sandbox sees."""

import errno
import os
from pathlib import Path

WRITE_DENIED_ERRNOS = frozenset({errno.EACCES, errno.EPERM, errno.EROFS})


def is_read_only(data_directory: Path) -> bool:
    try:
        # Landlock denies the write without affecting access(2).
        os.close(os.open(data_directory / "migrate.lock", os.O_WRONLY | os.O_CREAT, 0o600))
    except OSError as error:
        return error.errno in WRITE_DENIED_ERRNOS
    return not os.access(data_directory, os.W_OK)


def describe_read_only(data_directory: Path) -> str:
    return (
        f"The data directory {data_directory} is read-only. In a sandbox, allow writes to it: for Codex, pass it to"
        " --add-dir or add it to sandbox_workspace_write.writable_roots in config.toml; for Claude Code, add it to"
        " sandbox.filesystem.allowWrite in settings.json."
    )

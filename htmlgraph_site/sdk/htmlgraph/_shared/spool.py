"""The append-only queue of records to import. Writes are unbuffered, so a line survives a killed process."""

import json
import os
import time
from _thread import allocate_lock
lazy from pathlib import Path

lazy from platformdirs import user_data_path

FORMAT = 1
DIRECTORY_NAME = "spool"
SECONDS_PER_FILE = 60  # a file that is no longer written to can be removed once it is imported

_lock, _last_timestamp_us, _last_creation_time_ms = allocate_lock(), 0, 0


def get_data_directory() -> Path:
    return Path(os.environ.get("HTMLGRAPH_HOME") or user_data_path("htmlgraph", appauthor=False)).expanduser().resolve()


def next_timestamp_us() -> int:
    """Return the time in epoch microseconds, strictly increasing within this process."""
    global _last_timestamp_us
    with _lock:
        _last_timestamp_us = max(_last_timestamp_us + 1, time.time_ns() // 1000)
        return _last_timestamp_us


def next_creation_time_ms() -> int:
    """Return the time in epoch milliseconds, strictly increasing because it orders sibling sessions."""
    global _last_creation_time_ms
    with _lock:
        _last_creation_time_ms = max(_last_creation_time_ms + 1, time.time_ns() // 10**6)
        return _last_creation_time_ms


def append_line(data_directory: str, writer_id: str, line: dict[str, object]) -> None:
    # The leading newline terminates a partial line left by a killed writer.
    text = "\n" + json.dumps({"spool": FORMAT, **line}, default=repr, skipkeys=True) + "\n"
    spool_directory = f"{data_directory}/{DIRECTORY_NAME}"
    path = f"{spool_directory}/{int(time.time()) // SECONDS_PER_FILE}-{writer_id}.spool"
    for directory in () if os.path.isdir(spool_directory) else (data_directory, spool_directory):
        os.makedirs(directory, 0o700, exist_ok=True)
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode())


def _reset_after_fork() -> None:
    global _lock
    _lock = allocate_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)

"""Client processes, and the files and signals that describe them."""

import subprocess
import time

import psutil

from htmlgraph._shared import spool


def start_idle_process():
    """Return a process that exits when its `with` block ends."""
    return subprocess.Popen(["cat"], stdin=subprocess.PIPE)


def write_process_file(sandbox, session, process, status, reported_at=None):
    """Write Claude Code's status file for `process`."""
    report = {
        "pid": process.pid,
        "sessionId": session.id,
        "status": status,
        "startedAt": round(psutil.Process(process.pid).create_time() * 1000),
        "updatedAt": round((reported_at or time.time()) * 1000),
    }
    sandbox.write_file(f".claude/sessions/{process.pid}.json", report)


def write_hook_line(sandbox, key, **fields):
    spool.append_line(str(sandbox.data), "hooks", {"at": spool.next_timestamp_us(), "session": key, **fields})

"""Replaying the demo, in this process or in a second server."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sessions.demo.transcripts import Write
from sessions.sources import discovery
lazy from sessions.demo.story import build_demo_history


class DemoServer:
    """A `serve --demo` subprocess, started on demand."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._sign_in_url = ""

    def start(self) -> str:
        """Start the process unless it is running, and return its sign-in URL."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                arguments = ["serve", "--demo", "--no-browser", "--port", "0", "--until-stdin-closes"]
                command = [sys.executable, "-P", "-m", "htmlgraph_site", *arguments]
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
                url_match = re.search(r"http\S+", process.stdout.readline() if process.stdout else "")
                if url_match is None:
                    raise RuntimeError("The demo server did not start.")
                self._process, self._sign_in_url = process, url_match[0]
            return self._sign_in_url


_demo_server = DemoServer()


@contextmanager
def play_demo() -> Iterator[None]:
    """Point the environment at a temporary home, and replay the demo's transcripts there. Call before Django loads."""
    with tempfile.TemporaryDirectory(prefix="htmlgraph-demo-", ignore_cleanup_errors=True) as temporary_directory:
        home = Path(temporary_directory)
        directories = {"HTMLGRAPH_HOME": "data", "CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex"}
        os.environ.update({name: str(home / directory) for name, directory in directories.items()})
        os.environ[discovery.SEARCH_ROOT_VARIABLE] = str(home.resolve())
        os.environ.pop("HTMLGRAPH_DATABASE_URL", None)

        now = time.time()
        writes = sorted(build_demo_history(now), key=lambda write: write.at)
        for write in writes:
            if write.at <= now:
                write.append_under(home)
        stop_event = threading.Event()
        replay_thread = threading.Thread(
            target=_replay_writes, args=([write for write in writes if write.at > now], home, stop_event)
        )
        replay_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            replay_thread.join()


def _replay_writes(writes: list[Write], home: Path, stop_event: threading.Event) -> None:
    for write in writes:
        if stop_event.wait(max(0, write.at - time.time())):
            return
        write.append_under(home)


def start_demo_server() -> str:
    """Return the sign-in URL of a demo server, which exits when this process does."""
    return _demo_server.start()

"""Propagation of the current session to threads and subprocesses. asyncio tasks inherit the context variable."""

import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, partial, wraps
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from typing import Any, Protocol

from htmlgraph.environment import SESSION_VARIABLE


class PropagatedSession(Protocol):
    @property
    def environment(self) -> dict[str, str]: ...


CURRENT_SESSION: ContextVar[PropagatedSession | None] = ContextVar("htmlgraph_session", default=None)
POPEN_ENV_INDEX = 10  # of `env`, among Popen's positional arguments
SUBMIT_METHODS = {
    ThreadPoolExecutor: ["submit"],
    ProcessPoolExecutor: ["submit"],
    Pool: ["apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"],
}


@cache
def install_propagation() -> None:
    """Patch the standard library once: a new thread has an empty context, and all threads share `os.environ`."""
    start_thread, start_process, init_popen = threading.Thread.start, BaseProcess.start, subprocess.Popen.__init__

    @wraps(start_thread)
    def start_thread_in_session(thread: threading.Thread) -> None:
        if CURRENT_SESSION.get():
            thread.run = SessionBoundCallable(thread.run)  # type: ignore[method-assign]
        start_thread(thread)

    @wraps(start_process)
    def start_process_in_session(process: BaseProcess) -> None:
        # Under `forkserver` and `spawn`, the child gets only what is pickled with the process object.
        if CURRENT_SESSION.get():
            process.run = SessionBoundCallable(process.run)  # type: ignore[method-assign]
        start_process(process)

    @wraps(init_popen)
    def init_popen_in_session(process: Any, *args: Any, **kwargs: Any) -> None:
        session, environment = CURRENT_SESSION.get(), os.environ if kwargs.get("env") is None else kwargs["env"]
        # An `env` without PATH, or with another session, was built deliberately and is left unchanged.
        is_inherited = environment is os.environ or (
            "PATH" in environment and environment.get(SESSION_VARIABLE) == os.environ.get(SESSION_VARIABLE)
        )
        if session and is_inherited and len(args) <= POPEN_ENV_INDEX:
            kwargs["env"] = {**environment, **session.environment}
        init_popen(process, *args, **kwargs)

    threading.Thread.start = start_thread_in_session  # type: ignore[method-assign, assignment]
    BaseProcess.start = start_process_in_session  # type: ignore[method-assign, assignment]
    subprocess.Popen.__init__ = init_popen_in_session  # type: ignore[method-assign, assignment]
    for pool, method_names in SUBMIT_METHODS.items():
        for name in method_names:
            setattr(pool, name, _wrap_submit(getattr(pool, name)))


def _wrap_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    """Bind each submitted function, because a pool's workers outlive the session that started them."""

    @wraps(submit)
    def submit_in_session(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            return submit(pool, SessionBoundCallable(args[0]), *args[1:], **kwargs)
        return submit(
            pool, **{name: SessionBoundCallable(value) if name == "func" else value for name, value in kwargs.items()}
        )

    return submit_in_session


class SessionBoundCallable:
    """A callable that runs `function` in the session that was current at construction."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._session = function, CURRENT_SESSION.get()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        token = CURRENT_SESSION.set(self._session)
        try:
            return self._function(*args, **kwargs)
        finally:
            CURRENT_SESSION.reset(token)

    def __reduce__(self) -> Any:
        encoded_session = (
            self._session.environment[SESSION_VARIABLE] if self._session else os.environ.get(SESSION_VARIABLE, "")
        )
        return partial, (_call_in_worker, encoded_session, self._function)


def _call_in_worker(encoded_session: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    CURRENT_SESSION.set(None)
    os.environ[SESSION_VARIABLE] = encoded_session
    return function(*args, **kwargs)

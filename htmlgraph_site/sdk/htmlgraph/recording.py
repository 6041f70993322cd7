"""Recording a session. Records are appended to the spool, so no call needs a server or blocks on one."""

import logging
import math
import os
import re
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import Token
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, Self, cast

from htmlgraph import _rpc, environment, reading
from htmlgraph._location import Location, get_current_location
from htmlgraph._propagation import CURRENT_SESSION, PropagatedSession, install_propagation
from htmlgraph._shared import checkout, permissions, spool
from htmlgraph.environment import SessionKey
from htmlgraph.errors import HtmlGraphError

ID_PATTERN = re.compile(r"\w[\w.:@+-]{0,199}")
Runner = Callable[[str], object] | Callable[[str], Awaitable[object]] | str | Sequence[str]

TEXT_FIELDS = {"agent", "title", "feature", "summary", "name", "text", "old"}

logger = logging.getLogger("htmlgraph")


class JoinableTask(Protocol):
    """A child that a recording waits for before it ends."""

    def _join(self) -> None: ...

    async def _join_async(self) -> None: ...


@dataclass
class ToolCall:
    result: object = ""
    failed: bool = False


class Recording:
    """A session that is being recorded. As a context manager, it is the current session until the block exits."""

    def __init__(
        self,
        id: str | None = None,
        *,
        agent: str = "",
        title: str = "",
        prompt: str = "",
        feature: str = "",
        parent: SessionReference | None = None,
        continued_from: SessionReference | None = None,
        runner: Runner | None = None,
    ) -> None:
        self._initialize(id, runner)
        parent_key = resolve_session_key(continued_from or parent)
        relation = "continuation" if continued_from else "subagent" if parent or CURRENT_SESSION.get() else "spawned"
        title = title or ("" if prompt else id or agent)
        self._write_open(parent_key, relation, agent=agent, title=title, feature=feature)
        if prompt:
            self._write_message("prompt", prompt, "in-progress")

    def _initialize(self, id: str | None, runner: Runner | None) -> None:
        if id is not None and not ID_PATTERN.fullmatch(id):
            raise ValueError(f"id must be 1 to 200 letters, digits or any of . : @ + - _, got {id!r}")
        enclosing_session = current_recording()
        self._location: Location = enclosing_session._location if enclosing_session else get_current_location()
        self._runner: Runner | None = runner or (enclosing_session._runner if enclosing_session else None)
        self.key: SessionKey = ("sdk", id or str(uuid.uuid4()), "", self._location.id_scope if id else "")
        self._tasks: list[JoinableTask] = []
        self._context_tokens: list[Token[PropagatedSession | None]] = []
        self._has_ended = False

    @property
    def id(self) -> str:
        return self.key[1]

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make a process's sessions children of this one. `subprocess` gets them automatically."""
        return {environment.SESSION_VARIABLE: environment.encode_session_variable(self.key)}

    def read(self) -> reading.Session:
        return reading.fetch_session(_rpc.send_request("id", key=self.key))

    def tool(
        self, name: str, input: object = "", result: object = "", *, duration_ms: float = 0, failed: bool = False
    ) -> None:
        """Record a tool call that has just ended."""
        ended_at_us = spool.next_timestamp_us()
        call = {
            "key": generate_record_key(),
            "name": name,
            "input": input,
            "began": ended_at_us - round((duration_ms or 0) * 1000),
        }
        self._write_record("tool", ended_at_us, **call, output=_to_text(result), failed=bool(failed))

    @contextmanager
    def call(self, name: str, input: object = "") -> Iterator[ToolCall]:
        """Record a tool call that spans the `with` block. Set `result` on the yielded `ToolCall`."""
        tool_call, end_call = ToolCall(), self._begin_call(name, input)
        try:
            yield tool_call
        except BaseException as error:
            tool_call.result, tool_call.failed = format_error(error), True
            raise
        finally:
            end_call(_to_text(tool_call.result), tool_call.failed)

    def edit(self, file: str | os.PathLike[str], old: str, new: str, reason: str = "") -> None:
        if reason:
            self._write_message("thinking", reason)
        path = checkout.make_relative_path(os.fspath(file), self._location.root_directory)
        self._write_record("edit", key=generate_record_key(), name=path, old=old, text=new)

    def usage(
        self,
        model: str,
        *,
        input: int | None = 0,
        output: int | None = 0,
        cache_read: int | None = 0,
        cache_write_5m: int | None = 0,
        cache_write_1h: int | None = 0,
    ) -> None:
        """Record one model call. The token counts must be disjoint: `input` excludes cached tokens.

        A count that is None, NaN or infinite is unknown, and makes the cost a lower bound.
        """
        counts = (input, output, cache_read, cache_write_5m, cache_write_1h)
        token_counts = [None if count is None or not math.isfinite(count) else round(count) for count in counts]
        self._write_record("usage", key=generate_record_key(), name=model, tokens=token_counts)

    def start(self) -> Self:
        self._has_ended = False
        self._write_record("state", key=generate_record_key(), state="in-progress")
        return self

    def complete(self, result: object = "", summary: str = "") -> None:
        if result := _to_text(result):
            self._write_message("reply", result)
        self._end("completed", "", summary=summary)

    def fail(self, error: BaseException | str) -> None:
        is_interrupted = isinstance(error, BaseException) and not isinstance(error, Exception | SystemExit)
        self._end("interrupted" if is_interrupted else "failed", format_error(error))

    def __enter__(self) -> Self:
        install_propagation()
        self._context_tokens.append(CURRENT_SESSION.set(self.start()))
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with suppress(ValueError):  # it was entered in another context
            CURRENT_SESSION.reset(self._context_tokens.pop())
        if self._context_tokens:  # an outer `with` block is still open
            return
        if error and not (isinstance(error, SystemExit) and not error.code):
            self.fail(error)
            return
        try:
            for task in self._tasks:
                task._join()
        except BaseException as interruption:
            self.fail(interruption)
            raise
        if not self._has_ended:
            self.complete()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        try:
            for task in () if error else self._tasks:
                await task._join_async()
        except BaseException as interruption:
            error = interruption
            raise
        finally:
            self.__exit__(error_type, error, traceback)

    def _write_open(self, parent: SessionKey | None, relation: str, **fields: object) -> None:
        location_fields = {"cwd": self._location.cwd, "place": self._location.checkout, "branch": self._location.branch}
        parent = None if parent == self.key else parent
        self._write_record(
            "open",
            born_at=spool.next_creation_time_ms(),
            key=generate_record_key(),
            parent=parent,
            relation=relation,
            **location_fields,
            **fields,
        )

    def _end(self, state: str, error: str, **fields: object) -> None:
        self._has_ended = True
        self._write_record("state", key=generate_record_key(), state=state, text=error, **fields)

    def _write_message(self, role: str, text: object, state: str | None = None) -> None:
        self._write_record("message", key=generate_record_key(), role=role, text=_to_text(text), state=state)

    def _begin_call(self, name: str, input: object, key: str = "", **fields: object) -> Callable[[str, bool], None]:
        """Return a function that ends the call. Both records are complete, since their import order is undefined."""
        call = {
            "key": key or generate_record_key(),
            "name": name,
            "input": input,
            "began": spool.next_timestamp_us(),
            **fields,
        }
        self._write_record("tool", None, **call)
        return lambda output, failed: self._write_record("tool", None, **call, output=output, failed=bool(failed))

    def _write_record(self, record_type: str, timestamp_us: int | None = None, /, **fields: Any) -> None:
        write_record(record_type, timestamp_us, session=self.key, **fields)


SessionReference = Recording | reading.Session | str


def current_recording() -> Recording | None:
    return cast("Recording | None", CURRENT_SESSION.get())


def resolve_session_key(reference: SessionReference | None) -> SessionKey | None:
    """Return the key of `reference`, or of the current session if it is None."""
    if (reference := reference or current_recording()) is None:
        return environment.find_enclosing_session()
    if isinstance(reference, Recording):
        return reference.key
    ref = reference if isinstance(reference, str) else reference.id
    try:
        harness, native_id, root_native_id, id_scope = _rpc.send_request(
            "key", ref=ref, project=get_current_location().id_scope
        )
    except HtmlGraphError, OSError:
        return "sdk", ref, "", get_current_location().id_scope  # it may be recorded later
    return harness, native_id, root_native_id, id_scope


def write_record(record_type: str, timestamp_us: int | None, /, **fields: Any) -> None:
    try:
        fields |= {name: _to_text(fields[name]) for name in fields.keys() & TEXT_FIELDS}
        line = {
            "type": record_type,
            "at": timestamp_us or spool.next_timestamp_us(),
            "team": _rpc.get_team_url(),
            **fields,
        }
        try:
            spool.append_line(
                _get_data_directory(os.environ.get("HTMLGRAPH_HOME"), os.environ.get("HOME")), str(os.getpid()), line
            )
        except ValueError, RecursionError:  # `input` contains a circular reference
            spool.append_line(
                str(spool.get_data_directory()), str(os.getpid()), line | {"input": repr(line.get("input"))}
            )
        if line["team"]:
            _rpc.start_helper(line["team"])
    except Exception as error:  # a recording failure must not break the caller
        is_denied = isinstance(error, OSError) and error.errno in permissions.WRITE_DENIED_ERRNOS
        _warn_once(permissions.describe_read_only(spool.get_data_directory()) if is_denied else str(error))


@cache
def _warn_once(reason: str) -> None:
    logger.warning("HtmlGraph could not record: %s", reason)


@cache
def _get_data_directory(*_cache_key: str | None) -> str:
    return str(spool.get_data_directory())


def generate_record_key() -> str:
    return os.urandom(12).hex()


def format_error(error: BaseException | str) -> str:
    return error if isinstance(error, str) else f"{type(error).__name__}: {error}".removesuffix(": ")


def _to_text(value: object) -> str:
    return "" if value is None else str(value)

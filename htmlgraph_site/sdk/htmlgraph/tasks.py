"""Delegation of work to a child session."""

import asyncio
import inspect
import os
import re
import shlex
import shutil
import subprocess
import threading
import uuid
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Self

from htmlgraph._client_command import ClientCommand, parse_client_command
from htmlgraph._propagation import CURRENT_SESSION
from htmlgraph.errors import TaskFailed
from htmlgraph.recording import (
    Recording,
    Runner,
    SessionReference,
    current_recording,
    format_error,
    generate_record_key,
    resolve_session_key,
)

POLL_INTERVAL_SECONDS = 0.01
SESSION_ID_PATTERN = re.compile(r"(?:session|thread)[ _]id\W{1,4}([0-9a-f-]{36})", re.IGNORECASE)


class Task(Recording):
    """A child of the current session. With a runner it starts immediately; without one it is pending."""

    def __init__(
        self,
        prompt: str,
        subagent_type: str = "general-purpose",
        *,
        description: str = "",
        runner: Runner | None = None,
        id: str | None = None,
        feature: str = "",
        parent: SessionReference | None = None,
        continued_from: SessionReference | None = None,
    ) -> None:
        self._initialize(id, None)
        self.prompt, self.subagent_type, self.error = prompt, subagent_type, ""
        self.status = "pending"
        self._result, self._spawn_key = "", generate_record_key()
        self._cause: BaseException | None = None
        self._thread: threading.Thread | None = None
        self._async_task: asyncio.Task[None] | None = None
        self._end_spawn_call: Callable[[str, bool], None] | None = None
        self._delegator = parent if isinstance(parent, Recording) else None if parent else current_recording()
        self._parent_key = resolve_session_key(continued_from or parent)
        self._relation = "continuation" if continued_from else "subagent" if self._delegator or parent else "spawned"
        self._metadata = {"agent": subagent_type, "title": description, "feature": feature}
        self._metadata["launch"] = "" if continued_from else self._spawn_key
        runner = runner or self._runner or os.environ.get("HTMLGRAPH_RUNNER")
        command = _parse_command(runner)
        client = parse_client_command(command) if command else None
        if client and client.is_ephemeral:  # no transcript will hold its usage, so its cost is unknown
            self._write_record("usage", key=generate_record_key(), partial=True)
        if id or not client or client.is_ephemeral:
            client = None
            self._record_prompt()
        if command and client:
            self._start_thread(lambda: self._run_client(command, client))
        elif inspect.iscoroutinefunction(runner) and (loop := _get_running_loop()):
            # On the caller's loop, so that it can share that loop's locks and connections.
            self._async_task = loop.create_task(self._run_async(runner))
        elif runner:
            self._start_thread(
                lambda: self._run(runner if callable(runner) else lambda _: self._run_command(command or []))
            )
        if runner and self._delegator:
            self._delegator._tasks.append(self)

    @property
    def result(self) -> str:
        """The runner's result. Blocks until it returns, and raises TaskFailed if it failed or was interrupted."""
        self.wait()
        if self.status in ("failed", "interrupted"):
            raise TaskFailed(self.error) from self._cause
        return self._result

    def wait(self) -> Self:
        if self._async_task and not self._async_task.done():
            raise RuntimeError("This task runs on the event loop. Use `await task`.")
        self._join()
        return self

    def __await__(self) -> Generator[Any, None, str]:
        yield from self._join_async().__await__()
        return self.result

    def __enter__(self) -> Self:
        if self._async_task or self._thread:
            raise RuntimeError("A task with a runner cannot be used in a `with` block. Use `sdk.session()`.")
        return super().__enter__()

    def _join(self) -> None:
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    async def _join_async(self) -> None:
        if self._async_task:
            await self._async_task
        while self._thread and self._thread.is_alive():  # polled: blocking joins would exhaust the loop's executor
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    def start(self) -> Self:
        self._begin_spawn_call({"prompt": self.prompt, "subagent_type": self.subagent_type}, "delegation")
        return super().start()

    def complete(self, result: object = "", summary: str = "") -> None:
        self._result = "" if result is None else str(result)
        super().complete(result, summary)

    def fail(self, error: BaseException | str) -> None:
        self._cause = None if isinstance(error, str) else error
        super().fail(error)

    def _end(self, state: str, error: str, **fields: object) -> None:
        super()._end(state, error, **fields)
        self._set_final_status(state, error)

    def _set_final_status(self, state: str, error: str) -> None:
        self.status, self.error = state, error
        if self._end_spawn_call:
            self._end_spawn_call(error or self._result, state != "completed")

    def _begin_spawn_call(self, input: dict[str, str], role: str) -> None:
        self.status = "in-progress"
        if self._delegator and not self._end_spawn_call:
            title = self._metadata["title"] or self.prompt
            self._end_spawn_call = self._delegator._begin_call(
                "Task", input, self._spawn_key, role=role, title=title, launch=self._spawn_key
            )

    def _record_prompt(self) -> None:
        self._write_open(self._parent_key, self._relation, **self._metadata)
        self._write_message("prompt", self.prompt, "pending")

    def _start_thread(self, target: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=target, name=f"Task {self.id}")
        self._thread.start()

    @contextmanager
    def _record_run(self) -> Iterator[None]:
        """Make this task the current session, and record any exception for `result` to raise."""
        super().__enter__()
        try:
            yield
        except BaseException as error:
            self.fail(error)
            if self._async_task and isinstance(error, asyncio.CancelledError):
                raise

    def _run(self, runner: Callable[[str], object]) -> None:
        with self._record_run():
            output = runner(self.prompt)
            output = asyncio.run(_await_result(output)) if inspect.isawaitable(output) else output
            for task in self._tasks:
                task._join()
            if not self._has_ended:
                self.complete(output)

    async def _run_async(self, runner: Callable[[str], Awaitable[object]]) -> None:
        with self._record_run():
            output = await runner(self.prompt)
            for task in self._tasks:
                await task._join_async()
            if not self._has_ended:
                self.complete(output)

    def _run_command(self, command: list[str]) -> str:
        end_call = self._begin_call("Bash", {"command": self._format_command_line(command)}, role="shell")
        output, _, error = self._execute(command)
        end_call(error or output, bool(error))
        if error:
            self.fail(error)
        return output

    def _run_client(self, command: list[str], client: ClientCommand) -> None:
        """Run a client whose transcript becomes the task. An SDK session is recorded only if that is not identified."""
        sdk_key, native_id = self.key, client.native_id
        if client.harness == "claude-code" and not native_id and not client.is_resume:
            command = [command[0], "--session-id", native_id := str(uuid.uuid4()), *command[1:]]
        if native_id:
            self._adopt_client_session(client, native_id)
        self._begin_spawn_call({"command": self._format_command_line(command)}, "shell")
        CURRENT_SESSION.set(self._delegator)
        self._result, stderr, error = self._execute(command)
        if not native_id and (id_match := SESSION_ID_PATTERN.search(f"{stderr}\n{self._result}")):
            self._adopt_client_session(client, id_match[1])
        # A failed resume must not change the state of the session that it names.
        if self.key == sdk_key or (error and (client.is_resume or not shutil.which(command[0]))):
            self.key = sdk_key
            self._record_prompt()
        if error:
            self.fail(error)
        elif self.key == sdk_key:
            self.complete(self._result)
        else:
            self._set_final_status("completed", "")

    def _adopt_client_session(self, client: ClientCommand, native_id: str) -> None:
        self.key = (client.harness, native_id, "", "")
        if not client.is_resume:  # a resumed session keeps its parent
            relation = "continuation" if self._relation == "continuation" else "spawned"
            self._write_record("adopt", parent=self._parent_key, relation=relation, **self._metadata)

    def _format_command_line(self, command: list[str]) -> str:
        return f"{shlex.join(command)} <<< {shlex.quote(self.prompt)}"

    def _execute(self, command: list[str]) -> tuple[str, str, str]:
        """Return stdout, stderr and any error message. The prompt goes to stdin, so it is never parsed as an option."""
        try:
            process = subprocess.run(
                command, input=self.prompt, capture_output=True, encoding="utf-8", errors="replace"
            )
        except OSError as error:
            return "", "", format_error(error)
        stdout, stderr = process.stdout.strip(), process.stderr.strip()
        error_message = f"{command[0]} ended with status {process.returncode}: {(stderr or stdout)[-2000:]}"
        return stdout, stderr, error_message if process.returncode else ""


def _parse_command(runner: Runner | None) -> list[str] | None:
    """Return the argument list of `runner`, or None if it is not a command."""
    if runner is None or callable(runner):
        return None
    return shlex.split(runner) if isinstance(runner, str) else [*runner]


def _get_running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _await_result(awaitable: Awaitable[object]) -> object:
    return await awaitable

"""Codex's tool calls as events, in both the direct and the script style."""

import re
import shlex
from contextlib import suppress
from typing import Any

from msgspec import field

from sessions.core.records import Role, SessionRef
from sessions.sources.builder import RecordBuilder
from sessions.sources.clients.codex.schema import Item, Payload
from sessions.sources.clients.codex.usage import UsageState
from sessions.sources.diffs import FileDiff, diff_texts, split_patch
from sessions.sources.fields import get_first_string
from sessions.sources.formats import json_repair
from sessions.sources.formats.content_blocks import extract_text
from sessions.sources.tool_calls import DELEGATION_TOOL, QUESTION_TOOL, SHELL_TOOL, ToolTable

TOOLS = ToolTable(
    {
        **dict.fromkeys(("exec", "exec_command", "local_shell", "shell", "shell_command", "write_stdin"), SHELL_TOOL),
        **dict.fromkeys(
            ("spawn_agent", "wait_agent", "resume_agent", "close_agent", "interrupt_agent"), DELEGATION_TOOL
        ),
        **dict.fromkeys(("send_input", "send_message", "followup_task", "list_agents"), DELEGATION_TOOL),
        "request_user_input": QUESTION_TOOL,
    }
)
CALL_TYPES = (
    *("function_call", "custom_tool_call", "local_shell_call"),
    *("web_search_call", "tool_search_call", "image_generation_call"),
)
FAILURE_PREFIXES = ("Script failed", "apply_patch verification failed", "aborted by user", "failed to ")
EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
OUTPUT_HEADER = re.compile(
    r"(?:(?:Chunk ID:|Wall time|Original token count:|Total output lines:|Exit code:|Process |Script ).*\n)+Output:\n?"
)
STATUS_LINE = re.compile(r"^(?:Process|Script|Exit code:) (?!completed$|(?:exited with code )?0$).*", re.MULTILINE)
ENCRYPTED_PREFIX = "gAAAA"


class ToolState(UsageState):
    script_call_id: str = field(name="script", default="")  # of the running script
    script_action_count: int = field(name="script_actions", default=0)
    action_started_at: int = 0
    direct_calls: list[str] = []  # ids of recent calls, whose items are duplicates


class ToolCallParser:
    def __init__(self, builder: RecordBuilder, state: ToolState) -> None:
        self.builder, self.state = builder, state

    def parse_call(self, session: SessionRef, key: str, payload: Payload) -> None:
        name = payload.name or (payload.type or "").removesuffix("_call")
        call_id = payload.call_id or key
        arguments = payload.input or payload.action or _decode_object(payload.arguments) or payload.arguments or ""
        if payload.type == "image_generation_call":
            arguments = extract_text(payload.revised_prompt)
        elif not isinstance(arguments, str | dict):
            arguments = {"input": arguments}
        self.state.direct_calls = [*self.state.direct_calls[-199:], call_id]
        preview = _build_preview(arguments)
        patch = get_first_string(arguments, "input") or preview if isinstance(arguments, dict) else arguments
        if (name == "apply_patch" or preview.startswith("apply_patch")) and (diffs := split_patch(patch)):
            self.builder.add_file_edits(session, key, call_id=call_id, name="apply_patch", diffs=diffs)
            return
        self.builder.add_tool_use(
            session, key, call_id=call_id, name=name, role=TOOLS.get_role(name), arguments=arguments, preview=preview
        )
        if name == "exec":
            self.state.script_call_id, self.state.script_action_count, self.state.action_started_at = (
                call_id,
                0,
                self.state.now,
            )
        elif name == "spawn_agent" and isinstance(arguments, dict):
            call = self.state.open_calls[call_id]
            self.builder.add_spawn_call(call, scope=session.native_id, agent=get_first_string(arguments, "agent_type"))
        elif name == "web_search":
            self.builder.add_tool_result(call_id, output="", failed=False)
        elif payload.type == "image_generation_call":
            failed = payload.status == "failed"
            self.builder.add_tool_result(call_id, output="" if failed else "[image]", failed=failed)

    def parse_output(self, session: SessionRef, key: str, payload: Payload) -> None:
        call_id, output = (
            payload.call_id or key,
            extract_text(payload.output) or "\n".join(_list_tool_names(payload.tools)),
        )
        call = self.builder.get_or_add_call(session, key, call_id)
        exit_code = EXIT_CODE.search(output[:400].partition("\nOutput:")[0])
        failed = output.startswith(FAILURE_PREFIXES) or bool(exit_code and exit_code[1] != "0")
        match _decode_object(output):
            case {"output": str(text), "metadata": {"exit_code": code}}:
                output, failed = text, code != 0
            case {"agent_id": str(child)} | {"task_name": str(child)} if call.name == "spawn_agent":
                self.builder.add_spawn_call(call, child=child)
        role: Role | None = None
        if call_id == self.state.script_call_id:
            self.state.script_call_id = ""
            role = "script" if self.state.script_action_count and not failed else None
        self.builder.add_tool_result(call_id, output=_strip_header(output), failed=failed, role=role)

    def parse_script_action(self, session: SessionRef, key: str, item: Item, started_at: int) -> None:
        """Add a command or a patch that a script ran. Codex logs it only after it has ended."""
        state = self.state
        if item.id in state.direct_calls:
            return
        if item.type == "CommandExecution":
            command = _format_command(item.command)
            events = [
                self.builder.add_tool_use(
                    session,
                    key,
                    call_id=key,
                    name="exec_command",
                    role="shell",
                    arguments={"cmd": command},
                    preview=command,
                )
            ]
        else:
            events = self.builder.add_file_edits(
                session, key, call_id=key, name="apply_patch", diffs=_build_diffs(item.changes)
            )
        # The item's own times leave out starting the process, so a short command would look instant.
        start_times = (started_at, state.action_started_at if state.script_call_id else 0, state.now)
        for event in events:
            event.at, event.state = min(filter(None, start_times), default=0), None
        state.script_action_count, state.action_started_at = state.script_action_count + 1, state.now
        output = item.aggregated_output or (item.stdout or "") + (item.stderr or "")
        self.builder.add_tool_result(
            key, output=output, failed=bool(item.exit_code) or item.status in ("failed", "declined")
        )


def _strip_header(output: str) -> str:
    """The header differs at every run. Of its lines, only a status other than success is kept, after the output."""
    if not (header := OUTPUT_HEADER.match(output)):
        return output
    text, status = output[header.end() :], STATUS_LINE.search(header[0])
    return f"{text.rstrip()}\n{status[0]}".lstrip("\n") if status else text


def _list_tool_names(tools: Any, prefix: str = "") -> list[str]:
    """Return the names that a tool search found. A namespace has tools of its own."""
    names = []
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict) and (name := get_first_string(tool, "name")):
            names += _list_tool_names(tool.get("tools"), f"{prefix}{name}.") or [prefix + name]
    return names


def _decode_object(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            return json_repair.decode_json(value, dict[str, Any])
    return None


def _build_preview(arguments: str | dict[str, Any]) -> str:
    if isinstance(arguments, str):
        return arguments
    preview = _format_command(arguments.get("command")) or get_first_string(
        arguments, "cmd", "task_name", "message", "query"
    )
    return "(encrypted)" if preview.startswith(ENCRYPTED_PREFIX) else preview


def _format_command(command: Any) -> str:
    match command:
        case [_, "-lc" | "-c" | "-Command", str(script)] | str(script):
            return script
        case list(arguments):
            return shlex.join(map(str, arguments))
    return ""


def _build_diffs(changes: Any) -> list[FileDiff]:
    diffs = []
    for path, change in (changes or {}).items():
        content = get_first_string(change, "content")
        full_diff = diff_texts(content, "") if change.get("type") == "delete" else diff_texts("", content)
        diffs.append((path, get_first_string(change, "unified_diff").rstrip("\n") or full_diff))
    return diffs

"""Copilot's tool calls as events."""

import re

from sessions.core.records import SessionRef
from sessions.sources.builder import BuilderState, RecordBuilder
from sessions.sources.clients.copilot.schema import Data, get_message_text
from sessions.sources.fields import get_first_string
from sessions.sources.tool_calls import (
    DELEGATION_TOOL,
    QUESTION_TOOL,
    SHELL_TOOL,
    PatchEdit,
    TextEdit,
    ToolSpec,
    ToolTable,
)

EDIT = TextEdit(path="path", old=("old_str",), new=("new_str", "file_text"), allows_empty_path=False)
TOOLS = ToolTable(
    {
        **dict.fromkeys(("edit", "create"), ToolSpec(edits=(EDIT,))),
        "apply_patch": ToolSpec(edits=(PatchEdit(("input", "patch")),)),
        **dict.fromkeys(("bash", "powershell"), SHELL_TOOL),
        **dict.fromkeys(("task", "read_agent", "write_agent"), DELEGATION_TOOL),
        "ask_user": QUESTION_TOOL,
    },
    preview_arguments=("command", "pattern", "path", "query", "url", "question", "description", "intent"),
)
EXIT_CODE = re.compile(r"with exit code (-?\d{1,10})>\s*\Z")  # older versions give it only in the output


def parse_tool_start(builder: RecordBuilder, state: BuilderState, session: SessionRef, key: str, data: Data) -> None:
    name, call_id = data.tool_name or "tool", data.tool_call_id or key
    arguments = data.arguments if isinstance(data.arguments, dict) else {"input": data.arguments or ""}
    builder.add_tool_call(session, key, call_id=call_id, name=name, arguments=arguments, tools=TOOLS)
    if name == "task":
        scope, task = session.root_native_id or session.native_id, get_first_string(arguments, "description")
        builder.add_spawn_call(state.open_calls[call_id], scope=scope, call_id=call_id, task=task)


def parse_tool_completion(builder: RecordBuilder, session: SessionRef, key: str, data: Data) -> None:
    call_id, output = data.tool_call_id or key, get_message_text(data.error) or get_message_text(data.result)
    call = builder.get_or_add_call(session, key, call_id)
    exit_code_match = EXIT_CODE.search(output[-100:]) if call.role == "shell" else None
    exit_code = (data.shell_execution or {}).get("exitCode", exit_code_match and int(exit_code_match[1]))
    builder.add_tool_result(call_id, output=output, failed=data.success is False or bool(exit_code))

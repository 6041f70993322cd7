"""Claude Code's tools and their results."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sessions.sources.diffs import FileDiff, diff_texts
from sessions.sources.fields import get_first_string
from sessions.sources.formats.jsonl import MAX_LINE_BYTES
from sessions.sources.tool_calls import (
    DELEGATION_TOOL,
    QUESTION_TOOL,
    SHELL_TOOL,
    Arguments,
    MultiEdit,
    TextEdit,
    ToolSpec,
    ToolTable,
)

AGENT_TOOLS = ("Agent", "Task")
SPAWN_TASK_TOOL = "mcp__ccd_session__spawn_task"  # Claude Desktop suggests a session, which the user may start
BLOCKED_CALL_PREFIXES = ("PreToolUse:", "Hook PreToolUse:", "Permission to use ", "Permission for this ")
PERSISTED_OUTPUT = re.compile(r"([\w-]+)[/\\]tool-results[/\\]([\w-]+\.\w+)")
PRINTED_AGENT_ID = re.compile(r"^agent(?:Id|_id): ([\w@.-]+)", re.MULTILINE)


class SpawnResult(msgspec.Struct, rename="camel"):
    status: str | None = None
    agent_id: str | None = None
    run_id: str | None = None
    teammate_id: str | None = msgspec.field(name="teammate_id", default=None)


def _build_preview(arguments: Arguments) -> str:
    match arguments:
        case {"questions": [{"question": str(question)}, *_]}:
            return question
        case {"todos": list(todos)}:
            items = [todo for todo in todos if isinstance(todo, dict)]
            current = next(
                (get_first_string(todo, "content") for todo in items if todo.get("status") == "in_progress"), ""
            )
            done_count = sum(todo.get("status") == "completed" for todo in items)
            return f"{done_count} of {len(items)} done" + (f": {current}" if current else "")
    return ""


def _diff_notebook_cell(arguments: Arguments) -> list[FileDiff]:
    match arguments:
        case {"notebook_path": str(path), "new_source": str(content)}:
            edit_mode, cell_id = (
                get_first_string(arguments, "edit_mode") or "replace",
                get_first_string(arguments, "cell_id"),
            )
            return [(path, f"@@ {edit_mode} cell {cell_id}\n{diff_texts('', content)}")]
    return []


EDIT = TextEdit(
    path="file_path",
    old=("old_string",),
    new=("new_string",),
    replace_all="replace_all",
    required=("old_string", "new_string"),
)
TOOLS = ToolTable(
    {
        "Edit": ToolSpec(edits=(EDIT,)),
        "MultiEdit": ToolSpec(edits=(MultiEdit(EDIT),)),
        "Write": ToolSpec(edits=(TextEdit(path="file_path", new=("content",), required=("content",)),)),
        "NotebookEdit": ToolSpec(edits=(_diff_notebook_cell,)),
        **dict.fromkeys(("Bash", "PowerShell"), SHELL_TOOL),
        **dict.fromkeys(
            (*AGENT_TOOLS, "Workflow", "SendMessage", "TaskStop", "TaskOutput", "AgentOutputTool"), DELEGATION_TOOL
        ),
        **dict.fromkeys(("AskUserQuestion", "ExitPlanMode"), QUESTION_TOOL),
    },
    preview_arguments=("command", "pattern", "file_path", "url", "query", "description", "subject", "summary", "skill"),
    build_preview=_build_preview,
)


def ends_turn(name: str, arguments: dict[str, Any]) -> bool:
    """Agents that respond through a tool write no closing reply."""
    match name, arguments:
        case "StructuredOutput", _:
            return True
        case "SendMessage", {"type": "shutdown_response"} | {"message": {"type": "shutdown_response"}}:
            return True
    return False


def parse_spawn_result(raw: msgspec.Raw, output: str) -> SpawnResult:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(raw, type=SpawnResult)
    # Subagents' files often lack the structured result.
    agent_ids = PRINTED_AGENT_ID.findall(output)
    status = "async_launched" if output.startswith("Async agent launched") else None
    return SpawnResult(status, agent_ids[-1] if agent_ids else None)


def read_full_output(output: str, project_directory: str) -> str:
    """Return the content of the file in which Claude Code stored an oversized `output`, or else `output`."""
    if output.startswith("<persisted-output>") and (match := PERSISTED_OUTPUT.search(output[:2000])):
        file = Path(project_directory, match[1], "tool-results", match[2])
        with suppress(OSError):
            if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_LINE_BYTES:
                return file.read_bytes().decode(errors="replace")
    return output

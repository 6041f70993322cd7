"""OpenCode's tools and their results."""

from typing import Any

from sessions.sources.clients.opencode.schema import ToolState
from sessions.sources.fields import get_first_string
from sessions.sources.tool_calls import (
    DELEGATION_TOOL,
    QUESTION_TOOL,
    SHELL_TOOL,
    MultiEdit,
    PatchEdit,
    TextEdit,
    ToolSpec,
    ToolTable,
)


def _build_preview(arguments: dict[str, Any]) -> str:
    match arguments:
        case {"questions": [{"question": str(question)}, *_]}:
            return question
    main_argument = "description" if "prompt" in arguments else "command"
    return get_first_string(arguments, main_argument, "pattern", "filePath", "url", "query", "name", "path")


EDIT = TextEdit(path="filePath", old=("oldString",), new=("newString",), replace_all="replaceAll")
VERSION_2_EDIT = TextEdit(path="path", old=("oldString",), new=("newString",), replace_all="replaceAll")
WRITES = tuple(TextEdit(path=path, new=("content",), required=("content",)) for path in ("filePath", "path"))
SUBAGENT_TOOLS = ("task", "subagent")
TOOLS = ToolTable(
    {
        "edit": ToolSpec(edits=(EDIT, VERSION_2_EDIT)),
        "multiedit": ToolSpec(edits=(MultiEdit(EDIT),)),
        "write": ToolSpec(edits=WRITES),
        **dict.fromkeys(("apply_patch", "patch"), ToolSpec(edits=(PatchEdit(("patchText",)),))),
        **dict.fromkeys(("bash", "shell"), SHELL_TOOL),
        **dict.fromkeys(SUBAGENT_TOOLS, DELEGATION_TOOL),
        **dict.fromkeys(("question", "plan_exit"), QUESTION_TOOL),
    },
    build_preview=_build_preview,
)


def has_failed(state: ToolState) -> bool:
    """A command that exits with an error still counts as `completed`."""
    return state.status == "error" or bool((state.metadata or {}).get("exit"))

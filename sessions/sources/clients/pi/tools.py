"""Pi's tools and their results."""

from typing import Any

from sessions.sources.clients.pi.layout import ChildLocation, parse_child_location
from sessions.sources.clients.pi.schema import Message
from sessions.sources.fields import get_first_string
from sessions.sources.tool_calls import DELEGATION_TOOL, SHELL_TOOL, MultiEdit, TextEdit, ToolSpec, ToolTable

EDIT = TextEdit(path="path", old=("oldText",), new=("newText",), required=("oldText",))
TOOLS = ToolTable(
    {
        "edit": ToolSpec(edits=(MultiEdit(EDIT), EDIT)),
        "write": ToolSpec(edits=(TextEdit(path="path", new=("content",), required=("content",)),)),
        **dict.fromkeys(("bash", "powershell"), SHELL_TOOL),
        "subagent": DELEGATION_TOOL,
    },
    preview_arguments=("command", "pattern", "task"),
    preview_path_argument="path",
)


def get_subagent_runs(result: Message) -> list[dict[str, Any]]:
    """Return the children whose only transcript is in `result`."""
    return [run for run in _list_runs(result) if isinstance(run.get("messages"), list) and not _locate_run(run)]


def find_child_files(result: Message) -> list[tuple[ChildLocation, str]]:
    """Return the location and agent name of each child that has a file of its own."""
    return [(location, get_first_string(run, "agent")) for run in _list_runs(result) if (location := _locate_run(run))]


def _locate_run(run: dict[str, Any]) -> ChildLocation | None:
    return parse_child_location(get_first_string(run, "sessionFile"))


def _list_runs(result: Message) -> list[dict[str, Any]]:
    match result.tool_name, result.details:
        case "subagent", {"results": list(runs)}:
            return [run for run in runs if isinstance(run, dict)]
    return []

"""The tools that the earlier HtmlGraph's hooks logged."""

from sessions.sources.tool_calls import DELEGATION_TOOL, QUESTION_TOOL, SHELL_TOOL, TextEdit, ToolTable

DELEGATING_TOOLS = ("Task", "Agent")
# An activity stores the path apart from the arguments, which may be missing, so only `build_diff` applies.
EDITING_TOOLS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
EDIT = TextEdit(path="file_path", old=("old_string",), new=("new_string", "content"))
TOOLS = ToolTable(
    {"Bash": SHELL_TOOL, "AskUserQuestion": QUESTION_TOOL, **dict.fromkeys(DELEGATING_TOOLS, DELEGATION_TOOL)}
)

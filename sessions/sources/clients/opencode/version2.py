"""Converting a row of OpenCode 2's `session_message` to the message and parts that earlier versions store."""

from typing import Any

import msgspec
from msgspec import Struct

from sessions.sources.clients.opencode.schema import Dollars, Message, Part, Time, Times, ToolState
from sessions.sources.fields import get_first_string
from sessions.sources.formats.content_blocks import extract_text
from sessions.sources.formats.json_repair import decode_json
from sessions.sources.usage_fields import UsageFields

CONTEXT_TYPES = ("synthetic", "system")
KNOWN_TYPES = frozenset(
    {"user", "assistant", "shell", "compaction", "idle", "skill", *CONTEXT_TYPES}
    | {"agent-switched", "model-switched", "location-switched"}
)
SUBAGENT_PREAMBLE = "You are a subagent spawned by another session.\n"


class RowTimes(Struct, frozen=True):
    created: Time | None = None
    ran: Time | None = None
    completed: Time | None = None

    def convert(self) -> Times:
        return Times(start=self.ran or self.created, end=self.completed)


class Model(Struct):
    id: str | None = None


class ItemState(Struct):
    status: str = "streaming"
    input: dict[str, Any] | str | None = None
    content: Any = None
    error: Any = None
    metadata: dict[str, Any] | None = None


class ContentItem(Struct):
    type: str
    text: str | None = None
    name: str | None = None
    state: dict[str, Any] | None = None  # an `ItemState` for a tool, and the provider's data otherwise
    time: RowTimes = RowTimes()


class Row(Struct):
    """Every message type's fields, in one struct."""

    time: RowTimes = RowTimes()
    text: str | None = None
    files: list[dict[str, Any]] | None = None
    model: Model | None = None
    content: list[ContentItem] | None = None
    tokens: UsageFields | None = None
    cost: Dollars | None = None
    finish: str | None = None
    error: Any = None
    status: str | None = None
    reason: str | None = None
    summary: Any = None
    outcome: str | None = None
    command: str | None = None
    exit: Any = None
    output: Any = None


def convert_row(row_type: str, data: str) -> tuple[Message, list[Part]]:
    row = decode_json(data, Row, strict=False)
    model_id = row.model.id if row.model else None
    match row_type:
        case "user":
            files = map(_convert_file, row.files or ())
            return Message("user"), [Part("text", (row.text or "").removeprefix(SUBAGENT_PREAMBLE)), *files]
        case "assistant":
            times = Times(completed=row.time.completed)
            message = Message("assistant", times, model_id, row.tokens, row.cost, row.finish, row.error)
            return message, list(map(_convert_content_item, row.content or ()))
        case "compaction":
            parts = [Part("compaction", auto=row.reason == "auto"), Part("text", extract_text(row.summary))]
            message = Message("compaction", Times(), model_id, row.tokens, row.cost, row.status, summary=True)
            return message, parts if row.status == "completed" else []
        case "shell":
            return Message("assistant", Times(completed=row.time.completed)), [_convert_user_command(row)]
        case "skill":
            return Message("skill"), [Part("text", row.text)]
        case "idle":
            return Message("idle", finish=row.outcome), []
    return Message("user"), [Part("text", row.text, synthetic=True)] if row_type in CONTEXT_TYPES else []


def _convert_file(file: dict[str, Any]) -> Part:
    name, mime = get_first_string(file, "name"), get_first_string(file, "mime")
    return Part("file", filename=name, mime=mime, url=get_first_string(file, "data", "uri"))


def _convert_content_item(item: ContentItem) -> Part:
    if item.type != "tool":
        return Part(item.type, item.text, time=item.time.convert())
    state = msgspec.convert(item.state or {}, ItemState)
    status = "pending" if state.status == "streaming" else state.status
    output, error = extract_text(state.content), extract_text(state.error)
    return Part(
        "tool", tool=item.name, state=ToolState(status, state.input, output, error, state.metadata, item.time.convert())
    )


def _convert_user_command(row: Row) -> Part:
    output = get_first_string(row.output, "output") if isinstance(row.output, dict) else ""
    status = "running" if row.status == "running" else "completed"
    state = ToolState(status, {"command": row.command}, output, metadata={"exit": row.exit}, time=row.time.convert())
    return Part("tool", tool="shell", state=state)

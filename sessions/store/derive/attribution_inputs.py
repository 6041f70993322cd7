"""Loading a session's stored calls and events in the form that cost attribution reads."""

from itertools import starmap

from django.db.backends.utils import CursorWrapper

from sessions.core import compression
from sessions.core.attribution.steps import Call, History, Input
from sessions.core.records import TOOL_ROLES, ContextName
from sessions.sources.base import Source
from sessions.sources.tool_categories import get_tool_category

SELECT_CALLS = (
    "SELECT position, at, inherited, kind, model, tier, input + cache_read + cache_write_5m + cache_write_1h, output,"
    " cache_read, cache_write_5m, cache_write_1h, final, web_searches, cost, cache_miss_reason, context_limit"
    " FROM htmlgraph_modelcall"
    ' WHERE session_id = %s AND position > %s ORDER BY position, "key"'
)
MESSAGE_ROLES = "('prompt', 'command', 'notice', 'context')"
BODY_SIZE = f"SUBSTR(b.data, 1, {compression.HEADER_BYTES}), LENGTH(b.data)"
SELECT_INPUTS = (
    f'SELECT e."key", position, kind, role, state, name, preview, failed, inherited, b.id, {BODY_SIZE}'
    " FROM htmlgraph_event e"
    f" LEFT JOIN htmlgraph_body b ON b.id = CASE WHEN role IN {MESSAGE_ROLES} THEN body_id ELSE output_id END"
    " WHERE session_id = %s AND position > %s AND (role NOT IN ('reply', 'thinking', '') OR kind = 'Compaction')"
    ' ORDER BY position, e."key"'
)
SELECT_COPIED_REPLIES = (
    f"SELECT position, at, {BODY_SIZE} FROM htmlgraph_event e JOIN htmlgraph_body b ON b.id = body_id"
    f" WHERE session_id = %s AND position > %s AND position < %s AND inherited AND role NOT IN {MESSAGE_ROLES}"
    " ORDER BY position"
)
MIN_SKILL_BYTES = 100
MAX_PARALLEL_CALLS = 8
UNSENT_CONTEXT_NAMES = (ContextName.RECAP, ContextName.REWIND)  # shown to the user, not to the model


def load_calls(cursor: CursorWrapper, session_id: int, after_position: int) -> list[Call]:
    cursor.execute(SELECT_CALLS, (session_id, after_position))
    return list(starmap(Call, cursor.fetchall()))


def load_inputs(
    cursor: CursorWrapper, session_id: int, after_position: int, source: Source | type[Source]
) -> list[Input]:
    cursor.execute(SELECT_INPUTS, (session_id, after_position))
    inputs: list[Input] = []
    for (
        key,
        position,
        kind,
        role,
        state,
        name,
        preview,
        failed,
        inherited,
        text_id,
        header,
        length,
    ) in cursor.fetchall():
        size = compression.get_decompressed_size(header, length) if length else 0
        is_inherited = bool(inherited)
        if role in TOOL_ROLES:
            if not state and source.LOGS_SCRIPT_CALLS:
                continue
            skill = preview.partition(" ")[0] if get_tool_category(name) == "skill" else ""
            inputs.append(Input(key, position, size, name or "Tool", preview, skill, text_id, failed, is_inherited))
        elif kind == "Compaction":
            inputs.append(Input(key, position, 0, is_inherited=is_inherited, is_compaction=True))
        elif role != "context":
            inputs.append(Input(key, position, size, is_inherited=is_inherited))
        elif name == ContextName.SKILL:
            inputs.append(
                Input(key, position, size, name, preview, preview, text_id, False, is_inherited, is_message=True)
            )
        elif not name and (skill_call := next(filter(_awaits_instructions, inputs[-MAX_PARALLEL_CALLS:]), None)):
            skill_call.size, skill_call.text_id = max(size, MIN_SKILL_BYTES), text_id
        elif name not in UNSENT_CONTEXT_NAMES:
            inputs.append(Input(key, position, size, is_inherited=is_inherited, is_attachment=True))
    return inputs


def _awaits_instructions(event: Input) -> bool:
    """A skill tool's result may be only an acknowledgement, with the instructions in a later message."""
    return bool(event.skill) and event.size < MIN_SKILL_BYTES and not event.is_failure


def load_history(cursor: CursorWrapper, session_id: int, after_position: int, before_position: int) -> History | None:
    """Return None unless the session has copied replies or tool calls between the two positions."""
    cursor.execute(SELECT_COPIED_REPLIES, (session_id, after_position, before_position))
    if not (rows := cursor.fetchall()):
        return None
    position, at, *_ = rows[-1]
    return History(position, at, sum(compression.get_decompressed_size(header, length) for *_, header, length in rows))

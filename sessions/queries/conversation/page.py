"""The conversation as it first appears for a link to a session, a turn or an event."""

from dataclasses import dataclass, replace

from msgspec import Struct

from sessions.core.field_types import Identifier
from sessions.models import Turn
from sessions.queries.conversation.chunks import ChunkView, Density, load_chunk
from sessions.queries.conversation.overview import TaskItem, load_overview
from sessions.queries.conversation.turns import find_turn_number
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.events import MAX_POSITION, LogEntry


@dataclass
class ConversationView:
    chunk: ChunkView
    turn_number: int | None = None
    event_id: str = ""  # as requested; `chunk.linked_key` is None if it is malformed


@dataclass
class Target:
    """Where a link leads."""

    view: ChunkView
    turn_number: int
    error_message: str = ""


class Conversation(Struct):
    session: SessionRow
    tasks: list[TaskItem]
    legs: list[SessionRow]
    events: list[LogEntry]
    next_start: Identifier | None  # a string, since a position can exceed a JavaScript integer


def resolve_target(scope: Scope, row: SessionRow, view: ConversationView) -> Target:
    """With no turn, event or position, a live session opens at its end and any other at its start."""
    chunk, error_message = view.chunk, ""
    if view.event_id:
        linked = scope.get_events(row.id).filter(key=chunk.linked_key or 0, inherited=False)
        if (position := linked.values_list("position", flat=True).first()) is not None:
            density = Density.CONVERSATION if chunk.density is Density.ANSWERS else chunk.density
            return Target(replace(chunk, start=position, density=density), find_turn_number(row.id, position))
        error_message = f"This session has no event “{view.event_id}”."
    elif view.turn_number is not None:
        if turn := Turn.objects.filter(session_id=row.id, number=view.turn_number).first():
            return Target(replace(chunk, start=turn.position), turn.number)
        error_message = f"This session has no turn {view.turn_number}."
    if chunk.start is not None or chunk.end is not None:
        return Target(chunk, find_turn_number(row.id, chunk.end or 0 if chunk.start is None else chunk.start))
    if row.is_live and not scope.is_shared and not error_message:
        return Target(replace(chunk, end=MAX_POSITION), row.turn_count)
    return Target(replace(chunk, start=0), min(1, row.turn_count), error_message)


def load_conversation(scope: Scope, row: SessionRow, target: Target) -> Conversation:
    overview, chunk = load_overview(scope, row, target.turn_number), load_chunk(scope, row, target.view)
    return Conversation(row, overview.tasks, overview.legs, chunk.entries, str(chunk.end) if chunk.end else None)

"""Reducing a session's events to its turns, its task list and its last piece of work."""

from msgspec import Struct

from sessions.core.records import TOOL_ROLES, ContextName, parse_rewound_count
from sessions.sources.tool_categories import get_tool_category
from sessions.store.derive.event_rows import EventRow

WORK_ROLES = TOOL_ROLES | {"reply", "thinking", "notice"}
MAX_TASK_CALLS = 2000


class TurnRow(Struct, array_like=True, gc=False):
    """The columns of `Turn`."""

    number: int
    position: int
    started_at: int
    ended_at: int
    prompt_key: int | None
    answer_key: int | None = None
    working_ms: int = 0
    failure_count: int = 0
    edit_count: int = 0


class TaskCall(Struct, array_like=True, gc=False):
    name: str
    body_id: int | None
    output_id: int | None
    turn_number: int = 0  # 0 if it is inherited


class TurnReducer(Struct):
    turns: list[TurnRow] = []  # those before the checkpoint are stored already, and are omitted
    has_work: bool = False  # in the last turn
    last_work_key: int | None = None  # of the last prompt, reply or call
    task_calls: list[TaskCall] = []  # since the list was last replaced
    plan_key: int | None = None

    @property
    def turn_number(self) -> int:
        return self.turns[-1].number if self.turns else 0

    def start_turn(self, prompt: EventRow) -> None:
        self.last_work_key = prompt.key
        turns = self.turns
        if turns and not self.has_work and turns[-1].prompt_key is not None and turns[-1].started_at == prompt.at:
            return  # another block of the same message
        self.has_work = False
        position = prompt.position if turns else 0
        turns.append(TurnRow(self.turn_number + 1, position, prompt.at, prompt.at, prompt.key))

    def add_event(self, event: EventRow) -> None:
        """Add one of the session's own events. Of a patch, only the first file's event is given."""
        role, is_error = event.role, event.kind == "Error"
        if role == "context" and event.name == ContextName.REWIND:
            last_kept = max(0, self.turn_number - parse_rewound_count(event.preview))
            self.task_calls = [call for call in self.task_calls if call.turn_number <= last_kept]
        if role not in WORK_ROLES and not is_error:
            return
        if not self.turns:
            self.turns.append(TurnRow(1, 0, event.at, event.at, None))
        turn, self.has_work = self.turns[-1], True
        turn.ended_at = max(turn.ended_at, event.ended_at or event.at)
        if role == "reply":
            turn.answer_key = self.last_work_key = event.key
        elif is_error:
            turn.failure_count += event.state == "failed"
        elif role in TOOL_ROLES:
            self.last_work_key = event.key
            self.track_task_call(event)
            turn.edit_count += event.kind == "FileEdit" and not event.failed
            turn.failure_count += event.failed

    def track_task_call(self, event: EventRow) -> None:
        """Inherited calls count too, since a resumed session continues its parent's task list."""
        category = get_tool_category(event.name)
        if not category or event.failed:
            return
        call = TaskCall(event.name, event.body, event.output, self.turn_number)
        if category == "plan":
            self.plan_key = event.key
        elif category == "task_list":
            self.task_calls = [call]
        elif category == "task_change":
            self.task_calls = [*self.task_calls[1 - MAX_TASK_CALLS :], call]

    def add_working_time(self, duration_ms: int) -> None:
        if self.turns:
            self.turns[-1].working_ms += duration_ms

"""Reducing one session's own events to its state, prompts, tool usage and time segments."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct, field

from sessions.core.intervals import (
    IDLE_TIMEOUT_MS,
    MAX_COMMAND_MS,
    MAX_EDIT_MS,
    Activity,
    Interval,
    Segment,
    coarsen_segments,
)
from sessions.core.records import TOOL_ROLES
from sessions.core.tool_calls import TIMEOUT_TOLERANCE_MS, PatchKey, build_patch_key
from sessions.models.sessions import NO_TURN, OPEN_STATES
from sessions.store.derive.event_rows import EventRow
from sessions.store.derive.turn_reducer import TurnReducer

MAX_EXACT_SEGMENTS = 256

MODEL, TOOLS, CHILDREN, PERSON = map(int, Activity)
ACTIVITY_OF_ROLE = {"delegation": CHILDREN, "question": PERSON}
MAX_DURATION_MS = {MODEL: IDLE_TIMEOUT_MS, TOOLS: MAX_COMMAND_MS, PERSON: IDLE_TIMEOUT_MS}


class ToolUsage(Struct, array_like=True, gc=False):
    call_count: int = 0
    failure_count: int = 0
    working_ms: int = 0  # the part of the session's tool time in which a call of this tool was running


class ReducerContext(NamedTuple):
    is_subagent: bool
    spawning_keys: set[int]  # of the shell calls that started a session
    get_max_run_ms: Callable[[EventRow, int], int]  # of a shell call, given its duration


# The keys of stored checkpoints.
CHECKPOINT_KEYS = frozendict(
    event_count="events",
    inherited_count="inherited",
    generated_title="caption",
    is_in_turn="engaged",
    most_repeated_failure="repeated",
)


class SessionReducer(Struct, rename=CHECKPOINT_KEYS):
    """Its state is stored as a checkpoint, so that an append reduces only the latest events."""

    position: int = -1
    event_count: int = 0
    inherited_count: int = 0
    copied_prompt_id: int | None = None
    prompt_count: int = 0
    state: str = NO_TURN
    answered: bool = False
    prompt: int | None = None
    result: int | None = None
    error: int | None = None
    error_preview: str = ""
    generated_title: str = ""
    features: dict[str, tuple[int, str]] = {}  # when each was first named, and its title
    tools: dict[str, ToolUsage] = {}
    failures: dict[str, int] = {}  # by the call's input and output
    most_repeated_failure: tuple[int, int | None] = (0, None)  # its count, and the key of its last call
    pending_failure: tuple[str, int] | None = None  # signature and key; the call may have more events
    patch_key: PatchKey | None = None  # of the previous event
    open_calls: list[tuple[str, int]] = []  # description and activity
    command: EventRow | None = None  # a slash command, which is a prompt only if the model answers it
    is_in_turn: bool = False
    started_at: int = 0
    clock: int = 0
    busy_until: list[int] = []  # by activity
    running_until: dict[str, int] = {}  # by tool name
    permission_waits: list[Interval] = []  # those that end after `clock`
    segments: list[Segment] = []
    coarsen_at: int = MAX_EXACT_SEGMENTS
    turn_reducer: TurnReducer = field(default_factory=TurnReducer)

    def add_event(self, event: EventRow, context: ReducerContext) -> None:
        self.position, is_subagent = event.position, context.is_subagent
        is_visible = event.kind != "Marker"
        if event.inherited:
            self.inherited_count += is_visible
            if event.role == "prompt":
                self.copied_prompt_id = self.copied_prompt_id or event.body
            elif event.role in TOOL_ROLES:
                self.turn_reducer.track_task_call(event)
            return
        self.event_count += is_visible
        self.generated_title = event.generated_title or self.generated_title
        patch_key = build_patch_key(event.kind, event.name, event.at, event.ended_at, event.output)
        if patch_key and patch_key == self.patch_key:
            if self.pending_failure:
                signature, key = self.pending_failure
                self.pending_failure = f"{signature} {event.preview} {event.body}", key
            return
        self.patch_key = patch_key
        self._count_pending_failure()
        role = event.role
        if role == "command":
            self.command = event
        elif role == "prompt":
            self._add_prompt(event, is_subagent)
        elif role == "notice":
            self._advance_clock(event.at, MODEL if self.is_in_turn else CHILDREN)
            self.state, self.is_in_turn, self.command = event.state or self.state, True, None
        elif event.state or role in TOOL_ROLES:
            if self.command and not self.is_in_turn:
                self._add_prompt(self.command, is_subagent)
            # An interrupted call has no result, but it ran until the turn ended.
            open_activity = self.open_calls[-1][1] if self.open_calls and event.kind == "Error" else MODEL
            self._advance_clock(event.at, open_activity if self.is_in_turn else None if is_subagent else PERSON)
            self._add_agent_event(event, context)
        self.turn_reducer.add_event(event)

    def _add_prompt(self, event: EventRow, is_subagent: bool) -> None:
        # A subagent is not running between its tasks.
        self._advance_clock(event.at, None if is_subagent else PERSON)
        self.is_in_turn, self.command, self.open_calls = event.state != "pending", None, []
        self.state = "in-progress" if self.is_in_turn else "pending"
        self.prompt = self.prompt or event.body
        self.turn_reducer.start_turn(event)
        self.prompt_count += 1
        for line in event.feature_line.splitlines():
            feature, _, title = line.partition(" ")
            if not self.features.get(feature, (0, ""))[1]:
                self.features[feature] = (event.at, title)

    def _add_agent_event(self, event: EventRow, context: ReducerContext) -> None:
        state = event.state
        if event.role in TOOL_ROLES:
            self._add_tool_call(event, context)
            if state == "waiting" and event.ended_at is not None:
                state = "in-progress"
        elif event.role == "reply":
            self.result = event.body
        elif event.kind == "Error":
            self.error, self.error_preview = event.body, event.preview
        self.answered = self.answered or event.role != ""
        if state:
            self.state, self.is_in_turn, self.command = state, state in OPEN_STATES, None
            if not self.is_in_turn:
                self.open_calls = []

    def _add_tool_call(self, event: EventRow, context: ReducerContext) -> None:
        activity = CHILDREN if event.key in context.spawning_keys else _classify_activity(event)
        if event.ended_at is None:
            current_tool_call = (
                event.preview if activity == PERSON else f"{event.name}: {event.preview}".removesuffix(": ")
            )
            self.open_calls = [*self.open_calls[-9:], (current_tool_call, activity)]
        elif event.at:
            if not self.busy_until:
                self.busy_until = [0] * len(Activity)
            if activity == TOOLS and event.role != "script":
                if event.role == "shell" and event.ended_at - event.at > TIMEOUT_TOLERANCE_MS:
                    self._add_permission_wait(event, event.ended_at, context)
                self.running_until[event.name] = max(self.running_until.get(event.name, 0), event.ended_at)
            # A script has the lowest precedence, so that a wait among its own calls is not counted as tool time.
            slot = MODEL if event.role == "script" else activity
            self.busy_until[slot] = max(self.busy_until[slot], event.ended_at)
        if event.role != "script":
            usage = self.tools.setdefault(event.name, ToolUsage())
            usage.call_count += 1
            usage.failure_count += event.failed
        if event.failed:
            self.pending_failure = f"{event.name} {event.output} {event.preview} {event.body}", event.key

    def _add_permission_wait(self, event: EventRow, ended_at: int, context: ReducerContext) -> None:
        """Record the time by which a shell call exceeded its client's timeout."""
        # A client may run the calls of one response in sequence, so this one was queued until the others ended.
        start = max([event.at, *(end for end in self.busy_until[TOOLS:] if end <= ended_at)])
        run_started_at = ended_at - context.get_max_run_ms(event, ended_at - start)
        if run_started_at > start:
            self.permission_waits.append((start, run_started_at))

    def _count_pending_failure(self) -> None:
        if self.pending_failure:
            (signature, key), self.pending_failure = self.pending_failure, None
            self.failures[signature] = count = self.failures.get(signature, 0) + 1
            if count > self.most_repeated_failure[0]:
                self.most_repeated_failure = count, key

    def finish(self) -> None:
        self._count_pending_failure()
        self._advance_clock(max([self.clock, *self.busy_until]), None)

    def _advance_clock(self, timestamp: int, default_activity: int | None) -> None:
        """Add segments up to `timestamp`. Overlapping calls count once, and other time goes to `default_activity`."""
        if not timestamp:
            return
        if not self.clock or timestamp < self.clock - IDLE_TIMEOUT_MS:  # the first event, or the clock was set back
            self.clock, self.busy_until, self.running_until, self.permission_waits = timestamp, [], {}, []
            self.started_at = min(self.started_at or timestamp, timestamp)
        if self.permission_waits:
            for start, end in sorted(self.permission_waits):
                self._append_call_segments(min(start, timestamp))
                self._append_segment(min(end, timestamp), PERSON)
            self.permission_waits = [wait for wait in self.permission_waits if wait[1] > timestamp]
        if self.busy_until:
            self._append_call_segments(timestamp)
        self._append_segment(timestamp, default_activity)

    def _append_call_segments(self, until: int) -> None:
        for slot in (PERSON, TOOLS, CHILDREN, MODEL):
            if self.busy_until[slot] > self.clock:
                self._append_segment(min(self.busy_until[slot], until), TOOLS if slot == MODEL else slot)

    def _append_segment(self, until: int, activity: int | None) -> None:
        start, segments = self.clock, self.segments
        if until <= start:
            return
        self.clock = until
        if activity is None or until - start > MAX_DURATION_MS.get(activity, until):
            return
        if activity <= TOOLS:
            self.turn_reducer.add_working_time(until - start)
        if activity == TOOLS:
            self._attribute_tool_time(start, until)
        if segments and segments[-1][1] == start and segments[-1][2] == activity:
            segments[-1] = (segments[-1][0], until, activity)
            return
        segments.append((start, until, activity))
        if len(segments) > self.coarsen_at:
            self.segments = coarsen_segments(segments, 32)
            self.coarsen_at = max(MAX_EXACT_SEGMENTS, 2 * len(self.segments))

    def _attribute_tool_time(self, start: int, end: int) -> None:
        """Only counted segments are attributed, so no tool's time exceeds the session's."""
        for name, ended_at in list(self.running_until.items()):
            self.tools[name].working_ms += max(0, min(ended_at, end) - start)
            if ended_at <= end:
                del self.running_until[name]


def _classify_activity(event: EventRow) -> int:
    if event.role == "tool" and event.ended_at:
        return (
            PERSON
            if event.ended_at - event.at > (MAX_EDIT_MS if event.kind == "FileEdit" else IDLE_TIMEOUT_MS)
            else TOOLS
        )
    return ACTIVITY_OF_ROLE.get(event.role, TOOLS)

"""Arranging a chunk's events, children and model switches into the blocks that are displayed."""

from collections import Counter
from dataclasses import dataclass, field
from heapq import merge
from operator import attrgetter
from typing import Literal

from sessions.core.formatting import format_count
from sessions.core.records import ContextName
from sessions.core.tool_calls import build_patch_key
from sessions.queries.commits.artifacts import SessionArtifacts
from sessions.queries.conversation.chunks import Chunk, Density, ModelSwitch, PositionedArtifacts, PositionedChild
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.events import LogEntry
from sessions.sources.tool_categories import parse_questions

MAX_NAMED_TOOLS = 2
CATEGORY_PHRASES = frozendict(
    read=("read", "file"),
    search=("searched", "time"),
    web=("used the web", "time"),
    shell=("ran", "command"),
)


@dataclass
class Block:
    kind: Literal["message", "marker", "step", "run", "child", "model", "image", "artifacts"]
    entries: list[LogEntry] = field(default_factory=list)  # one, except in a run
    turn_number: int = 0  # of the turn that it starts
    idle_ms: int = 0  # before it
    child: SessionRow | None = None
    model: str = ""
    artifacts: SessionArtifacts | None = None
    images: list[LogEntry] = field(default_factory=list)  # of a prompt

    @property
    def entry(self) -> LogEntry:
        return self.entries[0]

    @property
    def calls(self) -> list[LogEntry]:
        return [entry for entry in self.entries if entry.is_call and entry.role != "script"]

    @property
    def edits(self) -> list[LogEntry]:
        return [entry for entry in self.entries if entry.kind == "FileEdit" and not entry.failed]

    @property
    def failure_count(self) -> int:
        failures = (entry for entry in self.entries if entry.failed)
        return len(
            {
                build_patch_key(call.kind, call.name, call.at, call.ended_at, call.output_id) or call.key
                for call in failures
            }
        )

    @property
    def elapsed_ms(self) -> int:
        return max(entry.ended_at or entry.at for entry in self.entries) - self.entry.at

    @property
    def description(self) -> str:
        """What a run did, as in "Ran 4 commands, edited 2 files"."""
        counts = Counter("shell" if call.role == "shell" else call.category for call in self.calls)
        counts["read"] = len({call.preview for call in self.calls if call.category == "read"})
        phrases = [
            f"{verb} {format_count(counts[category], noun)}"
            for category, (verb, noun) in CATEGORY_PHRASES.items()
            if counts[category]
        ]
        phrases += ["updated the task list"] * bool(counts["task_list"] + counts["task_change"])
        other_names = dict.fromkeys(
            call.short_name
            for call in self.calls
            if not call.category and call.role != "shell" and (call.kind != "FileEdit" or call.failed)
        )
        if len(other_names) > MAX_NAMED_TOOLS:
            phrases.append(f"used {len(other_names)} other tools")
        elif other_names:
            phrases.append(f"used {' and '.join(other_names)}")
        if edits := self.edits:
            phrases.append(f"edited {format_count(len({edit.path for edit in edits}), 'file')}")
        roles = {entry.role for entry in self.entries}
        default = "thinking" if "thinking" in roles else "context" if roles == {"context"} else "steps"
        text = ", ".join(phrases) or default
        return text[:1].upper() + text[1:]


def arrange_blocks(chunk: Chunk, density: Density, linked_key: int | None = None) -> list[Block]:
    """A delegating call is represented by its child's card, unless it failed or is the linked event."""
    cause_keys = {child.session.cause_key for child in chunk.children}
    blocks: list[Block] = []
    previous: LogEntry | None = None
    prompt_block: Block | None = None  # while only context has followed it
    for item in merge(chunk.entries, chunk.model_switches, chunk.children, chunk.artifacts, key=attrgetter("position")):
        if isinstance(item, ModelSwitch):
            blocks.append(Block("model", model=item.model))
        elif isinstance(item, PositionedChild):
            blocks.append(Block("child", child=item.session))
        elif isinstance(item, PositionedArtifacts):
            blocks.append(Block("artifacts", artifacts=item.artifacts))
        elif isinstance(item, LogEntry):
            idle_ms = item.get_idle_ms_since(previous) if previous and density != Density.ANSWERS else 0
            kind, previous = _classify_entry(item, density), item
            prompt_block = prompt_block if item.role == "context" else None
            has_card = item.role == "delegation" and item.key in cause_keys and not item.failed
            if has_card and item.key != linked_key and density != Density.STEPS:
                continue
            if kind == "image" and prompt_block and not idle_ms:
                prompt_block.images.append(item)
            elif kind == "run" and blocks and blocks[-1].kind == "run" and not idle_ms:
                blocks[-1].entries.append(item)
            else:
                blocks.append(Block(kind, [item], chunk.turn_numbers.get(item.key, 0), idle_ms))
            if item.role == "prompt":
                prompt_block = blocks[-1]
    return blocks


def _classify_entry(entry: LogEntry, density: Density) -> Literal["message", "marker", "step", "run", "image"]:
    if entry.role in ("prompt", "reply", "command"):
        return "message"
    if entry.role == "context" and entry.name == ContextName.IMAGE:
        return "image"
    is_named_context = entry.role == "context" and entry.name
    if entry.kind in ("Compaction", "Error") or entry.role == "notice" or entry.category == "skill" or is_named_context:
        return "marker"
    is_question = entry.role == "question" and (entry.category == "plan" or parse_questions(entry.content))
    return "step" if is_question or density == Density.STEPS else "run"

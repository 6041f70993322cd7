"""Pairing each model call with the events that entered the context before it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

BYTES_PER_TOKEN = 3  # used only where no two calls measure a text


class Call(Struct, gc=False):
    position: int
    at: int
    is_inherited: bool
    kind: str
    model: str
    tier: str
    context_tokens: int = 0  # all input, cached or not
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    is_final: bool = True
    web_searches: int = 0
    cost: int = 0
    cache_miss_reason: str = ""
    context_limit: int = 0


class Input(Struct, gc=False):
    """An event that adds text to the context: a tool's result, or a message that the model did not write."""

    key: int
    position: int
    size: int  # bytes
    tool: str = ""  # empty for a message
    label: str = ""  # the results of one tool with the same label are one item
    skill: str = ""
    text_id: int | None = None  # the same for equal texts
    is_failure: bool = False
    is_inherited: bool = False
    is_compaction: bool = False
    is_attachment: bool = False  # added by the client
    is_message: bool = False  # although it has a `tool`, as a skill's instructions do


class Step(Struct, gc=False):
    call: Call
    inputs: list[Input]
    compaction: Input | None = None  # the latest since the previous call; `inputs` follow it
    reply_size: int = 0  # bytes that the model wrote before the first call


class History(NamedTuple):
    """The events that a fork copied."""

    position: int  # of the last
    at: int
    reply_size: int


def build_steps(calls: Iterable[Call], inputs: list[Input], *, usage_follows_tool_calls: bool) -> Iterator[Step]:
    """Both arguments are in position order. With `usage_follows_tool_calls`, a result is sent one call later."""
    index, input_count, pending = 0, len(inputs), list[Input]()
    for call in calls:
        if call.kind or not call.context_tokens:  # it does not measure the context
            yield Step(call, [])
            continue
        step, pending = Step(call, pending), []
        while index < input_count and (event := inputs[index]).position <= call.position:
            index += 1
            if event.is_compaction:
                step.compaction, step.inputs, pending = event, [], []
            elif usage_follows_tool_calls and event.tool and not event.is_message:
                pending.append(event)
            elif pending:  # those calls were made by a response with no usage
                step.inputs, pending = [*step.inputs, *pending, event], []
            else:
                step.inputs.append(event)
        yield step


def split_history(first: Step, history: History) -> list[Step]:
    """Split the `first` step of a fork whose copied history has no model calls.

    The first result stands for the parent's last call, so that the history is not taken for start-up context.
    """
    call, own_inputs = first.call, [event for event in first.inputs if event.position > history.position]
    tokens = max(1, call.context_tokens - sum(event.size for event in own_inputs) // BYTES_PER_TOKEN)
    parent_call = Call(history.position, history.at, True, "", call.model, call.tier, tokens)
    parent_call.cache_write_1h = call.cache_write_1h and tokens
    copied_inputs = [event for event in first.inputs if event.position <= history.position]
    return [Step(parent_call, copied_inputs, first.compaction, history.reply_size), Step(call, own_inputs)]

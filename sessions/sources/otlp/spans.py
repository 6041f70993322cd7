"""A span, independent of the convention that described it."""

from typing import Any, Literal

from msgspec import Struct, msgpack

from sessions.core.records import SessionRef, State

HARNESS = "opentelemetry"

# An attempt is the running of a tool, which Claude Code reports apart from the call.
SpanKind = Literal["agent", "model", "tool", "attempt", "wrapper"]


class ReceivedSpan(Struct):
    """As it was sent. Times are epoch microseconds."""

    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    failed: bool
    error: str
    attributes: dict[str, Any]  # over those inherited from its resource


class Content(Struct, omit_defaults=True):
    name: str = ""  # of the agent or the tool
    model: str = ""
    project: str = ""
    input: str | dict[str, Any] = ""
    output: str = ""
    reasoning: str = ""
    is_input_answered: bool = False  # `input` is the prompt of an earlier model call
    error: str = ""
    tier: str = ""
    cost: int = 0
    state: State = "in-progress"  # of its session, once it has ended


class Span(Struct, omit_defaults=True):
    """Only `content` has text. The other fields are retained to resolve the parents of spans that arrive later."""

    trace: str
    id: str
    parent: str
    kind: SpanKind
    start: int
    end: int
    failed: bool = False
    session: SessionRef | None = None  # where the span itself says
    call_id: str = ""
    tokens: tuple[int, int, int, int, int] | None = None
    has_input: bool = False
    has_output: bool = False
    content: Content | None = None  # stored apart, in `TraceSpan.content`, except by version 0.1
    content_size: int = 0  # encoded bytes, until its content has been recorded
    is_foreign: bool = False  # its sender is not this installation's owner
    has_partial_usage: bool = False  # a count is invalid or missing, so its list price is a lower bound
    priced_model: str | None = None  # set for an agent that reports a cost, in case that cost has to be replaced
    conversation: str = ""  # a digest of the conversation id, the service and the sender
    conversation_session: SessionRef | None = None  # it replaces the span's own session

    @property
    def is_written(self) -> bool:
        """Whether its content has been converted to records."""
        return self.kind not in ("wrapper", "attempt") and not self.content_size and self.content is None

    @property
    def supplements_transcript(self) -> bool:
        """Whether its usage is counted beside a local transcript's. An agent's total would repeat that."""
        return not self.is_foreign and self.kind != "agent"

    @property
    def key(self) -> str:
        return f"{self.trace}-{self.id}"


decode_span = msgpack.Decoder(Span).decode

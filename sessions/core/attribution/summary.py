"""The stored result of attributing one session's cost. Costs are in nanodollars."""

from typing import Literal, get_args

import msgspec
from msgspec import Struct

from sessions.core import compression
from sessions.core.cost import NANODOLLARS_PER_DOLLAR

type Category = Literal[
    "startup_context", "conversation", "tool_results", "cache_misses", "output", "children", "unattributed"
]
type FindingKind = Literal[
    "cache_misses", "large_context", "oversized_output", "repeated_reads", "startup_context", "retry_loop"
]

CATEGORIES: tuple[Category, ...] = get_args(Category.__value__)
OWN_CATEGORIES = CATEGORIES[:5]  # those that are stored

# The thresholds of findings. Stored findings reflect a change only after a migration invalidates them.
LARGE_CONTEXT_TOKENS = 150_000
LARGE_STARTUP_TOKENS = 40_000
OVERSIZED_TOKENS = 10_000
MIN_REPEATED_BYTES = 2000  # a smaller one is usually a status check
MIN_RETRY_COUNT = 3
MIN_FINDING_COST = NANODOLLARS_PER_DOLLAR // 100


class ItemSummary(Struct, array_like=True, gc=False):
    """One message, or the results of equal tool calls."""

    event_key: int  # of the largest
    tool: str
    count: int
    tokens: int
    call_count: int  # of the calls that sent it
    cost: int
    is_inherited: bool  # all of its events are


class CacheMiss(Struct, array_like=True, gc=False):
    event_key: int | None  # the last input before the call
    call_number: int
    at: int
    idle_ms: int  # since the previous call
    reason: str
    tokens: int
    cost: int


class ChartPoint(Struct, array_like=True, gc=False):
    """Consecutive own calls. A point is one call, unless the session is long."""

    position: int
    at: int
    call_count: int
    context_tokens: int  # the maximum
    cost: int
    cache_miss_cost: float
    cache_miss_count: int
    read_rate: float  # the cost of keeping one more token in the context through these calls
    is_compacted: bool  # the context was replaced before one of these calls

    def merge(self, later: ChartPoint) -> ChartPoint:
        self.call_count += later.call_count
        self.context_tokens = max(self.context_tokens, later.context_tokens)
        self.cost += later.cost
        self.cache_miss_cost += later.cache_miss_cost
        self.cache_miss_count += later.cache_miss_count
        self.read_rate += later.read_rate
        self.is_compacted |= later.is_compacted
        return self


class Finding(Struct, array_like=True, gc=False):
    """The columns of `CostFinding`."""

    kind: FindingKind
    reason: str
    cost: int
    count: int
    tokens: int
    event_key: int | None


class AttributionSummary(Struct, omit_defaults=True):
    startup_tokens: int = 0
    first_tokens: int = 0  # the context of the first own call
    peak_tokens: int = 0
    points: list[ChartPoint] = []
    items: list[ItemSummary] = []  # the highest cost first
    cache_misses: list[CacheMiss] = []  # in call order

    @property
    def cache_miss_count(self) -> int:
        """`cache_misses` may have only the most expensive."""
        return sum(point.cache_miss_count for point in self.points)

    def estimate_carrying_cost(self, tokens: int, since: int) -> tuple[int, int]:
        """Return the cost of `tokens` more in each call from `since` to the next compaction, and the call count."""
        rate, call_count = 0.0, 0
        for point in self.points:
            if point.at >= since:
                if point.is_compacted:
                    break
                rate, call_count = rate + point.read_rate, call_count + point.call_count
        return round(tokens * rate), call_count


_decoder = msgspec.msgpack.Decoder(AttributionSummary)


def encode_summary(summary: AttributionSummary) -> bytes:
    return compression.compress_bytes(msgspec.msgpack.encode(summary))


def decode_summary(stored: bytes | memoryview | None) -> AttributionSummary:
    return _decoder.decode(compression.decompress_bytes(stored)) if stored else AttributionSummary()

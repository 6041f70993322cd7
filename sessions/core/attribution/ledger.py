"""The contents of one context, and what each part has cost.

Every token in the context pays the same rate in a call. So one running sum of those rates, `paid_rate`, prices all
parts without visiting them.
"""

from collections.abc import Iterator
from heapq import nlargest
from itertools import chain

from msgspec import Struct

from sessions.core.attribution.steps import Input
from sessions.core.attribution.summary import (
    MIN_REPEATED_BYTES,
    OVERSIZED_TOKENS,
    FindingKind,
    ItemSummary,
)

MAX_TRACKED_ITEMS = 2000  # bounds the checkpoint
MAX_REMEMBERED_TEXTS = 16  # for each item
MAX_TOKENS_PER_BYTE = 1  # a larger result was measured together with text that the transcript omits


class Pool(Struct, array_like=True, gc=False):
    """Tokens in the context. Their cost so far is `cost_offset + tokens * paid_rate`."""

    tokens: float = 0.0
    cost_offset: float = 0.0


class ToolPool(Pool):
    tool: str = ""
    skill: str = ""
    is_inherited: bool = False


class Item(Pool):
    event_key: int = 0
    tool: str = ""
    count: int = 0
    added_tokens: float = 0.0
    largest_tokens: float = 0.0
    call_offset: int = 0  # the calls that sent it, less `Ledger.call_count` while it is in the context
    is_inherited: bool = True
    text_ids: list[int] = []  # of the results that are in the context


class Ledger(Struct):
    paid_rate: float = 0.0
    call_count: int = 0  # of own calls
    is_own_call: bool = False  # the current one
    reply_tokens: float = 0.0  # what the model wrote, and any growth that no event explains
    message_tokens: float = 0.0
    tools: dict[str, ToolPool] = {}
    items: dict[str, Item] = {}
    removed_items: dict[str, Item] = {}  # no longer in the context
    waste: dict[FindingKind, Item] = {}

    def add_input(self, event: Input, tokens: float, write_rate: float) -> None:
        """Add `event` after the current call has increased `paid_rate`."""
        cost_offset = tokens * (write_rate - self.paid_rate)
        if event.tool:
            tool_key = f"{event.tool}\n{event.skill}\n{event.is_inherited}"
            if (pool := self.tools.get(tool_key)) is None:
                pool = self.tools[tool_key] = ToolPool(0.0, 0.0, event.tool, event.skill, event.is_inherited)
            pool.tokens += tokens
            pool.cost_offset += cost_offset
        else:
            self.message_tokens += tokens
        item_key = f"{event.tool} {event.label}" if event.tool else str(event.key)
        if (item := self.items.get(item_key)) is None:
            item = self.removed_items.pop(item_key) if item_key in self.removed_items else Item(tool=event.tool)
            self.items[item_key] = item
            item.call_offset -= self.call_count - self.is_own_call
        _add_to_item(item, event, tokens, cost_offset)
        if event.size >= MIN_REPEATED_BYTES and event.tool and event.text_id:
            if event.text_id in item.text_ids:
                self._add_waste("repeated_reads", event, min(tokens, event.size * MAX_TOKENS_PER_BYTE), write_rate)
            else:
                item.text_ids = [*item.text_ids[1 - MAX_REMEMBERED_TEXTS :], event.text_id]
                if OVERSIZED_TOKENS <= tokens <= event.size * MAX_TOKENS_PER_BYTE and not event.skill:
                    self._add_waste("oversized_output", event, tokens, write_rate)

    def _add_waste(self, kind: FindingKind, event: Input, tokens: float, write_rate: float) -> None:
        _add_to_item(self.waste.setdefault(kind, Item()), event, tokens, tokens * (write_rate - self.paid_rate))

    def get_cost(self, pool: Pool) -> float:
        return max(0.0, pool.cost_offset + pool.tokens * self.paid_rate)

    def shrink(self, tokens: float) -> None:
        """Remove `tokens`: replies first, since clients drop old reasoning, and then an equal share of the rest."""
        from_replies = min(tokens, self.reply_tokens)
        self.reply_tokens -= from_replies
        if tokens > from_replies:
            remaining = self.message_tokens + sum(pool.tokens for pool in self.tools.values())
            self.scale(max(0.0, 1 - (tokens - from_replies) / remaining) if remaining else 0.0)

    def scale(self, factor: float) -> None:
        """Multiply the tokens of every part by `factor`, without changing its cost so far."""
        self.reply_tokens *= factor
        self.message_tokens *= factor
        for pool in chain(self.tools.values(), self.items.values(), self.waste.values()):
            pool.cost_offset += pool.tokens * self.paid_rate
            pool.tokens *= factor
        self.paid_rate = 0.0
        for key in [key for key, item in self.items.items() if item.tokens < 1]:
            item = self.removed_items[key] = self.items.pop(key)
            item.tokens, item.text_ids = 0.0, []
            item.call_offset += self.call_count

    def drain_tool_costs(self) -> Iterator[tuple[ToolPool, int]]:
        """Yield each tool's pool, and its cost since the previous drain."""
        for key, pool in list(self.tools.items()):
            if cost := int(self.get_cost(pool)):
                yield pool, cost
            pool.cost_offset = -pool.tokens * self.paid_rate
            if not pool.tokens:
                del self.tools[key]

    def prune_items(self) -> None:
        """Stop tracking the small, cheap items. Their tokens remain in their categories."""
        if len(self.items) + len(self.removed_items) > MAX_TRACKED_ITEMS:
            limit, items, removed = MAX_TRACKED_ITEMS // 5, self.items.items(), self.removed_items.items()
            self.items = dict(
                nlargest(limit, items, key=lambda entry: entry[1].tokens)
                + nlargest(limit, items, key=lambda entry: self.get_cost(entry[1]))
            )
            self.removed_items = dict(nlargest(limit, removed, key=lambda entry: entry[1].cost_offset))

    def list_top_items(self, limit: int) -> list[ItemSummary]:
        """Return the highest cost first. Without prices, that is the most tokens."""
        rate = self.paid_rate
        ranking = [
            (item.cost_offset + item.tokens * rate, item.added_tokens, item.event_key, call_count, item)
            for items, call_count in ((self.items, self.call_count), (self.removed_items, 0))
            for item in items.values()
            if item.added_tokens >= 1
        ]
        ranking.sort(reverse=True)  # event keys are unique, so items are never compared
        return [
            ItemSummary(
                key,
                item.tool,
                item.count,
                round(tokens),
                item.call_offset + call_count,
                max(0, round(cost)),
                item.is_inherited,
            )
            for cost, tokens, key, call_count, item in ranking[:limit]
        ]


def _add_to_item(item: Item, event: Input, tokens: float, cost_offset: float) -> None:
    item.tokens += tokens
    item.cost_offset += cost_offset
    item.added_tokens += tokens
    item.count += 1
    item.is_inherited &= event.is_inherited
    if tokens > item.largest_tokens or item.count == 1:
        item.largest_tokens, item.event_key = tokens, event.key

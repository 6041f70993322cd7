"""Reducing a session's model calls to what their cost paid for."""

from itertools import batched
from operator import add

from msgspec import Struct, field

from sessions.core.attribution.findings import FindingTracker
from sessions.core.attribution.ledger import Ledger, ToolPool
from sessions.core.attribution.rates import FREE, CallRates, compute_call_rates
from sessions.core.attribution.steps import BYTES_PER_TOKEN, Call, Input, Step
from sessions.core.attribution.summary import OWN_CATEGORIES, AttributionSummary, CacheMiss, ChartPoint, Finding
from sessions.core.intervals import COST_BUCKET_MS
from sessions.core.price_list import Rates

CACHE_BLOCK_TOKENS = 1024  # providers cache whole blocks, so a shortfall up to this size is not a miss
SHORT_CACHE_MS, LONG_CACHE_MS = 5 * 60_000, 60 * 60_000
MIN_BYTES_PER_TOKEN = 2
MAX_CHART_POINTS = 640
MAX_ITEMS = 30
PRUNE_INTERVAL = 64  # calls
WEB_SEARCH_FEES = ToolPool(tool="(web search fees)")


class OpenBucket(Struct, array_like=True, gc=False):
    """Consecutive own calls of one cost bucket. The rest of `cost` is conversation, or is in the ledger's tools."""

    at: int
    model: str
    tier: str
    position: int = 0
    cost: int = 0
    startup_cost: float = 0.0
    cache_miss_cost: float = 0.0
    output_cost: float = 0.0
    search_cost: float = 0.0


class ToolCostRow(Struct, array_like=True, gc=False):
    """The columns of `ToolCost`."""

    position: int
    at: int
    model: str
    tool: str
    skill: str
    inherited: bool
    cost: int


class CostReducer(Struct):
    """Its state is stored as a checkpoint, so that an append reduces only the latest calls."""

    previous: Call | None = None  # the last call that sent the context
    cache_lifetime_ms: int = 0  # 0 until a call has used the cache
    last_input_key: int | None = None
    startup_tokens: float = 0.0  # now in the context
    ledger: Ledger = field(default_factory=Ledger)
    tracker: FindingTracker = field(default_factory=FindingTracker)
    summary: AttributionSummary = field(default_factory=AttributionSummary)
    calls_per_point: int = 1
    bucket: OpenBucket | None = None
    bucket_costs: dict[str, list[int]] = {}  # in the order of `OWN_CATEGORIES`
    tool_costs: list[ToolCostRow] = []  # those before the checkpoint are stored already, and are omitted
    # Of all own calls, to detect a change before the checkpoint.
    own_call_count: int = 0
    own_cost: int = 0

    def add_step(self, step: Step, listed_rates: Rates) -> None:
        call, tokens = step.call, step.call.context_tokens
        if call.is_inherited:
            rates, bucket = FREE, OpenBucket(0, "", "")
        else:
            self.own_call_count += 1
            self.own_cost += call.cost
            if call.kind == "aggregate" or not (tokens or call.web_searches):
                return
            rates, bucket = compute_call_rates(call, listed_rates), self._open_bucket(call)
            bucket.position = call.position
            bucket.cost += call.cost
            bucket.output_cost += rates.output_cost
            bucket.search_cost += rates.search_cost
        context_cost = call.cache_read * rates.read + (tokens - call.cache_read) * rates.write
        if tokens and not call.kind:
            self._add_request(step, tokens, context_cost, rates, bucket)
        elif self.previous and context_cost:  # an auxiliary call sends about the same context
            self._charge_context(context_cost / self.previous.context_tokens, bucket)

    def _add_request(self, step: Step, tokens: int, context_cost: float, rates: CallRates, bucket: OpenBucket) -> None:
        call, previous, ledger = step.call, self.previous, self.ledger
        previous_tokens = previous.context_tokens if previous else 0
        # A context that halves was compacted or cleared, even if the client did not record it.
        is_replaced = step.compaction is not None or 2 * tokens < previous_tokens
        if is_replaced:
            ledger.scale(0.0)
            self.startup_tokens = min(self.startup_tokens, tokens)
        elif tokens < previous_tokens:
            ledger.shrink(previous_tokens - tokens)
            self.startup_tokens = min(self.startup_tokens, tokens)
        for event in step.inputs:
            if not event.is_attachment:
                self.last_input_key = event.key
        ledger.is_own_call = not call.is_inherited
        ledger.call_count += ledger.is_own_call
        old_tokens = 0 if is_replaced else previous_tokens if previous_tokens < tokens else tokens
        miss = None
        if (unread_tokens := old_tokens - call.cache_read) > CACHE_BLOCK_TOKENS and previous and not call.is_inherited:
            miss = self._add_cache_miss(call, previous, unread_tokens, rates)
        if call.cache_write_1h or call.cache_write_5m:
            self.cache_lifetime_ms = LONG_CACHE_MS if call.cache_write_1h else SHORT_CACHE_MS
        elif call.cache_read and not self.cache_lifetime_ms:
            self.cache_lifetime_ms = SHORT_CACHE_MS
        miss_cost = miss.tokens * max(0.0, rates.write - rates.read) if miss else 0.0
        bucket.cache_miss_cost += miss_cost

        # A cache read covers the start of the context, so the newest tokens are the ones that were written.
        kept_tokens = self.startup_tokens if is_replaced else old_tokens
        new_tokens = tokens - kept_tokens
        written = min(new_tokens, tokens - call.cache_read)
        new_cost = written * rates.write + (new_tokens - written) * rates.read
        if kept_tokens:
            self._charge_context(max(0.0, context_cost - miss_cost - new_cost) / kept_tokens, bucket)
        write_rate = new_cost / new_tokens if new_tokens else 0.0
        if previous is None or is_replaced:
            self._add_unmeasured_inputs(step, new_tokens, write_rate, bucket)
        else:
            self._add_measured_inputs(step.inputs, previous, new_tokens, write_rate)
        if not call.is_inherited:
            self.tracker.add_step(step, tokens, rates.read, self.last_input_key)
            is_compacted = is_replaced and previous is not None
            point = ChartPoint(
                call.position, call.at, 1, tokens, call.cost, miss_cost, int(bool(miss)), rates.read, is_compacted
            )
            self._add_point(point)
        if not ledger.call_count % PRUNE_INTERVAL:
            ledger.prune_items()
        self.previous = call

    def _add_cache_miss(self, call: Call, previous: Call, unread_tokens: int, rates: CallRates) -> CacheMiss | None:
        """Return None if no call has used a cache: the calls may not share a context at all."""
        if not (self.cache_lifetime_ms or call.cache_read or call.cache_write_5m or call.cache_write_1h):
            return None
        idle_ms = max(0, call.at - previous.at) if previous.at else 0
        if not (reason := call.cache_miss_reason):
            # Other sessions keep the start-up context in the cache. If most of the rest was read, it had not expired.
            was_mostly_read = call.cache_read - self.startup_tokens > unread_tokens
            is_expired = idle_ms > (self.cache_lifetime_ms or SHORT_CACHE_MS) and not was_mostly_read
            reason = "expired" if is_expired else "model_changed" if call.model != previous.model else "unknown"
        cost = round(unread_tokens * max(0.0, rates.write - rates.read))
        miss = CacheMiss(self.last_input_key, self.ledger.call_count, call.at, idle_ms, reason, unread_tokens, cost)
        self.tracker.add_cache_miss(miss)
        return miss

    def _charge_context(self, rate: float, bucket: OpenBucket) -> None:
        self.ledger.paid_rate += rate
        bucket.startup_cost += self.startup_tokens * rate
        self.tracker.startup_cost += self.startup_tokens * rate

    def _add_measured_inputs(self, inputs: list[Input], previous: Call, new_tokens: float, write_rate: float) -> None:
        """The growth, less the previous output, is divided among `inputs` by their size."""
        size = (inputs[0].size or 1) if len(inputs) == 1 else sum([event.size or 1 for event in inputs])
        input_tokens = max(0.0, new_tokens - previous.output) if size else 0.0
        if not previous.is_final:  # its output count is too low
            input_tokens = min(input_tokens, size / MIN_BYTES_PER_TOKEN)
        self.ledger.reply_tokens += new_tokens - input_tokens
        for event in inputs:
            self.ledger.add_input(event, input_tokens * (event.size or 1) / size, write_rate)

    def _add_unmeasured_inputs(self, step: Step, new_tokens: float, write_rate: float, bucket: OpenBucket) -> None:
        """No earlier call measures these inputs. A new session's first prompt is part of its start-up context."""
        is_first = self.previous is None
        has_history = not is_first or step.compaction or step.reply_size or any(event.tool for event in step.inputs)
        inputs = step.inputs if has_history else []
        size = sum(event.size for event in inputs) + step.reply_size
        tokens_per_byte = min(1 / BYTES_PER_TOKEN, new_tokens / (size or 1))
        for event in inputs:
            self.ledger.add_input(event, event.size * tokens_per_byte, write_rate)
        self.ledger.reply_tokens += step.reply_size * tokens_per_byte
        remainder = max(0.0, new_tokens - size * tokens_per_byte)
        if is_first:
            self.startup_tokens, self.summary.startup_tokens = remainder, round(remainder)
            bucket.startup_cost += remainder * write_rate
            self.tracker.startup_cost += remainder * write_rate
            self.tracker.is_startup_measured = not has_history
        elif step.compaction:
            self.ledger.add_input(step.compaction, remainder, write_rate)
        else:
            self.ledger.reply_tokens += remainder

    def _add_point(self, point: ChartPoint) -> None:
        points = self.summary.points
        if not points:
            self.summary.first_tokens = point.context_tokens
        if points and points[-1].call_count < self.calls_per_point:
            points[-1].merge(point)
            return
        if len(points) == MAX_CHART_POINTS:
            points[:] = [first.merge(second) for first, second in batched(points, 2, strict=True)]
            self.calls_per_point *= 2
        points.append(point)

    def _open_bucket(self, call: Call) -> OpenBucket:
        bucket, at = self.bucket, call.at // COST_BUCKET_MS * COST_BUCKET_MS
        if bucket is None or bucket.at != at or bucket.model != call.model or bucket.tier != call.tier:
            self.close_bucket()
            bucket = self.bucket = OpenBucket(at, call.model, call.tier)
        return bucket

    def close_bucket(self) -> None:
        """Round the open bucket's costs to integers that add up to its cost."""
        if (bucket := self.bucket) is None:
            return
        self.bucket, remaining = None, bucket.cost
        remaining -= (output := min(remaining, round(bucket.output_cost)))
        remaining -= (cache_misses := min(remaining, round(bucket.cache_miss_cost)))
        remaining -= (startup := min(remaining, round(bucket.startup_cost)))
        tool_results = 0
        for pool, cost in (*self.ledger.drain_tool_costs(), (WEB_SEARCH_FEES, round(bucket.search_cost))):
            if tool_cost := min(remaining - tool_results, cost):
                source = (pool.tool, pool.skill, pool.is_inherited)
                self.tool_costs.append(ToolCostRow(bucket.position, bucket.at, bucket.model, *source, tool_cost))
                tool_results += tool_cost
        costs = (startup, remaining - tool_results, tool_results, cache_misses, output)
        earlier = self.get_bucket_costs(bucket.at, bucket.model, bucket.tier)
        self.bucket_costs[f"{bucket.at} {bucket.model} {bucket.tier}"] = list(map(add, earlier, costs, strict=True))

    def get_bucket_costs(self, at: int, model: str, tier: str) -> list[int]:
        return self.bucket_costs.get(f"{at} {model} {tier}") or [0] * len(OWN_CATEGORIES)

    def finish(self) -> list[Finding]:
        """Complete `summary`, `bucket_costs` and `tool_costs`, and return the findings."""
        self.close_bucket()
        self.summary.peak_tokens = max([point.context_tokens for point in self.summary.points], default=0)
        self.summary.items = self.ledger.list_top_items(MAX_ITEMS)
        self.summary.cache_misses = self.tracker.cache_misses
        return self.tracker.list_findings(self.ledger, self.summary)

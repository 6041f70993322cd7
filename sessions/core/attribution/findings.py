"""Pricing the avoidable part of a session's cost."""

from heapq import nlargest
from operator import attrgetter

from msgspec import Struct

from sessions.core.attribution.ledger import Ledger
from sessions.core.attribution.steps import Step
from sessions.core.attribution.summary import (
    LARGE_CONTEXT_TOKENS,
    LARGE_STARTUP_TOKENS,
    MIN_FINDING_COST,
    MIN_RETRY_COUNT,
    AttributionSummary,
    CacheMiss,
    Finding,
)

MAX_CACHE_MISSES = 200
MAX_TRACKED_FAILURES = 50


class Total(Struct, array_like=True, gc=False):
    count: int = 0
    tokens: int = 0
    cost: float = 0.0
    event_key: int | None = None
    event_cost: float = 0.0  # of the most expensive occurrence

    def add(self, tokens: int, cost: float, event_key: int | None, count: int = 1) -> None:
        if cost > self.event_cost or not self.count:
            self.event_key, self.event_cost = event_key, cost
        self.count += count
        self.tokens += tokens
        self.cost += cost


class FindingTracker(Struct):
    cache_misses: list[CacheMiss] = []  # the most expensive, in call order
    misses_by_reason: dict[str, Total] = {}
    large_context: Total | None = None
    retries: Total | None = None
    failures: dict[str, Total] = {}  # since the last message, by the call and its output
    startup_cost: float = 0.0
    is_startup_measured: bool = False

    def add_cache_miss(self, miss: CacheMiss) -> None:
        self.misses_by_reason.setdefault(miss.reason, Total()).add(miss.tokens, miss.cost, miss.event_key)
        self.cache_misses.append(miss)
        if len(self.cache_misses) > 2 * MAX_CACHE_MISSES:
            most_expensive = nlargest(MAX_CACHE_MISSES, self.cache_misses, key=attrgetter("cost"))
            self.cache_misses = sorted(most_expensive, key=attrgetter("call_number"))

    def add_step(self, step: Step, context_tokens: int, read_rate: float, last_input_key: int | None) -> None:
        if context_tokens > LARGE_CONTEXT_TOKENS:
            total = self.large_context = self.large_context or Total(event_key=last_input_key)
            total.count += 1
            total.cost += (context_tokens - LARGE_CONTEXT_TOKENS) * read_rate
        for event in step.inputs:
            if self.failures and (not event.tool or len(self.failures) > MAX_TRACKED_FAILURES):
                self.failures = {}
            if event.is_failure and len(step.inputs) == 1:
                self._add_failure(f"{event.tool} {event.text_id} {event.label}", event.key, step.call.cost)

    def _add_failure(self, signature: str, event_key: int, call_cost: int) -> None:
        """Each failure after the first is priced as the model call that received it."""
        failure = self.failures.setdefault(signature, Total())
        failure.add(0, call_cost if failure.count else 0, event_key)
        if failure.count >= MIN_RETRY_COUNT:
            cost, count = (failure.cost, failure.count) if failure.count == MIN_RETRY_COUNT else (call_cost, 1)
            self.retries = self.retries or Total()
            self.retries.add(0, cost, event_key, count)

    def list_findings(self, ledger: Ledger, summary: AttributionSummary) -> list[Finding]:
        findings = [
            Finding("cache_misses", reason, round(total.cost), total.count, total.tokens, total.event_key)
            for reason, total in self.misses_by_reason.items()
        ]
        findings += [
            Finding(kind, "", round(ledger.get_cost(item)), item.count, round(item.added_tokens), item.event_key)
            for kind, item in ledger.waste.items()
        ]
        if total := self.large_context:
            cost = round(total.cost)
            findings.append(Finding("large_context", "", cost, total.count, summary.peak_tokens, total.event_key))
        if total := self.retries:
            findings.append(Finding("retry_loop", "", round(total.cost), total.count, 0, total.event_key))
        if self.is_startup_measured and (tokens := summary.startup_tokens) > LARGE_STARTUP_TOKENS:
            cost = round(self.startup_cost * (1 - LARGE_STARTUP_TOKENS / tokens))
            findings.append(Finding("startup_context", "", cost, ledger.call_count, tokens, None))
        return [finding for finding in findings if finding.cost >= MIN_FINDING_COST]

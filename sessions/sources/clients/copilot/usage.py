"""Model calls, from usage records or, in versions that write none, from replies and the totals at each exit."""

from collections import defaultdict

from msgspec import Struct, structs

from sessions.core.records import CallKind, SessionRef
from sessions.sources.builder import BuilderState, RecordBuilder, TokenUsage
from sessions.sources.clients.copilot.known_names import USAGE_SCHEMA
from sessions.sources.clients.copilot.schema import ModelTotal
from sessions.sources.fields import get_first_string
from sessions.sources.usage_fields import UsageFields

MAX_CALLS_PER_EXIT = 10_000


class PendingCall(Struct, array_like=True):
    """A reply's model call, of which at most the output is known until the process exits."""

    key: str
    position: int
    at: int
    model: str
    output: int


class Counts(Struct, array_like=True):
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def subtract(self, other: Counts) -> Counts:
        return Counts(*(new - old for new, old in zip(structs.astuple(self), structs.astuple(other), strict=True)))


class UsageState(BuilderState):
    copying: bool = False  # still inside the history that a fork began with
    has_usage_records: bool = False
    totals: dict[str, Counts] = {}  # by model, at the last exit
    pending_calls: list[PendingCall] = []  # since the process started


class UsageParser:
    def __init__(self, builder: RecordBuilder, state: UsageState) -> None:
        self.builder, self.state = builder, state

    def parse_usage_record(
        self, session: SessionRef, key: str, model: str, usage: UsageFields, kind: CallKind = ""
    ) -> None:
        if self.state.copying:
            self.builder.add_omitted_parent_usage(session)
        else:
            model = get_first_string(usage, "model") or model
            self.builder.add_model_call(session, key, model=model, usage=self._parse_token_usage(usage), kind=kind)

    def parse_reply(self, root: SessionRef, key: str, model: str, output: int) -> None:
        """Add a lower bound, which `parse_exit_totals` replaces. The totals do not separate subagents from `root`."""
        state = self.state
        if state.has_usage_records:
            return
        if state.copying:
            self.builder.add_omitted_parent_usage(root)
        elif len(state.pending_calls) < MAX_CALLS_PER_EXIT:
            call = PendingCall(key, self.builder.allocate_position(), state.now, model, output)
            state.pending_calls.append(call)
            self._add_model_call(root, call, model, TokenUsage(output=output, is_complete=False))

    def parse_exit_totals(self, session: SessionRef, key: str, totals: dict[str, ModelTotal]) -> None:
        state = self.state
        if state.has_usage_records or not totals:
            return
        usages = {model: self._parse_token_usage(total.usage or {}) for model, total in totals.items()}
        current = {model: _build_counts(totals[model], usage) for model, usage in usages.items()}
        new_counts = self._subtract_previous_totals(current)
        calls_by_model = _match_calls_to_models(state.pending_calls, new_counts)
        state.totals, state.pending_calls = current, []
        if state.copying:
            self.builder.add_omitted_parent_usage(session)
            return
        for model, counts in new_counts.items():
            calls, is_complete = calls_by_model[model], usages[model].is_complete
            if calls or not is_complete or counts != Counts(counts.requests):
                self._distribute_counts(session, f"{key}:{model}", model, counts, calls, is_complete)

    def _subtract_previous_totals(self, current: dict[str, Counts]) -> dict[str, Counts]:
        """Some versions accumulate the totals across resumes, and others restart them."""
        previous = self.state.totals
        deltas = {model: counts.subtract(previous.get(model, Counts())) for model, counts in current.items()}
        was_restarted = (
            not previous.keys() <= current.keys()
            or any(min(structs.astuple(delta)) < 0 for delta in deltas.values())
            or sum(delta.output for delta in deltas.values()) < sum(call.output for call in self.state.pending_calls)
        )
        return current if was_restarted else deltas

    def _distribute_counts(
        self, session: SessionRef, key: str, model: str, counts: Counts, calls: list[PendingCall], is_complete: bool
    ) -> None:
        """Divide `counts` among the requests, since one large call would be priced as a long context."""
        now, call_count = self.state.now, min(max(counts.requests, len(calls), 1), MAX_CALLS_PER_EXIT)
        calls = calls + [
            PendingCall(f"{key}:{index}", self.builder.allocate_position(), now, model, 0)
            for index in range(call_count - len(calls))
        ]
        remaining_output = max(0, counts.output - sum(call.output for call in calls))
        shared_counts = counts.input, remaining_output, counts.cache_read, counts.cache_write
        for index, call in enumerate(calls):
            uncached, output, cache_read, cache_write = ((count + index) // call_count for count in shared_counts)
            usage = TokenUsage(uncached, call.output + output, cache_read, cache_write, is_complete=is_complete)
            self._add_model_call(session, call, model, usage)

    def _add_model_call(self, session: SessionRef, call: PendingCall, model: str, usage: TokenUsage) -> None:
        now, self.state.now = self.state.now, call.at
        self.builder.add_model_call(
            session, call.key, model=model, usage=usage, kind="aggregate", position=call.position
        )
        self.state.now = now

    def _parse_token_usage(self, usage: UsageFields) -> TokenUsage:
        self.builder.add_unknown_usage_fields(usage, USAGE_SCHEMA.known_names)
        total_input, output, cache_read, cache_write = USAGE_SCHEMA.parse_counts(usage)
        return TokenUsage.from_total_input(total_input, output=output, cache_read=cache_read, cache_write=cache_write)


def _build_counts(total: ModelTotal, usage: TokenUsage) -> Counts:
    request_count = (total.requests and total.requests.count) or 0
    return Counts(request_count, usage.input, usage.output, usage.cache_read, usage.cache_write_5m)


def _match_calls_to_models(calls: list[PendingCall], counts: dict[str, Counts]) -> dict[str, list[PendingCall]]:
    """Older replies name no model. A call that no model's total can contain is omitted, and stays a lower bound."""
    remaining_output = {model: model_counts.output for model, model_counts in counts.items()}
    calls_by_model = defaultdict(list)
    for call in calls:
        model = call.model
        if remaining_output.get(model, -1) < call.output:
            model = max(remaining_output, key=remaining_output.__getitem__)
        if sum(remaining_output.values()) >= call.output:
            remaining_output[model] -= call.output
            calls_by_model[model].append(call)
    return calls_by_model

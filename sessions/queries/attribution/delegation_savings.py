"""Estimating what a child kept out of its parent's context."""

from collections.abc import Collection

from msgspec import Struct, field

from sessions.core.attribution.summary import AttributionSummary, decode_summary
from sessions.core.cost import Cost
from sessions.models import CostAttribution
from sessions.queries.scope.row import SessionRow


class ContextSaving(Struct):
    """An estimate, which assumes that the parent would have read the same text."""

    tokens: int  # by which the child's context grew
    call_count: int = field(name="calls")  # of the parent, from the child's end to the next compaction
    cost: Cost  # of reading `tokens` from the cache in each of those calls


def load_summaries(session_ids: Collection[int]) -> dict[int, AttributionSummary]:
    stored = dict(CostAttribution.objects.filter(pk__in=session_ids).values_list("pk", "summary"))
    return {pk: decode_summary(stored.get(pk)) for pk in session_ids}


def estimate_savings(parent: SessionRow, children: Collection[SessionRow]) -> dict[int, ContextSaving]:
    """Omit forks, and children for which either session has no usage per call."""
    delegated = [child for child in children if child.relation != "fork"]
    summaries = load_summaries([parent.id, *(child.id for child in delegated)]) if delegated else {}
    savings = {}
    for child in delegated:
        summary = summaries[child.id]
        if summary.points and summaries[parent.id].points:
            tokens = max(0, summary.peak_tokens - summary.first_tokens)
            nanodollars, call_count = summaries[parent.id].estimate_carrying_cost(tokens, child.ended_at)
            is_priced = parent.cost.is_complete or nanodollars > 0 or not (tokens and call_count)
            savings[child.id] = ContextSaving(tokens, call_count, Cost(nanodollars, is_priced))
    return savings

"""One or two sentences on what mattered in a session's cost. They contain only figures."""

from collections.abc import Mapping

from sessions.core.attribution.summary import AttributionSummary, Category
from sessions.core.cost import Cost, sum_costs
from sessions.core.formatting import format_compact_number, format_cost, format_count

NOTABLE_SHARE = 0.05
CONTEXT_PARTS: frozendict[Category, str] = frozendict(
    {"startup_context": "the start-up context", "conversation": "the conversation", "tool_results": "tool results"}
)


def describe_costs(costs: Mapping[Category, Cost], summary: AttributionSummary) -> str:
    total = sum_costs(costs.values())
    if not total.nanodollars:
        return "No model call has a cost." if total.is_complete else "The cost is unknown: usage or prices are missing."
    context_cost = sum_costs(costs[category] for category in CONTEXT_PARTS)
    call_count = sum(point.call_count for point in summary.points)
    causes = {
        "context": (context_cost, "Sending the context"),
        "cache_misses": (costs["cache_misses"], f"Cache misses in {format_count(summary.cache_miss_count, 'call')}"),
        "children": (costs["children"], "The sessions below it"),
        "output": (costs["output"], "Output"),
        "unattributed": (costs["unattributed"], "Usage that was not recorded for each call"),
    }
    ranking = sorted(causes, key=lambda name: -causes[name][0].nanodollars)
    # Cache misses are avoidable, so they are reported before a larger cause that is not.
    is_notable = {name: cost.get_fraction_of(total) >= NOTABLE_SHARE for name, (cost, _) in causes.items()}
    second = next((name for name in ("cache_misses", *ranking) if name != ranking[0] and is_notable[name]), None)
    sentences = []
    for name in filter(None, (ranking[0], second)):
        cost, subject = causes[name]
        sentence = f"{subject} cost {format_cost(cost)} ({cost.get_fraction_of(total):.0%})"
        if name == "context" and call_count:
            largest = max(CONTEXT_PARTS, key=lambda category: costs[category].nanodollars)
            median = format_compact_number(_get_median_tokens(summary, call_count))
            sentence += (
                f" over {format_count(call_count, 'call')} with a median of {median} tokens;"
                f" the largest share went to {CONTEXT_PARTS[largest]}"
            )
        sentences.append(f"{sentence}.")
    return " ".join(sentences)


def _get_median_tokens(summary: AttributionSummary, call_count: int) -> int:
    remaining = call_count / 2
    for point in sorted(summary.points, key=lambda point: point.context_tokens):
        if (remaining := remaining - point.call_count) < 0:
            return point.context_tokens
    return 0

"""Cost by category, summed from cost buckets."""

from collections.abc import Mapping

from django.db.models import Sum

from sessions.core.attribution.summary import OWN_CATEGORIES, Category
from sessions.core.cost import Cost
from sessions.models.events import CATEGORY_COLUMNS

CATEGORY_AGGREGATES = {
    f"{category}_sum": Sum(column) for category, column in zip(OWN_CATEGORIES, CATEGORY_COLUMNS, strict=True)
}
CATEGORY_LABELS: frozendict[Category, str] = frozendict(
    {
        "startup_context": "Start-up context",
        "conversation": "Conversation in the context",
        "tool_results": "Tool results in the context",
        "cache_misses": "Cache misses",
        "output": "Output",
        "children": "Sessions below",
        "unattributed": "Unattributed",
    }
)


def build_category_costs(sums: Mapping[str, int | None], total: Cost, *, is_exact: bool) -> dict[Category, Cost]:
    """`sums` has the keys of `CATEGORY_AGGREGATES`. The rest of `total` is unattributed."""
    costs = {category: Cost(sums[f"{category}_sum"] or 0, is_exact) for category in OWN_CATEGORIES}
    return costs | {"unattributed": total - Cost(sum(cost.nanodollars for cost in costs.values()))}

"""What a session's cost paid for."""

from bisect import bisect_right

from msgspec import Struct, field

from sessions.core.attribution.narration import describe_costs
from sessions.core.attribution.summary import CATEGORIES, AttributionSummary, Category, ItemSummary
from sessions.core.cost import Cost, sum_costs
from sessions.core.field_types import Duration, Identifier, Label, PageOnly, Redacted, Timestamp
from sessions.models import CostBucket, ModelCall, Session, Turn
from sessions.queries.attribution.categories import CATEGORY_AGGREGATES, build_category_costs
from sessions.queries.attribution.delegation_savings import ContextSaving, estimate_savings, load_summaries
from sessions.queries.conversation.turns import TURNS_PER_PAGE, load_turns
from sessions.queries.scope.base import COST_AGGREGATES, Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.detail import load_descendant_cost
from sessions.queries.sessions.events import LogEntry, load_entries
from sessions.queries.sessions.rows import load_row, load_rows

MAX_LISTED_CHILDREN = 10


class ContextItem(Struct):
    event_id: Identifier | None  # None if the viewer may not see the event
    preview: Redacted
    tool: Label
    role: Identifier
    message_name: PageOnly[Redacted]
    count: int  # of equal tool calls
    tokens: int
    call_count: int = field(name="calls")
    cost: Cost


class CacheMissRow(Struct):
    event_id: Identifier | None
    call_number: int = field(name="call")
    timestamp: Timestamp
    idle_ms: Duration = field(name="idle_seconds")
    reason: Label
    tokens: int
    cost: Cost


class ContextPoint(Struct):
    call_number: int = field(name="call")
    call_count: int = field(name="calls")
    turn: int
    tokens: int
    cost: Cost
    cache_miss_count: int = field(name="cache_misses")
    is_compacted: bool = field(name="compacted")


class TurnCost(Struct):
    number: int = field(name="index")
    prompt: Redacted
    cost: Cost
    subtree_cost: Cost


class ChildCost(Struct):
    session: SessionRow
    subtree_cost: Cost
    saving: ContextSaving | None = field(name="estimated_saving")


class SessionCosts(Struct):
    session: SessionRow
    summary: Identifier  # figures only
    cost: Cost
    categories: dict[Category, float]
    category_costs: PageOnly[dict[Category, Cost]]
    startup_tokens: int
    items: list[ContextItem]
    cache_miss_count: int
    cache_misses: list[CacheMissRow]
    context: list[ContextPoint]
    children: list[ChildCost]
    turns: list[TurnCost]
    next_page: int | None


def build_session_costs(scope: Scope, session: Session, page_number: int | None) -> SessionCosts:
    """`page_number` selects a page of turns. With None, all turns are returned."""
    row = load_row(scope, session)
    summary = load_summaries([row.id])[row.id]
    inexact_calls = ModelCall.objects.filter(session_id=row.id, inherited=False).exclude(priced=True, final=True)
    is_exact = row.cost.is_complete or not inexact_calls.exists()
    costs = _sum_categories(scope, row, is_exact)
    keys = [item.event_key for item in summary.items]
    keys += [miss.event_key for miss in summary.cache_misses if miss.event_key is not None]
    events = scope.get_events(row.id).filter(key__in=keys)
    entries: dict[int | None, LogEntry] = {entry.key: entry for entry in load_entries(scope, events)}
    first_turn, turn_limit = (
        ((page_number - 1) * TURNS_PER_PAGE + 1, TURNS_PER_PAGE) if page_number else (1, row.turn_count)
    )
    return SessionCosts(
        session=row,
        summary=describe_costs(costs, summary),
        cost=sum_costs(costs.values()),
        categories={category: cost.dollars for category, cost in costs.items()},
        category_costs=costs,
        startup_tokens=summary.startup_tokens,
        items=[
            _build_item(item, entries.get(item.event_key), is_exact)
            for item in summary.items
            if not (item.is_inherited and scope.is_shared)
        ],
        cache_miss_count=summary.cache_miss_count,
        cache_misses=[
            CacheMissRow(
                entries[miss.event_key].id if miss.event_key in entries else None,
                *(miss.call_number, miss.at, miss.idle_ms, miss.reason, miss.tokens, Cost(miss.cost, is_exact)),
            )
            for miss in summary.cache_misses
        ],
        context=_list_points(row, summary, is_exact),
        children=_list_children(scope, row),
        turns=[
            TurnCost(turn.number, turn.prompt, turn.cost, turn.subtree_cost)
            for turn in load_turns(scope, row, first_turn, limit=turn_limit)
        ],
        next_page=page_number + 1 if page_number and page_number * TURNS_PER_PAGE < row.turn_count else None,
    )


def _build_item(item: ItemSummary, entry: LogEntry | None, is_exact: bool) -> ContextItem:
    return ContextItem(
        event_id=entry.id if entry else None,
        preview=Redacted(entry.preview if entry else ""),
        tool=item.tool,
        role=entry.role if entry else "",
        message_name=Redacted(entry.name if entry else ""),
        count=item.count,
        tokens=item.tokens,
        call_count=item.call_count,
        cost=Cost(item.cost, is_exact),
    )


def _sum_categories(scope: Scope, row: SessionRow, is_exact: bool) -> dict[Category, Cost]:
    sums = CostBucket.objects.filter(session_id=row.id).aggregate(**COST_AGGREGATES, **CATEGORY_AGGREGATES)
    # A lower bound is shown where the cost is missing: in the calls, in a child, or else in no category.
    is_explained = row.cost.is_complete or not is_exact or row.missing_children > 0
    costs = build_category_costs(sums, Cost(sums["nanodollars"] or 0, is_explained), is_exact=is_exact)
    if costs["unattributed"].nanodollars and not is_exact:
        costs["unattributed"] += Cost(is_complete=False)
    costs["children"] = load_descendant_cost(scope, row) + Cost(is_complete=not row.missing_children)
    return {category: costs[category] for category in CATEGORIES}


def _list_points(row: SessionRow, summary: AttributionSummary, is_exact: bool) -> list[ContextPoint]:
    turn_positions = list(Turn.objects.filter(session_id=row.id).order_by("number").values_list("position", flat=True))
    points, call_number = [], 1
    for point in summary.points:
        turn, cost = bisect_right(turn_positions, point.position), Cost(point.cost, is_exact)
        points.append(
            ContextPoint(
                call_number,
                point.call_count,
                turn,
                point.context_tokens,
                cost,
                point.cache_miss_count,
                point.is_compacted,
            )
        )
        call_number += point.call_count
    return points


def _list_children(scope: Scope, row: SessionRow) -> list[ChildCost]:
    """Return the most expensive children. The stored costs may include sessions outside a shared scope."""
    if not row.descendants:
        return []
    children = scope.get_sessions().filter(parent_id=row.id)
    stored_costs = children.values_list("pk", "subtree_cost")
    ranking = sorted((-scope.restrict_subtree_cost(pk, Cost(cost)).nanodollars, pk) for pk, cost in stored_costs)
    rows = load_rows(scope, children.filter(pk__in=[pk for _, pk in ranking[:MAX_LISTED_CHILDREN]]))
    savings = estimate_savings(row, rows)
    rows.sort(key=lambda child: (-child.subtree_nanodollars, child.started_at, child.id))
    return [ChildCost(child, child.subtree_cost, savings.get(child.id)) for child in rows]

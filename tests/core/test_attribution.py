import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions.core.attribution.reducer import MAX_CHART_POINTS, CostReducer
from sessions.core.attribution.steps import Call, Input, Step
from sessions.core.cost import Cost
from sessions.core.formatting import format_cost, round_to_cents
from sessions.core.price_list import Rates

RATES = {
    "listed": Rates([(-1, (5000, 25_000, 500, 6250, 10_000))], True, 10**7),
    "tiered": Rates([(200_000, (6, 22, 0.6, 7.5, 12)), (-1, (3, 15, 0.3, 3.75, 6))], True),
    "expensive-reads": Rates([(-1, (1, 1, 9, 1, 1))], True),
    "free": Rates([(-1, (0, 0, 0, 0, 0))], True),
    "unlisted": Rates([], False),
}
TOKEN_COUNTS = st.sampled_from([0, 1, 1024, 20_000]) | st.integers(0, 400_000)


@st.composite
def generate_steps(draw):
    """Counts and costs are unrelated to each other and to the previous call, as they are in damaged files."""
    steps, position = [], 0
    for _ in range(draw(st.integers(1, 25))):
        inputs = []
        for _ in range(draw(st.integers(0, 3))):
            tool, label = draw(st.sampled_from(["", "Read", "Bash"])), draw(st.sampled_from("ab"))
            size, text_id, is_failure = draw(TOKEN_COUNTS), draw(st.integers(1, 2)), draw(st.booleans())
            inputs.append(Input(position := position + 1, position, size, tool, label, "", text_id, is_failure))
        uncached, output, *cache_counts = (draw(TOKEN_COUNTS) for _ in range(5))
        call = Call(
            position := position + 1,
            draw(st.integers(0, 7_200_000)),
            draw(st.sampled_from([False, False, False, True])),
            draw(st.sampled_from(["", "", "", "", "auxiliary", "aggregate"])),
            draw(st.sampled_from(list(RATES))),
            "",
            uncached + sum(cache_counts),
            output,
            *cache_counts,
            is_final=draw(st.booleans()),
            web_searches=draw(st.sampled_from([0, 0, 3])),
            cost=draw(st.integers(0, 10**11)),
        )
        compaction = Input(-position, position, 0, is_compaction=True) if draw(st.integers(0, 6)) == 6 else None
        steps.append(Step(call, inputs, compaction))
    return steps


def reduce_steps(steps, reducer=None):
    reducer = reducer or CostReducer()
    for step in steps:
        reducer.add_step(step, RATES[step.call.model])
    return reducer


def sum_categories(reducer):
    return [sum(costs[index] for costs in reducer.bucket_costs.values()) for index in range(5)]


@settings(max_examples=200, deadline=None, database=None)
@given(generate_steps())
def test_categories_add_up_and_are_never_negative(steps):
    reducer = reduce_steps(steps)
    findings = reducer.finish()
    attributable_cost = sum(
        call.cost
        for call in (step.call for step in steps)
        if not call.is_inherited and call.kind != "aggregate" and (call.context_tokens or call.web_searches)
    )
    _, conversation, tool_results, cache_misses, _ = categories = sum_categories(reducer)
    assert sum(categories) == attributable_cost
    assert all(cost >= 0 for costs in reducer.bucket_costs.values() for cost in costs)
    assert sum(row.cost for row in reducer.tool_costs) == tool_results
    summary, rounding_error = reducer.summary, 1000 + attributable_cost * 1e-6
    assert all(min(part.cost, part.tokens) >= 0 for part in (*summary.items, *summary.cache_misses, *findings))
    assert sum(item.cost for item in summary.items) <= conversation + tool_results + rounding_error
    assert sum(miss.cost for miss in summary.cache_misses) == pytest.approx(cache_misses, abs=rounding_error)


@settings(max_examples=50, deadline=None, database=None)
@given(generate_steps(), st.integers(0, 25))
def test_resuming_from_a_checkpoint_gives_the_same_result(steps, index):
    checkpoint = msgspec.msgpack.encode(reduce_steps(steps[:index]))
    resumed = reduce_steps(steps[index:], msgspec.msgpack.decode(checkpoint, type=CostReducer))
    expected = reduce_steps(steps)
    assert (resumed.finish(), resumed) == (expected.finish(), expected)


def test_a_long_session_has_a_bounded_summary_that_keeps_its_largest_item():
    steps, tokens = [], 10_000
    for index in range(5000):
        added = 30_000 if index == 7 else 10
        call = Call(index, index, False, "", "listed", "", tokens + added, 0, tokens, cost=tokens * 500 + added * 5000)
        steps.append(Step(call, [Input(index, index, added, "Bash", f"command {index}")]))
        tokens += added
    reducer = reduce_steps(steps)
    reducer.finish()
    points, largest = reducer.summary.points, reducer.summary.items[0]
    assert len(points) <= MAX_CHART_POINTS and len(reducer.ledger.items) < 2500
    assert sum(point.cost for point in points) == sum(step.call.cost for step in steps)
    assert (largest.event_key, largest.call_count, largest.cost) == (7, 4993, 30_000 * (5000 + 4992 * 500))


@settings(deadline=None, database=None)
@given(st.lists(st.integers(10**7, 10**11), min_size=1, max_size=7))
def test_rounded_parts_add_up_to_the_displayed_total(nanodollars):
    rounded = round_to_cents(dict(enumerate(map(Cost, nanodollars))))
    assert format_cost(Cost(sum(cost.nanodollars for cost in rounded.values()))) == format_cost(Cost(sum(nanodollars)))
    assert all(abs(rounded[index].nanodollars - part) < 10**7 for index, part in enumerate(nanodollars))

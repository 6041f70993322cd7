"""The price of each kind of token in one model call, scaled so that they add up to the call's cost."""

from msgspec import Struct

from sessions.core.attribution.steps import Call
from sessions.core.price_list import Rates

# For a recorded cost of an unlisted model. In the order of `TOKEN_KINDS`, relative to uncached input.
DEFAULT_RATE_RATIOS = (1.0, 5.0, 0.1, 1.25, 2.0)


class CallRates(Struct, frozen=True, gc=False):
    """Nanodollars."""

    read: float  # for each token that was read from the cache
    write: float  # the mean for each other token of the context
    output_cost: float
    search_cost: float


FREE = CallRates(0.0, 0.0, 0.0, 0.0)


def compute_call_rates(call: Call, rates: Rates) -> CallRates:
    """The cost may differ from the list price, as a recorded cost or a regional surcharge does."""
    search_cost = min(call.cost, call.web_searches * (rates.web_search or 0)) if call.web_searches else 0
    for threshold, token_rates in rates.by_prompt_size:
        if call.context_tokens > threshold:
            if scaled := _scale_rates(call, token_rates, search_cost):
                return scaled
            break
    return _scale_rates(call, DEFAULT_RATE_RATIOS, search_cost) or CallRates(0.0, 0.0, 0.0, call.cost)


def _scale_rates(call: Call, token_rates: tuple[float, ...], search_cost: float) -> CallRates | None:
    """Return None if the call's tokens are free at `token_rates`."""
    uncached, output, read, write_5m, write_1h = token_rates
    written = call.context_tokens - call.cache_read
    write_cost = (
        (written - call.cache_write_5m - call.cache_write_1h) * uncached
        + call.cache_write_5m * write_5m
        + call.cache_write_1h * write_1h
    )
    if not (listed_cost := write_cost + call.cache_read * read + call.output * output):
        return None
    scale = (call.cost - search_cost) / listed_cost
    write = write_cost / written if written else read
    return CallRates(read * scale, write * scale, call.output * output * scale, search_cost)

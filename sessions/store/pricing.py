"""Pricing model calls from genai-prices' bundled list and `prices.toml`."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product
from operator import mul
from typing import Any

from django.db import transaction
lazy from genai_prices.data_snapshot import get_snapshot

from sessions.core import config, price_list
from sessions.core.config import PriceOverride
from sessions.core.price_list import Rates
from sessions.models import ModelCall
from sessions.store.db import revisions, sql
from sessions.store.derive import staleness

PERIOD_MS = 30 * 60_000  # listed prices change only at a half hour
RULES_VERSION = 2  # increment it when a change here alters a price, to have stored calls priced again
RATE_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
# Anthropic's surcharge on every token rate, which the list lacks. Only the models that have it report a region.
REGION_MULTIPLIERS = frozendict({"": 1, "us": 1.1})
CLAUDE_HOUR_CACHE_MULTIPLIER = 2  # of the input rate; resellers charge it too, but their entries may omit it


UNPRICED = Rates([], is_exact=False)


class PriceList:
    """genai-prices' own `calc_price` takes 150 microseconds a call, so only its rates are used."""

    def __init__(self) -> None:
        self._overrides = config.load_price_overrides()
        self._rates: dict[tuple[str, str, int], Rates] = {}
        self._models: dict[str, Any] = {}
        inputs = (price_list.get_installed_release().version, RULES_VERSION, sorted(self._overrides.items()))
        self.digest = hashlib.sha256(repr(inputs).encode()).hexdigest()

    def compute_cost(
        self, model: str, tier: str, at: int, tokens: Sequence[int], web_searches: int = 0, region: str = ""
    ) -> tuple[int, bool]:
        """Return the cost of one call in nanodollars, and whether it is exact rather than a lower bound."""
        rates = self.get_rates(model, tier, at)
        uncached, _, cache_read, cache_write_5m, cache_write_1h = tokens
        for threshold, token_rates in rates.by_prompt_size:
            if uncached + cache_read + cache_write_5m + cache_write_1h > threshold:
                token_cost = sum(map(mul, tokens, token_rates, strict=True)) * REGION_MULTIPLIERS.get(region, 1)
                has_all_rates = region in REGION_MULTIPLIERS and (not web_searches or rates.web_search is not None)
                return round(token_cost + web_searches * (rates.web_search or 0)), rates.is_exact and has_all_rates
        return 0, not (web_searches or any(tokens))

    def get_rates(self, model: str, tier: str, at: int) -> Rates:
        key = (model, tier, at // PERIOD_MS)
        return self._rates.get(key) or self._rates.setdefault(key, self._find_rates(model, tier, at))

    def get_context_limit(self, model: str) -> int | None:
        return getattr(self._get_listed_model(model), "context_window", None)

    def _get_listed_model(self, model: str) -> Any:
        if model not in self._models:
            self._models[model] = _find_listed_model(model.lower())
        return self._models[model]

    def _find_rates(self, model: str, tier: str, at: int) -> Rates:
        for name in _list_aliases(model):
            if override := self._overrides.get(f"{name}:{tier}"):
                return _convert_override(override, is_exact=True)
            if override := self._overrides.get(name):
                return _convert_override(override, is_exact=not tier)
        if (listed := self._get_listed_model(model)) is None:
            return UNPRICED
        timestamp = datetime.fromtimestamp(at / 1000, UTC)
        standard = prices = listed.get_prices(timestamp)
        if tier:
            prices = listed.get_prices(timestamp, {"speed" if tier == "fast" else "service_tier": tier})
        # The library answers an unknown tier with the standard price.
        return _convert_listed_prices(prices, "claude" in model.lower(), is_exact=not tier or prices != standard)


def load_price_snapshot() -> Any:
    return get_snapshot()


def _list_aliases(model: str) -> list[str]:
    """Return `model`, and then its name without a router's prefix, as in `anthropic/claude-sonnet-4-6`."""
    return list(dict.fromkeys((model.lower(), model.lower().rpartition("/")[2])))


def _find_listed_model(model: str) -> Any:
    for name, provider in product(_list_aliases(model.removesuffix("[1m]")), (None, "aws", "openrouter")):
        try:
            return load_price_snapshot().find_provider_model(name, None, provider, None)[1]
        except LookupError:
            continue
    return None


def _convert_listed_prices(prices: Any, is_claude: bool, is_exact: bool) -> Rates:
    listed = [getattr(prices, name) for name in RATE_FIELDS]
    by_size = []
    for threshold in {-1, *(tier.start for price in listed for tier in getattr(price, "tiers", ()))}:
        uncached, *other_rates, cache_write_1h = (_get_rate_above(price, threshold) for price in listed)
        if is_claude and uncached and cache_write_1h is None:
            cache_write_1h = uncached * CLAUDE_HOUR_CACHE_MULTIPLIER
        by_size.append((threshold, _convert_to_per_token(uncached, *other_rates, cache_write_1h)))
    return Rates(
        sorted(by_size, reverse=True),
        is_exact and listed[0] is not None,
        _convert_to_per_search(_get_rate_above(prices.web_searches_kcount, 0)),
    )


def _get_rate_above(price: Any, size: int) -> float | None:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if size >= tier.start), price.base)
    return None if price is None else float(price)


def _convert_override(price: PriceOverride, is_exact: bool) -> Rates:
    rates = _convert_to_per_token(
        price.input, price.output, price.cache_read, price.cache_write_5m, price.cache_write_1h
    )
    return Rates([(-1, rates)], is_exact, _convert_to_per_search(price.web_searches))


def _convert_to_per_search(per_thousand: float | None) -> float | None:
    return None if per_thousand is None else per_thousand * 10**6


def _convert_to_per_token(*per_million: float | None) -> tuple[float, ...]:
    """A cache rate that is not given falls back on the nearest one that is."""
    uncached, output, cache_read, cache_write_5m, cache_write_1h = per_million
    cache_read = uncached if cache_read is None else cache_read
    cache_write_5m = uncached if cache_write_5m is None else cache_write_5m
    cache_write_1h = cache_write_5m if cache_write_1h is None else cache_write_1h
    return tuple((rate or 0) * 1000 for rate in (uncached, output, cache_read, cache_write_5m, cache_write_1h))


def reprice_calls(prices: PriceList) -> int:
    """Price every stored call again, and return how many changed. The next refresh updates the totals."""
    changed_count = last_id = 0
    while rows := sql.execute(
        "SELECT id, session_id, cost, priced, model, tier, at, web_searches, region, input, output, cache_read,"
        " cache_write_5m, cache_write_1h FROM htmlgraph_modelcall"
        " WHERE id > %s AND recorded_cost = 0 ORDER BY id LIMIT 10000",
        last_id,
    ):
        updates, session_ids = [], set()
        for last_id, session_id, cost, priced, model, tier, at, web_searches, region, *tokens in rows:
            if (price := prices.compute_cost(model, tier, at, tokens, web_searches, region)) != (cost, priced):
                updates.append((*price, last_id))
                session_ids.add(session_id)
        with transaction.atomic():
            revisions.reserve_revision()
            sql.update_rows(ModelCall, ("cost", "priced"), updates)
            staleness.invalidate_metadata(session_ids)
        changed_count += len(updates)
    revisions.increment_revision(prices_digest=prices.digest)
    return changed_count

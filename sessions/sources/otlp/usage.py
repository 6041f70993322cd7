"""A span's token counts, cost and service tier."""

from sessions.sources.builder import TokenUsage
from sessions.sources.otlp.attributes import Attributes, get_number, get_text
from sessions.sources.otlp.spans import Content, Span

INPUT_ATTRIBUTES = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
OUTPUT_ATTRIBUTES = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
CACHE_READ_ATTRIBUTES = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
CACHE_WRITE_ATTRIBUTES = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)
TOTAL_ATTRIBUTES = ("gen_ai.usage.total_tokens", "llm.token_count.total")
AUDIO_ATTRIBUTES = (
    *("gen_ai.usage.audio.input_tokens", "gen_ai.usage.audio.output_tokens"),
    *("llm.token_count.prompt_details.audio", "llm.token_count.completion_details.audio"),
)
TIER_ATTRIBUTES = (
    "gen_ai.response.service_tier",
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
)
STANDARD_TIERS = ("default", "standard", "auto", "on_demand", "traffic_type_unspecified")
MAX_TIER_CHARACTERS = 50
MAX_COST_USD = 10**6
ZERO_TOKEN_COUNTS = (0, 0, 0, 0, 0)


def has_usage(attributes: Attributes) -> bool:
    return not _parse_token_usage(attributes).is_empty or bool(_parse_cost_nanodollars(attributes, "llm.cost.total"))


def apply_usage(span: Span, content: Content, attributes: Attributes) -> None:
    if get_text(attributes, "gen_ai.response.cached").lower() == "true":
        span.tokens = ZERO_TOKEN_COUNTS  # no model ran, and any counts are those of the original call
        return
    tier = get_text(attributes, *TIER_ATTRIBUTES).lower()[:MAX_TIER_CHARACTERS]
    content.tier = "" if tier in STANDARD_TIERS else tier.removeprefix("on_demand_")  # Vertex AI's prefix
    content.cost = _parse_cost_nanodollars(attributes, "llm.cost.total")
    _set_tokens(span, content, _parse_token_usage(attributes))
    # Audio costs more than text, but is priced as text, so the cost is a lower bound.
    span.has_partial_usage |= not content.cost and any(get_number(attributes, name) for name in AUDIO_ATTRIBUTES)


def apply_claude_code_usage(span: Span, content: Content, attributes: Attributes) -> None:
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
    uncached, output, cache_read, cache_write = (_get_count(attributes, name) for name in names)
    cache_write_5m, cache_write_1h = (0, cache_write) if attributes.get("cache_ttl") == "1h" else (cache_write, 0)
    usage = TokenUsage.from_counts(
        uncached, output=output, cache_read=cache_read, cache_write_5m=cache_write_5m, cache_write_1h=cache_write_1h
    )
    content.tier = "fast" if attributes.get("speed") == "fast" else ""
    content.cost = _parse_cost_nanodollars(attributes, "cost_usd")
    if not (usage.is_empty and span.tokens):
        _set_tokens(span, content, usage)


def _set_tokens(span: Span, content: Content, usage: TokenUsage) -> None:
    tokens = usage.input, usage.output, usage.cache_read, usage.cache_write_5m, usage.cache_write_1h
    span.tokens = tokens if any(tokens) or content.cost else None
    is_unreported = not span.tokens and not span.failed and (span.kind == "model" or bool(content.model))
    span.has_partial_usage = is_unreported or not usage.is_complete


def _parse_cost_nanodollars(attributes: Attributes, name: str) -> int:
    return round(min(get_number(attributes, name) or 0, MAX_COST_USD) * 10**9)


def _get_count(attributes: Attributes, *names: str) -> int | None:
    count = get_number(attributes, *names)
    return None if count is None else int(count)


def _parse_token_usage(attributes: Attributes) -> TokenUsage:
    input_tokens, output, cache_read, cache_write, total = (
        _get_count(attributes, *names)
        for names in (
            INPUT_ATTRIBUTES,
            OUTPUT_ATTRIBUTES,
            CACHE_READ_ATTRIBUTES,
            CACHE_WRITE_ATTRIBUTES,
            TOTAL_ATTRIBUTES,
        )
    )
    cached = (cache_read or 0) + (cache_write or 0)
    # Both conventions count cached tokens as input, but some senders leave them out.
    if cached and (not input_tokens or input_tokens < cached or total == input_tokens + cached + (output or 0)):
        return TokenUsage.from_counts(input_tokens, output=output, cache_read=cache_read, cache_write_5m=cache_write)
    return TokenUsage.from_total_input(input_tokens, output=output, cache_read=cache_read, cache_write=cache_write)

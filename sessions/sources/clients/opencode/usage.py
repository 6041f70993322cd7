"""A message's token counts, whose meaning depends on the version that wrote them."""

import re

from sessions.sources.builder import RecordBuilder, TokenUsage
from sessions.sources.clients.opencode.schema import Message
from sessions.sources.usage_fields import UsageSchema

USAGE_SCHEMA = UsageSchema(
    required=("input", "output"), optional=("reasoning", "total", "cache.read", "cache.write"), other=("cache",)
)
SEPARATE_REASONING_VERSION = (1, 3, 16)  # earlier versions store the provider's own output count
SEPARATE_REASONING_MODELS = re.compile("gemini|grok")  # their providers' output count excludes reasoning
VERSION = re.compile(r"(\d{1,5})\.(\d{1,5})\.(\d{1,5})")  # a preview build has a suffix, and the version 0.0.0


def parse_token_usage(builder: RecordBuilder, message: Message, client_version: str) -> TokenUsage:
    tokens = message.tokens or {}
    cache = tokens.get("cache", {})
    if not isinstance(cache, dict):
        cache = {"read": None}
    fields = tokens | {f"cache.{name}": value for name, value in cache.items()}
    builder.add_unknown_usage_fields(fields, USAGE_SCHEMA.known_names)
    uncached, output, reasoning, total, cache_read, cache_write = USAGE_SCHEMA.parse_counts(fields)
    counts = uncached, output, cache_read, cache_write
    known_sum = sum(count or 0 for count in counts)
    if not reasoning or reasoning > (output or 0) or total == known_sum + reasoning:
        includes_reasoning = False
    else:
        includes_reasoning = total == known_sum or _is_reasoning_in_output(client_version, message.model_id or "")
    all_output = (output or 0) + (0 if includes_reasoning else reasoning or 0)
    is_complete = None not in (*counts, reasoning)
    return TokenUsage(uncached or 0, all_output, cache_read or 0, cache_write or 0, is_complete=is_complete)


def _is_reasoning_in_output(client_version: str, model: str) -> bool:
    version = VERSION.fullmatch(client_version)
    is_old = version is not None and tuple(map(int, version.groups())) < SEPARATE_REASONING_VERSION
    return is_old and not SEPARATE_REASONING_MODELS.search(model)

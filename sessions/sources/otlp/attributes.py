"""Reading span attributes, whose values may have any type."""

from contextlib import suppress
from typing import Any

import msgspec

from sessions.sources.formats import json_repair
from sessions.sources.otlp.limits import MAX_SPAN_FIELDS, exceeds_json_fields

Attributes = dict[str, Any]
MAX_NUMBER = 10**10


def get_text(attributes: Attributes, *names: str) -> str:
    value = next((attributes[name] for name in names if attributes.get(name) not in (None, "")), "")
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def get_number(attributes: Attributes, *names: str) -> float | None:
    """Return 0 if none of `names` is present, and None if the value is null, negative, too large or not a number."""
    if attributes.keys().isdisjoint(names):
        return 0
    with suppress(ValueError):
        if 0 <= (value := float(get_text(attributes, *names))) <= MAX_NUMBER:
            return value
    return None


def parse_json(value: str) -> Any:
    """Return None if `value` is not JSON, or has more than `MAX_SPAN_FIELDS` fields."""
    if not value or exceeds_json_fields(value.encode(), MAX_SPAN_FIELDS):
        return None
    with suppress(ValueError, RecursionError):
        return json_repair.decode_json(value, object)
    return None

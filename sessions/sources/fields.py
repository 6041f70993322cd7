"""Types and parsers for the field values that all transcript formats have."""

import hashlib
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta

MAX_TIMESTAMP_MS = 2**42  # the year 2109
MAX_TOKEN_COUNT = 10**10

TokenCount = Annotated[int, Meta(ge=0, le=MAX_TOKEN_COUNT)]
Timestamp = str | float | None


def parse_timestamp(timestamp: Timestamp) -> int:
    """Convert ISO 8601 text, epoch seconds or epoch milliseconds to epoch milliseconds. Return 0 if it is invalid."""
    if isinstance(timestamp, str):
        try:
            parsed = datetime.fromisoformat(timestamp)
        except ValueError:
            return 0
        value = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp() * 1000
    else:
        value = (timestamp or 0) * (1 if (timestamp or 0) > 10**11 else 1000)
    return round(value) if 0 < value < MAX_TIMESTAMP_MS else 0


def hash_prompt(prompt: str) -> str:
    return hashlib.blake2b(prompt.strip().encode(), digest_size=8).hexdigest()


def get_first_string(fields: dict[str, Any], *names: str) -> str:
    """Return the first non-empty string that `fields` has under one of `names`, or an empty string."""
    for name in names:
        value = fields.get(name)
        if value and isinstance(value, str):
            return value
    return ""

"""Merging updates of a session's metadata, so that the result does not depend on their order."""

from collections.abc import Collection
from typing import Any

import msgspec

from sessions.core import compression
from sessions.core.records import STORED_KEYS, MetadataUpdate, SessionMetadata


class PrioritizedValue(msgspec.Struct, array_like=True, gc=False):
    priority: int
    value: Any
    parse_generation: int


PrioritizedMetadata = dict[str, PrioritizedValue]  # by stored key

CHECKOUT_FIELDS = ("project", "repository", "cwd", "worktree", "remote")

# A change to one of these can move the session in its tree, or change which events are its own.
LINEAGE_FIELDS = frozenset(
    {
        STORED_KEYS["created_at"],
        STORED_KEYS["has_own_creation_time"],
        "parent",
        "copied_through",
        "background",
        "scope",
        "call_id",
        "names",
        "prompt_digest",
        "interactive",
        "in_daemon",
    }
)

_decoder = msgspec.json.Decoder(PrioritizedMetadata)


def prioritize_update(update: MetadataUpdate, parse_generation: int) -> PrioritizedMetadata:
    # The round trip through JSON makes a new value compare equal to a stored one.
    values = msgspec.json.decode(msgspec.json.encode(update.metadata))
    return {name: PrioritizedValue(update.priority, value, parse_generation) for name, value in values.items()}


def merge_metadata(
    target: PrioritizedMetadata, updates: PrioritizedMetadata, superseded_generations: Collection[int] = ()
) -> set[str]:
    """Apply `updates` to `target`, and return the names of the fields that changed."""
    changed_names = set()
    for name, new in updates.items():
        old = target.get(name)
        if old and not is_superseded(name, old, superseded_generations):
            if isinstance(new.value, dict):
                latest = {key: max(at, old.value.get(key, 0)) for key, at in new.value.items()}
                new = PrioritizedValue(0, old.value | latest, new.parse_generation)
            elif new.priority < old.priority:
                continue
        target[name] = new
        if not old or (new.priority, new.value) != (old.priority, old.value):
            changed_names.add(name)
    return changed_names


def is_superseded(name: str, field: PrioritizedValue, superseded_generations: Collection[int]) -> bool:
    """Checkout fields are never superseded: they came partly from directories that may no longer exist."""
    return field.parse_generation in superseded_generations and name not in CHECKOUT_FIELDS


def encode_metadata(fields: PrioritizedMetadata) -> bytes:
    return compression.compress_bytes(msgspec.json.encode(fields))


def decode_metadata(stored: bytes | memoryview | None) -> PrioritizedMetadata:
    return _decoder.decode(compression.decompress_bytes(stored)) if stored else {}


def load_metadata(stored: bytes | memoryview | None) -> SessionMetadata:
    return strip_priorities(decode_metadata(stored))


def strip_priorities(fields: PrioritizedMetadata) -> SessionMetadata:
    return msgspec.convert({name: field.value for name, field in fields.items()}, SessionMetadata)

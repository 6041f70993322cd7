"""The output of every rule: a range of characters to mask, and its kind."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

MARK = "[redacted]"


class Kind(StrEnum):
    MASKED_STRING = "masked string"
    CUSTOM_PATTERN = "config.toml pattern"
    PRIVATE_KEY = "private key"
    PROVIDER_KEY = "provider key"
    PASSWORD = "password"
    PASSWORD_HASH = "password hash"
    TOKEN = "token or key"
    COOKIE = "cookie"
    URL_CREDENTIAL = "URL credential"
    KUBERNETES_SECRET = "Kubernetes secret"


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Sort and join overlapping spans. A joined span has the kind of the one that starts, or was given, first."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        elif span.start < span.end:
            merged.append(span)
    return merged


def mask_spans(text: str, spans: list[Span]) -> tuple[str, list[int]]:
    """Replace each of the merged `spans` with `MARK`. Return the result and the offset of each mark in it."""
    parts, offsets, position, length = [], [], 0, 0
    for start, end, _ in spans:
        parts += [text[position:start], MARK]
        offsets.append(length + start - position)
        position, length = end, offsets[-1] + len(MARK)
    return "".join(parts) + text[position:], offsets

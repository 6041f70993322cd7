"""Converting a request's spans to the form that is stored, one span at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from sessions.core import compression
from sessions.sources.otlp.conventions import convert_span
from sessions.sources.otlp.limits import (
    MAX_BATCH_CONTENT_BYTES,
    MAX_BATCH_FIELDS,
    BatchTooLargeError,
    count_json_fields,
)
from sessions.sources.otlp.spans import Content, ReceivedSpan, Span


class PackedSpan(NamedTuple):
    span: Span  # with no `content`
    content: bytes  # compressed MessagePack; empty if the span has none


def pack_spans(received_spans: Iterable[ReceivedSpan | None]) -> tuple[list[PackedSpan], int]:
    """Return the valid spans, and the count of rejected ones, which are None in `received_spans`."""
    packed = []
    rejected_count = content_size = argument_count = 0
    for received in received_spans:
        if not received:
            rejected_count += 1
            continue
        span = convert_span(received)
        content, span.content = span.content, None
        encoded = msgspec.msgpack.encode(content) if content else b""
        span.content_size = len(encoded)
        content_size += len(encoded)
        if content and isinstance(content.input, dict):
            argument_count += count_json_fields(msgspec.json.encode(content.input), MAX_BATCH_FIELDS)
        if content_size > MAX_BATCH_CONTENT_BYTES:
            raise BatchTooLargeError(MAX_BATCH_CONTENT_BYTES, "bytes of text")
        if argument_count > MAX_BATCH_FIELDS:
            raise BatchTooLargeError(MAX_BATCH_FIELDS, "fields in tool arguments")
        packed.append(PackedSpan(span, compression.compress_bytes(encoded)))
        del received, content, encoded  # before the next span is decoded
    return packed, rejected_count


def unpack_content(stored: bytes | memoryview) -> Content:
    return msgspec.msgpack.decode(compression.decompress_bytes(stored), type=Content)

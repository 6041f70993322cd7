"""Splitting an export request into encoded resources and spans, so that only one is decoded at a time."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from sessions.sources.otlp.limits import MAX_BATCH_FIELDS, BatchTooLargeError, exceeds_json_fields

VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}  # by wire type
MAX_NESTING = 100  # the protobuf parser's own limit
# Matches up to the next unpaired surrogate escape, or the end.
UNTIL_LONE_SURROGATE = re.compile(
    rb"(?:[^\\]++|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\(?!u[dD][89a-fA-F][0-9a-fA-F]{2}).?)*+", re.DOTALL
)


class EncodedGroup(NamedTuple):
    resource: memoryview
    spans: Iterable[memoryview]


class JsonScopeSpans(msgspec.Struct, gc=False):
    spans: tuple[msgspec.Raw, ...] | None = None


# Protobuf's JSON mapping accepts a field's original name as well as its camel-case name.
class JsonResourceSpans(msgspec.Struct, gc=False):
    resource: msgspec.Raw = msgspec.Raw(b"null")
    scopeSpans: tuple[JsonScopeSpans, ...] | None = None
    scope_spans: tuple[JsonScopeSpans, ...] | None = None


class JsonRequest(msgspec.Struct):
    resourceSpans: tuple[JsonResourceSpans, ...] | None = None
    resource_spans: tuple[JsonResourceSpans, ...] | None = None


def split_json(body: bytes) -> Iterator[EncodedGroup]:
    if exceeds_json_fields(body, MAX_BATCH_FIELDS):
        raise BatchTooLargeError(MAX_BATCH_FIELDS, "fields")
    request = msgspec.json.decode(_replace_lone_surrogates(body), type=JsonRequest)
    for group in request.resourceSpans or request.resource_spans or ():
        scopes = group.scopeSpans or group.scope_spans or ()
        spans = (memoryview(span) for scope in scopes for span in scope.spans or ())
        yield EncodedGroup(memoryview(group.resource), spans)


def _replace_lone_surrogates(body: bytes) -> bytes | bytearray:
    """JavaScript can split a surrogate pair. `decode_json` would build the whole object tree."""
    repaired: bytearray | None = None
    offset = 0
    while (match := UNTIL_LONE_SURROGATE.match(body, offset)) and match.end() < len(body):
        repaired = repaired or bytearray(body)
        offset = match.end() + len(rb"\ufffd")
        repaired[match.end() : offset] = rb"\ufffd"
    return repaired or body


def split_protobuf(body: bytes) -> Iterator[EncodedGroup]:
    request = memoryview(body)
    if exceeds_protobuf_fields(request, ExportTraceServiceRequest.DESCRIPTOR, MAX_BATCH_FIELDS):
        raise BatchTooLargeError(MAX_BATCH_FIELDS, "fields")
    for group in _select_fields(request, ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER):
        resource = bytearray()  # occurrences of a singular message merge, as their concatenation does
        for occurrence in _select_fields(group, ResourceSpans.RESOURCE_FIELD_NUMBER):
            resource += occurrence
        scopes = _select_fields(group, ResourceSpans.SCOPE_SPANS_FIELD_NUMBER)
        spans = (span for scope in scopes for span in _select_fields(scope, ScopeSpans.SPANS_FIELD_NUMBER))
        yield EncodedGroup(memoryview(resource), spans)


def exceeds_protobuf_fields(message: memoryview, descriptor: Any, limit: int) -> bool:
    """Whether `message` and its nested messages have more than `limit` fields. The library has no such limit."""
    if len(message) <= 2 * limit:  # a field takes at least two bytes
        return False
    stack = [(_read_fields(message), descriptor.fields_by_number)]
    for _ in range(limit + 1):
        while stack and not (field := next(stack[-1][0], None)):
            stack.pop()
        if not stack or not field:
            return False
        if len(stack) > MAX_NESTING:
            raise DecodeError(f"Messages are nested more than {MAX_NESTING} deep")
        number, payload = field
        if payload and (definition := stack[-1][1].get(number)) and (nested := definition.message_type):
            stack.append((_read_fields(payload), nested.fields_by_number))
    return True


def _select_fields(message: memoryview, number: int) -> Iterator[memoryview]:
    return (
        payload for field_number, payload in _read_fields(message) if field_number == number and payload is not None
    )


def _read_fields(message: memoryview) -> Iterator[tuple[int, memoryview | None]]:
    """Yield each field's number, with its payload if it is length-delimited."""
    offset, size = 0, len(message)
    while offset < size:
        tag, offset = _read_varint(message, offset)
        number, wire_type, payload = tag >> 3, tag & 7, None
        if wire_type == LENGTH_DELIMITED:
            length, offset = _read_varint(message, offset)
            payload = message[offset : offset + length]
            offset += length
        elif wire_type == VARINT:
            offset = _read_varint(message, offset)[1]
        elif wire_type in FIXED_SIZES:
            offset += FIXED_SIZES[wire_type]
        else:
            raise DecodeError(f"Field {number} has the unsupported wire type {wire_type}")
        if offset > size or not number:
            raise DecodeError(f"Field {number} is truncated or invalid")
        yield number, payload


def _read_varint(message: memoryview, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it."""
    value = shift = 0
    while offset < len(message) and shift < 64:
        byte = message[offset]
        value |= (byte & 0x7F) << shift
        offset += 1
        if byte < 0x80:
            return value, offset
        shift += 7
    raise DecodeError("A varint is truncated or too long")

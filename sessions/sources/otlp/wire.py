"""The two encodings of OTLP/HTTP. Import it late: protobuf is slow to load."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from sessions.sources.fields import MAX_TIMESTAMP_MS
from sessions.sources.formats import json_repair
from sessions.sources.otlp import framing
from sessions.sources.otlp.conventions import select_inherited_attributes
from sessions.sources.otlp.limits import (
    MAX_BATCH_SPANS,
    MAX_SPAN_BYTES,
    MAX_SPAN_FIELDS,
    MAX_TRACE_SPANS,
    BatchTooLargeError,
    exceeds_json_fields,
)
from sessions.sources.otlp.spans import ReceivedSpan

REJECTION_MESSAGE = (
    "A span needs valid ids, a start time and an end time. A span and its resource are each limited to"
    f" {MAX_SPAN_BYTES // 2**20} MB and {MAX_SPAN_FIELDS:,} fields, and a trace to {MAX_TRACE_SPANS:,} spans"
)
IDS = re.compile(r"(?!0{32})[0-9a-f]{32} (?!0{16})[0-9a-f]{16} (?:[0-9a-f]{16})?")


class InvalidRequestError(Exception):
    pass


def decode_spans(body: bytes, is_json: bool) -> Iterator[ReceivedSpan | None]:
    """Yield each span, or None for one that is invalid or too large.

    Raises InvalidRequestError or BatchTooLargeError.
    """
    span_count = 0
    try:
        for group in framing.split_json(body) if is_json else framing.split_protobuf(body):
            inherited = None
            for index, encoded in enumerate(group.spans):
                if (span_count := span_count + 1) > MAX_BATCH_SPANS:
                    raise BatchTooLargeError(MAX_BATCH_SPANS, "spans")
                if index == 0 and (resource := _parse_message(group.resource, Resource(), is_json)) is not None:
                    inherited = select_inherited_attributes(_convert_attributes(resource.attributes))
                span = _parse_message(encoded, trace_pb2.Span(), is_json)
                yield None if span is None or inherited is None else _build_received_span(span, inherited, is_json)
    except (DecodeError, json_format.ParseError, ValueError, TypeError, RecursionError) as error:
        raise InvalidRequestError(str(error)[:300]) from error


def _parse_message[Parsed: Message](encoded: memoryview, message: Parsed, is_json: bool) -> Parsed | None:
    """Fill and return `message`, or return None if `encoded` exceeds the limits of one span."""
    if len(encoded) > MAX_SPAN_BYTES:
        return None
    data = bytes(encoded)
    if is_json:
        if exceeds_json_fields(data, MAX_SPAN_FIELDS):
            return None
        fields = {} if data == b"null" else json_repair.decode_json(data, dict)
        return json_format.ParseDict(fields, message, ignore_unknown_fields=True)
    if framing.exceeds_protobuf_fields(encoded, message.DESCRIPTOR, MAX_SPAN_FIELDS):
        return None
    message.ParseFromString(data)
    return message


def encode_success(rejected_count: int, is_json: bool) -> bytes:
    response = service.ExportTraceServiceResponse()
    if rejected_count:
        response.partial_success.rejected_spans = rejected_count
        response.partial_success.error_message = REJECTION_MESSAGE
    return _encode_message(response, is_json)


def encode_failure(message: str, is_json: bool) -> bytes:
    return _encode_message(Status(message=message), is_json)


def _encode_message(message: Message, is_json: bool) -> bytes:
    return json_format.MessageToJson(message, indent=None).encode() if is_json else message.SerializeToString()


def _build_received_span(span: trace_pb2.Span, resource: dict[str, Any], is_json: bool) -> ReceivedSpan | None:
    # OTLP's JSON has ids in hex, which protobuf took for base64.
    trace, span_id, parent = (
        b64encode(raw).decode().lower() if is_json else raw.hex()
        for raw in (span.trace_id, span.span_id, span.parent_span_id)
    )
    start, end = span.start_time_unix_nano // 1000, span.end_time_unix_nano // 1000
    if not IDS.fullmatch(f"{trace} {span_id} {parent}") or not all(
        1000 <= at < MAX_TIMESTAMP_MS * 1000 for at in (start, end)
    ):
        return None
    exception_messages = (_convert_attributes(event.attributes).get("exception.message") for event in span.events)
    error = span.status.message or str(next(filter(None, exception_messages), ""))
    failed = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
    parent = parent if parent.strip("0") else ""
    attributes = resource | _convert_attributes(span.attributes)
    return ReceivedSpan(trace, span_id, parent, span.name, start, max(start, end), failed, error, attributes)


def _convert_attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _convert_value(pair.value) for pair in pairs}


def _convert_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_convert_value(element) for element in value.array_value.values]
        case "kvlist_value":
            return _convert_attributes(value.kvlist_value.values)
        case None | "bytes_value":
            return None
        case field:
            return getattr(value, field)

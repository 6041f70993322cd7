import json

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.sandbox import BASE_TIME


def build_span(number, parent, start, end, attributes, name="span", **extra_fields):
    return {
        "traceId": "Ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str((BASE_TIME + start) * 10**9),
        "endTimeUnixNano": str((BASE_TIME + end) * 10**9),
        "attributes": [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
            for key, value in attributes.items()
        ],
    } | extra_fields


def build_agent_attributes(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.usage.input_tokens": 999}


def build_chat_attributes(input_tokens, prompt):
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4.1",
        "llm.token_count.prompt": input_tokens,
        "llm.token_count.prompt_details.cache_read": 10,
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": prompt,
    }


TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ask"}


def build_batch(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def build_run(run_number, step_count, generate_text):
    spans = [
        build_span(step, 1, step, step + 1, TOOL if step % 2 else build_chat_attributes(100, generate_text()))
        for step in range(2, 2 + step_count)
    ]
    return [
        run_span | {"traceId": f"{run_number + 1:032x}"}
        for run_span in (*spans, build_span(1, 0, 0, step_count + 3, build_agent_attributes("lead")))
    ]


def encode_field(number, payload=b""):
    """Encode a length-delimited protobuf field, so that a test can repeat it without building any message."""
    length, prefix = len(payload), bytearray([number << 3 | 2])
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + payload


def encode_attribute(field_number, key, value):
    """`value` is a string, or an encoded AnyValue."""
    encoded = encode_field(1, value.encode()) if isinstance(value, str) else value
    return encode_field(field_number, encode_field(1, key.encode()) + encode_field(2, encoded))


def encode_span(number, parent, attributes, *, trace=1, name="span", extra_fields=b""):
    """Encode an element of `ScopeSpans.spans`."""
    message = Span(
        trace_id=trace.to_bytes(16),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8),
        name=name,
        start_time_unix_nano=BASE_TIME * 10**9 + number * 10**6,
        end_time_unix_nano=(BASE_TIME + 100) * 10**9,
    )
    pairs = (
        encode_attribute(9, key, value if isinstance(value, bytes) else str(value)) for key, value in attributes.items()
    )
    return encode_field(2, message.SerializeToString() + b"".join(pairs) + extra_fields)


def encode_batch(encoded_spans, resource_attributes=None):
    resource = b"".join(encode_attribute(1, *pair) for pair in (resource_attributes or {}).items())
    return encode_field(1, encode_field(1, resource) + encode_field(2, b"".join(encoded_spans)))

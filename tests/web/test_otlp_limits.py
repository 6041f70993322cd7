"""Memory and time that a real server spends on oversized and amplifying batches."""

import gzip
import http.client
import json
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from sessions.models import Event, ModelCall, Session, TraceSpan
from sessions.sources.otlp.limits import MAX_SESSION_DEPTH
from sessions.store.access import tokens
from sessions.store.ingest import spans
from tests.isolation import POSTGRESQL
from tests.support.otlp_exporter import JSON, PROTOBUF, get_status_message, post_batch, send_batch, send_request
from tests.support.sandbox import wait_until
from tests.support.transcripts.otlp import (
    TOOL,
    build_agent_attributes,
    build_batch,
    build_chat_attributes,
    build_span,
    encode_batch,
    encode_field,
    encode_span,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")

MAX_PEAK_BYTES = 300 * 10**6
# The limit of a batch. PostgreSQL takes minutes to store that many sessions, so it gets fewer.
SPAN_COUNT = 2000 if POSTGRESQL else 20_000
MILLIONS = 8_000_000
EMOJI = "\N{BIRD}"  # one makes a Python string take four bytes a character
PUSH_PATH = "/api/push/00000000-0000-0000-0000-000000000000/"


@pytest.fixture
def server(sandbox):
    sandbox.start_server("--team")
    process = psutil.Process(sandbox.servers[-1].pid)
    process.rlimit(psutil.RLIMIT_DATA, (2**30, 2**30))  # a regression must not exhaust the machine's memory
    yield process
    peak_bytes = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    assert peak_bytes < MAX_PEAK_BYTES


def send_compressed(sandbox, body, token=None):
    """A `str` is sent as JSON, and `bytes` as protobuf."""
    content_type, data = (JSON, body.encode()) if isinstance(body, str) else (PROTOBUF, body)
    token = token or tokens.issue_token("ingest", name="ci")
    return send_request(sandbox, token, gzip.compress(data, 1), content_type, headers={"Content-Encoding": "gzip"})


def repeat_empty_object(document, count=MILLIONS):
    """Replace the string "*" in `document` with `count` empty objects."""
    return document.replace('"*"', "{}," * (count - 1) + "{}")


def build_spans(count, attributes, **options):
    return [encode_span(number, 0, attributes, trace=number, **options) for number in range(1, count + 1)]


def build_chain(count, attributes):
    return encode_batch(encode_span(number, number - 1, attributes) for number in range(1, count + 1))


def build_children(count, attributes, first=2):
    return [encode_span(number, 1, attributes) for number in range(first, first + count)]


def build_array(count):
    return encode_field(5, encode_field(1) * count)


def build_json_array(length):
    return json.dumps({"values": [[]] * length}, separators=(",", ":"))


OVERSIZED_BATCHES = {
    "protobuf resource_spans": lambda: encode_field(1) * MILLIONS,
    "protobuf scope_spans": lambda: encode_field(1, encode_field(2) * MILLIONS),
    "protobuf spans": lambda: encode_batch([encode_field(2) * MILLIONS]),
    "protobuf spans within the field limit": lambda: encode_batch([encode_field(2) * 990_000]),
    "protobuf attributes": lambda: encode_batch(build_spans(1, {}, extra_fields=encode_field(9) * MILLIONS)),
    "protobuf events": lambda: encode_batch(build_spans(1, {}, extra_fields=encode_field(11) * MILLIONS)),
    "protobuf links": lambda: encode_batch(build_spans(200, {}, extra_fields=encode_field(13) * 40_000)),
    "protobuf array values": lambda: encode_batch(build_spans(1, {"values": build_array(MILLIONS)})),
    "protobuf resource array values": lambda: encode_batch(build_spans(1, {}), {"values": build_array(MILLIONS)}),
    "json resource_spans": lambda: repeat_empty_object('{"resourceSpans": ["*"]}'),
    "json scope_spans": lambda: repeat_empty_object('{"resourceSpans": [{"scopeSpans": ["*"]}]}'),
    "json spans": lambda: repeat_empty_object(build_batch("*")),
    "json spans within the field limit": lambda: build_batch("*").replace('"*"', "{}," * 20_001 + "0," * 900_000 + "0"),
    "json attributes": lambda: repeat_empty_object(build_batch({"attributes": ["*"]})),
    "json events": lambda: repeat_empty_object(build_batch({"events": ["*"]})),
    "json links": lambda: repeat_empty_object(build_batch({"links": ["*"]})),
    "json array values": lambda: repeat_empty_object(
        build_batch({"attributes": [{"value": {"arrayValue": {"values": ["*"]}}}]})
    ),
    "json in tool arguments": lambda: encode_batch(build_spans(200, TOOL | {"input.value": build_json_array(40_000)})),
    "escaped array values": lambda: encode_batch(
        build_spans(30, TOOL | {"output.value": encode_field(5, encode_field(1, encode_field(1, b"\x01" * 10**6)))})
    ),
}


@pytest.mark.parametrize("name", OVERSIZED_BATCHES)
def test_oversized_batch_is_rejected(sandbox, server, name):
    body = OVERSIZED_BATCHES[name]()
    response = send_compressed(sandbox, body)
    assert response.status_code == 413
    assert "limited to" in get_status_message(response, JSON if isinstance(body, str) else PROTOBUF)
    assert not TraceSpan.objects.exists()


CHAT = build_chat_attributes(20, "Go")
MANY_ATTRIBUTES = {f"llm.input_messages.{index}.message.role": "user" for index in range(10_000)}
LARGE_VALUES = dict.fromkeys(("service.name", "gen_ai.input.messages", "input.value", "agent.name"), "x " * 500_000)

# Each with the expected count of model calls.
AMPLIFYING_BATCHES = {
    "many resource attributes": (lambda: encode_batch(build_children(5000, CHAT), MANY_ATTRIBUTES), 0),
    "large resource values": (lambda: encode_batch(build_spans(5000, CHAT), LARGE_VALUES), 5000),
    "many span attributes": (lambda: encode_batch(build_spans(20, CHAT | MANY_ATTRIBUTES)), 20),
    "json in messages": (
        lambda: encode_batch(build_spans(4, CHAT | {"gen_ai.input.messages": build_json_array(2_500_000)})),
        4,
    ),
    "json in tool arguments": (
        lambda: encode_batch(build_spans(4, TOOL | {"input.value": build_json_array(2_500_000)})),
        0,
    ),
    "many tool arguments": (
        lambda: encode_batch(build_spans(12, TOOL | {"input.value": build_json_array(40_000)})),
        0,
    ),
    "large texts": (lambda: encode_batch(build_spans(4, build_chat_attributes(20, EMOJI + "word " * 1_600_000))), 4),
    "large names": (lambda: encode_batch(build_spans(4, build_agent_attributes(EMOJI + "word " * 1_600_000))), 4),
    "large json texts": (
        lambda: build_batch(
            *(
                build_span(n, 0, 0, 1, build_chat_attributes(20, EMOJI + "word " * 1_600_000 + "\ud83d"))
                for n in range(1, 5)
            )
        ),
        4,
    ),
    "deep models": (lambda: build_chain(SPAN_COUNT, CHAT), 1),
    "wide models": (
        lambda: encode_batch(
            [encode_span(1, 0, build_agent_attributes("lead")), *build_children(SPAN_COUNT - 1, CHAT)]
        ),
        SPAN_COUNT - 1,
    ),
    "wide agents": (
        lambda: encode_batch(
            [
                encode_span(1, 0, build_agent_attributes("lead")),
                *build_children(SPAN_COUNT - 1, build_agent_attributes("a")),
            ]
        ),
        SPAN_COUNT,
    ),
    "many traces": (lambda: encode_batch(build_spans(SPAN_COUNT, CHAT)), SPAN_COUNT),
}


@pytest.mark.parametrize("name", AMPLIFYING_BATCHES)
def test_amplifying_batch_is_stored(sandbox, server, name):
    build_body, expected_call_count = AMPLIFYING_BATCHES[name]
    response = send_compressed(sandbox, build_body())
    assert (response.status_code, response.content.strip(b"{}")) == (200, b"")
    assert TraceSpan.objects.exists()
    assert ModelCall.objects.count() == expected_call_count


def build_cross_trace_chain(count):
    return encode_batch(
        encode_span(
            number, number - 1, {"session.id": f"s{trace + number}"}, trace=trace, name="claude_code.interaction"
        )
        for trace in range(1, count)
        for number in (1, 2)
    )


@pytest.mark.parametrize(
    ("build_body", "session_count"),
    [
        (lambda: build_chain(SPAN_COUNT, build_agent_attributes("a")), SPAN_COUNT),
        (lambda: build_cross_trace_chain(SPAN_COUNT // 4), SPAN_COUNT // 4),
    ],
    ids=["one trace", "many traces"],
)
def test_session_depth_is_limited(sandbox, server, build_body, session_count):
    assert send_compressed(sandbox, build_body()).status_code == 200
    depths = [path.count("/") - 2 for path in Session.objects.values_list("path", flat=True)]
    assert (len(depths), max(depths)) == (session_count, MAX_SESSION_DEPTH)


def test_waiting_spans_are_not_loaded_together(sandbox, server):
    for first in range(2, 302, 30):
        results = build_children(30, TOOL | {"output.value": EMOJI + "word " * 200_000}, first)
        assert send_compressed(sandbox, encode_batch(results)).status_code == 200
    assert (
        send_compressed(sandbox, encode_batch([encode_span(1, 0, build_agent_attributes("lead"))])).status_code == 200
    )
    assert Event.objects.filter(name="ask").count() == 300


@pytest.mark.parametrize("is_compressed", [True, False])
def test_concurrent_batches_share_the_memory_limit(sandbox, server, is_compressed):
    token = tokens.issue_token("ingest", name="ci")
    body = encode_batch(build_spans(4 if is_compressed else 2, build_chat_attributes(20, EMOJI + "word " * 1_600_000)))

    def send_batch(_):
        return send_compressed(sandbox, body, token) if is_compressed else send_request(sandbox, token, body, PROTOBUF)

    with ThreadPoolExecutor(16) as executor:
        statuses = {response.status_code for response in executor.map(send_batch, range(16))}
    assert statuses in ({200}, {200, 503})


def test_oversized_span_is_rejected_alone(sandbox):
    oversized = [
        encode_span(2, 0, build_chat_attributes(20, "x" * 2**23)),
        encode_span(3, 0, {"values": build_array(200_000)}),
    ]
    response = post_batch(sandbox, encode_batch([encode_span(1, 0, CHAT), *oversized]), content_type=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 2
    assert send_batch(sandbox, build_span(2, 0, 0, 1, CHAT), build_span(3, 0, 0, 1, CHAT, links=[{}] * 60_000))[
        "partialSuccess"
    ]
    assert ModelCall.objects.count() == 2


def test_trace_limit_ignores_spans_that_are_sent_again(sandbox, monkeypatch):
    monkeypatch.setattr(spans, "MAX_TRACE_SPANS", 3)
    calls = [build_span(number, 0, 0, 1, CHAT) for number in range(1, 6)]
    assert send_batch(sandbox, *calls[:2]) == send_batch(sandbox, *calls[:3]) == {}
    assert send_batch(sandbox, *calls)["partialSuccess"]["rejectedSpans"] == "2"
    assert ModelCall.objects.count() == 3


def test_punctuation_inside_strings_is_not_counted_as_fields(sandbox):
    assert send_batch(sandbox, build_span(1, 0, 0, 1, build_chat_attributes(20, '\\"{[,' * 400_000))) == {}
    assert ModelCall.objects.count() == 1


def test_only_unpaired_surrogates_are_replaced(sandbox):
    send_batch(sandbox, build_span(1, 0, 0, 1, build_chat_attributes(20, f"{EMOJI} \\ud83d \udc26 \ud83d")))
    assert Session.objects.get().title == f"{EMOJI} \\ud83d \ufffd \ufffd"


def get_temporary_file_bytes(process):
    sizes = []
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sizes += [descriptor.stat().st_size] if str(descriptor.readlink()).endswith("(deleted)") else []
    return sum(sizes)


@pytest.mark.parametrize("path", ["/v1/traces", PUSH_PATH, "/api/push/any/other/path"])
@pytest.mark.parametrize(
    "framing", ["Content-Length: 16000000\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nf00000\r\n"]
)
def test_unfinished_uploads_without_a_token_are_not_buffered(sandbox, server, path, framing):
    initial_bytes = get_temporary_file_bytes(server)  # pytest captures the server's stderr in such a file
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", sandbox.port), 20)) for _ in range(20)]
        for client in clients:
            client.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}".encode() + bytes(15_000_000))
        assert get_temporary_file_bytes(server) - initial_bytes < 2**20
        for client in clients:
            response = http.client.HTTPResponse(client)
            response.begin()
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert "token" in json.loads(response.read())["message" if path == "/v1/traces" else "error"]


def test_disconnected_uploads_do_not_block_later_ones(sandbox, server):
    token, body = (
        tokens.issue_token("ingest", name="ci"),
        build_batch(build_span(1, 0, 0, 1, build_chat_attributes(20, "word " * 50_000))),
    )
    headers = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Type: {JSON}\r\nContent-Length: {len(body)}"
    for length in (100, len(body)) * 4:
        with socket.create_connection(("127.0.0.1", sandbox.port), 20) as client:
            client.sendall(f"POST /v1/traces HTTP/1.1\r\n{headers}\r\n\r\n{body[:length]}".encode())
    wait_until(lambda: send_request(sandbox, token, body).status_code == 200)
    assert send_request(sandbox, token, iter([body.encode()])).status_code == 200  # chunked
    assert ModelCall.objects.count() == 1

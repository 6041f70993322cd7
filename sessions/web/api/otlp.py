"""The OTLP/HTTP endpoint for traces."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
from django.http import HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from sessions.sources.otlp.batch import pack_spans
from sessions.sources.otlp.limits import BatchTooLargeError
from sessions.sources.push_format import MAX_EXPANDED_BYTES, MAX_SENT_BYTES
from sessions.store.ingest.traces import identify_sender, import_spans
from sessions.web.api.otlp_errors import JSON, PROTOBUF
from sessions.web.api.push import read_expanded_body
from sessions.web.auth.middleware import Request, allow_roles, render_error
from sessions.web.auth.viewer import INGEST_ROLES
lazy from sessions.sources.otlp import wire

QUEUE_TIMEOUT_SECONDS = 4  # with the import lock's timeout, less than an exporter's timeout

_batch_lock = threading.Lock()


@allow_roles(INGEST_ROLES)
@csrf_exempt  # it requires a bearer token, which a browser never sends automatically
@require_POST
def receive_traces(request: Request) -> HttpResponse:
    assert request.viewer.token
    is_json = request.content_type == JSON
    encoding = request.headers.get("Content-Encoding", "").lower()
    if request.content_type not in (PROTOBUF, JSON) or encoding not in ("", "identity", "gzip"):
        return render_error(request, 415, f"Send {PROTOBUF} or {JSON}, plain or with gzip")
    try:
        with _acquire_batch_lock():
            if (body := read_expanded_body(request)) is None:
                sent_mb, expanded_mb = MAX_SENT_BYTES // 2**20, MAX_EXPANDED_BYTES // 2**20
                return render_error(
                    request, 413, f"A batch is limited to {sent_mb} MB, and to {expanded_mb} MB once expanded"
                )
            batch, rejected_count = pack_spans(wire.decode_spans(body, is_json))
            del body
            rejected_count += import_spans(batch, identify_sender(request.viewer.token))
    except (wire.InvalidRequestError, zlib.error) as error:
        return render_error(request, 400, f"That is not a batch of spans: {error}")
    except BatchTooLargeError as error:
        return render_error(request, 413, str(error))
    except TimeoutError:
        return render_error(request, 503, "The server is busy importing")
    return HttpResponse(wire.encode_success(rejected_count, is_json), request.content_type)


@contextmanager
def _acquire_batch_lock() -> Iterator[None]:
    """Process one batch at a time, so that peak memory does not grow with the count of concurrent requests."""
    if not _batch_lock.acquire(blocking=False):
        connection.close()  # a queued request must not hold one of the pool's connections
        if not _batch_lock.acquire(timeout=QUEUE_TIMEOUT_SECONDS):
            raise TimeoutError
    try:
        yield
    finally:
        _batch_lock.release()

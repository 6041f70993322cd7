"""The endpoint of `htmlgraph push`."""

import gzip
import io
import zlib
from uuid import UUID

import msgspec
from django.db import DatabaseError
from django.http import HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from sessions.models import Session
from sessions.sources.push_format import MAX_EXPANDED_BYTES, MAX_SENT_BYTES, Deletion, Push
from sessions.store import deletion
from sessions.store.db.errors import is_transient_database_error
from sessions.store.ingest import pushes
from sessions.web.auth.middleware import Request, allow_roles, render_error
from sessions.web.auth.viewer import INGEST_ROLES


@allow_roles(INGEST_ROLES)
@csrf_exempt  # it requires a bearer token, which a browser never sends automatically
@require_http_methods(["GET", "POST", "DELETE"])
def handle_push(request: Request, namespace: UUID) -> HttpResponse:
    token = request.viewer.token
    assert token
    username, owner_key = pushes.identify_sender(token)
    try:
        pushes.get_writable_namespace(namespace.hex, owner_key)
        if request.method == "GET":
            pushed_revisions = Session.objects.filter(namespace=namespace.hex).values_list("uid", "pushed_revision")
            return JsonResponse({"revisions": dict(pushed_revisions)})
        if (body := read_expanded_body(request)) is None:
            return render_error(request, 413, f"A push is limited to {MAX_EXPANDED_BYTES // 2**20} MB once expanded")
        if request.method == "DELETE":
            refs = msgspec.json.decode(body, type=Deletion).refs
            return JsonResponse({"deleted": deletion.delete_pushed(namespace.hex, owner_key, refs)})
        push = msgspec.json.decode(body, type=Push)
        label, rejected_sessions = pushes.import_push(
            namespace.hex, username, owner_key, push.sessions, notes=push.notes
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError, zlib.error) as error:
        return render_error(request, 400, "That is not a push that this server can read", str(error))
    except pushes.UnknownHarnessError:
        return render_error(request, 400, "That push has sessions of a client that this server does not know")
    except pushes.NamespaceOwnershipError:
        return render_error(request, 403, "Those sessions are not this token’s to change")
    except DatabaseError as error:
        if is_transient_database_error(error):
            raise
        return render_error(request, 422, "The database rejected a value in that push", type(error.__cause__).__name__)
    except TimeoutError:
        return render_error(request, 503, "The server is busy importing")
    return JsonResponse({"label": label, "refused": rejected_sessions})


def read_expanded_body(request: Request) -> bytes | None:
    """Return the decompressed body, or None if it exceeds MAX_SENT_BYTES or MAX_EXPANDED_BYTES."""
    raw_body = request.read(MAX_SENT_BYTES + 1)
    if len(raw_body) > MAX_SENT_BYTES:
        return None
    if request.headers.get("Content-Encoding", "").lower() != "gzip":
        return raw_body
    try:
        expanded_body = gzip.GzipFile(fileobj=io.BytesIO(raw_body)).read(MAX_EXPANDED_BYTES + 1)
    except (EOFError, gzip.BadGzipFile) as error:
        raise zlib.error(error) from error
    return expanded_body if len(expanded_body) <= MAX_EXPANDED_BYTES else None

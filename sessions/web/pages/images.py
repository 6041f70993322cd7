"""Serving a pasted image to the owner."""

from django.http import HttpResponse
from django.utils.csp import CSP
from django.views.decorators.http import require_safe

from sessions.core.images import detect_image_format
from sessions.queries import parameters
from sessions.queries.conversation.images import load_image
from sessions.queries.sessions.lookup import find_session
from sessions.web.auth.middleware import Request, allow_roles
from sessions.web.auth.viewer import OWNER_ROLES

# Only the signature is validated, so the rest of the file must not be able to run as a document.
HEADERS = frozendict(
    {CSP.HEADER_ENFORCE: "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox"}
)


@allow_roles(OWNER_ROLES)
@require_safe
def show_image(request: Request, ref: str, event_id: str) -> HttpResponse:
    scope = request.viewer.scope
    data = load_image(scope, find_session(scope, ref), parameters.parse_integer(event_id, 16) or 0)
    return HttpResponse(data, content_type=f"image/{detect_image_format(data)}", headers=HEADERS)

"""The address allocation protocol of the zettelkasten plugins."""

import json
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from sessions.core import ids
from sessions.models.access import Role
from sessions.queries.namespaces import list_own_uuids
from sessions.store import allocation
from sessions.store.allocation import AllocationError, Element
from sessions.web.auth.middleware import Request, allow_roles
from sessions.web.auth.viewer import ALL_ROLES, INGEST_ROLES, RequestRole

MAX_KEY_BYTES = 512


@allow_roles(ALL_ROLES)
@require_safe
def check_health(request: Request) -> HttpResponse:
    return JsonResponse({"ok": True})


def define_endpoint(
    roles: tuple[str, ...],
) -> Callable[[Callable[[dict[str, Any]], Element]], Callable[..., HttpResponse]]:
    def decorate(handler: Callable[[dict[str, Any]], Element]) -> Callable[..., HttpResponse]:
        @allow_roles(ALL_ROLES)  # `_authorize_request` returns the protocol's own error codes
        @csrf_exempt  # `_authorize_request` requires a bearer token
        @require_POST
        def view(request: Request, namespace: str) -> HttpResponse:
            try:
                _authorize_request(request, namespace, roles)
                element = handler(_parse_body(request))
            except AllocationError as error:
                status, code = error.args
                return JsonResponse({"code": code}, status=status)
            except TimeoutError:
                return JsonResponse({"code": "busy"}, status=503)
            path = ids.parse_address(element.address)
            fields = {"key": element.key, "parentKey": element.parent_key or None, "address": element.address}
            return JsonResponse(fields | {"ordinal": path[-1], "ordinalPath": path}, status=200 + element.is_new)

        return view

    return decorate


@define_endpoint(INGEST_ROLES)
def register_element(body: dict[str, Any]) -> Element:
    if "parentKey" not in body:
        raise AllocationError(400, "invalid_element")
    key = _validate_key(body.get("key"), "invalid_element")
    return allocation.register_element(
        key, "" if body["parentKey"] is None else _validate_key(body["parentKey"], "invalid_element")
    )


@define_endpoint((*INGEST_ROLES, RequestRole.READ_TOKEN))
def resolve_element(body: dict[str, Any]) -> Element:
    return allocation.resolve_element(_validate_key(body.get("key"), "invalid_element_key"))


def _authorize_request(request: Request, namespace: str, roles: tuple[str, ...]) -> None:
    """Accept only the owner's tokens: a teammate's addresses are allocated on the teammate's machine."""
    token = request.viewer.token
    if request.viewer.role not in roles or not token or (token.account and token.account.role != Role.OWNER):
        raise AllocationError(401, "unauthorized")
    if namespace.lower() not in {f"ns_{UUID(uuid)}" for uuid in list_own_uuids()}:
        raise AllocationError(404, "not_found")


def _parse_body(request: Request) -> dict[str, Any]:
    try:
        body = json.loads(request.body)
    except ValueError, RecursionError:
        return {}
    return body if isinstance(body, dict) else {}


def _validate_key(value: object, code: str) -> str:
    if not (isinstance(value, str) and 0 < len(encoded := value.encode(errors="replace")) <= MAX_KEY_BYTES):
        raise AllocationError(400, code)
    if "\0" in value or encoded.decode() != value:
        raise AllocationError(400, code)
    return value

"""A form's result, for the page that it redirects to. It may hold a secret, so it is never stored on the server."""

import json

from django.http import HttpResponse
from django.shortcuts import redirect

from sessions.core.data_directory import get_cookie_name
from sessions.web.auth.middleware import Request

COOKIE_NAME = get_cookie_name("flash")
MAX_AGE_SECONDS = 60


def redirect_with_flash(request: Request, path: str, **values: str) -> HttpResponse:
    response = redirect(path)
    response.set_signed_cookie(
        COOKIE_NAME,
        json.dumps(values),
        _get_salt(request),
        max_age=MAX_AGE_SECONDS,
        path=path,
        httponly=True,
        samesite="Strict",
    )
    return response


def read_flash(request: Request) -> dict[str, str]:
    values: dict[str, str] = json.loads(
        request.get_signed_cookie(COOKIE_NAME, "{}", _get_salt(request), MAX_AGE_SECONDS) or "{}"
    )
    return values


def clear_flash(request: Request, response: HttpResponse) -> None:
    if COOKIE_NAME in request.COOKIES:
        response.delete_cookie(COOKIE_NAME, request.path, samesite="Strict")


def _get_salt(request: Request) -> str:
    """Another account that signs in to the same browser must not see the result."""
    return request.session.session_key or ""

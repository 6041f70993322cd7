"""The error pages that Django renders outside a view."""

import sys

from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from sessions.store.db.errors import is_transient_database_error
from sessions.web.auth.middleware import DATABASE_UNAVAILABLE, is_api_request, render_error, render_sign_in
from sessions.web.forms import SignInForm


def show_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in rotates the CSRF token, which invalidates the forms in the browser's other tabs."""
    if request.path != reverse("sign-in"):
        return render_error(request, 403, "This form is out of date", "Nothing was changed. Reload it and try again.")
    if auth.get_user(request).is_authenticated:
        return redirect(SignInForm(request.POST).parse()["next"])
    return render_sign_in(request, "This form was out of date, or cookies are blocked. Try again.", 403)


def show_server_error(request: HttpRequest) -> HttpResponse:
    """It must not query the database, which may be the cause."""
    if (error := sys.exception()) and is_transient_database_error(error):
        return render_error(request, 503, DATABASE_UNAVAILABLE)
    if is_api_request(request):
        return render_error(request, 500, "Internal Server Error")
    return render_error(request, 500, "The server had an error", "Its log has the cause.")

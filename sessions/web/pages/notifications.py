"""The notification settings, and the list that a page shows as browser notifications."""

from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from sessions.models import Webhook
from sessions.models.notifications import NotificationKind
from sessions.queries.notifications.messages import list_browser_messages
from sessions.services.notifications import webhook
from sessions.store import notifications
from sessions.store.edits import InvalidEditError
from sessions.web import flash, parameters
from sessions.web.api.sessions import render_json
from sessions.web.auth.middleware import Request, allow_roles
from sessions.web.auth.viewer import ACCOUNT_ROLES, ADMIN_ROLES
from sessions.web.pages.settings import render_settings


@allow_roles(ACCOUNT_ROLES)
@require_safe
def list_notifications(request: Request) -> HttpResponse:
    assert request.viewer.account
    after = parameters.parse_integer(request.GET.get("after")) or 0
    return render_json(request, list_browser_messages(request.viewer.scope, request.viewer.account, after))


@allow_roles(ACCOUNT_ROLES)
@require_POST
def save_browser_subscription(request: Request) -> HttpResponse:
    assert request.viewer.account
    kinds = [] if "off" in request.POST else _parse_kinds(request)
    notifications.save_browser_subscription(request.viewer.account, kinds, is_own_only="own" in request.POST)
    return _redirect_with_message(request, f"Browser notifications are {'on' if kinds else 'off'}.")


@allow_roles(ADMIN_ROLES)
@require_POST
def save_webhook(request: Request) -> HttpResponse:
    """An empty `url` keeps the stored one, which the form never shows."""
    typed_url, stored = request.POST.get("url", "").strip(), Webhook.objects.first()
    url, kinds = typed_url or (stored.url if stored else ""), _parse_kinds(request)
    try:
        webhook.validate_url(url)
    except InvalidEditError as error:
        return render_settings(request, error_message=str(error), typed_url=typed_url, typed_kinds=kinds)
    saved = notifications.save_webhook(url, kinds)
    message = "The webhook is saved." if kinds else "The webhook is saved, and paused."
    if "test" not in request.POST:
        return _redirect_with_message(request, message)
    if failure := webhook.send_test_message(saved):
        warning = f"{message} The test failed. {failure}"
        return flash.redirect_with_flash(request, reverse("settings"), warning_message=warning)
    return _redirect_with_message(request, f"{message} It accepted the test message.")


@allow_roles(ADMIN_ROLES)
@require_POST
def remove_webhook(request: Request) -> HttpResponse:
    notifications.delete_webhook()
    return _redirect_with_message(request, "The webhook is removed.")


def _parse_kinds(request: Request) -> list[str]:
    return [kind for kind in NotificationKind.values if kind in request.POST.getlist("kinds")]


def _redirect_with_message(request: Request, message: str) -> HttpResponse:
    return flash.redirect_with_flash(request, reverse("settings"), success_message=message)

"""Sending notifications to the webhook. No error or log record includes its URL."""

import ipaddress
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

lazy import httpx2

from sessions.core.clock import get_epoch_ms
from sessions.core.network import is_loopback_url
from sessions.models import Installation, Notification, Webhook
from sessions.queries.notifications.messages import build_message
from sessions.queries.parameters import parse_integer
from sessions.queries.scope.base import Scope
from sessions.queries.scope.redactors import load_redactor
from sessions.services.notifications import slack
from sessions.store import notifications
from sessions.store.edits import InvalidEditError

MAX_URL_LENGTH = 2000
TIMEOUT_SECONDS = 10
RETRY_DELAYS_SECONDS = (2, 10, 60, 300, 900, 3600)
RETRIED_CLIENT_ERRORS = (408, 425, 429)


class Attempt(NamedTuple):
    error: str = ""
    retry_after_seconds: int | None = None  # the minimum; None if it must not be retried


def validate_url(url: str) -> None:
    """Raises InvalidEditError. Plain HTTP would expose the URL and the messages, so it is for loopback only."""
    with suppress(httpx2.InvalidURL, ValueError):
        if len(url) <= MAX_URL_LENGTH and url.isprintable() and " " not in url:
            parts = urlsplit(url)
            is_secure = parts.scheme == "https" or (parts.scheme == "http" and is_loopback_url(url))
            if is_secure and parts.port != 0 and httpx2.URL(url).host:
                return
    raise InvalidEditError(
        f"A webhook’s URL starts with https://, or with http:// for localhost, and has up to {MAX_URL_LENGTH:,}"
        " characters and no spaces."
    )


def describe_host(url: str) -> str:
    """Omit subdomains too, since some services put the secret there."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    return ".".join(host.split(".")[-2:])


def send_test_message(webhook: Webhook) -> str:
    """Send it once, and return the error, if any."""
    return _post_message(webhook, "Test from HtmlGraph", "Notifications will appear here.", "/", {}).error


def deliver_next() -> bool:
    """Attempt the oldest delivery that is due. Return False if there is none."""
    if not Notification.objects.filter(webhook_due_at__lte=get_epoch_ms()).exists():
        return False
    scope = Scope(load_redactor())  # before the claim, so that an invalid configuration uses up no attempt
    if not (notification := notifications.claim_delivery()):
        return False
    webhook, retry_at = Webhook.objects.first(), None
    is_deliverable = webhook and notification.kind in webhook.kinds
    has_attempts = notification.attempt_count <= len(RETRY_DELAYS_SECONDS) + 1  # an expired lease counts as one
    if webhook and is_deliverable and has_attempts and (message := build_message(scope, notification)):
        headers = {"Idempotency-Key": f"{notification.revision}-{notification.pk}", "HtmlGraph-Event": message.kind}
        attempt = _post_message(webhook, message.title, message.body, message.path, headers)
        if attempt.retry_after_seconds is not None and notification.attempt_count <= len(RETRY_DELAYS_SECONDS):
            delay_seconds = max(RETRY_DELAYS_SECONDS[notification.attempt_count - 1], attempt.retry_after_seconds)
            retry_at = get_epoch_ms() + min(delay_seconds, RETRY_DELAYS_SECONDS[-1]) * 1000
    notifications.finish_delivery(notification, retry_at)
    return True


def _post_message(webhook: Webhook, title: str, text: str, path: str, headers: dict[str, str]) -> Attempt:
    origin = Installation.objects.values_list("server_url", flat=True).get()
    attempt = _post_json(webhook.url, slack.build_body(title, text, origin and origin + path), headers)
    notifications.record_attempt(webhook, attempt.error)
    return attempt


def _post_json(url: str, body: object, headers: dict[str, str]) -> Attempt:
    try:
        # Streamed, so that the response's body is never read.
        with httpx2.stream(
            "POST",
            url,
            json=body,
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            follow_redirects=False,
            trust_env=not is_loopback_url(url),
        ) as response:
            status = response.status_code
    except httpx2.TimeoutException:
        return Attempt(f"It did not answer within {TIMEOUT_SECONDS} seconds.", 0)
    except (httpx2.HTTPError, UnicodeError) as error:
        return Attempt(f"It could not be reached ({type(error).__name__}).", 0)
    if response.is_success:
        return Attempt()
    if 300 <= status < 400:
        return Attempt(f"It answered with a redirect ({status}), which is not followed.")
    is_transient = response.is_server_error or status in RETRIED_CLIENT_ERRORS
    retry_after_seconds = parse_integer(response.headers.get("Retry-After")) or 0
    return Attempt(f"It answered with status {status}.", retry_after_seconds if is_transient else None)

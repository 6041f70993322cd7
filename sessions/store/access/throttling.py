"""Rate limits on password attempts."""

from django.db.models import Count, Q

from sessions.core.clock import get_epoch_ms
from sessions.models import SignInAttempt

THROTTLE_MINUTES = 15
# Failures allowed in that window. The limit for a username alone is high, so that locking a user out is difficult.
MAX_FAILURES = frozendict(same_username_and_address=5, same_address=30, same_username=50)


def record_login_attempt(username: str, address: str) -> bool:
    """Return whether the attempt is allowed. Call it before checking the password, to count concurrent attempts."""
    now = get_epoch_ms()
    SignInAttempt.objects.filter(at__lt=now - THROTTLE_MINUTES * 60_000).delete()
    attempt = SignInAttempt.objects.create(username=username, address=address, at=now)
    counts = SignInAttempt.objects.aggregate(
        same_username_and_address=Count("pk", filter=Q(username=username, address=address)),
        same_address=Count("pk", filter=Q(address=address)),
        same_username=Count("pk", filter=Q(username=username)),
    )
    is_allowed = all(counts[name] <= limit for name, limit in MAX_FAILURES.items())
    if not is_allowed:
        attempt.delete()
    return is_allowed


def clear_failed_logins(username: str, address: str) -> None:
    SignInAttempt.objects.filter(username=username, address=address).delete()

"""Teammates' accounts: invites, passwords and roles."""

import re

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session as BrowserSession
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from sessions.models import Account, Token
from sessions.models.access import NO_ROLE, TOKEN_KINDS_BY_ROLE, Role, TokenKind
from sessions.store.access import tokens

USERNAME_PATTERN = re.compile(r"[a-z][a-z0-9._-]{0,29}")


def list_teammates() -> QuerySet[Account]:
    return Account.objects.exclude(role=Role.OWNER).order_by("username")


def get_owner_key(account: Account) -> str:
    """Return the key that owns a namespace. Not `username`, which a command-line token can also push as."""
    return f"account {account.pk}"


def create_invite(role: str, creator: Account | None = None, note: str = "") -> str:
    return tokens.issue_token(
        TokenKind.INVITE, tokens.DEFAULT_LIFETIME_DAYS, role=role, account=creator, name=note, single_use=True
    )


def create_reset_invite(account: Account) -> str:
    _revoke_reset_invites(account)
    return tokens.issue_token(TokenKind.INVITE, 1, name=account.username, account=account, single_use=True)


def _revoke_reset_invites(account: Account) -> None:
    tokens.revoke_tokens(Token.objects.filter(kind=TokenKind.INVITE, role="", account=account))


def accept_invite(secret: str, invitation: Token, username: str, password: str) -> Account:
    """Create the account, or reset its password. On ValidationError, the invite stays unused."""
    if invitation.role:
        account = Account(username=username.strip().lower(), role=invitation.role)
    else:
        account = list_teammates().get(username=invitation.name)
    if not USERNAME_PATTERN.fullmatch(account.username):
        raise ValidationError("A name starts with a letter, and has up to 30 letters, digits, dots or hyphens.")
    validate_password(password, account)
    account.set_password(password)  # slow, so outside the transaction
    try:
        with transaction.atomic():
            if not tokens.redeem_token(secret, TokenKind.INVITE):
                raise ValidationError("This invite has just been used.")
            account.save()
    except IntegrityError:
        raise ValidationError("That name is taken.") from None
    tokens.increment_access_revision()
    return account


def set_password(account: Account, password: str) -> None:
    validate_password(password, account)
    account.set_password(password)
    account.save(update_fields=["password"])
    _revoke_reset_invites(account)


def set_role(account: Account, role: str) -> None:
    """Set `role`, or deactivate the account for NO_ROLE. Tokens that the new role may not create are revoked."""
    if role == NO_ROLE or not account.is_active:
        _delete_browser_sessions(account)
    account.is_active = role != NO_ROLE
    if account.is_active:
        account.role = role
    account.save(update_fields=["is_active", "role"])
    tokens.revoke_tokens(Token.objects.filter(account=account).exclude(kind__in=TOKEN_KINDS_BY_ROLE.get(role, ())))


def sign_out_all() -> None:
    """Delete every browser session, and revoke sign-in and password reset links."""
    BrowserSession.objects.all().delete()
    tokens.revoke_tokens(Token.objects.filter_active().filter(kind__in=(TokenKind.SIGN_IN, TokenKind.INVITE), role=""))


def _delete_browser_sessions(account: Account) -> None:
    """They would otherwise be valid again once `account` is reactivated."""
    for browser_session in BrowserSession.objects.all():
        if browser_session.get_decoded().get(SESSION_KEY) == str(account.pk):
            browser_session.delete()

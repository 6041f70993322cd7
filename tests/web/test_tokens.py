"""An API token's user, its last use, and the reason that it is rejected."""

import re
import sqlite3
from contextlib import closing
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from sessions.models import Account, Namespace, Session, Token
from sessions.store.access import tokens
from tests.isolation import POSTGRESQL
from tests.web.test_otlp_senders import AGENT_RUN_SPANS, issue_token, push_session, send_spans


def request_with_token(sandbox, secret, path="/api/sessions/"):
    return sandbox.create_client("anonymous").get(path, headers={"Authorization": f"Bearer {secret}"})


def list_usernames():
    return sorted(set(Session.objects.values_list("person", flat=True)))


def test_every_token_of_the_owner_sends_as_the_owner(sandbox):
    for name in ("old laptop", "new laptop"):
        page = sandbox.create_client().post("/settings/tokens/", {"name": name, "kind": "ingest"}, follow=True)
        secret = re.search(r"hg_[\w-]+", page.text)[0]
        push_session(secret, name)
        send_spans(sandbox, secret, *AGENT_RUN_SPANS)
    assert list_usernames() == ["owner"]
    assert Namespace.objects.get().label == "owner"


@pytest.mark.parametrize(("has_command_line_token", "expected_username"), [(False, "owner"), (True, "laptop")])
def test_a_token_that_pushed_under_its_name_can_still_push(sandbox, has_command_line_token, expected_username):
    secrets = [issue_token("laptop")]
    push_session(secrets[0], "run")
    send_spans(sandbox, secrets[0], *AGENT_RUN_SPANS)
    Token.objects.update(account=Account.objects.get(username="owner"))
    if has_command_line_token:
        secrets.append(issue_token("laptop"))
    import_module("sessions.migrations.0013_token_use").assign_sent_data_to_owner(apps, None)
    assert list_usernames() == [expected_username]
    for secret in secrets:
        push_session(secret, "next run")
    assert Session.objects.get(native_id="next run").person == expected_username


def test_a_tokens_user_creation_and_last_use_are_listed(sandbox):
    secret = sandbox.run_command("token", "create", "ci", "--sdk").strip()
    assert re.search(r"user ci, created 20.* no recorded use", sandbox.run_command("token", "list"))
    request_with_token(sandbox, secret)
    (entry,) = sandbox.run_json("token", "list")
    assert entry["last_used_at"] >= entry["created_at"] > "2026"
    assert re.search(r"(?s)User: ci.*Created \d.*Last used \d", sandbox.create_client().get("/settings/").text)


@pytest.mark.skipif(bool(POSTGRESQL), reason="SQLite only")
def test_a_token_reads_while_the_database_is_locked(sandbox):
    secret = tokens.issue_token("read", name="script")
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert request_with_token(sandbox, secret).status_code == 200


def test_a_rejected_token_is_told_why(sandbox):
    revoked = tokens.issue_token("sdk", name="revoked")
    tokens.revoke_tokens(Token.objects.all())
    expired = tokens.issue_token("sdk", -1, name="expired")
    for secret, expected_reason in ((revoked, "was revoked"), (expired, "has expired"), ("hg_x", "no such token")):
        for path in ("/api/sessions/", "/v1/traces"):
            response = request_with_token(sandbox, secret, path)
            assert (response.status_code, expected_reason in response.text) == (401, True)


@pytest.mark.parametrize("path", ["/settings/tokens/", "/settings/invites/"])
def test_a_new_secret_is_shown_once_after_a_redirect(sandbox, path):
    client = sandbox.create_client()
    assert client.post(path, {"name": "script", "kind": "read"}).url == "/settings/"
    assert ["hg_" in client.get("/settings/").text for _ in range(2)] == [True, False]

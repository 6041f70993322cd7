import logging
import re
import time

import pytest

from htmlgraph_site.log_filters import TokenMaskingFormatter
from sessions.models import Account, Token
from tests.support.sandbox import BASE_TIME

PASSWORD = "a long enough phrase"


@pytest.fixture(autouse=True)
def fast_password_hasher(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(autouse=True)
def history(sandbox):
    sandbox.create_claude(BASE_TIME).add_prompt("Some work").add_reply("Ok")
    sandbox.import_sessions()


def create_invite_path(sandbox, *arguments):
    return re.search(r"/invite/\S+", sandbox.run_command("account", *arguments))[0]


def join_team(sandbox, name="first", role="member"):
    client = sandbox.create_client("anonymous")
    assert (
        client.post(
            create_invite_path(sandbox, "invite", "--role", role), {"username": name, "password": PASSWORD}
        ).status_code
        == 302
    )
    return client


def sign_in(sandbox, password=PASSWORD, address="127.0.0.1", **fields):
    client = sandbox.create_client("anonymous", REMOTE_ADDR=address)
    return client.post("/sign-in/", {"username": "First", "password": password} | fields)


def test_an_invite_is_consumed_only_by_a_valid_submission(sandbox):
    link, client = create_invite_path(sandbox, "invite", "--role", "viewer"), sandbox.create_client("anonymous")
    for name, password in (("first", "short"), ("owner", PASSWORD), ("a:b", PASSWORD)):
        assert client.post(link, {"username": name, "password": password}).status_code == 400
    assert "Some work" in client.post(link, {"username": "First", "password": PASSWORD}, follow=True).text
    assert (
        sandbox.create_client("anonymous").post(link, {"username": "second", "password": PASSWORD}).status_code == 404
    )
    assert sandbox.run_json("account", "list") == [{"name": "first", "role": "viewer"}]


def test_sign_in_redirects_only_to_a_local_path(sandbox):
    join_team(sandbox)
    assert 'name="next" value="/s/1/?tab=cost"' in sandbox.create_client("anonymous").get("/s/1/?tab=cost").text
    assert sign_in(sandbox, next="/s/1/?tab=cost").url == "/s/1/?tab=cost"
    assert {sign_in(sandbox, next=url).url for url in ("//example.com", "https://example.com", r"/\example.com")} == {
        "/"
    }


def test_failed_sign_ins_are_throttled_by_address(sandbox, monkeypatch):
    join_team(sandbox)
    assert [sign_in(sandbox, "wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert (sign_in(sandbox).status_code, sign_in(sandbox, address="127.0.0.2").status_code) == (429, 302)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 16 * 60)
    assert sign_in(sandbox).status_code == 302


def test_the_owner_has_no_password(sandbox):
    assert {sign_in(sandbox, password, username="owner").status_code for password in ("", "!")} == {401}


def test_deactivating_an_account_revokes_its_access(sandbox):
    member = join_team(sandbox)
    link = re.search(r"/share/hg_[\w-]+/", member.post("/s/1/share/").text)[0]
    secret = re.search(
        r"hg_[\w-]+", member.post("/settings/tokens/", {"name": "script", "kind": "read"}, follow=True).text
    )[0]
    token_client = sandbox.create_client("anonymous", HTTP_AUTHORIZATION=f"Bearer {secret}")

    def get_statuses():
        return [
            member.get("/").status_code,
            token_client.get("/api/sessions/").status_code,
            token_client.get(link).status_code,
        ]

    assert get_statuses() == [200, 200, 200]
    sandbox.run_command("account", "role", "first", "viewer")
    assert get_statuses() == [200, 200, 404]
    sandbox.create_client().post(f"/settings/people/{Account.objects.get(username='first').pk}/", {"role": "none"})
    assert get_statuses() == [401, 401, 404]


def test_a_new_password_signs_other_browsers_out(sandbox):
    old_browser, new_browser = join_team(sandbox), sandbox.create_client("anonymous")
    older_link = create_invite_path(sandbox, "reset", "first")
    new_browser.post(create_invite_path(sandbox, "reset", "first"), {"password": "another long phrase"})
    assert new_browser.get(older_link).status_code == 404
    assert (old_browser.get("/").status_code, new_browser.get("/").status_code) == (401, 200)
    assert new_browser.post("/settings/password/", {"old": "wrong", "new": PASSWORD}).status_code == 400
    assert new_browser.post("/settings/password/", {"old": "another long phrase", "new": PASSWORD}).status_code == 302
    assert (new_browser.get("/").status_code, sign_in(sandbox).status_code) == (200, 302)


def test_a_viewer_cannot_create_an_ingest_token(sandbox):
    assert (
        join_team(sandbox, role="viewer").post("/settings/tokens/", {"name": "x", "kind": "ingest"}).status_code == 403
    )


def test_a_link_expires_after_a_week_and_can_be_revoked(sandbox, monkeypatch):
    week, month, client = (
        sandbox.create_share("1"),
        sandbox.create_share("1", "--days", "30"),
        sandbox.create_client("anonymous"),
    )
    now = time.time()
    for days, statuses in ((6.9, [200, 200]), (7.1, [404, 200])):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        assert [client.get(link).status_code for link in (week, month)] == statuses
    (share,) = sandbox.run_json("share", "list")
    sandbox.run_command("share", "revoke", str(share["id"]))
    assert (share["for"], client.get(month).status_code) == ("1 Some work", 404)


def test_tokens_are_printed_alone_and_stored_as_hashes(sandbox):
    link, token = sandbox.run_subprocess("share", "create", "1"), sandbox.run_subprocess("token", "create", "script")
    assert re.fullmatch(r"http://\S+/share/hg_\S+/", link)
    assert re.fullmatch(r"hg_\S+", token)
    assert "hg_" not in str(list(Token.objects.values()))
    assert "will not work for anyone else" in sandbox.run_command("share", "create", "1")


def test_a_links_secret_stays_out_of_referers_and_logs(sandbox):
    link = sandbox.create_share("1")
    assert sandbox.create_client("anonymous").get(link)["Referrer-Policy"] == "no-referrer"
    logged = TokenMaskingFormatter().format(
        logging.makeLogRecord({"msg": "Internal Server Error: %s", "args": (link,)})
    )
    assert logged == "Internal Server Error: /share/hg_…/"


def test_reactivating_an_account_does_not_restore_its_sign_ins(sandbox):
    closed, other = sandbox.create_client("member"), sandbox.create_client("viewer")
    sandbox.run_command("account", "role", "the-member", "none")
    sandbox.run_command("account", "role", "the-member", "member")
    assert [client.get("/").status_code for client in (closed, other, sandbox.create_client("member"))] == [
        401,
        200,
        200,
    ]

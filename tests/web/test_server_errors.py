"""Error responses that exporters and `push` can read, and behavior while the database is unavailable."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from django.db import DatabaseError, connection
from django.db.utils import DatabaseErrorWrapper

from sessions.models import Session
from sessions.services.sync.push_client import PushClient, PushRejectedError, build_project_filter
from sessions.store.access import tokens
from sessions.store.db import sql
from sessions.store.db.errors import is_transient_database_error
from sessions.web.api import otlp
from tests.isolation import POSTGRESQL
from tests.support import postgresql
from tests.support.otlp_exporter import JSON, PROTOBUF, get_status_message, send_request
from tests.support.sandbox import wait_until
from tests.support.transcripts.otlp import build_batch, build_chat_attributes, build_span, encode_batch, encode_span

EXPORTER_TIMEOUT_SECONDS = 10
PUSH_PATH = "/api/push/00000000-0000-0000-0000-000000000000/"
BODIES = {
    JSON: build_batch(build_span(1, 0, 0, 1, build_chat_attributes(20, "Go"))),
    PROTOBUF: encode_batch([encode_span(1, 0, build_chat_attributes(20, "Go"))]),
}


@pytest.mark.parametrize("content_type", BODIES)
def test_every_otlp_error_has_a_status_body(sandbox, content_type):
    sandbox.start_server("--team")
    token, body = tokens.issue_token("ingest", name="ci"), BODIES[content_type]
    responses = [
        send_request(sandbox, token, body, content_type, headers={"Host": "other.example"}),
        send_request(sandbox, token, body[:-3], content_type),
        send_request(sandbox, "invalid", body, content_type),
        send_request(sandbox, "invalid", bytes(10**7), content_type),
        send_request(sandbox, tokens.issue_token("read", name="ci"), bytes(10**7), content_type),
        send_request(sandbox, token, body, content_type, method="PUT"),
        send_request(sandbox, token, bytes(20 * 10**6), content_type),
        send_request(sandbox, token, iter([bytes(10**6)] * 20), content_type),
        send_request(sandbox, token, body, content_type, headers={"Content-Encoding": "br"}),
    ]
    (sandbox.data / "config.toml").write_text("redact = [")
    responses.append(send_request(sandbox, token, body, content_type))
    assert [response.status_code for response in responses] == [400, 400, 401, 401, 403, 405, 413, 413, 415, 503]
    assert all(get_status_message(response, content_type) for response in responses)
    assert responses[5].headers["Allow"] == "POST"


@pytest.mark.parametrize("fail", [lambda *_: 1 / 0, lambda *_: sql.execute("SELECT * FROM missing_table")])
def test_an_unexpected_error_is_a_500_with_a_status_body(sandbox, monkeypatch, fail):
    monkeypatch.setattr(otlp, "import_spans", fail)
    client = sandbox.create_client("anonymous", raise_request_exception=False)
    headers = {"Authorization": f"Bearer {tokens.issue_token('ingest', name='ci')}"}
    response = client.post("/v1/traces", BODIES[PROTOBUF], PROTOBUF, headers=headers)
    assert (response.status_code, get_status_message(response, PROTOBUF)) == (500, "Internal Server Error")


def test_push_reports_the_rejection_of_a_large_unauthenticated_body(sandbox):
    push_client = PushClient(sandbox.start_server("--team"), "invalid", build_project_filter(None), resend_all=True)
    with closing(push_client), pytest.raises(PushRejectedError, match="no such token"):
        push_client._send_request("POST", namespace="0" * 32, content=bytes(15 * 10**6))


@pytest.mark.skipif(bool(POSTGRESQL), reason="SQLite only")
def test_a_locked_sqlite_database_is_a_503(sandbox):
    sandbox.start_server("--team")
    token = tokens.issue_token("ingest", name="ci")
    assert send_request(sandbox, token, "{}").status_code == 200
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as writer:
        writer.execute("BEGIN IMMEDIATE")
        response = send_request(sandbox, token, BODIES[JSON])
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert "database" in get_status_message(response, JSON)
    assert response.elapsed.total_seconds() < EXPORTER_TIMEOUT_SECONDS
    assert send_request(sandbox, token, BODIES[JSON]).status_code == 200
    assert Session.objects.count() == 1


@pytest.mark.usefixtures("postgresql_server")  # skips the test where PostgreSQL is not installed
def test_a_postgresql_outage_is_a_503_until_it_ends(sandbox):
    with postgresql.start_server() as database, ThreadPoolExecutor(8) as executor:
        sandbox.environment["HTMLGRAPH_DATABASE_URL"] = f"{database.url}/postgres"
        token = sandbox.run_subprocess("token", "create", "ci", "--sdk")
        sandbox.start_server()
        cookie = {"Cookie": sandbox.get_owner_cookie(), "Authorization": ""}
        requests = [
            lambda: send_request(sandbox, token, BODIES[PROTOBUF], PROTOBUF),
            lambda: send_request(sandbox, token, BODIES[JSON] + " " * 10**6),
            lambda: send_request(sandbox, token, None, path="/api/sessions/", method="GET"),
            lambda: send_request(sandbox, token, None, path=PUSH_PATH, method="GET"),
            lambda: send_request(sandbox, "", None, path="/", method="GET", headers=cookie),
        ]

        def send_all():
            return list(executor.map(lambda request: request(), requests))

        assert {response.status_code for response in send_all()} == {200}
        database.stop()
        responses = send_all()
        assert {response.status_code for response in responses} == {503}
        assert max(response.elapsed.total_seconds() for response in responses) < EXPORTER_TIMEOUT_SECONDS
        messages = [get_status_message(responses[0], PROTOBUF), get_status_message(responses[1], JSON)]
        messages += [responses[2].json()["error"], responses[3].json()["error"], responses[4].text]
        assert all("database is unavailable" in message for message in messages)
        database.start()
        wait_until(lambda: {response.status_code for response in send_all()} == {200})
        database.stop()
        database.start()  # every idle connection in the pool is now broken
        assert requests[0]().status_code == 200
        sandbox.stop_server()


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        (psycopg.OperationalError("connection refused"), True),
        (psycopg.errors.AdminShutdown(), True),
        (psycopg.errors.DiskFull(), True),
        (psycopg.errors.DeadlockDetected(), True),
        (psycopg.errors.LockNotAvailable(), True),
        (psycopg.errors.ProgramLimitExceeded(), False),
        (psycopg.errors.StatementTooComplex(), False),
        (psycopg.errors.UniqueViolation(), False),
        (psycopg.DataError("NUL byte"), False),
    ],
)
def test_only_connection_lock_and_disk_errors_are_transient(cause, expected):
    backend = type("Backend", (), {"Database": psycopg})()
    with pytest.raises(DatabaseError) as raised, DatabaseErrorWrapper(backend):
        raise cause
    assert is_transient_database_error(raised.value) is expected

"""Helpers that send OTLP requests to a running server or through Django's test client."""

import json

import httpx2
from google.rpc.status_pb2 import Status

from sessions.store.access import tokens
from tests.support.transcripts.otlp import TOOL, build_agent_attributes, build_batch, build_chat_attributes, build_span

AGENT_RUN_SPANS = [
    build_span(5, 4, 4, 5, build_chat_attributes(30, "Look for the heron")),
    build_span(4, 3, 3, 6, build_agent_attributes("scout"), status={"code": 2, "message": "No luck"}),
    build_span(3, 2, 3, 6, TOOL),
    build_span(6, 2, 1, 2, build_chat_attributes(100, "Plan the heron count")),
    build_span(2, 1, 1, 7, {}),
    build_span(1, 0, 0, 8, build_agent_attributes("lead")),
]

PROTOBUF, JSON = "application/x-protobuf", "application/json"


def send_request(sandbox, token, body, content_type=JSON, *, path="/v1/traces", method="POST", headers=None):
    headers = {"Content-Type": content_type, "Authorization": f"Bearer {token}"} | (headers or {})
    return httpx2.request(method, sandbox.url + path, content=body, headers=headers, timeout=300, trust_env=False)


def get_status_message(response, content_type):
    """Decode the `Status` in an OTLP error response, which must be encoded as the request was."""
    assert response.headers["Content-Type"] == content_type
    return (
        json.loads(response.content)["message"] if content_type == JSON else Status.FromString(response.content).message
    )


def post_batch(sandbox, body, kind="ingest", content_type="application/json", **headers):
    headers["Authorization"] = f"Bearer {tokens.issue_token(kind, name='ci')}"
    return sandbox.create_client("anonymous").post("/v1/traces", body, content_type, headers=headers)


def send_batch(sandbox, *spans):
    response = post_batch(sandbox, build_batch(*spans))
    assert response.status_code == 200
    return response.json()

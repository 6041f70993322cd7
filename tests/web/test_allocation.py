import json
import subprocess
import sys

import pytest

from sessions.core import ids
from tests.support.sandbox import get_parent_link

REGISTER_SCRIPT = """
import json, sys, urllib.request
url, token, key = sys.argv[1:]
request = urllib.request.Request(url, json.dumps({"key": key, "parentKey": None}).encode(), {"Authorization": token})
print(json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))["address"])
"""


@pytest.fixture
def call_endpoint(sandbox):
    def send_request(key, parent=None, action="", token=None):
        client = sandbox.create_client("anonymous", HTTP_AUTHORIZATION=token or send_request.token)
        response = client.post(
            send_request.path + action, json.dumps({"key": key, "parentKey": parent}), "application/json"
        )
        send_request.last_response = body = response.json()
        return response.status_code, body.get("address") or body["code"]

    send_request.token = f"Bearer {sandbox.run_command('token', 'create', 'plugins', '--ingest').strip()}"
    send_request.path = f"/v1/namespaces/{sandbox.run_json('doctor')['namespace']}/elements"
    return send_request


def test_register_and_resolve_follow_the_protocol(sandbox, call_endpoint):
    assert [call_endpoint("amp:T-1"), call_endpoint("amp:T-1"), call_endpoint("any key/é", "amp:T-1")] == [
        (201, "1"),
        (200, "1"),
        (201, "1a"),
    ]
    assert call_endpoint("pi:2", "any key/é") == (201, "1a1")
    assert call_endpoint("pi:2", action="/resolve") == (200, "1a1")
    assert call_endpoint.last_response == {
        "key": "pi:2",
        "parentKey": "any key/é",
        "address": "1a1",
        "ordinal": 1,
        "ordinalPath": [1, 1, 1],
    }
    assert call_endpoint("pi:2", "amp:T-1") == call_endpoint("pi:2") == (409, "parent_conflict")
    assert (call_endpoint("pi:3", "pi:9"), call_endpoint("pi:3", action="/resolve")) == (
        (404, "parent_not_found"),
        (404, "element_not_found"),
    )
    assert {call_endpoint(invalid_key) for invalid_key in ("", 1, "x" * 513, "\0", "\ud800")} == {
        (400, "invalid_element")
    }
    assert call_endpoint("", action="/resolve") == (400, "invalid_element_key")
    read_token = f"Bearer {sandbox.run_command('token', 'create', 'reader').strip()}"
    assert (
        call_endpoint("pi:4", token=read_token) == call_endpoint("pi:4", token="Bearer wrong") == (401, "unauthorized")
    )
    assert sandbox.create_client("anonymous").get("/health").json() == {"ok": True}
    assert [sandbox.create_client().get(path).status_code for path in ("/s/1a/?tab=details", "/s/1/waterfall/")] == [
        200,
        200,
    ]
    assert (ids.parse_address("4ab12"), ids.format_child_address("4", 28)) == ([4, 28, 12], "4ab")


def test_a_path_has_at_most_64_levels(call_endpoint):
    statuses = [call_endpoint(f"pi:{level}", f"pi:{level - 1}" if level else None)[0] for level in range(65)]
    assert (statuses, call_endpoint.last_response) == ([201] * 64 + [409], {"code": "maximum_depth_exceeded"})


@pytest.mark.parametrize("registers_first", [True, False])
def test_a_key_and_its_transcript_are_one_session(sandbox, call_endpoint, registers_first):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Child", "Do")
    nested = child.add_delegation("Nested", "Do").add_reply("Ok")
    root.collect_result(child.collect_result(nested).add_reply("Ok")).add_reply("Done")
    if not registers_first:
        sandbox.import_sessions()
    root_key = f"claude:{root.id}"
    addresses = [
        call_endpoint(root_key)[1],
        *(call_endpoint(f"claude:{transcript.id}", root_key)[1] for transcript in (child, nested)),
    ]
    assert (addresses, call_endpoint.last_response["parentKey"]) == (
        ["1", "1a", "1b" if registers_first else "1a1"],
        root_key,
    )
    sessions = sandbox.import_sessions()
    assert ([sessions[transcript.id]["address"] for transcript in (root, child, nested)], len(sessions)) == (
        addresses,
        3,
    )
    assert get_parent_link(sessions[nested.id]) == (child.id, "subagent")
    assert call_endpoint(f"claude:{nested.id}", root_key) == (200, addresses[2])


def test_concurrent_registrations_get_distinct_addresses(sandbox, call_endpoint):
    url = sandbox.start_server() + call_endpoint.path
    commands = [[sys.executable, "-c", REGISTER_SCRIPT, url, call_endpoint.token, f"pi:{index}"] for index in range(8)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    assert sorted(int(process.communicate()[0]) for process in processes) == list(range(1, 9))

"""Every response matches its OpenAPI schema, and every page uses only attributes that its response has."""

import pytest
from django.conf import settings
from django.test import override_settings
from jinja2 import StrictUndefined

from tests.support.features import add_commit, open_pull_request
from tests.support.plan_limits import add_rate_limits, build_window
from tests.support.secrets import SECRET_BODY, SECRETS

JSON_TYPES = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
QUERY_STRING = "?all&q=needle&path=a.py"
PAGES = [
    *("", "?expand=none&sort=person", "?status=pending", "s/99/", "s/2/", "s/1/?unfold", "s/1a/compare/"),
    *(f"s/1/?tab={tab}" for tab in ("timing", "cost", "context", "details")),
    *(
        "s/1/waterfall/",
        "s/1/delegations/",
        "s/1/costs/",
        "s/2/compare/",
        "s/1/export/",
        "features/",
        "features/DEV-1/",
        "digest/",
        *("s/1/changes/", "commits/1a2b3c4/", "pull-requests/40/", "costs/concurrency/", "costs/?when=7d"),
    ),
    *(f"s/1/conversation/?{query}" for query in ("", "density=steps", "part=frame", "part=chunk", "part=files")),
    "budgets/",
    *("s/1/find/?q=needle", "costs/", "files/", "files/?path=a.py", "search/?q=needle", "health/"),
]


@pytest.fixture
def sdk_session_id(sandbox):
    """Import a history that fills every list of every response, and return the id of its session with context."""
    secret = SECRETS["github"]
    root = sandbox.create_claude(sandbox.get_recent_time(3000), branch="DEV-1").add_prompt(f"A needle {secret}")
    for _ in range(11):
        root.collect_result(root.add_delegation("Typical", "Do", agent="Explore").add_reply(f"Ok {secret}", 20))
    root.collect_result(
        root.add_delegation("Outlier", "Do", agent="Explore").add_reply("Ok", 900, usage={"output_tokens": 900_000})
    )
    root.collect_result(root.add_delegation("Failing", "Do").add_api_error(f"API Error {secret}"))
    for _ in range(3):
        root.add_tool_call("Bash", {"command": f"make {secret}"}, "denied", failed=True)
    cache_miss = {"output_tokens": 1, "cache_creation_input_tokens": root.context}
    root.add_reply("Uncached", usage=cache_miss)
    open_pull_request(add_commit(root, "DEV-1", f"Use {secret}"), 40)
    root.add_tool_call("TodoWrite", {"todos": [{"content": f"Rotate {secret}", "status": "pending"}]})
    root.add_tool_call("ExitPlanMode", {"plan": f"Use {secret}"}, "Approved")
    root.add_tool_call("Write", {"file_path": "/work/app/a.py", "content": secret})
    root.add_tool_call("Edit", {"file_path": "/work/app/b.py", "old_string": "a", "new_string": "b"}).add_reply("Done")
    for _ in range(2):
        editor = sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go")
        editor.add_tool_call(
            "Edit", {"file_path": "/work/app/a.py", "old_string": "a", "new_string": secret}, reply_text=secret
        )
    add_rate_limits(sandbox.create_codex(sandbox.get_recent_time()), build_window(85), limit_id=secret)
    sandbox.import_sessions()
    sandbox.run_command("budget", "set", "daily", "5", "--feature", "DEV-1")
    sandbox.run_command("feature", "note", "DEV-1", f"Use {secret}")
    return sandbox.run_python(
        f"session = htmlgraph.HierarchicalSession('main')\nsession.set_context('key', {secret!r})\n"
        "sdk.spikes.create('Unattached').save()\nprint(sdk.sessions.get('main').id)"
    ).strip()


def iter_schema_errors(value, schema, components, validated_names, path="$"):
    """Validate the subset of JSON Schema that the document uses. An undeclared key is an error too."""
    if "$ref" in schema:
        validated_names.add(name := schema["$ref"].rpartition("/")[2])
        schema = components[name]

    def validate(child, child_schema, suffix=""):
        return list(iter_schema_errors(child, child_schema, components, validated_names, path + suffix))

    if "anyOf" in schema:
        if all(validate(value, option) for option in schema["anyOf"]):
            yield f"{path} matches no option"
    elif "enum" in schema:
        if value not in schema["enum"]:
            yield f"{path} is not in its enum"
    elif schema and type(value) not in JSON_TYPES[schema["type"]]:
        yield f"{path} is not of type {schema['type']}"
    elif "items" in schema:
        for item in value:
            yield from validate(item, schema["items"], "[]")
    elif "properties" in schema:
        yield from (f"{path}.{key} is missing or undeclared" for key in value.keys() ^ set(schema["required"]))
        for key in value.keys() & schema["properties"].keys():
            yield from validate(value[key], schema["properties"][key], f".{key}")
    elif "additionalProperties" in schema:
        for key, item in value.items():
            yield from validate(item, schema["additionalProperties"], f".{key}")


def test_responses_match_the_openapi_document_and_are_redacted(sandbox, sdk_session_id):
    client = sandbox.create_client("member")
    document, validated_names, statuses = client.get("/api/openapi.json").json(), set(), set()
    components = document["components"]["schemas"]
    for path, item in document["paths"].items():
        for ref in ("1", sdk_session_id, "no-such-session"):
            response = client.get(path.format(ref=ref, key="DEV-1", sha="1a2b3c4", number=40) + QUERY_STRING)
            statuses.add(response.status_code)
            description = item["get"]["responses"]["200" if response.status_code == 200 else "default"]
            schema = description["content"]["application/json"]["schema"]
            assert list(iter_schema_errors(response.json(), schema, components, validated_names)) == [], path
            assert SECRET_BODY not in response.text, path
    assert statuses == {200, 404}
    assert components.keys() - validated_names == set()


def test_pages_use_no_undefined_name_and_are_redacted(sandbox, sdk_session_id):
    client = sandbox.create_client("member")
    (engine,) = settings.TEMPLATES
    with override_settings(TEMPLATES=[engine | {"OPTIONS": engine["OPTIONS"] | {"undefined": StrictUndefined}}]):
        for page in (*PAGES, f"s/{sdk_session_id}/?tab=context"):
            response = client.get(f"/{page}")
            assert response.status_code == (404 if page == "s/99/" else 200), page
            assert SECRET_BODY not in response.text, page

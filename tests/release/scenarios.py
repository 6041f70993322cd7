"""What a user does after upgrading. Each scenario returns the documents that it observed.

The generator runs them with the release and stores the results; the tests run them with the current code. Opening the
database reads few blobs, so most scenarios force the product to decode them and to compute derived data again.
"""

import json
import os
import shutil
from urllib.parse import quote

from .fixture import ORIGINAL_DATA_DIRECTORY, ORIGINAL_HOME
from .installation import post_spans, submit_form

FEATURE = "feature-001"
TEAM_URL = "http://team.invalid"  # the SDK rejects plain HTTP before it opens a connection
SEARCH_QUERIES = ("checkout", "naive cafe", "決済", "firstword", "lastword", "src/cart.py", "obsolete")
COST_GROUPINGS = ("day", "project", "feature", "agent", "model", "client", "person", "session", "tree")
REPORT_NAMES = ("notes", "features", "health", "costs", "files")

SCENARIOS = {}


def register(scenario):
    SCENARIOS[scenario.__name__] = scenario
    return scenario


def run_scenario(name, fixture, create_installation):
    """Return the scenario's result, with the temporary directories replaced by the fixture's original ones."""
    installation = create_installation()
    result = json.dumps(SCENARIOS[name](fixture, installation, create_installation))
    result = result.replace(str(installation.home.resolve()), str(ORIGINAL_HOME))
    return json.loads(result.replace(str(installation.data_directory.resolve()), str(ORIGINAL_DATA_DIRECTORY)))


def list_events(installation, session_id):
    events, start = [], 0
    while start is not None:
        page = installation.get_json(f"/api/sessions/{session_id}/events/?inherited=1&start={start}")
        events, start = events + page["events"], page["next_start"]
    return events


def describe_data(installation, include_events=lambda session: False):
    """Return all sessions and the reports on them, plus the events of the sessions that `include_events` accepts."""
    sessions = installation.run_json("session", "list", "--all")
    reports = {name: installation.get_json(f"/api/{name}/") for name in REPORT_NAMES}
    # These rankings are truncated among equal costs, in no specified order. `sessions` has the same costs.
    del reports["costs"]["trees"], reports["costs"]["sessions"]
    return {
        "sessions": sessions,
        "events": [list_events(installation, session["id"]) for session in sessions if include_events(session)],
        "context": [
            installation.get_json(f"/api/sessions/{session['id']}/context/")
            for session in sessions
            if is_sdk_session(session)
        ],
    } | reports


def is_sdk_session(session):
    return session["harness"] == "sdk"


def is_in_shop(session):
    return session["project"] == "shop"


def describe_imported_copy(installation):
    """Like `describe_data`, without the ids: they depend on the sender's namespace, which a copy may replace."""
    document = describe_data(installation, is_in_shop)
    text = json.dumps(document)
    for index, session in enumerate(document["sessions"]):
        text = text.replace(session["id"], f"session {index}")
    return json.loads(
        text, object_hook=lambda item: item | {"id": ""} if {"timestamp", "author"} & item.keys() else item
    )


def describe_doctor_report(installation):
    report = installation.run_json("doctor")
    keys = ("configuration_errors", "clients", "deleted_files", "unpriced_calls", "skipped")
    return {key: report[key] for key in keys}


def recompute_sessions(installation):
    """A changed `ticket_pattern` makes the next import summarize every session again."""
    shutil.rmtree(installation.data_directory / "spool")  # its hook lines would invalidate summary checkpoints
    configuration_path = installation.data_directory / "config.toml"
    configuration_path.write_text(f"ticket_pattern = '(?i)(?:dev|ops|ui)-\\d+'\n{configuration_path.read_text()}")
    installation.run_command("import")


@register
def read_stored_data(fixture, installation, _):
    fixture.restore(installation)
    lead, fork = fixture.manifest["lead"], fixture.manifest["fork"]
    commands = [
        *(("session", "list"), ("session", "show", lead), ("session", "tree", lead)),
        *(("session", "find-feature", FEATURE), ("feature", "list")),
        *(("account", "list"), ("token", "list"), ("share", "list")),
        *(("costs", "--by", grouping) for grouping in COST_GROUPINGS),
        *(("search", query) for query in SEARCH_QUERIES),
    ]
    paths = [
        *(f"/api/sessions/{lead}/{name}/" for name in ("tree", "waterfall", "delegations")),
        *(f"/api/sessions/{lead}/compare/?with={fork}", f"/api/features/{FEATURE}/"),
        *("/api/sessions/?all", "/api/files/?path=src/cart.py", f"/api/search/?q={quote('決済')}"),
    ]
    return (
        {" ".join(command): installation.run_json(*command) for command in commands}
        | {path: installation.get_json(path) for path in paths}
        | {"doctor": describe_doctor_report(installation)}
        | describe_data(installation, lambda session: session["project"] != "drafts")
    )


@register
def use_credentials(fixture, installation, _):
    fixture.restore(installation)
    manifest, results = fixture.manifest, {}
    lead_path = f"api/sessions/{manifest['lead']}/"

    def describe_access(client, prefix="/"):
        response = client.get(prefix + lead_path)
        return {"status": response.status_code, "session": response.json() if response.is_success else None}

    for name, value in manifest["cookies"].items():
        results[f"{name} cookie"] = describe_access(
            installation.create_client(cookies={installation.get_cookie_name(): value})
        )
    for name, token in manifest["tokens"].items():
        client = installation.create_client(token)
        push_status = client.get(f"/api/push/{manifest['pushed_namespace']}/").status_code
        results[f"{name} token"] = describe_access(client) | {"push_status": push_status}
    for name, path in manifest["share_links"].items():
        client = installation.create_client()
        page, listing = client.get(path, follow_redirects=True), client.get(f"{path}api/sessions/?all")
        results[f"{name} link"] = {
            "status": page.status_code,
            "shows_title": manifest["lead_title"] in page.text,
            "listing": listing.json() if listing.is_success else None,
        }
    for username in ("member", "closed", "throttled"):
        client = installation.create_client()
        response = submit_form(client, "/sign-in/", "/sign-in/", username=username, password=manifest["password"])
        results[f"{username} password"] = describe_access(client) | {"sign_in_status": response.status_code}
    for name, path in manifest["single_use_links"].items():
        results[f"{name} link"] = [installation.create_client().get(path).status_code for _ in range(2)]
    return results


@register
def change_configuration(fixture, installation, _):
    fixture.restore(installation)
    prices_path = installation.data_directory / "prices.toml"
    prices_path.write_text(prices_path.read_text() + '["house-model"]\ninput = 1\noutput = 2\n')
    recompute_sessions(installation)
    # The SDK warns only if a stored session is still waiting to be pushed to HTMLGRAPH_URL.
    reader = installation.run_sdk("with contextlib.suppress(Exception): sdk.sessions.list()", HTMLGRAPH_URL=TEAM_URL)
    details_page = installation.owner_client.get(f"/s/{fixture.manifest['lead']}/?tab=details", follow_redirects=True)
    return describe_data(installation) | {
        "has_unsent_recordings": bool(reader.stderr),
        "shows_client_version": "2.1.358" in details_page.text,
    }


@register
def resume_transcripts(fixture, installation, _):
    fixture.restore(installation)
    fixture.copy_files("transcripts/appended", installation.home)
    installation.run_command("import")
    document = describe_data(installation, lambda session: session["project"] == "drafts")
    return document | {"doctor": describe_doctor_report(installation)}


@register
def reimport_deleted_sessions(fixture, installation, _):
    fixture.restore(installation)
    fixture.copy_files("transcripts/deleted", installation.home)
    installation.run_command("import")
    search_result = installation.run_json("search", "obsolete")
    return describe_data(installation, lambda session: session["project"] == "attic") | {"search": search_result}


@register
def deliver_parent_spans(fixture, installation, _):
    fixture.restore(installation)
    client = installation.create_client(fixture.manifest["tokens"]["ingest"])
    reply = post_spans(client, (fixture.files / "spans/parents.json").read_bytes()).raise_for_status().json()
    fixture.copy_files("transcripts/traced", installation.home)
    installation.run_command("import")
    return describe_data(installation, lambda session: session["project"] == "traced") | {"reply": reply}


def drain_spool(fixture, installation, is_data_directory_moved):
    fixture.restore(installation, is_data_directory_moved)
    spool_paths = sorted((installation.data_directory / "spool").iterdir())
    # An import reads files in mtime order, and removes only those that have been idle for two minutes.
    for index, path in enumerate(spool_paths):
        os.utime(path, (index, index))
    installation.run_command("import")
    remaining_count = sum(path.exists() for path in spool_paths)
    return describe_data(installation, is_sdk_session) | {"remaining_file_count": remaining_count}


@register
def drain_spool_in_place(fixture, installation, _):
    return drain_spool(fixture, installation, is_data_directory_moved=False)


@register
def drain_moved_spool(fixture, installation, _):
    return drain_spool(fixture, installation, is_data_directory_moved=True)


SDK_PROGRAM = """
main = HierarchicalSession(id="design")
rest, graphql, private = (main.fork(id=f"design-{name}") for name in ("rest", "graphql", "private"))
result = {"tree": main.get_tree(), "messages": [list(branch.messages) for branch in (main, rest, graphql)]}
result["goals"] = [branch.get_context("goal") for branch in (main, rest, private)]
main.merge(rest)
try:
    main.merge(graphql)
except MergeConflict:
    result["has_conflict"] = True
result |= {"style": main.get_context("style"), "merged_messages": list(main.messages)}
print(json.dumps(result | {"events": sdk.sessions.get("nightly").events}))
"""


@register
def continue_sdk_sessions(fixture, installation, _):
    fixture.restore(installation)
    return json.loads(installation.run_sdk(SDK_PROGRAM).stdout)


@register
def use_addresses(fixture, installation, _):
    fixture.restore(installation)
    client = installation.create_client(fixture.manifest["tokens"]["ingest"])
    path = f"/v1/namespaces/{fixture.manifest['namespace']}/elements"
    responses = [
        client.post(f"{path}/resolve", json={"key": "amp:reserved-child"}),
        client.post(path, json={"key": "amp:reserved", "parentKey": None}),
        client.post(path, json={"key": "amp:new-child", "parentKey": "amp:reserved"}),
        client.post(path, json={"key": "amp:new", "parentKey": None}),
    ]
    installation.add_worktree(fixture.manifest["worktree"])
    return {
        "elements": [{"status": response.status_code, "body": response.json()} for response in responses],
        "worktrees": installation.run_json("worktree", "list", str(installation.repository)),
    }


def create_empty_installation(fixture, create_installation):
    installation = create_installation()
    (installation.data_directory / "prices.toml").write_bytes((fixture.files / "data/prices.toml").read_bytes())
    return installation


def export_repository(installation):
    former_path = ORIGINAL_HOME / "shop"
    installation.run_command("export", "--as=owner", f"--moved-from={former_path}", cwd=installation.repository)
    return installation.repository / ".htmlgraph"


@register
def push_stored_data(fixture, installation, create_installation):
    fixture.restore(installation)
    server = create_empty_installation(fixture, create_installation)
    token = server.run_command("token", "create", "laptop", "--ingest")
    installation.run_command("push", server.start_server(), "--project=shop", HTMLGRAPH_TOKEN=token)
    return describe_imported_copy(server)


@register
def export_stored_data(fixture, installation, create_installation):
    fixture.restore(installation)
    recompute_sessions(installation)  # the export selects sessions by their recomputed repository
    export_directory = export_repository(installation)
    clone = create_empty_installation(fixture, create_installation)
    clone.run_command("import", str(export_directory))
    return describe_imported_copy(clone)


@register
def import_released_export(fixture, _, create_installation):
    clone = create_empty_installation(fixture, create_installation)
    fixture.copy_files("export", clone.repository / ".htmlgraph")
    clone.run_command("import", cwd=clone.repository)
    return describe_data(clone, is_in_shop)


def replay_push(client, recording_directory):
    """Send the recorded requests in order, and return the status and the body of each response."""
    replies = []
    for request in json.loads((recording_directory / "requests.json").read_bytes()):
        body = (recording_directory / request["body"]).read_bytes()
        response = client.request(request["method"], request["path"], content=body, headers=request["headers"])
        replies.append({"status": response.status_code, "body": response.json()})
    return replies


def describe_pushes(fixture, server, token, *recording_names):
    client = server.create_client(token)
    replies = [reply for name in recording_names for reply in replay_push(client, fixture.files / "pushes" / name)]
    return describe_data(server, lambda session: session["person"] == "member") | {"replies": replies}


@register
def push_to_new_server(fixture, _, create_installation):
    server = create_empty_installation(fixture, create_installation)
    token = server.run_command("token", "create", "member", "--ingest")
    return describe_pushes(fixture, server, token, "initial", "incremental")


@register
def push_to_upgraded_server(fixture, installation, _):
    fixture.restore(installation)
    return describe_pushes(fixture, installation, fixture.manifest["tokens"]["member"], "incremental")

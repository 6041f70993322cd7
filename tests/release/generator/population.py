"""Fill one installation with every kind of data that the release stores."""

import os
import shutil

from tests.formats import save

from ..installation import post_spans, submit_form
from ..scenarios import FEATURE, TEAM_URL, export_repository, replay_push
from . import histories
from .access import create_credentials
from .clocks import FUTURE, PAST, get_clock_variables
from .histories import collect_files, create_claude
from .partial_transcripts import build_partial_files
from .pushes import record_pushes
from .recordings import HIERARCHY_PROGRAM, RUN_PROGRAM, WORKERS_PROGRAM, record_program, run_hook
from .traces import build_batches
from .transcript_files import write_opencode_database, write_transcripts

LEAD_TITLE = "Renamed checkout ✓"
CONFIGURATION = "redact = ['café']\nexclude_projects = ['private-*']\n"
# Every model but `house-model` has a price here, so that no cost depends on the bundled list.
PRICED_MODELS = (
    *("claude-opus-4-6", "claude-opus-4-6:fast", "claude-haiku-4-5", "claude-sonnet-4-5", "claude-sonnet-4.6"),
    *("gpt-5.5", "gpt-5.5:priority", "gpt-4.1", "gemini-2.5-pro", "some-model"),
)


def populate_installation(owner, create_installation, output_directory):
    """Write the scenarios' input to `output_directory`, and return the manifest."""
    prices = (
        f'["{model}"]\ninput = {rate}\noutput = {rate * 5}\ncache_read = 0.25\ncache_write_1h = {rate * 2}\n'
        for rate, model in enumerate(PRICED_MODELS, 2)
    )
    save(owner.data_directory, {"config.toml": CONFIGURATION.encode(), "prices.toml": "".join(prices).encode()})
    contractor, laptop = create_installation("contractor"), create_installation("laptop")
    # Not `shop`: 0.1.0 cannot push a project that contains sessions from another namespace.
    contractor.project = laptop.project = "mailer"
    import_teammate_export(owner, contractor)
    manifest = import_transcripts(owner, output_directory / "transcripts")
    manifest["worktree"] = rename_worktree(owner)
    manifest["namespace"] = owner.run_json("doctor")["namespace"]
    owner.server_url = owner.start_server(**get_clock_variables(FUTURE))
    manifest |= create_credentials(owner, manifest["lead"])
    edit_sessions(owner, manifest)
    send_spans_and_allocations(owner, manifest, output_directory)

    pushes_directory = output_directory / "pushes"
    deleted_id = record_pushes(laptop, create_installation("server"), pushes_directory)
    manifest["pushed_namespace"] = laptop.run_json("doctor")["namespace"].removeprefix("ns_")
    replay_push(owner.create_client(manifest["tokens"]["member"]), pushes_directory / "initial")
    owner.run_command("session", "delete", deleted_id)

    record_imported_sessions(owner)
    shutil.copytree(export_repository(owner), output_directory / "export")
    record_undrained_sessions(owner)
    shutil.copytree(owner.data_directory / "spool", output_directory / "data/spool")
    for path in owner.data_directory.glob("*.toml"):
        shutil.copy(path, output_directory / "data")
    return manifest


def import_teammate_export(owner, teammate):
    """The owner has a shorter transcript of one exported run, which supersedes the start of the copy."""
    shared = create_claude("mailer").prompt("Shared run").reply("Started")
    write_transcripts(owner.home, collect_files(shared))
    shared.prompt("Continued elsewhere").reply("Finished")
    write_transcripts(
        teammate.home, collect_files(shared, create_claude("mailer").prompt("Exported run").reply("Done"))
    )
    teammate.run_command("export", "--as=contractor", "--moved-from=/srv/mailer", cwd=teammate.repository)
    owner.run_command("import", str(teammate.repository))


def import_transcripts(owner, output_directory):
    lead, fork = histories.build_lead()
    live_sessions = histories.build_live_sessions()
    deleted, deleted_files, late_fork_file = histories.build_deleted_tree()
    excluded_file = collect_files(create_claude("private-notes").prompt("An obsolete, excluded prompt"))
    partial_files, complete_files = build_partial_files()
    stored_copies, late_copies = histories.build_shared_histories()
    files = stored_copies | collect_files(lead, *live_sessions, *histories.build_checkpointed_sessions())
    files |= histories.build_client_runs() | histories.build_damaged_files()
    write_transcripts(owner.home, files | deleted_files | excluded_file | partial_files)
    write_opencode_database(owner.home, is_complete=False)
    for session in live_sessions:
        run_hook(owner, "PermissionRequest", session.id, session.clock + 60)
    owner.run_command("import")
    owner.run_command("import", str(owner.home / "app"))
    owner.run_command("session", "delete", deleted.id)

    # A new launch makes the store match all of the lead's children again, from their stored facts.
    lead.wait(60).prompt("One more task").collect(lead.delegate("Late task", "Finish").reply("Finished")).reply("Done")
    late_files = {path: data for path, data in collect_files(lead).items() if data != files.get(path)}
    write_transcripts(output_directory / "appended", complete_files | late_files | late_copies)
    write_opencode_database(output_directory / "appended", is_complete=True)
    write_transcripts(output_directory / "deleted", deleted_files | late_fork_file | excluded_file)
    return {"lead": lead.id, "fork": fork.id, "lead_title": LEAD_TITLE}


def rename_worktree(owner):
    """Return the worktree's new directory name."""
    session = create_claude(cwd=str(owner.add_worktree("shop-retries"))).prompt("Retry logic").reply("Added")
    write_transcripts(owner.home, collect_files(session))
    return owner.run_command("worktree", "rename", session.id).rpartition("/")[2]


def edit_sessions(owner, manifest):
    browser = owner.create_client(cookies={owner.get_cookie_name(): manifest["cookies"]["owner"]})
    response = submit_form(browser, "/settings/", f"/s/{manifest['lead']}/rename/", title=LEAD_TITLE)
    assert response.is_redirect, f"the rename returned status {response.status_code}"
    for arguments in (
        ("link", manifest["fork"], "feature-003"),
        ("unlink", "run3"),
        ("rename", FEATURE, "Checkout, renamed"),
        ("status", FEATURE, "blocked"),
        ("note", FEATURE, "Waiting for the payment provider: 決済"),
    ):
        owner.run_command("feature", *arguments, **get_clock_variables(PAST + 300_000))


def send_spans_and_allocations(owner, manifest, output_directory):
    client = owner.create_client(manifest["tokens"]["ingest"])
    traced = create_claude("traced", PAST + 30).prompt("Trace me").reply("Traced", id="request-1")
    first_batch, parent_batch = build_batches(traced.id)
    post_spans(client, first_batch).raise_for_status()
    save(output_directory, {"spans/parents.json": parent_batch.encode()})
    write_transcripts(output_directory / "transcripts/traced", collect_files(traced))
    for key, parent_key in (("amp:reserved", None), ("amp:reserved-child", "amp:reserved")):
        element = {"key": key, "parentKey": parent_key}
        client.post(f"/v1/namespaces/{manifest['namespace']}/elements", json=element).raise_for_status()


def record_imported_sessions(owner):
    """Record sessions whose spool files are then drained, so that the database has the only copy."""
    record_program(owner, HIERARCHY_PROGRAM, "design", PAST + 400_000)
    record_program(owner, RUN_PROGRAM, "nightly", PAST + 401_000)
    record_program(owner, WORKERS_PROGRAM, "for-team", PAST + 402_000, HTMLGRAPH_URL=TEAM_URL)
    for path in (owner.data_directory / "spool").iterdir():
        os.utime(path, (PAST, PAST))
    owner.run_command("import")


def record_undrained_sessions(owner):
    """Leave one spool file half read, and others unread."""
    record_program(owner, RUN_PROGRAM, "half-read", PAST + 403_000)
    path = max((owner.data_directory / "spool").iterdir(), key=lambda path: path.stat().st_size)
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"\n", len(content) // 2) + 1])
    owner.run_command("import")
    path.write_bytes(content)

    # A merge reads, and therefore imports, so these lines are recorded by a scratch data directory.
    scratch_directory = owner.home / "scratch"
    variables = {"HTMLGRAPH_HOME": str(scratch_directory), "HTMLGRAPH_DATABASE_URL": ""}
    record_program(owner, HIERARCHY_PROGRAM, "unread-design", PAST + 404_000, **variables)
    shutil.copytree(scratch_directory / "spool", owner.data_directory / "spool", dirs_exist_ok=True)
    record_program(owner, RUN_PROGRAM, "unread", PAST + 405_000)
    sessions = owner.run_json("session", "list")
    live_id, adopted_id, parent_id = (
        next(session["native_id"] for session in sessions if session["prompt"] == prompt)
        for prompt in ("Pick a colour", "Deploy", "Build")
    )
    run_hook(owner, "SessionStart", adopted_id, PAST + 406_000, CLAUDE_CODE_SESSION_ID=parent_id)
    run_hook(owner, "SessionEnd", live_id, FUTURE + 600)

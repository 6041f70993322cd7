"""Synthetic histories whose links, titles and statuses each depend on a different stored fact."""

from itertools import count

from sessions.demo.transcripts import Claude, Codex, Recording, Write
from tests.formats import RUNS, legacy
from tests.histories import files_of

from .clocks import FUTURE, PAST

SECRET = "DB_PASSWORD=synthetic-Xk29fjq81LmZ"
LARGE_TEXT = "firstword " + "filler " * 37_000 + "lastword"  # the search index stops at 256,000 characters
CHECKPOINT_LAG = 200  # a summary is checkpointed this many events before the end, in a session twice that long

_seeds = count(1000)


def create_claude(project="shop", clock=None, **options):
    """Return a transcript with its own recording and, by default, its own start time."""
    seed = next(_seeds)
    return Claude(Recording(seed), clock or PAST + seed * 97, **{"cwd": f"/srv/{project}"} | options)


def collect_files(*transcripts):
    return dict(files_of(write for transcript in transcripts for write in transcript.recording.writes))


def select_file(transcript):
    return transcript.path, collect_files(transcript)[transcript.path]


def write_sidecar(transcript, path, **fields):
    transcript.recording.writes.append(Write(transcript.clock, path, fields))


def edit_cart(agent):
    arguments = {"file_path": f"{agent.cwd}/src/cart.py", "old_string": "total = 0", "new_string": "total = 1"}
    return agent.tool("Edit", arguments, "Updated", saying="The total starts at the wrong value.")


def start_child_without_sidecar(parent, prompt):
    call_id = parent.call("Agent", {"description": prompt, "prompt": prompt, "subagent_type": "Explore"})
    child = parent.subagent()
    child.call_id = call_id
    return child.wait(1)


def build_lead(project="shop"):
    """Return the main session, which has a child of every kind, and its fork."""
    lead = create_claude(project, branch="DEV-7-checkout").title("Checkout rewrite")
    lead.prompt(f"Feature: feature-001 - Checkout\nFix the naïve café checkout 決済処理 🛒\n{SECRET}")
    edit_cart(lead).tool("Read", {"file_path": f"{lead.cwd}/build.log"}, LARGE_TEXT)
    for _ in range(3):
        lead.tool("Bash", {"command": "make test"}, "1 failed", takes=200, failed=True)
    usage = {"input_tokens": 900_000, "output_tokens": 70, "cache_creation": {"ephemeral_1h_input_tokens": 50}}
    lead.reply("The plan is ready.", usage=usage | {"speed": "fast"}).wait(40).prompt("Go ahead with checkout")
    fork = lead.fork().prompt("Try a queue instead").reply("A queue is slower.")

    reviewer = lead.delegate("Review the cart", "Review src/cart.py", "reviewer", "claude-haiku-4-5")
    reviewer.collect(edit_cart(reviewer.delegate("Fix the total", "Fix it")).reply("Fixed"))
    lead.collect(reviewer.reply("Reviewed", 30))
    lead.collect(lead.delegate("Migrate", "Migrate the orders").fail("API Error: 500"))
    silent = lead.delegate("Ends mid-call", "Only the parent records the outcome")
    silent.call("Bash", {"command": "make"})
    lead.collect(silent)
    lead.notice(lead.delegate("Document", "Write notes", background=True).reply("Written", 9), "Written")
    lead.collect(start_child_without_sidecar(lead, "Matched by name").prompt("Reworded task").reply("Found"))
    by_prompt = start_child_without_sidecar(lead, "Matched by prompt").prompt("Matched by prompt").reply("Found")
    lead.wait(5).result(by_prompt.call_id, "Found")
    missing = start_child_without_sidecar(lead, "Has no transcript")
    lead.wait(3).result(missing.call_id, "Done", toolUseResult={"status": "completed", "agentId": missing.id})
    unmatched = lead.subagent().wait(1).prompt("Described only by its sidecar").reply("Done")
    sidecar = {"agentType": "auditor", "description": "Audit", "requestShape": "background"}
    write_sidecar(lead, unmatched.path.replace(".jsonl", ".meta.json"), parentAgentId=reviewer.id, **sidecar)
    lead.subagent().wait(2).prompt("Warmup").reply("Ready")

    call_id = lead.call("Agent", {"description": "Test", "prompt": "Test it", "name": "tester"})
    lead.result(call_id, "Spawned", toolUseResult={"status": "teammate_spawned", "teammate_id": "tester@crew"})
    teammate = Claude(lead.recording, lead.clock + 1, lead.cwd)
    teammate.extra = {"teamName": "crew", "agentName": "tester"}
    teammate.prompt("Test it").reply("Tested")

    call_id = lead.call("Bash", {"command": "codex exec 'Run the whole test suite'"})
    thread = Codex(lead.recording, lead.clock + 1, lead.cwd).title("Test run").prompt("Run the whole test suite")
    thread.patch("src/cart.py", "-a\n+b").wait_for(thread.spawn("lint", "Lint it").reply("Clean")).reply("Passed")
    lead.wait(30).result(call_id, "Passed")

    # A command that names no client can start only a headless session, so this one must stay unlinked.
    call_id = lead.call("Bash", {"command": "./notify 'Summarize the open incidents'"})
    interactive = Claude(lead.recording, lead.clock + 1, lead.cwd, "ui-12-banner", "house-model")
    interactive.prompt("Summarize the open incidents", entrypoint="cli").reply("There are none.")
    interactive.write({"type": "ai-title", "aiTitle": "Incident summary"})
    lead.wait(20).result(call_id, "Sent")
    lead.branch = "main"
    return lead.reply("Checkout is fixed.\n\nAll tests pass."), fork


def append_markers(transcript):
    for _ in range(CHECKPOINT_LAG + 1):
        transcript.line("assistant", message={"model": "<synthetic>", "content": []})
    return transcript


def build_checkpointed_sessions():
    """Markers follow the activity of each session, so its summary depends on the stored checkpoint."""
    origin = create_claude().prompt("Profile the search page").reply("Profiled")
    completed = append_markers(origin.fork()).prompt("Feature: feature-002 - Search\nSpeed it up")
    for _ in range(3):
        completed.tool("Bash", {"command": "make bench"}, "Timed out", takes=12, failed=True)
    append_markers(completed.reply("It is faster."))
    untitled = append_markers(append_markers(origin.fork(60)).reply("Nothing was asked."))
    failed = append_markers(create_claude()).prompt("Deploy")
    failed.write({"type": "summary", "summary": "Failed deployment", "leafUuid": failed.lines[-1]["uuid"]})
    append_markers(failed.fail("API Error: 529"))
    busy = append_markers(create_claude()).prompt("Build").tool("Bash", {"command": "make"}, "Built", takes=25)
    append_markers(busy).reply("The build passed.")
    looping = append_markers(create_claude()).prompt("Fail twice before the checkpoint, and once after it")
    for _ in range(2):
        looping.tool("Bash", {"command": "make lint"}, "Failed", failed=True)
    append_markers(looping).tool("Bash", {"command": "make lint"}, "Failed", failed=True)
    command = append_markers(create_claude()).prompt("<command-name>/review</command-name>")
    append_markers(command).reply("Reviewed")
    asking = append_markers(create_claude(clock=FUTURE)).prompt("Pick a colour")
    asking.call("AskUserQuestion", {"questions": [{"question": "Which colour?"}]})
    return [untitled, failed, busy, looping, command, append_markers(asking)]


def build_live_sessions():
    """Return two sessions that edit one file. A process report shows that the second is past its permission prompt."""
    sessions = [edit_cart(create_claude(clock=FUTURE + offset).prompt("Tune the cart")) for offset in (100, 200)]
    process = {"pid": 2**31 - 1, "procStart": 1, "status": "busy", "startedAt": FUTURE, "updatedAt": FUTURE + 9000}
    write_sidecar(sessions[1], ".claude/sessions/1.json", sessionId=sessions[1].id, **process)
    return sessions


def build_shared_histories():
    """Return the files imported before and after the upgrade. Stored facts decide who owns their shared lines."""
    older = create_claude().prompt("Not copied").reply("Not copied either").wait(9).prompt("Copied").reply("Shared")
    del older.lines[:2]
    newer = older.fork(marked=False).prompt("The copy continues").reply("Continued")

    queued = create_claude()
    queued.write({"type": "queue-operation", "timestamp": queued.timestamp})  # a line that forks do not copy
    unmarked = queued.prompt("Queued").reply("Shared").fork(500, marked=False).prompt("Forked later").reply("Done")
    queued.prompt("Continued at once").reply("Done")

    orphan = create_claude().prompt("Its transcript is missing").reply("Shared").fork().prompt("Fork").reply("Done")
    second_fork = orphan.fork().prompt("Fork of a fork").reply("Done")
    return dict(map(select_file, (newer, queued, orphan))), dict(map(select_file, (older, unmarked, second_fork)))


def build_deleted_tree():
    """Return a session with a child, and the file of a fork that is first imported after the deletion."""
    session = create_claude("attic").prompt("An obsolete plan")
    session.collect(session.delegate("Check", "An obsolete task").reply("An obsolete result")).reply("Dropped")
    files = collect_files(session)
    fork = session.fork(marked=False).prompt("A fresh start").reply("Started")
    return session, files, dict([select_file(fork)])


def build_client_runs():
    """Return one run of every client that has a file builder, and a feature of the earlier HtmlGraph."""
    files = {}
    for number, (client, build_run) in enumerate(RUNS.items(), 1):
        texts = (f"{client} text {index}" for index in count())
        files |= build_run(number, 2, texts.__next__)
    feature = legacy.article("feat-legacy", "feature", title="Earlier feature", status="done")
    return files | {"app/.htmlgraph/features/feat-legacy.html": feature.encode()}


def build_damaged_files():
    path, content = select_file(create_claude().prompt("Read past a damaged line").reply("Done"))
    return {path: content + b"not JSON\n"}

"""Each client's images, compaction summaries, recaps, rewinds, skills and failed hooks."""

import pytest

from sessions.models import Event
from sessions.sources.formats import jsonl
from tests.support.images import ENCODED_PNG, PNG, build_image_block
from tests.support.sandbox import encode_jsonl
from tests.support.transcripts import amp, copilot, gemini, opencode, pi

DATA_URL = f"data:image/png;base64,{ENCODED_PNG}"
IMAGE = ("Image", PNG)


@pytest.fixture(autouse=True, params=[jsonl.BATCH_BYTES, 1], ids=["one batch", "a batch for each line"])
def configure_readers(monkeypatch, request):
    monkeypatch.setattr(jsonl, "BATCH_BYTES", request.param)
    for name in ("XDG_DATA_HOME", "OPENCODE_DB"):
        monkeypatch.delenv(name, raising=False)


def import_markers(sandbox):
    """Return each prompt's preview, and each marker's name with its image or preview, in order."""
    sandbox.import_sessions()
    events = Event.objects.filter(role__in=("prompt", "context"), inherited=False).order_by("position")
    return [
        (event.name, bytes(event.image.data) if event.image_id else event.preview) if event.name else event.preview
        for event in events
    ]


def write_lines(sandbox, path, *lines):
    sandbox.write_file(path, encode_jsonl(lines).decode())


def test_claude_code_keeps_queued_and_image_only_prompts_but_no_tool_images(sandbox):
    transcript = sandbox.create_claude().add_prompt([build_image_block()])
    transcript.add_result(transcript.add_call("Read", {"file_path": "a.png"}), [build_image_block(PNG + b"2")])
    prompt = [{"type": "text", "text": "Also"}, build_image_block()]
    transcript.add_line("attachment", attachment={"type": "queued_command", "prompt": prompt})
    assert import_markers(sandbox) == ["[image]", IMAGE, "Also [image]", IMAGE]


def test_claude_code_marks_a_compaction_summary_and_a_recap(sandbox):
    transcript = sandbox.create_claude().add_prompt("Go").add_reply("Done")
    transcript.add_line("system", subtype="compact_boundary")
    transcript.add_prompt("Continued.\n\nSummary:\nThe cart is fixed", isCompactSummary=True)
    transcript.add_line("system", subtype="away_summary", content="Fixing the cart")
    assert import_markers(sandbox) == ["Go", ("Compaction summary", "The cart is fixed"), ("Recap", "Fixing the cart")]
    assert sandbox.create_client().get("/s/1/conversation/").text.count('class="marker"') == 3


def test_claude_code_marks_failed_hooks_without_failing_the_session(sandbox):
    transcript = sandbox.create_claude()

    def add_hook(kind, name, **fields):
        transcript.add_line("attachment", attachment={"type": f"hook_{kind}", "hookName": name, **fields})

    add_hook("non_blocking_error", "SessionStart", stderr="", exitCode=127, command="setup.sh")
    transcript.add_prompt("Go")
    add_hook("success", "UserPromptSubmit", content="Fine")
    add_hook("blocking_error", "PostToolUse:Edit", blockingError={"blockingError": "Lint", "command": "lint.sh"})
    add_hook("error_during_execution", "PreToolUse:Bash", content="Timeout")
    transcript.add_reply("Done")
    transcript.add_line("system", content="\x1b[1mStop\x1b[22m [a.sh] completed successfully")
    transcript.add_line("system", content="\x1b[1mStop\x1b[22m [b.sh] failed with non-blocking status code 1: No")
    assert import_markers(sandbox) == [
        ("Hook failed", "SessionStart: Exit code 127 setup.sh"),
        "Go",
        ("Blocked by hook", "PostToolUse:Edit: Lint lint.sh"),
        ("Hook failed", "PreToolUse:Bash: Timeout"),
        ("Hook failed", "Stop: [b.sh] failed with non-blocking status code 1: No"),
    ]
    session = sandbox.list_sessions()[transcript.id]
    assert (session["status"], session["turn_count"], session["attention"] or "") == ("completed", 1, "")


def test_claude_code_marks_a_prompt_that_replaces_earlier_ones(sandbox):
    transcript = sandbox.create_claude().add_prompt("A").add_reply("Done")
    parent_uuid = transcript.lines[-1]["uuid"]
    transcript.add_prompt("B").add_reply("Done").add_prompt("C").add_reply("Done")
    transcript.add_prompt("D", parentUuid=parent_uuid).add_reply("Done")
    transcript.add_prompt("E", parentUuid=None).add_reply("Done")
    rewind = ("Rewind", "Rewound by 2 prompts")
    assert import_markers(sandbox) == ["A", "B", "C", rewind, "D", rewind, "E"]
    assert sandbox.create_client().get("/s/1/conversation/?density=answers").text.count(rewind[1]) == 2


def test_claude_code_lines_that_are_logged_again_are_no_rewind(sandbox):
    transcript = sandbox.create_claude().add_prompt("A").add_reply("Done").add_prompt("B").add_reply("Done")
    for line in transcript.lines:
        transcript.write(line)
    transcript.add_prompt("C")
    assert import_markers(sandbox) == ["A", "B", "C"]


def test_codex_marks_images_skills_and_rollbacks(sandbox):
    transcript = sandbox.create_codex()

    def add_user_item(block):
        transcript.wait(1).add_line("response_item", type="message", role="user", content=[block])

    add_user_item({"type": "input_image", "image_url": DATA_URL})
    transcript.wait(1).add_line("event_msg", type="user_message", message="# Open files\n## My request:\nLook")
    add_user_item({"type": "input_text", "text": "<skill>\n<name>deploy</name>\nSteps</skill>"})
    transcript.add_reply("Done").add_line("event_msg", type="thread_rolled_back", num_turns=1).add_prompt("Again")
    expected = ["# Open files", "Look", IMAGE, ("Skill", "deploy"), ("Rewind", "Rewound by 1 prompt"), "Again"]
    assert import_markers(sandbox) == expected


def test_pi_marks_images_skills_and_branches(sandbox):
    skill = '<skill name="deploy" location="/skills/deploy.md">\nSteps\n</skill>\n\nnow'
    write_lines(
        sandbox,
        pi.build_session_path("one"),
        pi.build_entry(0, "session", id="one"),
        pi.build_message(1, "user", [{"type": "image", "data": ENCODED_PNG}]) | {"id": "a", "parentId": None},
        pi.build_response(2) | {"id": "b", "parentId": "a"},
        pi.build_entry(3, "label", id="c", parentId="b"),
        pi.build_message(4, "user", "Abandoned") | {"id": "d", "parentId": "c"},
        pi.build_message(5, "user", skill) | {"id": "e", "parentId": "b"},
        pi.build_message(6, "user", "After a lost line") | {"id": "g", "parentId": "f"},
    )
    assert import_markers(sandbox) == [
        *("[image]", IMAGE, "Abandoned", ("Rewind", "Rewound to an earlier message")),
        *("/skill:deploy now", ("Skill", "deploy"), "After a lost line"),
    ]


def test_gemini_marks_images_and_rewinds(sandbox):
    prompt = gemini.build_user_message("u", 1, "Look") | {"displayContent": "Look"}
    prompt["content"].append({"inlineData": {"mimeType": "image/png", "data": ENCODED_PNG}})
    path = f"{gemini.CHATS_DIRECTORY}/session-1.jsonl"
    write_lines(sandbox, path, gemini.build_header(), prompt, {"$rewindTo": "u"})
    expected = ["Look", IMAGE, "Look [attachment]", ("Rewind", "Rewound to an earlier message")]
    assert import_markers(sandbox) == expected


def test_copilot_marks_images_skills_and_failed_hooks(sandbox):
    sources = [{"data": ENCODED_PNG}, {"assetId": "sha256:a"}, {"assetId": "sha256:missing"}]
    attachments = [{"type": "blob", "mimeType": "image/png", **source} for source in sources]
    write_lines(
        sandbox,
        f".copilot/session-state/{copilot.MAIN_ID}/events.jsonl",
        copilot.build_session_start(),
        copilot.build_event(1, "session.binary_asset", assetId="sha256:a", data=ENCODED_PNG),
        copilot.build_event(2, "user.message", content="Look", attachments=[*attachments, {"type": "file"}]),
        copilot.build_event(3, "skill.invoked", name="deploy", content="Steps", trigger="user-invoked"),
        copilot.build_event(4, "skill.invoked", name="review", content="Steps", trigger="agent-invoked"),
        copilot.build_event(5, "assistant.message", content="Done"),
        copilot.build_event(6, "hook.end", hookType="agentStop", success=True),
        copilot.build_event(7, "hook.end", hookType="sessionEnd", success=False, error={"message": "Timeout"}),
    )
    assert import_markers(sandbox) == [
        *("Look", IMAGE, IMAGE, ("Image", "Not stored: the transcript does not contain its data")),
        *(("Skill", "deploy"), ("Hook failed", "sessionEnd: Timeout")),
    ]
    assert sandbox.list_sessions()[copilot.MAIN_ID]["status"] == "completed"


def test_opencode_marks_images_and_compaction_summaries(sandbox):
    database = opencode.Database(sandbox.home / ".local/share/opencode/opencode.db")
    database.add_session("one")
    message = database.add_message("one", role="user")
    database.add_part(message, type="file", mime="image/png", url=DATA_URL)
    database.add_part(message, type="text", text="Look")
    database.add_part(database.add_response("one", summary=True), type="text", text="So far")
    database.connection.close()
    assert import_markers(sandbox) == ["Look", IMAGE, ("Compaction summary", "So far")]


def test_amp_keeps_images(sandbox):
    prompt = amp.build_prompt()
    prompt["content"].append(build_image_block())
    sandbox.write_file(f".local/share/amp/threads/{amp.OLDER_ID}.json", amp.build_thread(prompt))
    assert import_markers(sandbox) == ["Go [image]", IMAGE]

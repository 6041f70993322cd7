"""Transcripts that are half read. Each is built once per line and cut there, so a cursor stores every reader state."""

import uuid
from hashlib import sha256
from itertools import count

from sessions.demo.transcripts import Codex, Recording
from tests.formats import copilot, gemini, pi
from tests.world import as_lines

from .clocks import PAST
from .histories import create_claude, edit_cart, select_file

CWD = "/srv/drafts"
USAGE = {"input_tokens": 10}


def build_claude_session(_):
    session = create_claude("drafts").prompt("Draft it").title("First title").title("Second title")
    edit_cart(session).title("Final title")
    child = session.delegate("Check", "Check it", background=True)
    child.path = session.path  # as early versions did; the child's outcome then comes only from the notice
    return select_file(session.notice(child.prompt("Check it"), "Checked", "failed").reply("Drafted"))


def build_claude_fork(number):
    """Copied calls from two missing ancestors, then a response whose text follows its tool call."""
    session = create_claude("drafts")
    for ancestor_number in (number, number + 1000):
        session.extra = {"requestSessionId": str(uuid.UUID(int=ancestor_number))}
        session.reply("Copied")
    session.extra = {}
    call = {"type": "tool_use", "id": f"call{number}", "name": "Glob", "input": {}}
    session.respond(call, {"type": "text", "text": "Searching"}, stop_reason=None)
    return select_file(session)


def build_claude_side_call(_):
    session = create_claude("drafts")
    log = session.subagent()
    log.path = f"{session.folder}/{session.id}/subagents/model-calls/calls.jsonl.record"
    log.line("attachment", attachment={"sent": {"model": session.model}})
    log.line("attachment", attachment={"came": {"usage": {"output_tokens": 500}, "stop_reason": "end_turn"}})
    return select_file(log)


def build_claude_inline_agent(_):
    session = create_claude("drafts").prompt("Delegate it")
    call_id = session.call("Task", {"description": "Inline task", "prompt": "Work inline"})
    session.extra = {"isSidechain": True}
    session.wait(1).prompt("Work inline", parentUuid=None).reply("Working")
    session.prompt("Its parent line was not logged", parentUuid="unknown")
    session.extra = {}
    return select_file(session.result(call_id, "Worked"))


def build_claude_forked_agent(_):
    agent = create_claude("drafts").subagent()
    agent.write({"type": "fork-context-ref"})
    agent.call("Agent", {"prompt": "The parent's own call"})
    return select_file(agent.prompt("Continue alone").reply("Continued"))


def build_codex_thread(number):
    thread = Codex(Recording(number), PAST + number * 89, CWD).prompt("Patch it")
    thread.line("turn_context", model="gpt-5.5", service_tier="fast").patch(f"{CWD}/a.py", "-a\n+b")
    thread.line("event_msg", type="token_count", info={"total_token_usage": USAGE, "last_token_usage": USAGE})
    return select_file(thread.line("response_item", type="message", role="assistant", content=[{"text": "Patched"}]))


def build_codex_script(number):
    """A script that runs a command, and a direct call that an item repeats."""
    thread = Codex(Recording(number), PAST + number * 89, CWD)
    command = {"type": "CommandExecution", "command": "make"}
    thread.line("response_item", type="custom_tool_call", name="exec", call_id="script", input="run('make')")
    thread.wait(4).line("event_msg", type="item_completed", item=command | {"id": "inner"}).result("script", "Done")
    thread.line("response_item", type="function_call", name="shell", call_id="direct", arguments="{}")
    return select_file(thread.line("event_msg", type="item_completed", item=command | {"id": "direct"}))


def build_damaged_codex_fork(number):
    """Its first line is unreadable, so the first metadata is the parent's."""
    path, _ = select_file(Codex(Recording(number), PAST + number * 89, CWD))
    _, content = select_file(Codex(Recording(number + 1000), PAST + number * 88, CWD))
    return path, b"not JSON\n" + content


def build_codex_fork(number):
    """An older rollout: copied history, cumulative token counts and a review."""
    parent_id = str(uuid.UUID(int=number))
    thread = Codex(
        Recording(number), PAST + number * 89, CWD, forked_from_id=parent_id, subagent_history_start_ordinal=3
    )

    def count_tokens(total):
        usage = {"total_token_usage": {"input_tokens": total}, "last_token_usage": USAGE}
        thread.wait(1).line("event_msg", type="token_count", info=usage)

    thread.line("turn_context", model="gpt-5.5").line("event_msg", type="user_message", message="Copied prompt")
    thread.line("event_msg", type="entered_review_mode", user_facing_hint="the patch")
    thread.line("event_msg", type="user_message", message="The reviewer's own prompt")
    thread.line("response_item", type="message", role="assistant", content=[{"text": "Reviewed"}])
    count_tokens(50)
    count_tokens(50)
    return select_file(thread)


def build_pi_fork(number):
    start, name = number * 83, f"draft{number}"
    lines = [
        pi.entry(start + 5, "session", id=name, cwd=CWD, parentSession=pi.file_of(f"gone{number}"), modelId="gpt-5.5"),
        pi.said(start, "user", "Copied prompt"),
        pi.answer(start + 1, "Copied reply", output=5),
        pi.entry(start + 6, "session_info", name="First title"),
        pi.entry(start + 6, "session_info", name="Second title"),
        pi.answer(start + 7, [pi.call("write", path=f"{CWD}/a.py", content="a")], "toolUse", input=9),
        pi.result(start + 9, "write"),
        pi.entry(start + 10, "compaction", summary="Compacted", usage={"input": 4, "cost": 0.5}),
        pi.entry(start + 11, "session_info", name="Final title"),
    ]
    return pi.file_of(name), as_lines(lines)


def build_pi_delegation(number):
    """The child's usage is reported twice, and counts once."""
    start, name = number * 83, f"draft{number}"
    run = {"agent": "scout", "messages": [pi.answer(start + 2, output=5)["message"]]}
    lines = [
        pi.entry(start, "session", id=name, cwd=CWD),
        pi.answer(start + 1, [pi.call("subagent")], "toolUse"),
        pi.result(start + 3, "subagent", details={"results": [run]}),
        pi.entry(start + 4, "usage", usage={"output": 5}) | {"kind": "subagent"},
    ]
    return pi.file_of(name), as_lines(lines)


def build_gemini_chat(number):
    start, session_id = number * 79, str(uuid.UUID(int=number))
    lines = [
        gemini.header(session_id, start) | {"projectHash": sha256(CWD.encode()).hexdigest()},
        gemini.user(f"{number}-0", start, f"<session_context>\n- {CWD}\n</session_context>"),
        gemini.user(f"{number}-1", start + 1, "Chat about it"),
        {"$set": {"summary": "First title"}},
        gemini.user(f"{number}-2", start + 3, "<state_snapshot>Compressed</state_snapshot>"),
        gemini.user(f"{number}-3", start + 3, "A replayed prompt"),
        gemini.answer(f"{number}-4", start + 9, "Chatted", gemini.tool("read_file", "success", start + 11)),
    ]
    return f"{gemini.CHATS}/session-1-{number:08x}.jsonl", as_lines(lines)


def build_gemini_agent(number):
    start, session_id = number * 79, str(uuid.UUID(int=number))
    lines = [gemini.header(session_id, start, "subagent"), gemini.answer(f"{number}-1", start + 2, "Still working")]
    return f"{gemini.CHATS}/session-1-{number:08x}.jsonl", as_lines(lines)


def format_copilot_log(number, start, lines):
    session_id = str(uuid.UUID(int=number))
    header = copilot.start(session_id, start)
    header["data"] |= {
        "context": {"cwd": f"{CWD}-copy", "repository": "team/drafts", "branch": "DEV-9-log"},
        "selectedModel": "gpt-5.5",
    }
    lines = [line | {"id": f"{number}-{index}"} for index, line in enumerate([header, *lines])]
    return f".copilot/session-state/{session_id}/events.jsonl", as_lines(lines)


def build_copilot_session(number):
    start, child = number * 73, f"child{number}"
    lines = [
        copilot.event(start + 1, "session.usage_record", usage={"outputTokens": 5}),
        *copilot.delegate(start + 2, None, child),
        copilot.event(start + 3, "user.message", content="Go", parentToolCallId=f"to-{child}"),
        copilot.shutdown(start + 5, 1, 5),
    ]
    return format_copilot_log(number, start, lines)


def build_copilot_fork(number):
    """An older log: copied history, and usage only as cumulative totals at each exit."""
    start = number * 73
    copied = [copilot.event(start - 9, "user.message", content="Copied prompt"), copilot.shutdown(start - 8, 1, 10)]
    own = [copilot.event(start + 1, "user.message", content="Own prompt"), copilot.shutdown(start + 2, 2, 30)]
    return format_copilot_log(number, start, copied + own)


BUILDERS = (
    *(build_claude_session, build_claude_inline_agent, build_claude_forked_agent, build_codex_thread),
    *(build_codex_fork, build_pi_fork, build_gemini_chat, build_gemini_agent),
    *(build_copilot_session, build_copilot_fork, build_claude_fork, build_claude_side_call),
    *(build_codex_script, build_damaged_codex_fork, build_pi_delegation),
)


def build_partial_files():
    """Return two mappings from path to content: the files as they were read, and the complete files."""
    partial_files, complete_files, numbers = {}, {}, count(100)
    for build_file in BUILDERS:
        for line_count in range(1, build_file(next(numbers))[1].count(b"\n")):
            path, content = build_file(next(numbers))
            lines = content.splitlines(keepends=True)
            unfinished_line = lines[line_count][:20] if line_count == 2 else b""
            partial_files[path], complete_files[path] = b"".join(lines[:line_count]) + unfinished_line, content
    return partial_files, complete_files

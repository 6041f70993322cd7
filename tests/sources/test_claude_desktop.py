"""Claude Code inside Claude Desktop and editors."""

import pytest

from sessions.sources.clients.claude_code import cowork
from tests.support.sandbox import BASE_TIME, encode_jsonl, get_parent_link


@pytest.mark.parametrize(
    ("platform", "directory"),
    [
        ("linux", ".config"),
        ("darwin", "Library/Application Support"),
        ("win32", "AppData/Roaming"),
        ("win32", "AppData/Local/Packages/Claude_abc123/LocalCache/Roaming"),
    ],
)
def test_cowork_transcripts_are_found_and_its_other_files_are_not(sandbox, monkeypatch, platform, directory):
    monkeypatch.setattr(cowork, "PLATFORM", platform)
    for variable in ("APPDATA", "LOCALAPPDATA"):
        monkeypatch.delenv(variable, raising=False)
    session_directory = f"{directory}/Claude/local-agent-mode-sessions/account/organization/local_1"
    agent = sandbox.create_claude()
    agent.path = f"{session_directory}/{agent.path}"
    agent.add_prompt("Go").add_reply("Ok")
    other_line = {"type": "user", "uuid": "u", "sessionId": "other", "message": {"content": "Go"}}
    for name in ("audit.jsonl", "outputs/data.jsonl"):
        sandbox.write_file(f"{session_directory}/{name}", encode_jsonl([other_line]).decode())
    assert list(sandbox.import_sessions()) == [agent.id]


@pytest.mark.parametrize(
    "wrapper",
    [
        "<ide_opened_file>The user opened a.py.</ide_opened_file>\n",
        "<ide_selection>x = 1\ny = 2</ide_selection> <system-reminder>Be brief.</system-reminder>",
    ],
)
def test_a_prompt_is_separated_from_the_context_before_it(sandbox, wrapper):
    agent = sandbox.create_claude().add_prompt(wrapper).add_prompt(f"{wrapper}Test <b>empty</b> lists").add_reply("Ok")
    assert sandbox.import_sessions()[agent.id]["title"] == "Test <b>empty</b> lists"
    assert [event["role"] for event in sandbox.list_events(agent)] == ["context", "context", "prompt", "reply"]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_suggested_task_is_linked_to_its_call_by_its_prompt(sandbox, order):
    parent = sandbox.create_claude().add_prompt("Go")
    for prompt in ("Lint the docs", "A task that is never started"):
        parent.add_tool_call("mcp__ccd_session__spawn_task", {"title": "Lint", "prompt": prompt}, "Noted")
    child, unrelated = sandbox.create_claude(BASE_TIME + 4000), sandbox.create_claude(BASE_TIME + 3000)
    child.add_prompt("Lint the docs", entrypoint="claude-desktop").add_reply("Ok")
    unrelated.add_prompt("Lint the code", entrypoint="claude-desktop").add_reply("Ok")
    fork = child.create_fork(marked=False).add_prompt("Again").add_reply("Ok")
    child.wait(600).add_prompt("More")
    for index in order:
        sandbox.import_sessions((parent, child, fork)[index])
    sessions = sandbox.import_sessions()
    assert len(sessions) == 4
    assert [get_parent_link(sessions[transcript.id]) for transcript in (child, fork)] == [
        (parent.id, "spawned"),
        (child.id, "fork"),
    ]
    assert (sessions[unrelated.id]["parent"], sessions[parent.id]["subtree_cost_complete"]) == (None, True)

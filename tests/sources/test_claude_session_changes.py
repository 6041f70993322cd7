"""What `/branch` and `/clear` copy from one Claude Code session to the next."""

import shutil

import pytest

from sessions.sources.clients.claude_code import reader
from sessions.sources.registry import SOURCES
from tests.support.sandbox import get_parent_link

CLEAR_COMMAND = "<command-name>/clear</command-name>"


@pytest.mark.parametrize("history", ["none", "before the branch", "by the previous reader"])
def test_subagent_that_continues_after_a_branch_is_one_session(sandbox, history):
    root = sandbox.create_claude().add_prompt("Go")
    child = root.add_delegation("Slow", "Do", background=True)
    call = child.add_call("Bash", {"command": "make"})
    root.add_reply("Started")
    sandbox.import_sessions() if history == "before the branch" else sandbox.flush()
    branch, original_directory = root.create_fork(), sandbox.get_path(child).parent
    child.root_id, child.path = branch.id, child.path.replace(root.id, branch.id)
    shutil.copytree(original_directory, sandbox.get_path(child).parent)
    child.wait(60).add_result(call, "ok").add_reply("Built")
    branch.add_notice(child, "Done").add_reply("Finished")
    if history == "by the previous reader":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reader, "get_original_root_id", lambda location, _: location.root_id)
            patch.setattr(SOURCES["claude-code"], "VERSION", 1)
            sandbox.import_sessions()
        assert len(sandbox.run_json("session", "list", "--all")) == 4
    grandchild = child.add_delegation("Nested", "Check").add_reply("Checked")
    child.collect_result(grandchild).add_reply("Built and checked")
    sessions = sandbox.import_sessions()
    assert len(sandbox.run_json("session", "list", "--all")) == 4
    assert get_parent_link(sessions[child.id]) == (root.id, "background")
    assert (sessions[child.id]["status"], sessions[child.id]["result"]) == ("completed", "Built and checked")
    assert get_parent_link(sessions[grandchild.id]) == (child.id, "subagent")


@pytest.mark.parametrize(
    ("initial_title", "later_title", "expected"),
    [
        ("7 Cart review", "7 Cart review", "Design payments"),
        ("7 Cart review", "1 Cart review", "Design payments"),
        ("7 Cart review", "Renamed", "Renamed"),
        ("Named by the user", "Named by the user", "Named by the user"),
    ],
)
def test_clear_drops_an_inherited_hook_title(sandbox, initial_title, later_title, expected):
    session = sandbox.create_claude().set_title(initial_title)
    sandbox.import_sessions()
    session.add_prompt("<local-command-caveat>Caveat</local-command-caveat>", isMeta=True).add_prompt(CLEAR_COMMAND)
    session.add_prompt("Design payments").add_reply("Ok")
    sandbox.import_sessions()
    session.set_title(later_title)
    assert sandbox.import_sessions()[session.id]["title"] == expected

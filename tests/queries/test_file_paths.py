import pytest

from tests.support.repositories import run_git


def write_file(agent, path):
    return agent.add_tool_call("Write", {"file_path": str(path), "content": "x"})


def get_report(sandbox, **query):
    return sandbox.create_client().get("/api/files/", query).json()


def list_recent_files(sandbox, **query):
    return sorted((file["project"], file["path"], file["edits"]) for file in get_report(sandbox, **query)["recent"])


@pytest.mark.parametrize(
    ("cwd", "sibling_path"),
    [
        ("/work/app", "/work/app.worktrees/fix/src/A.py"),
        ("/work/app", "/work/app__worktrees/fix/src/A.py"),
        ("D:\\work\\app", "d:\\Work\\app-worktrees\\fix\\src\\A.py"),
    ],
)
def test_an_edit_in_a_removed_sibling_worktree_is_in_the_files_history(sandbox, cwd, sibling_path):
    agent = write_file(sandbox.create_claude(cwd=cwd).add_prompt("Go"), f"{cwd}/src/A.py")
    other_path = "/work/app-private__worktrees/fix/app/src/A.py"
    write_file(write_file(agent, sibling_path), other_path)
    sandbox.import_sessions()
    for query in ({"path": "src/A.py"}, {"path": "src/A.py", "project": "app"}, {"path": sibling_path}):
        report = get_report(sandbox, **query)
        assert (report["count"], report["projects"]) == (2, ["app"]), query
    assert list_recent_files(sandbox) == [("app", other_path, 1), ("app", "src/A.py", 2)]
    assert get_report(sandbox, path=other_path, project="app")["count"] == 1


def test_an_edit_in_a_git_worktree_stays_in_the_history_after_its_removal(sandbox, repository):
    worktree = sandbox.home / "hotfix"
    run_git(repository, "worktree", "add", str(worktree))
    agent = sandbox.create_claude(cwd=str(repository)).add_prompt("Go")
    write_file(write_file(agent, repository / "src/a.py"), worktree / "src/a.py")
    sandbox.import_sessions()
    run_git(repository, "worktree", "remove", str(worktree))
    assert list_recent_files(sandbox) == [("app", "src/a.py", 2)]


def test_relative_spellings_find_their_file(sandbox):
    write_file(sandbox.create_claude().add_prompt("Go"), "/work/app/src/a.py")
    sandbox.create_codex().add_prompt("Go").apply_patch("./src/a.py", "-x\n+y")
    sandbox.import_sessions()
    for path in ("src/a.py", "./src/a.py", "src\\a.py", ".\\src\\a.py", "lib/../src//a.py"):
        report = get_report(sandbox, path=path)
        assert (report["path"], report["count"]) == ("src/a.py", 2), path
    assert list_recent_files(sandbox, path="./a.py") == [("app", "src/a.py", 2)]

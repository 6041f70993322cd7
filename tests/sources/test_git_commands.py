"""Commits, pushes and pull requests in a shell call's command and output."""

import pytest

from sessions.sources.git.command_output import parse_artifacts

SUBJECT = "fix: don't retry a 404"


def list_commits(command, output="", has_succeeded=True):
    found = parse_artifacts(command, output, has_succeeded=has_succeeded)
    return [(item.action, item.sha, item.subject) for item in found if item.kind == "commit"]


@pytest.mark.parametrize(
    "command",
    [
        f'git commit -qm "{SUBJECT}"',
        f'git add -A && GIT_EDITOR=true git -C "a b" -c user.name=x commit -q --message="{SUBJECT}\n\nBody" | cat',
        f'git commit -q -m "$(cat <<\'EOF\'\n{SUBJECT}\n\nIt said "git commit" (twice).\nEOF\n)"',
        f"# don't push\ngit commit -q -F - <<EOF && echo done\r\n{SUBJECT}\r\n\r\nBody\r\nEOF\r\n",
        f"git add .; git.exe commit -q -m @'\n{SUBJECT}\n\nBody\n'@",
        f'bash -lc "git commit \\\n -q -m \\"{SUBJECT}\\""',
    ],
)
def test_a_quiet_commit_has_the_subject_of_its_message(command):
    assert list_commits(command) == [("committed", "", SUBJECT)]
    assert list_commits(command, f"1a2b3c4 (HEAD -> main) {SUBJECT}\n0000000 Earlier")[0][1] == "1a2b3c4"
    assert list_commits(command, "hook failed", has_succeeded=False) == [("attempted", "", SUBJECT)]


@pytest.mark.parametrize(
    ("command", "output", "action"),
    [
        ("git commit -F message.txt", "[main (root-commit) 1a2b3c4] Subject\r\n 1 file changed", "committed"),
        ("git revert HEAD", "\x1b[0m[detached HEAD 1a2b3c4] Subject", "committed"),
        ("", "[fix/a 1a2b3c4] Subject", "committed"),  # the output of a command that was still running
        ("git commit --amend --no-edit", "[main 1a2b3c4] Subject\n Date: Mon", "amended"),
        ("git commit --amend --no-edit", "[main 1a2b3c4] Subject\n Author: A <a@example.com>", "amended_other"),
        ("git cherry-pick abc && git commit -m Subject", "[main 9999999] Other\n[main 1a2b3c4] Subject", "committed"),
    ],
)
def test_a_summary_line_gives_the_hash(command, output, action):
    assert list_commits(command, output) == [(action, "1a2b3c4", "Subject")]


@pytest.mark.parametrize(
    "command",
    [
        "git cherry-pick 1a2b3c4 # commit",
        "git log --grep commit",
        "cat commit.log",
        'echo "git commit -m x"',
        "cat <<EOF\ngit commit -m x\nEOF",
        "git commit --dry-run",
        "echo 'unclosed git commit",
    ],
)
def test_mentioning_a_commit_does_not_make_one(command):
    assert list_commits(command, "[main 1a2b3c4] Subject") == []


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("git push", "To x\n   1111111..2222222  main -> main\n ! [rejected] a -> a", [("push", "", "main", 0)]),
        ("git push -u origin HEAD", " * [new branch]      HEAD -> fix/a", [("push", "", "fix/a", 0)]),
        ("git fetch; git stash push", "   1111111..2222222  main -> origin/main", []),
        ("gh pr create --fill", "https://example.com/a/b/pull/7\n", [("pull_request", "opened", "", 7)]),
        ("gh pr create", "already exists:\nhttps://example.com/a/b/pull/7", [("pull_request", "linked", "", 7)]),
        ("glab mr create", " https://example.com/a/b/c/-/merge_requests/8", [("pull_request", "opened", "", 8)]),
        ("gh pr list --search create", "https://example.com/a/b/pull/7", []),
    ],
)
def test_pushes_and_pull_requests(command, output, expected):
    found = parse_artifacts(command, output, has_succeeded=True)
    assert [(item.kind, item.action, item.branch, item.number) for item in found] == expected

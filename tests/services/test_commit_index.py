"""From a commit or a line of a real repository to the session and prompt behind it."""

import shutil

import pytest
from django.core.management import CommandError

from tests.release.json_shapes import REPOSITORY_COMMANDS, REPOSITORY_ENDPOINTS
from tests.release.shape_validation import find_shape_errors
from tests.support.repositories import run_git
from tests.support.sandbox import BASE_TIME
from tests.support.team import push_sessions

RETRY_CODE = "def retry_request(request):\n    return send_with_backoff(request)\n"
CACHE_CODE = "def cache_response(response):\n    return store_with_expiry(response)\n"
PULL_REQUEST_URL = "https://example.com/acme/app/pull/7"
DAY = 86_400


class Clone:
    def __init__(self, sandbox, monkeypatch):
        self.sandbox, self.monkeypatch, self.path = sandbox, monkeypatch, sandbox.home / "app"
        self.path.mkdir()
        self.run_git(BASE_TIME - DAY, "init", "-b", "main")
        self.commit_by_hand(BASE_TIME - DAY, "Start", {"README": "An application\n"})
        monkeypatch.chdir(self.path)

    def run_git(self, at, *arguments, directory=None):
        for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
            self.monkeypatch.setenv(name, f"{int(at)} +0000")
        return run_git(directory or self.path, *arguments)

    def commit_by_hand(self, at, subject, files, *options, directory=None):
        for name, text in files.items():
            ((directory or self.path) / name).write_text(text)
        self.run_git(at, "add", ".", directory=directory)
        return self.run_git(at, "commit", "-m", subject, *options, directory=directory)

    def start_session(self, prompt, clock=BASE_TIME, directory=None):
        return self.sandbox.create_claude(clock, cwd=str(directory or self.path)).add_prompt(prompt)

    def commit_as(self, agent, subject, files, *options, directory=None):
        call_id = agent.add_call("Bash", {"command": f"git commit -m '{subject}' {' '.join(options)}"})
        output = self.commit_by_hand(agent.clock + 1, subject, files, *options, directory=directory)
        return agent.wait(2).add_result(call_id, output)

    def write_as(self, agent, name, text):
        return agent.add_tool_call("Write", {"file_path": str(self.path / name), "content": text})

    def get_head(self):
        return run_git(self.path, "rev-parse", "HEAD").strip()

    def trace_commits(self, *revisions):
        """Return each commit's sessions and evidence, by subject."""
        self.sandbox.import_sessions()
        return {
            commit["subject"]: [(item["session"]["address"], item["evidence"]) for item in commit["sessions"]]
            for commit in self.sandbox.run_json("commits", *revisions)
        }

    def get_outcome(self, ref="1"):
        return self.sandbox.run_json("session", "show", ref)["outcome"]


@pytest.fixture
def clone(sandbox, monkeypatch):
    return Clone(sandbox, monkeypatch)


@pytest.fixture
def branch_agent(clone):
    """It has made two commits on the branch `retries`, and `main` is checked out."""
    clone.run_git(BASE_TIME, "switch", "-c", "retries")
    agent = clone.commit_as(clone.start_session("Add retries"), "Retry failed requests", {"app.py": RETRY_CODE})
    clone.commit_as(agent.wait(60).add_prompt("And a cache"), "Cache the responses", {"cache.py": CACHE_CODE})
    clone.run_git(BASE_TIME, "switch", "main")
    return agent


def test_a_rebase_keeps_the_session_and_the_turn(sandbox, clone, branch_agent):
    assert clone.trace_commits("retries")["Cache the responses"] == [("1", "hash")]
    assert clone.get_outcome() == "unmerged"
    recorded_sha = sandbox.run_json("session", "show", "1")["commits"][1]["sha"]
    clone.commit_by_hand(BASE_TIME + DAY, "Unrelated work", {"other.py": "pass\n"})
    clone.run_git(BASE_TIME + DAY, "rebase", "main", "retries")
    clone.run_git(BASE_TIME + DAY, "branch", "-f", "main")
    assert clone.trace_commits() == {
        "Cache the responses": [("1", "subject_and_time")],
        "Retry failed requests": [("1", "subject_and_time")],
        "Unrelated work": [],
        "Start": [],
    }
    client = sandbox.create_client()
    [origin] = client.get(f"/api/commits/{clone.get_head()[:7].upper()}/").json()["sessions"]
    assert (origin["turn"], origin["prompt"], clone.get_outcome()) == (2, "And a cache", "merged")
    assert client.get(f"/api/commits/{recorded_sha}/").json()["rewritten_as"] == [clone.get_head()]
    assert "And a cache" in client.get("/go/", {"to": clone.get_head()}, follow=True).text


def test_an_amend_replaces_the_commit_and_a_rewording_keeps_its_session(sandbox, clone):
    agent = clone.commit_as(clone.start_session("Add retries"), "Retry requests", {"app.py": RETRY_CODE})
    clone.commit_as(agent.wait(60), "Retry failed requests", {"app.py": RETRY_CODE + "pass\n"}, "--amend")
    [commit] = sandbox.import_sessions()[agent.id]["commits"]
    assert clone.get_head().startswith(commit["sha"])
    clone.run_git(BASE_TIME + DAY, "commit", "--amend", "-m", "Reworded by hand")
    assert clone.trace_commits()["Reworded by hand"] == [("1", "time")]


@pytest.mark.parametrize(
    ("message", "evidence"),
    [("Networking\n\n* Retry failed requests\n\n* Cache the responses", "squash"), ("Networking (#7)", "pull_request")],
)
def test_a_squash_is_traced_after_its_branch_is_deleted(clone, branch_agent, message, evidence):
    branch_agent.add_tool_call("Bash", {"command": "gh pr create"}, PULL_REQUEST_URL)
    clone.run_git(BASE_TIME + DAY, "merge", "--squash", "retries")
    clone.commit_by_hand(BASE_TIME + DAY, message, {})
    clone.run_git(BASE_TIME + DAY, "branch", "-D", "retries")
    assert clone.trace_commits()[message.partition("\n")[0]] == [("1", evidence)]
    assert clone.get_outcome() == "merged"


def test_the_digest_counts_a_squash_once_while_its_branch_remains(sandbox, clone, branch_agent):
    clone.run_git(BASE_TIME + 600, "merge", "--squash", "retries")
    clone.commit_by_hand(BASE_TIME + 600, "Networking\n\n* Retry failed requests\n* Cache the responses", {})
    sandbox.import_sessions()
    digest = sandbox.run_command("digest", "--from", "2026-05-27", "--to", "2026-05-30")
    assert "1 commit" in digest and "not on the default branch" not in digest


def test_a_cherry_pick_and_a_revert_belong_to_whoever_made_them(clone, branch_agent):
    other = clone.start_session("Backport it", BASE_TIME + DAY)
    other.add_tool_call(
        "Bash", {"command": "git cherry-pick retries"}, clone.run_git(other.clock, "cherry-pick", "retries")
    )
    clone.run_git(BASE_TIME + 2 * DAY, "revert", "--no-edit", "HEAD")
    clone.commit_by_hand(BASE_TIME + 3 * DAY, "Retry failed requests", {"again.py": "pass\n"})
    traced = clone.trace_commits()
    assert traced["Cache the responses"] == [("1", "subject_and_time")]
    assert traced['Revert "Cache the responses"'] == traced["Retry failed requests"] == []
    assert clone.get_outcome("2") == "no_commit"


def test_a_commit_in_a_worktree_is_traced_from_the_main_one(clone):
    worktree = clone.path.with_name("retries")
    clone.run_git(BASE_TIME, "worktree", "add", worktree)
    agent = clone.start_session("Add retries", directory=worktree)
    clone.commit_as(agent, "Retry failed requests", {"app.py": RETRY_CODE}, directory=worktree)
    assert clone.trace_commits("main..retries") == {"Retry failed requests": [("1", "hash")]}


def test_a_commit_by_hand_names_every_session_whose_edits_it_has(clone):
    clone.write_as(clone.start_session("Add retries"), "app.py", RETRY_CODE)
    clone.write_as(clone.start_session("Add a cache", BASE_TIME + 60), "cache.py", CACHE_CODE)
    clone.write_as(clone.start_session("Discarded", BASE_TIME + 120), "app.py", "def discarded_attempt(): return 1\n")
    assert clone.trace_commits() == {"Start": []}
    clone.commit_by_hand(BASE_TIME + 3600, "Networking", {"app.py": RETRY_CODE, "cache.py": CACHE_CODE})
    assert clone.trace_commits()["Networking"] == [("1", "edits"), ("2", "edits")]
    clone.commit_by_hand(BASE_TIME + 7200, "Later", {"other.py": "pass\n"})
    assert clone.trace_commits()["Networking"] == [("1", "edits"), ("2", "edits")]


def test_a_bots_commit_during_a_command_is_not_claimed(clone):
    agent = clone.start_session("Commit")
    agent.add_tool_call("Bash", {"command": "git commit -q -F message"}, duration_seconds=20)
    clone.commit_by_hand(agent.clock - 10, "Bump a version", {"lock": "2\n"}, "--author=deps[bot] <b@example.com>")
    assert clone.trace_commits()["Bump a version"] == []


@pytest.fixture
def delegating_agent(clone):
    """Its subagent wrote part of `app.py`, and a shell command wrote the rest."""
    root = clone.start_session("Add retries")
    root.collect_result(clone.write_as(root.add_delegation("Write it", "Do"), "app.py", RETRY_CODE).add_reply("Ok"))
    files = {"app.py": RETRY_CODE + "GENERATED = True\n", "generated.txt": "disk content\n"}
    clone.commit_as(root.add_reply("Written").add_prompt("Commit it"), "Retry failed requests", files)
    return root.add_tool_call("Bash", {"command": "gh pr create"}, PULL_REQUEST_URL)


def test_blame_gives_each_run_its_session_and_the_users_prompt(sandbox, clone, delegating_agent):
    assert clone.trace_commits()["Retry failed requests"] == [("1", "hash"), ("1a", "edits")]
    clone.commit_by_hand(BASE_TIME + DAY, "By hand", {"app.py": RETRY_CODE + "GENERATED = True\nMANUAL = True\n"})
    with (clone.path / "app.py").open("a") as file:
        file.write("UNCOMMITTED = True\n")
    runs = sandbox.run_json("blame", "app.py")
    assert [
        (run["end_line"], run["subject"], run["session"] and run["session"]["address"], run["prompt"]) for run in runs
    ] == [
        (2, "Retry failed requests", "1a", "Add retries"),
        (3, "Retry failed requests", "1", "Commit it"),
        (4, "By hand", None, ""),
        (5, "", None, ""),
    ]
    assert "1, turn 2: Commit it" in sandbox.run_command("blame", "app.py:3")
    client = sandbox.create_client()
    assert "Add retries" in client.get("/files/blame/", {"project": "app", "path": "app.py"}).text
    assert client.get("/files/blame/", {"project": "app", "path": "../.gitconfig"}).status_code == 404
    assert client.get("/api/files/", {"path": "app.py"}).json()["edits"][0]["prompt"] == "Add retries"


def test_only_the_owner_gets_changes_from_the_clone(sandbox, clone, delegating_agent):
    def summarize_files(report):
        return [(file["path"], file["added"], [row["address"] for row in file["sessions"]]) for file in report["files"]]

    sandbox.import_sessions()
    report = sandbox.run_json("session", "diff", "1")
    assert (summarize_files(report), report["is_partial"]) == (
        [("app.py", 3, ["1a"]), ("generated.txt", 1, ["1"])],
        False,
    )
    assert "disk content" in sandbox.create_client().get("/s/1/changes/").text
    for client, base in (
        (sandbox.create_client("member"), "/"),
        (sandbox.create_client("anonymous"), sandbox.create_share("1")),
    ):
        report = client.get(f"{base}api/sessions/1/changes/").json()
        assert (summarize_files(report), report["is_partial"]) == ([("app.py", 2, ["1a"])], True)
    child_link = sandbox.create_share("1a")
    assert sandbox.create_client("anonymous").get(f"{child_link}commits/{clone.get_head()}/").status_code == 404


def test_pages_and_the_handoff_show_what_shipped(sandbox, clone, delegating_agent):
    sandbox.import_sessions()
    client, short_sha = sandbox.create_client(), clone.get_head()[:7]
    assert all(short_sha in client.get(path).text for path in ("/s/1/", "/s/1/conversation/", "/s/1/brief/"))
    assert [len(turn["commits"]) for turn in sandbox.run_json("session", "turns", "1")] == [0, 1]
    for text in ("#7", "acme/app#7", f"{PULL_REQUEST_URL}/files"):
        assert client.get("/go/", {"to": text})["Location"].startswith("/pull-requests/7/")
    for text in ("#8", "other/app#7", "abcdef0"):
        assert client.get("/go/", {"to": text})["Location"].startswith("/search/")


def test_the_json_keys_are_pinned(sandbox, clone, delegating_agent):
    sandbox.import_sessions()
    client = sandbox.create_client()
    values = {name: sandbox.run_json(*name.split()) for name in REPOSITORY_COMMANDS}
    values |= {name: client.get(name.format(sha=clone.get_head())).json() for name in REPOSITORY_ENDPOINTS}
    shapes = REPOSITORY_COMMANDS | REPOSITORY_ENDPOINTS
    assert [error for name in shapes for error in find_shape_errors(shapes[name], [values[name]], name)] == []


def test_a_clone_on_another_machine_matches_by_name(clone):
    for cwd, clock in (("D:\\app", BASE_TIME), ("D:\\other", BASE_TIME + 60)):
        agent = clone.sandbox.create_claude(clock, cwd=cwd).add_prompt("Go")
        clone.commit_as(agent, f"Commit from {cwd[3:]}", {cwd[3:]: "text\n"})
    assert clone.trace_commits() == {"Commit from app": [("1", "hash")], "Commit from other": [], "Start": []}


def test_without_the_clone_the_record_remains_and_the_outcome_is_unknown(sandbox, clone, delegating_agent, monkeypatch):
    sandbox.import_sessions()
    short_sha = clone.get_head()[:7]
    shutil.rmtree(clone.path / ".git")
    assert sandbox.import_sessions()[delegating_agent.id]["outcome"] == "unknown"
    assert sandbox.create_client().get(f"/api/commits/{short_sha}/").json()["subject"] == "Retry failed requests"
    with pytest.raises(CommandError, match="not a git repository"):
        sandbox.run_command("commits")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CommandError, match="needs git"):
        sandbox.run_command("commits")


def test_no_program_of_the_repositorys_configuration_runs(sandbox, clone, delegating_agent):
    marker = sandbox.home / "ran"
    (clone.path / ".git/info/attributes").write_text("* filter=test diff=test\n")
    for name in ("filter.test.clean", "diff.test.textconv", "diff.external", "core.fsmonitor"):
        run_git(clone.path, "config", name, f"touch {marker}; cat")
    sandbox.import_sessions()
    assert sandbox.run_json("blame", "app.py") and sandbox.run_json("session", "diff", "1")["commits"]
    with pytest.raises(CommandError, match="not a revision"):
        sandbox.run_command("commits", "--", f"--output={marker}")
    assert not marker.exists()


def test_the_clients_own_records_travel_with_a_push(laptop, server):
    agent = laptop.create_claude().add_prompt("Release")
    for command, sha, kind in (("./release.sh", "1111111", "committed"), ("./backport.sh", "2222222", "cherry-picked")):
        call_id = agent.add_call("Bash", {"command": command})
        agent.add_result(call_id, "Done", toolUseResult={"gitOperation": {"commit": {"sha": sha, "kind": kind}}})
    call_id = agent.add_call("Bash", {"command": "git commit"})
    record = {"gitOperation": {"commit": {"sha": "3333333", "kind": "committed"}}}
    agent.add_result(call_id, "[main 3333333] Both", toolUseResult=record)
    agent.write({"type": "pr-link", "prNumber": 7, "prUrl": PULL_REQUEST_URL, "timestamp": agent.timestamp})
    fork = agent.add_reply("Ok").create_fork().add_prompt("More").add_reply("Ok")
    push_sessions(laptop, server)
    for sandbox in (laptop, server):
        sessions = sandbox.enter().list_sessions()
        assert sessions[agent.id]["commits"] == [
            {"sha": "1111111", "subject": ""},
            {"sha": "3333333", "subject": "Both"},
        ]
        assert sessions[agent.id]["pull_requests"] == [{"url": PULL_REQUEST_URL, "number": 7}]
        assert sessions[fork.id]["commits"] == sessions[fork.id]["pull_requests"] == []


def test_a_colleagues_commit_is_not_claimed_by_time_subject_or_an_old_pull_request(clone):
    colleague = "--author=colleague <colleague@example.com>"
    clone.commit_by_hand(BASE_TIME + 1, "Upstream change (#7)", {"upstream": "text\n"}, colleague)
    agent = clone.commit_as(clone.start_session("Go").wait(60), "Retry failed requests", {"app.py": RETRY_CODE})
    agent.add_tool_call("Bash", {"command": "cd ../lib; git commit -qm 'Update the README'"}, duration_seconds=20)
    clone.commit_by_hand(agent.clock - 10, "During the command", {"during": "text\n"}, colleague)
    clone.commit_by_hand(agent.clock + DAY, "Update the README", {"README": "Changed\n"}, colleague)
    agent.add_tool_call("Bash", {"command": "git commit -m Rejected"}, "Rejected", failed=True, duration_seconds=20)
    clone.commit_by_hand(agent.clock - 10, "During the prompt", {"prompt": "text\n"})
    agent.add_tool_call("Bash", {"command": "gh pr create"}, PULL_REQUEST_URL)
    assert [subject for subject, sessions in clone.trace_commits().items() if sessions] == ["Retry failed requests"]


def test_a_shallow_clones_oldest_commit_does_not_claim_older_lines(sandbox, clone, monkeypatch):
    agent = clone.commit_as(clone.start_session("Go"), "Retry failed requests", {"app.py": RETRY_CODE})
    run_git(sandbox.home, "clone", "--depth=1", clone.path.as_uri(), "shallow")
    monkeypatch.chdir(sandbox.home / "shallow")
    sandbox.import_sessions(agent)
    output = sandbox.run_command("blame", "README")
    assert "is shallow" in output and "An application" in output and "turn 1" not in output
    assert "README" not in [file["path"] for file in sandbox.run_json("session", "diff", "1")["files"]]


def test_changes_keep_the_edits_that_no_commit_has(sandbox, clone):
    quoted_name = 'a "quoted" name.py'
    agent = clone.write_as(clone.write_as(clone.start_session("Go"), "app.py", RETRY_CODE), quoted_name, CACHE_CODE)
    clone.commit_as(agent, "Retry failed requests", {"app.py": RETRY_CODE, quoted_name: CACHE_CODE})
    clone.write_as(clone.write_as(agent, "app.py", "LATER = True\n"), "docs/app.py", "pass\n")
    sandbox.import_sessions()
    report = sandbox.run_json("session", "diff", "1")
    files = [(file["path"], [bool(diff["commit"]) for diff in file["diffs"]]) for file in report["files"]]
    assert files == [(quoted_name, [True]), ("app.py", [True, False]), ("docs/app.py", [False])]
    assert report["is_partial"]


def test_odd_refs_are_read_and_an_unknown_default_branch_gives_no_outcome(clone, branch_agent):
    run_git(clone.path, "branch", "line\u2028separator")
    run_git(clone.path, "branch", "-m", "main", "integration")
    run_git(clone.path, "switch", "retries")
    (clone.path / "HEAD").touch()
    assert clone.trace_commits()["Cache the responses"] == [("1", "hash")]
    assert clone.get_outcome() == "unknown"


def test_a_bare_repositorys_worktree_is_linked_by_an_import(sandbox, clone):
    run_git(sandbox.home, "clone", "--bare", clone.path, "bare.git")
    run_git(sandbox.home / "bare.git", "worktree", "add", worktree := sandbox.home / "work", "main")
    agent = clone.commit_as(clone.start_session("Go", directory=worktree), "Add it", {"a": "b\n"}, directory=worktree)
    assert sandbox.import_sessions()[agent.id]["outcome"] == "merged"

"""Project identity, and `exclude_projects`."""

import json
import unicodedata

import pytest
from django.core.management import CommandError

from htmlgraph._shared.paths import normalize_path, normalize_remote
from tests.support.repositories import run_git
from tests.support.team import get_portable_fields, push_sessions


def create_repository(path, remote=None):
    path.mkdir(parents=True)
    run_git(path, "init")
    run_git(path, "commit", "--allow-empty", "-m", "Start")
    if remote:
        run_git(path, "remote", "add", "origin", remote)
    return path


def add_session(sandbox, directory, prompt="Go"):
    return sandbox.create_claude(cwd=str(directory)).add_prompt(prompt).add_reply("Ok")


def get_projects(sandbox, *transcripts):
    sessions = sandbox.import_sessions()
    return [sessions[transcript.id]["project"] for transcript in transcripts]


def exclude(sandbox, *entries):
    (sandbox.data / "config.toml").write_text(f"exclude_projects = {json.dumps(entries)}")


@pytest.mark.parametrize(
    "spelling", ["C:\\Src\\Shop", "c:/src/shop/", "\\\\?\\C:\\src\\shop", "/mnt/c/src/shop", "/c:/src/x/../shop"]
)
def test_windows_spellings_normalize_to_one_path(spelling):
    assert normalize_path(spelling) == "c:/src/shop"


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:Acme/api.git",
        "https://user:pass@example.com/acme/api",
        "ssh://git@example.com:2222/acme/api.git/",
        "example.com:acme/api",
    ],
)
def test_remote_spellings_normalize_without_credentials(url):
    assert normalize_remote(url) == "example.com/acme/api"


def test_windows_letter_case_makes_one_project_with_relative_paths(sandbox):
    upper, lower = add_session(sandbox, "C:\\src\\Shop"), add_session(sandbox, "c:\\src\\shop")
    lower.add_prompt("Edit").add_tool_call("Write", {"file_path": "C:\\Src\\Shop\\lib\\Main.go", "content": "x"})
    assert get_projects(sandbox, upper, lower) == ["Shop", "Shop"]
    assert sandbox.list_events(lower)[-1]["file"] == "lib/Main.go"
    assert "2 sessions" in sandbox.run_command("prune", "--project", "SHOP", "--dry-run")


def test_clones_worktrees_and_symlinks_are_one_project(sandbox):
    first = create_repository(sandbox.home / "work/api", "git@example.com:acme/api.git")
    second = create_repository(sandbox.home / "other/api-2", "https://token@example.com/acme/api")
    run_git(sandbox.home, "clone", first, local_clone := sandbox.home / "scratch")
    run_git(first, "worktree", "add", worktree := sandbox.home / "trees/retry")
    (symlink := sandbox.home / "link").symlink_to(first)
    transcripts = [add_session(sandbox, path) for path in (first, second, local_clone, worktree, symlink)]
    transcripts.append(
        sandbox.create_codex(cwd="/gone/x", git={"repository_url": "https://example.com/acme/api.git"}).add_prompt("Go")
    )
    assert set(get_projects(sandbox, *transcripts)) == {"api"}
    assert "6 sessions" in sandbox.run_command("prune", "--project", "api-2", "--dry-run")


@pytest.mark.parametrize("remote", ["git@example.com:acme/api.git", "https://example.com/..git"])
def test_sessions_at_one_path_are_one_project(sandbox, remote):
    codex = sandbox.create_codex(cwd="/gone/api", git={"repository_url": remote}).add_prompt("Go")
    assert get_projects(sandbox, add_session(sandbox, "/gone/api"), codex) == ["api", "api"]


def test_prune_refuses_an_ambiguous_name(sandbox):
    job = add_session(sandbox, create_repository(sandbox.home / "job/api"))
    assert get_projects(sandbox, job) == ["api"]
    hobby = add_session(sandbox, create_repository(sandbox.home / "hobby/api"))
    assert get_projects(sandbox, job, hobby) == ["job/api", "hobby/api"]
    for arguments in (["prune", "--yes"], ["costs"], ["search", "Go"]):
        with pytest.raises(CommandError, match=r"several projects.*hobby/api.*job/api"):
            sandbox.run_command(*arguments, "--project", "api")
    assert sandbox.create_client().get("/api/sessions/?project=api").status_code == 400
    sandbox.run_command("prune", "--project", "~/job/api", "--yes")
    assert {key: session["project"] for key, session in sandbox.import_sessions().items()} == {hobby.id: "api"}


def test_push_sends_one_of_two_namesakes(laptop, server):
    job = add_session(laptop, create_repository(laptop.home / "job/api", "git@example.com:acme/api.git"))
    add_session(laptop, create_repository(laptop.home / "hobby/api"))
    with pytest.raises(CommandError, match=r"several projects.*acme/api.*hobby/api"):
        push_sessions(laptop, server, "--project", "api")
    push_sessions(laptop, server, "--project", "acme/api")
    assert list(get_portable_fields(server)) == [job.id]


def test_two_users_clones_are_one_project_on_the_server(laptop, server, make_sandbox):
    desktop = make_sandbox()
    desktop.discard(desktop.create_claude().add_prompt("Its id is that of the laptop's first session"))
    for sandbox, name in ((laptop, "api"), (desktop, "backend")):
        add_session(sandbox, create_repository(sandbox.home / name, "git@example.com:acme/api.git"))
        push_sessions(sandbox, server)
    assert [session["project"] for session in server.enter().run_json("session", "list")] == ["api", "api"]


def test_a_loose_note_is_exported_only_to_its_own_repository(sandbox, monkeypatch):
    for name in ("job", "hobby"):
        create_repository(sandbox.home / name / "api")
        sandbox.run_python(f"sdk.spikes.create('About {name}').save()", project=f"{name}/api")
    monkeypatch.chdir(sandbox.home / "job/api")
    sandbox.run_command("export")
    (namespace_file,) = (sandbox.home / "job/api/.htmlgraph/namespaces").iterdir()
    assert [note["title"] for note in json.loads(namespace_file.read_text())["notes"]] == ["About job"]


@pytest.mark.parametrize(
    ("entry", "directory"),
    [
        ("C:\\Users\\me\\secret", "C:\\Users\\me\\secret\\sub"),
        ("D:/src/x", "D:\\src\\x"),
        ("d:\\SRC\\*", "D:\\src\\x"),
        ("C:\\src\\x\\", "/mnt/c/src/x"),
        ("[client] shop", "/work/[client] shop"),
        ("/work/a[1]", "/work/a[1]/shop"),
        ("café", unicodedata.normalize("NFD", "/work/café")),
        (unicodedata.normalize("NFD", "/work/CAFÉ"), "/work/café"),
        ("job/api", "/home/job/api"),
        ("/work/private/**", "/work/private"),
        ("c:/users/me/secret/", "/c/Users/me/secret"),
        ("/work/./private/", "/work/private"),
    ],
)
def test_an_exclusion_matches_every_spelling(sandbox, entry, directory):
    exclude(sandbox, entry)
    add_session(sandbox, directory)
    other = add_session(sandbox, "/elsewhere/app")
    assert list(sandbox.import_sessions()) == [other.id]


@pytest.mark.parametrize(("entry", "directory"), [("link", "target"), ("target", "link")])
def test_an_exclusion_follows_symlinks(sandbox, entry, directory):
    (sandbox.home / "target").mkdir()
    (sandbox.home / "link").symlink_to(sandbox.home / "target")
    exclude(sandbox, f"~/{entry}")
    add_session(sandbox, sandbox.home / directory)
    assert sandbox.import_sessions() == {}


def test_backslashes_read_as_escapes_are_reported(sandbox):
    (sandbox.data / "config.toml").write_text('exclude_projects = ["D:\\temp\\new"]')
    with pytest.raises(CommandError, match="single quotes"):
        sandbox.run_command("import")


def test_a_project_excluded_after_its_import_never_leaves(laptop, server, monkeypatch):
    repository = create_repository(laptop.home / "heron")
    private = add_session(laptop, repository, "Feature: f-1 - Heron\nAbout the heron")
    child = private.add_delegation("Heron task", "Heron prompt")
    child.add_tool_call("Write", {"file_path": "heron.py", "content": "heron"}).add_reply("Heron done")
    public = add_session(laptop, "/work/app")
    laptop.import_sessions()
    laptop.run_command("feature", "note", "f-1", "A heron note")
    links = [laptop.create_share(private.id), laptop.create_share("f-1")]
    monkeypatch.chdir(repository)
    laptop.run_command("export")
    exclude(laptop, "heron")

    assert laptop.create_client("anonymous").get(links[0]).status_code == 404
    assert laptop.create_client("anonymous").get(f"{links[1]}api/sessions/").json()["count"] == 0
    for arguments in (["share", "create", child.id], ["export", private.id, "--html", "-o", "-"], ["export"]):
        with pytest.raises(CommandError, match="exclude_projects"):
            laptop.run_command(*arguments)
    teammate = laptop.create_client("member")
    for path in ("/", "/api/sessions/?all", "/api/costs/", "/api/files/", "/api/features/", "/api/notes/"):
        response = teammate.get(path)
        assert (response.status_code, "heron" in response.text.lower()) == (200, False), path
    assert teammate.get("/api/search/?q=heron").json()["hits"] == []
    assert teammate.get("/api/features/f-1/").status_code == 404
    assert len(laptop.list_sessions()) == 3
    push_sessions(laptop, server)
    assert list(get_portable_fields(server)) == [public.id]


@pytest.mark.parametrize("entry", ["~/work/private", "$HOME/work/private", "private", "example.com/acme/backend.git"])
@pytest.mark.parametrize("is_imported_first", [False, True])
def test_an_exclusion_covers_the_other_clones(sandbox, entry, is_imported_first):
    remote = "git@example.com:acme/backend.git"
    paths = [create_repository(sandbox.home / name, remote) for name in ("tmp/fix", "work/private")]
    public = add_session(sandbox, "/work/app")
    if not is_imported_first:
        exclude(sandbox, entry)
    for path in paths:
        add_session(sandbox, path)
        sandbox.import_sessions()
    exclude(sandbox, entry)
    listing = sandbox.create_client("member").get("/api/sessions/?all").json()
    assert [session["native_id"] for session in listing["sessions"]] == [public.id]


def test_a_feature_title_leaves_with_the_prompt_that_gave_it(sandbox):
    private = add_session(sandbox, "/work/private", "Feature: f-9 - Heron\nGo")
    sandbox.create_claude(private.clock + 60).add_prompt("Feature: f-9 - Public title\nGo").add_reply("Ok")
    sandbox.import_sessions()
    exclude(sandbox, "private")
    assert sandbox.create_client("member").get("/api/features/f-9/").json()["title"] == ""
    sandbox.run_command("session", "delete", private.id, "--yes")
    assert sandbox.create_client("member").get("/api/features/f-9/").json()["title"] == "Public title"

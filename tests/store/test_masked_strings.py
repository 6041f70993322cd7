"""The list of what is masked, and the strings that the owner masks."""

import importlib
import json
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command

from sessions.core.compression import decompress_text
from sessions.core.redaction import Redactor
from sessions.core.text import truncate_line
from sessions.models import Body, MaskedString
from sessions.queries import sync_changes
from tests.support.team import get_portable_fields, push_sessions

STRING = "Zebra/Quartz Émile"
MASKED_URL = "/s/1/share/masked/"


@pytest.mark.parametrize(
    "form", [STRING, STRING.upper(), "Zebra/Quartz\n  Émile", "Zebra%2FQuartz%20%C3%89mile", r"Zebra/Quartz \u00c9mile"]
)
def test_a_string_is_masked_in_each_form(form):
    assert Redactor((), [STRING]).redact_content({"a": f"x{form}x", form: 1}) == {"a": "x[redacted]x", "[redacted]": 1}


def test_a_masked_number_is_masked_in_a_tools_input():
    assert Redactor((), ["4711"]).redact_content({"code": 4711, "count": 2}) == {"code": "[redacted]", "count": 2}


def test_a_preview_that_ends_inside_the_string_shows_none_of_it():
    redactor = Redactor((), [STRING])
    for padding in range(95, 120):
        assert "Z" not in redactor.redact_line(truncate_line(f"{'x' * padding} {STRING} and more"))


def test_a_string_is_masked_at_once_for_everyone_but_the_owner_until_it_is_unmasked(sandbox):
    sandbox.create_claude().add_prompt(f"Ask {STRING}").add_tool_call(
        "Bash", {"command": f"echo {STRING}"}, STRING
    ).add_reply("Ok")
    sandbox.import_sessions()
    token = sandbox.run_command("token", "create", "reader").strip()
    viewers = [
        (sandbox.create_client("anonymous"), sandbox.create_share("1")),
        (sandbox.create_client(), "/preview/everything/session/1/"),
        (sandbox.create_client("admin"), "/"),
        (sandbox.create_client("anonymous", HTTP_AUTHORIZATION=f"Bearer {token}"), "/"),
    ]

    def get_visibility():
        paths = ("s/1/?unfold", "api/sessions/1/events/", "api/search/?q=zebra")
        pages = [client.get(base + path).text for client, base in viewers for path in paths]
        return {"Quartz" in page for page in [*pages, sandbox.create_client().get("/s/1/export/").text]}

    assert get_visibility() == {True}
    sandbox.create_client().post(MASKED_URL, {"mask": f" {STRING}\r\n"})
    assert get_visibility() == {False}
    assert "Quartz" in sandbox.create_client().get("/s/1/?unfold").text
    sandbox.create_client().post(MASKED_URL, {"unmask": MaskedString.objects.get().pk})
    assert get_visibility() == {True}


def test_only_the_owner_lists_or_changes_what_is_masked(sandbox):
    sandbox.create_claude().add_prompt("Go")
    sandbox.import_sessions()
    admin = sandbox.create_client("admin")
    assert admin.post(MASKED_URL, {"mask": STRING}).status_code == 403
    assert MaskedString.objects.count() == 0
    assert "masked/" not in admin.get("/s/1/share/").text
    assert "masked/" in sandbox.create_client().get("/s/1/share/").text


@pytest.mark.parametrize("string", ["", " a ", "x" * 501])
def test_a_string_of_invalid_length_is_rejected_and_nothing_is_stored(sandbox, string):
    sandbox.create_claude().add_prompt("Go")
    sandbox.import_sessions()
    assert "3 to 500 characters" in sandbox.create_client().post(MASKED_URL, {"mask": string}).text
    with pytest.raises(CommandError, match="3 to 500 characters"):
        sandbox.run_command("export", "1", "--html", "-o", "-", "--mask", STRING, "--mask", string)
    assert MaskedString.objects.count() == 0


def test_the_dialog_scans_a_large_tree_in_parts_and_escapes_the_text(sandbox, monkeypatch):
    monkeypatch.setattr("sessions.web.pages.masking.MAX_SCANNED_CHARACTERS", 1)
    monkeypatch.setattr("sessions.queries.reports.redaction.BATCH_SIZE", 2)
    sandbox.create_claude().add_prompt("Go").add_reply("A_PASSWORD=<b>first").add_prompt("More").add_reply(
        "B_PASSWORD=second"
    )
    sandbox.import_sessions()
    first, second = (sandbox.create_client().get(MASKED_URL, {"start": start}).text for start in (0, 2))
    assert ("&lt;b&gt;first" in first, "second" in first, "start=2" in first) == (True, False, True)
    assert ("b&gt;first" in second, "<mark>second" in second) == (False, True)


def test_a_page_export_lists_what_it_masked_on_stderr_without_the_values(sandbox, capsys):
    sandbox.create_claude().add_prompt("Go").add_tool_call(
        "Bash", {"command": "env"}, "DB_PASSWORD=marmalade\nDB_PW=marmalade"
    ).add_reply(STRING)
    sandbox.import_sessions()
    call_command("export", "1", "--html", "-o", "-", "--mask", STRING)
    page, listing = capsys.readouterr()
    assert "password (9 characters), 2 times, in 1 Bash output" in listing
    assert "DB_PASSWORD=[redacted] DB_PW=[redacted]" in listing
    assert "masked string (18 characters), 1 time, in 1 reply" in listing
    assert ("marmalade" in page + listing, "Quartz" in page + listing, "characters)" in page) == (False, False, False)
    assert sandbox.run_command("export", "--list-masked") == f"{STRING}\n"
    assert sandbox.run_command("export", "--list-masked", "--unmask", STRING.lower()) == ""


def test_a_git_export_lists_what_it_masked_and_replaces_its_files(sandbox, repository):
    sandbox.create_claude(cwd=str(repository)).add_prompt(f"Ask {STRING}").add_reply("DB_PASSWORD=marmalade")
    sandbox.create_claude(cwd="/work/other").add_prompt("OTHER_PASSWORD=marmalade")
    sandbox.flush()
    listing = sandbox.run_command("export")
    (file,) = repository.glob(".htmlgraph/sessions/*")
    assert ("DB_PASSWORD=[redacted]" in listing, "OTHER" in listing, "Quartz" in file.read_text()) == (
        True,
        False,
        True,
    )
    sandbox.run_command("export", "--mask", STRING)
    assert "Quartz" not in file.read_text()


def test_the_next_push_replaces_the_affected_events_only(laptop, server, monkeypatch):
    agent = laptop.create_claude().add_prompt(f"Ask {STRING}").add_reply("Unrelated")
    agent.add_tool_call("Bash", {"command": "ls"}, "Zebra/\x1b[1mQuartz Émile").add_tool_call(
        "Find", {"query": STRING}
    ).add_reply("Ok")
    push_sessions(laptop, server)
    laptop.run_command("export", "--list-masked", "--mask", STRING)
    sent, convert = [], sync_changes._convert_event
    monkeypatch.setattr(sync_changes, "_convert_event", lambda entry: sent.append(entry) or convert(entry))
    push_sessions(laptop, server)
    assert len(sent) == 3
    assert (
        "Quartz" not in json.dumps(get_portable_fields(server)) + server.create_client().get("/s/laptop:1/?unfold").text
    )
    assert not any("Quartz" in decompress_text(data) for data in Body.objects.values_list("data", flat=True))
    laptop.enter().run_command("export", "--list-masked", "--unmask", STRING)
    push_sessions(laptop, server)
    assert "Quartz" in json.dumps(get_portable_fields(server))


def test_the_first_push_after_the_upgrade_replaces_every_event(laptop, server, monkeypatch):
    laptop.create_claude().add_prompt("Go").add_reply("DB_PW=marmalade")
    with monkeypatch.context() as patch:
        patch.setattr(Redactor, "redact_content", lambda self, value: value)
        push_sessions(laptop, server)
    assert "marmalade" in json.dumps(get_portable_fields(server))
    laptop.enter()
    migration = importlib.import_module("sessions.migrations.0005_masked_string")
    renamed_apps = SimpleNamespace(
        get_model=lambda app_label, name: apps.get_model(app_label, name.replace("Workspace", "Installation"))
    )
    migration.increment_revisions(renamed_apps, None)
    push_sessions(laptop, server)
    assert "marmalade" not in json.dumps(get_portable_fields(server))

"""Settings that come from options, the environment and the database."""

import os
import subprocess
import sys

import pytest
from django.core.management import get_commands, load_command_class

from htmlgraph_site import hosts, usage
from htmlgraph_site.serve_options import parse_serve_options
from tests.support.programs import COMMAND

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self';"
    " form-action 'self'; base-uri 'self'; frame-ancestors "
)


@pytest.mark.parametrize(
    ("arguments", "expected_host"),
    [
        ([], "127.0.0.1"),
        (["--port", "9000", "--host=[::1]"], "::1"),
        (["--host", "localhost", "9000"], "localhost"),
        (["[::1]:9000", "--noreload"], "::1"),
    ],
)
def test_the_listen_host_is_parsed_from_either_option(arguments, expected_host):
    assert parse_serve_options(arguments).host == expected_host


@pytest.mark.parametrize(("listen_host", "expected"), [("::1", ""), ("localhost", ""), ("192.0.2.7", "192.0.2.7")])
def test_a_loopback_server_has_no_network_host(listen_host, expected):
    assert hosts.find_network_host(listen_host) == expected


def test_a_link_created_on_loopback_uses_the_network_host(sandbox, settings):
    settings.NETWORK_HOST = "192.0.2.7"
    assert "htmlgraph push http://192.0.2.7:9000" in sandbox.create_client().get("/settings/", SERVER_PORT="9000").text


def test_development_mode_rejects_a_public_url(sandbox):
    command = [*COMMAND, "serve", "--no-browser", "--port", "0", "--public-url", "https://agents.example.com"]
    result = subprocess.run(
        command, env=os.environ | {"HTMLGRAPH_DEBUG": "1"}, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert "Development mode" in result.stderr


def test_importing_the_asgi_module_creates_no_database(tmp_path):
    environment = os.environ | {"HTMLGRAPH_HOME": str(tmp_path / "data"), "HTMLGRAPH_DATABASE_URL": ""}
    subprocess.run([sys.executable, "-c", "import htmlgraph_site.asgi"], env=environment, check=True)
    assert not (tmp_path / "data").exists()


def test_the_usage_text_has_the_summary_of_each_listed_command():
    summaries = dict(line.split(maxsplit=1) for line in usage.USAGE.splitlines()[2:])
    commands = {name: app for name, app in get_commands().items() if app in usage.APPS}
    assert summaries.keys() == commands.keys() - set(usage.UNLISTED_COMMANDS)
    for name, summary in summaries.items():
        assert load_command_class(commands[name], name).help.startswith(summary)


@pytest.mark.parametrize(
    ("path", "frame_ancestors", "referrer_policy"),
    [
        ("/", "'none'", "strict-origin"),
        ("/v1/traces", "'none'", "strict-origin"),
        ("/share/hg_wrong/", "'none'", "no-referrer"),
        ("/preview/everything/session/1/", "'self'", "strict-origin"),
    ],
)
def test_security_headers(sandbox, path, frame_ancestors, referrer_policy):
    response = sandbox.create_client().get(path)
    assert response["Content-Security-Policy"] == POLICY + frame_ancestors
    assert response["Referrer-Policy"] == referrer_policy
    assert response["Cross-Origin-Opener-Policy"] == response["Cross-Origin-Resource-Policy"] == "same-origin"
    assert response["X-Content-Type-Options"] == "nosniff"
    assert response["Cache-Control"] == "no-store"

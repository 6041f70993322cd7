"""Drive one HtmlGraph installation through its public interfaces: the command line, HTTP and the SDK."""

import hashlib
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

COMMAND = [sys.executable, "-P", "-m", "htmlgraph_site"]


class Installation(ExitStack):
    """`environment` sets HOME, HTMLGRAPH_HOME and optionally HTMLGRAPH_DATABASE_URL. Closing it stops the server."""

    def __init__(self, environment):
        super().__init__()
        self.environment = environment | {"TZ": "UTC"}
        self.home, self.data_directory = Path(environment["HOME"]), Path(environment["HTMLGRAPH_HOME"])
        self.database_url = environment.get("HTMLGRAPH_DATABASE_URL")
        self.project = "shop"

    def run_process(self, *command, cwd=None, stdin="", **variables):
        environment = os.environ | self.environment | variables
        process = subprocess.run(
            command, cwd=cwd or self.home, env=environment, input=stdin, capture_output=True, encoding="utf-8"
        )
        assert process.returncode == 0, f"{command} exited with status {process.returncode}: {process.stderr}"
        return process

    def run_command(self, *arguments, cwd=None, **variables):
        """Return the command's stdout."""
        return self.run_process(*COMMAND, *arguments, cwd=cwd, **variables).stdout.strip()

    def run_json(self, *arguments):
        return json.loads(self.run_command(*arguments, "--json"))

    def run_sdk(self, code, **variables):
        """Run `code` in the repository, with `sdk` defined, and return the completed process."""
        preamble = "import contextlib, json\nfrom htmlgraph import *\nsdk = SDK(agent='orchestrator')\n"
        return self.run_process(sys.executable, "-c", preamble + code, cwd=self.repository, **variables)

    @cached_property
    def repository(self):
        self.run_process("git", "init", "--initial-branch=OPS-3-reports", self.project)
        return self.home / self.project

    def add_worktree(self, name):
        path = self.home / name
        git = ("git", "-C", self.repository, "-c", "user.name=owner", "-c", "user.email=owner@example.com")
        self.run_process(*git, "commit", "--allow-empty", "--message=Start")
        self.run_process(*git, "worktree", "add", "-b", "retries", path)
        return path

    def start_server(self, **variables):
        """Return the URL of a new server. `--team` disables the watcher, so only explicit commands import."""
        command = [*COMMAND, "serve", "--team", "--no-browser", "--port", "0"]
        environment = os.environ | self.environment | variables
        server = subprocess.Popen(command, cwd=self.home, env=environment, stdout=subprocess.PIPE, encoding="utf-8")
        self.enter_context(server)
        self.callback(server.terminate)
        return re.search(r"http://[^/\s]+", server.stdout.readline())[0]

    @cached_property
    def server_url(self):
        return self.start_server()

    def create_client(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx2.Client(base_url=self.server_url, headers=headers, trust_env=False, timeout=60, **options)
        return self.enter_context(client)

    @cached_property
    def owner_client(self):
        client = self.create_client()
        client.get(get_link_path(self.run_command("account", "owner-link")))
        return client

    def get_json(self, path):
        return self.owner_client.get(path).raise_for_status().json()

    def get_cookie_name(self):
        """The name under which 0.1.0 set the session cookie. Browsers keep sending that name after an upgrade."""
        identity = self.database_url.rpartition("@")[2] if self.database_url else str(self.data_directory.resolve())
        return f"htmlgraph_session_{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def get_link_path(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def submit_form(client, page_path, action_path, **fields):
    """Load `page_path` for its CSRF token, then post `fields` to `action_path`."""
    csrf_token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(page_path).text)[1]
    return client.post(action_path, data=fields | {"csrfmiddlewaretoken": csrf_token})


def post_spans(client, body):
    return client.post("/v1/traces", content=body, headers={"Content-Type": "application/json"})

"""A temporary installation that the benchmarks drive through subprocesses and HTTP."""

import http.client
import json
import os
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from tests.support.sandbox import Sandbox


class BenchmarkSandbox(Sandbox):
    def run_json_subprocess(self, *arguments):
        return json.loads(self.run_subprocess(*arguments, "--json"))

    @cached_property
    def addressed_sessions(self):
        return [session for session in self.run_json_subprocess("session", "list", "--all") if session["address"]]

    @property
    def largest_session(self):
        return max(self.addressed_sessions, key=lambda session: sum(session["tokens"].values()))

    @property
    def highest_cost_session(self):
        return max(self.addressed_sessions, key=lambda session: session["subtree_cost"])

    @cached_property
    def cookie(self):
        return self.get_owner_cookie()

    def connect(self):
        """Return a function that sends a request as the owner, over one keep-alive connection."""
        connection, cookie = http.client.HTTPConnection("127.0.0.1", self.port), self.cookie

        def send_as_owner(path, body=None, **headers):
            http_headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("POST" if body else "GET", path, body, {"Cookie": cookie} | http_headers)
            response = connection.getresponse()
            content = response.read()
            assert response.status == 200, (path, response.status)
            return content

        return send_as_owner


@contextmanager
def create_sandbox(database_url=""):
    with tempfile.TemporaryDirectory() as directory:
        sandbox = BenchmarkSandbox(Path(directory).resolve())
        (sandbox.home / ".claude/projects").mkdir(parents=True)
        sandbox.environment |= {"HTMLGRAPH_DATABASE_URL": database_url} if database_url else {}
        sandbox.process_environment = os.environ | sandbox.environment
        try:
            yield sandbox
        finally:
            sandbox.stop_server()

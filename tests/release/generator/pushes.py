"""Record the requests of the release's push client, through a proxy in front of a release server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.formats import save

from .clocks import PAST
from .histories import build_lead, collect_files, create_claude
from .recordings import HIERARCHY_PROGRAM, RUN_PROGRAM, record_program
from .transcript_files import neutralize_paths

RECORDED_HEADERS = ("Content-Encoding", "Content-Type", "User-Agent", "Accept")


class RecordingHandler(BaseHTTPRequestHandler):
    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers[name] for name in RECORDED_HEADERS if name in self.headers}
        response = self.server.upstream.request(self.command, self.path, content=body, headers=headers)
        if self.path.startswith("/api/push/"):
            self.server.requests.append(({"method": self.command, "path": self.path, "headers": headers}, body))
        self.send_response_only(response.status_code)
        self.end_headers()
        self.wfile.write(response.content)

    do_GET = do_POST = forward_request


def save_requests(requests, output_directory):
    index = [request | {"body": f"{number}.body"} for number, (request, _) in enumerate(requests)]
    bodies = {entry["body"]: body for entry, (_, body) in zip(index, requests, strict=True)}
    save(output_directory, bodies | {"requests.json": json.dumps(index, indent=1).encode()})
    requests.clear()


def record_pushes(laptop, server, output_directory):
    """Record an initial and an incremental push. Return the native id of a small session that both contain."""
    token = server.run_command("token", "create", "member", "--sdk")
    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as proxy:
        proxy.upstream, proxy.requests = server.create_client(token), []
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}"

        def push_sessions(name):
            save(laptop.home, neutralize_paths(collect_files(lead, small)))
            laptop.run_command("push", url, "--all-projects", HTMLGRAPH_TOKEN=token)
            save_requests(proxy.requests, output_directory / name)

        lead, _ = build_lead(laptop.project)
        small = create_claude(laptop.project).prompt("Pushed, then deleted").reply("Done")
        # The server must not derive the feature again from the prompt of a session that was unlinked.
        save(laptop.home, neutralize_paths(collect_files(lead)))
        laptop.run_command("import")
        laptop.run_command("feature", "unlink", lead.id)
        record_program(laptop, HIERARCHY_PROGRAM, "laptop-design", PAST + 200_000)
        record_program(laptop, RUN_PROGRAM, "laptop-run", PAST + 201_000)
        push_sessions("initial")

        for session in (lead, small):
            session.wait(60).prompt("One more change").reply("Changed")
        # The SDK is a push client too, and the only one that sends a note without a session.
        note_program = "sdk.spikes.create({name!r}).set_findings('Sent by the SDK').save()\nsdk.sessions.list()"
        record_program(laptop, note_program, "Team note", PAST + 202_000, HTMLGRAPH_URL=url, HTMLGRAPH_TOKEN=token)
        push_sessions("incremental")
        proxy.shutdown()
    return small.id

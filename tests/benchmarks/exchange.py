"""Benchmarks of OTLP ingestion, push and git export."""

import subprocess
from functools import partial

from sessions.demo.transcripts import Claude, Recording
from tests.benchmarks import inputs
from tests.benchmarks.sandbox import create_sandbox
from tests.benchmarks.timing import run_benchmark
from tests.support.histories import group_by_file
from tests.support.programs import COMMAND
from tests.support.sandbox import BASE_TIME
from tests.support.transcripts import otlp, write_files


def benchmark_otlp(sandbox):
    send_request, generate_text = sandbox.connect(), inputs.create_text_generator()
    token = sandbox.run_subprocess("token", "create", "spans", "--ingest")
    post = partial(
        send_request, "/v1/traces", Authorization=f"Bearer {token}", Content_Type="application/json", Cookie=""
    )
    for span_count in (50, 500, 5000):
        batches = [
            otlp.build_batch(*otlp.build_run(span_count + number, span_count - 1, generate_text)) for number in range(5)
        ]
        run_benchmark(
            f"OTLP: a batch of {span_count:,} spans", lambda batches=batches: post(batches.pop()), len(batches)
        )


def benchmark_push(sandbox):
    with create_sandbox() as server:
        server.start_server("--team")
        token = server.run_subprocess("token", "create", "laptop", "--ingest")
        for name in ("push everything", "push with nothing new"):
            run_benchmark(
                name, partial(sandbox.run_subprocess, "push", server.url, "--all-projects", HTMLGRAPH_TOKEN=token), 1
            )


def benchmark_git_export(run_counts):
    for run_count in run_counts:
        with create_sandbox() as author, create_sandbox() as teammate:
            clone, generate_text = author.home / "app", inputs.create_text_generator()
            subprocess.run(["git", "init", "-q", clone], check=True)
            for number in range(run_count):
                agent = Claude(Recording(number), BASE_TIME + number * 600, str(clone)).add_prompt(generate_text())
                for _ in range(inputs.STEPS_PER_RUN):
                    agent.add_tool_call("Bash", {"command": generate_text()}, generate_text())
                write_files(author.home, group_by_file(agent.add_reply(generate_text()).recording.writes))
            author.run_subprocess("import")
            for name, sandbox, command in (
                ("export to git", author, "export"),
                ("export to git again", author, "export"),
                ("import that export", teammate, "import"),
            ):
                options = {"cwd": clone, "env": sandbox.process_environment, "capture_output": True, "check": True}
                run_benchmark(f"{name}: {run_count:,} runs", partial(subprocess.run, [*COMMAND, command], **options), 1)

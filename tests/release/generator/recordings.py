"""Run the release's SDK and hooks, which write the spool."""

import json
import sys

from .clocks import get_clock_variables

RUN_PROGRAM = """
with sdk.session({name!r}, feature="feature-001") as run:
    run.tool("Bash", "pytest", "45 passed", duration_ms=3200)
    with contextlib.suppress(OSError), run.call("Grep", dict(pattern="TODO")):
        raise OSError("No such directory")
    run.edit("src/cart.py", "ttl = 0", "ttl = 3600", reason="Carts never expired")
    run.usage("claude-sonnet-4-5", input=1200, output=300, cache_read=9000)
    with Task(prompt="Check the docs", description="Docs check") as task:
        task.complete("They are up to date")
    with Task(prompt="Check again", continued_from=task) as retry:
        retry.fail("The check crashed")
    sdk.spikes.create("Why one hour").set_findings("It matches the refresh interval: 1 h ± 0.").save()
    run.complete("All green", "A given summary")
sdk.spikes.create("On the feature", feature="feature-001").set_findings("From " + {name!r}).save()
sdk.spikes.create("On nothing").set_findings("From " + {name!r}).save()
"""

HIERARCHY_PROGRAM = """
main = HierarchicalSession(id={name!r})
main.set_context("goal", dict(text="A public API", version=2))
main.add_message("user", "Help me design it")
rest, graphql = main.fork(id="{name}-rest"), main.fork(id="{name}-graphql")
main.fork(id="{name}-private", isolate_context=True)
main.add_message("user", "Said after the forks")
rest.set_context("style", "REST")
rest.add_message("assistant", "Use resources")
graphql.set_context("style", "GraphQL")
main.merge(rest)
main.set_context("style", "REST, revised")
"""

# The health report compares at least 10 sessions of one agent type, and counts a pending task among them.
WORKERS_PROGRAM = """
with sdk.session({name!r}):
    for token_count in [1000] * 8 + [900_000]:
        with Task("Count", "worker") as task:
            task.usage("claude-sonnet-4-5", input=token_count)
    Task("Never started", "worker")
"""


def record_program(installation, program, name, timestamp, **variables):
    installation.run_sdk(program.format(name=name), **get_clock_variables(timestamp), **variables)


def run_hook(installation, event, session_id, timestamp, **variables):
    payload = json.dumps({"hook_event_name": event, "session_id": session_id})
    command = (sys.executable, "-m", "htmlgraph.hook", "claude-code", installation.data_directory)
    installation.run_process(*command, stdin=payload, **get_clock_variables(timestamp), **variables)

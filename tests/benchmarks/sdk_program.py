"""SDK benchmarks, run in a separate process as a user's program is. The argument is the REF of a session to read."""

import sys

from htmlgraph import SDK
from tests.benchmarks.timing import run_benchmark

sdk, ref = SDK(), sys.argv[1]
run_benchmark("SDK: the first read", lambda: sdk.sessions.get(ref), 1)
run_benchmark("SDK: a later read", lambda: sdk.sessions.get(ref))
run_benchmark("SDK: the largest session's events", lambda: sdk.sessions.get(ref).events, 1)
with sdk.session() as recording:
    run_benchmark(
        "SDK: record 1,000 calls", lambda: [recording.tool("Bash", "ls", "a") for _ in range(1000)], 3
    )
    run_benchmark("SDK: record a call, then read it", lambda: (recording.tool("Bash"), recording.read()))

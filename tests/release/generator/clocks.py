"""Dates that keep the fixture's meaning constant, so that the tests need no mock clock."""

import time
from pathlib import Path

from tests.world import LONG_AGO

PAST = LONG_AGO
FUTURE = 3_800_000_000  # June 2090: links and cookies stay valid, spans keep waiting, and open turns stay live


def get_clock_variables(timestamp):
    """Return the environment variables that make a subprocess run at `timestamp`."""
    offset_seconds = round(timestamp - time.time())
    return {"PYTHONPATH": str(Path(__file__).parent / "clock"), "FIXTURE_CLOCK_OFFSET": str(offset_seconds)}

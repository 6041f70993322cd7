import os

import pytest

from htmlgraph._shared.spool import append_line
from tests.support.sandbox import BASE_TIME


@pytest.mark.parametrize("count", [None, float("nan"), float("inf")])
def test_an_unknown_count_makes_the_cost_a_lower_bound(sandbox, count):
    line = {"type": "usage", "session": ["sdk", "one"], "at": BASE_TIME * 10**6, "key": "call", "name": "gpt-5"}
    append_line(os.environ["HTMLGRAPH_HOME"], "writer", line | {"tokens": [count, 7, 0, 0, 0]})
    session = sandbox.import_sessions()["one"]
    assert (session["tokens"]["output"], session["cost_complete"]) == (7, False)

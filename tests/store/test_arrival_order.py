"""The result must not depend on how the bytes arrived."""

import random

import pytest

from sessions.demo.story import build_demo_history
from sessions.models import SourceFile
from tests.support.histories import generate_history, group_by_file
from tests.support.sandbox import BASE_TIME
from tests.support.snapshot import take_snapshot


@pytest.mark.parametrize("seed", range(12))
def test_any_order_and_any_pieces_give_the_same_result(make_sandbox, seed):
    files = group_by_file(generate_history(seed) if seed else build_demo_history(BASE_TIME))
    at_once = make_sandbox()
    for path, data in files.items():
        at_once.write_file(path, data.decode())
    at_once.run_command("import")
    expected = take_snapshot(at_once)

    piecemeal, rng = make_sandbox(), random.Random(seed)
    while files:
        path = rng.choice(sorted(files))
        size = rng.choice([rng.randint(1, 1500), rng.randint(1, 6000), 10**6])
        (piecemeal.home / path).parent.mkdir(parents=True, exist_ok=True)
        with (piecemeal.home / path).open("ab") as file:
            file.write(files[path][:size])
        files[path] = files[path][size:]
        files = {path: rest for path, rest in files.items() if rest}
        piecemeal.run_command("import")
    assert take_snapshot(piecemeal) == expected
    assert piecemeal.run_json("doctor")["skipped"] == []

    SourceFile.objects.all().delete()
    piecemeal.run_command("import")
    assert take_snapshot(piecemeal) == expected

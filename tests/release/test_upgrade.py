"""The current code returns what 0.1.0 returned, for data that 0.1.0 wrote and for requests that it sent."""

import pytest

from sessions.store.db import upgrades
from sessions.store.ingest import missing_children
from tests.release.comparison import assert_compatible, find_differences
from tests.release.conftest import InProcessInstallation
from tests.release.installation import Installation
from tests.release.scenarios import SCENARIOS, run_scenario

PUSH_SCENARIOS = ("push_to_new_server", "push_to_upgraded_server")
# This scenario has forks whose parents' files are missing. Their costs have become lower bounds.
INTENDED_SUFFIXES = {"resume_transcripts": ("cost_complete: expected True, got False",)}


@pytest.fixture(autouse=True)
def omit_missing_children(request, monkeypatch):
    """The release had no placeholders for delegations, and they shift every list. `test_migration.py` asserts them."""
    monkeypatch.setattr(missing_children, "_load_missing_delegations", lambda *_: [])
    if request.node.name.endswith("[read_stored_data]"):
        # This scenario checks the migrated rows. The others check what is derived from them again.
        monkeypatch.setattr(upgrades, "_refresh_stale_sessions", lambda: None)
    if request.node.name.endswith(("[deliver_parent_spans]", "[push_to_upgraded_server]")):
        # Here the first import would be the server's, which runs in a process without the patch.
        def import_and_start_server(installation):
            installation.run_command("reprice")
            return Installation.start_server(installation)

        monkeypatch.setattr(InProcessInstallation, "start_server", import_and_start_server)


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in PUSH_SCENARIOS])
def test_stored_data_gives_the_released_results(name, release_fixture, create_installation):
    result = run_scenario(name, release_fixture, create_installation)
    assert_compatible(release_fixture.expected[name], result, INTENDED_SUFFIXES.get(name, ()))


@pytest.mark.parametrize("name", PUSH_SCENARIOS)
def test_released_push_is_accepted_or_told_to_upgrade(name, release_fixture, create_installation):
    result = run_scenario(name, release_fixture, create_installation)
    if rejection := next((reply for reply in result["replies"] if reply["status"] != 200), None):
        # The 0.1.0 client prints `error` for a 4xx status, but treats 429 and 5xx as an outage.
        assert rejection["status"] in range(400, 500) and rejection["status"] != 429
        assert "upgrade" in rejection["body"]["error"].lower()
    else:
        assert_compatible(release_fixture.expected[name], result)


def test_release_sandbox_opens_in_a_subprocess(release_sandbox, release_fixture):
    assert release_fixture.manifest["lead_title"] in release_sandbox.run_subprocess("session", "list")


@pytest.mark.parametrize(
    ("actual", "difference_count"),
    [
        ({"items": [{"count": 1, "added": 2}], "added": 3}, 0),
        ({"items": [{"renamed": 1}]}, 1),
        ({"items": [{"count": 2}]}, 1),
        ({"items": [{"count": True}]}, 1),
        ({"items": [{"count": 1}, {"count": 1}]}, 1),
        ({"items": None}, 1),
    ],
)
def test_comparison_allows_only_added_keys(actual, difference_count):
    assert len(list(find_differences({"items": [{"count": 1}]}, actual))) == difference_count


def test_comparison_ignores_order_only_where_it_is_unspecified():
    assert not any(find_differences({"agents": [1, 2]}, {"agents": [2, 1]}))
    assert any(find_differences({"agents": [1, 2]}, {"agents": [1, 1]}))
    assert any(find_differences({"events": [1, 2]}, {"events": [2, 1]}))

import contextlib
import io
import os
import time
from unittest import mock

import pytest
from django.core.management import call_command

from tests.isolation import POSTGRESQL
from tests.release.fixture import ReleaseFixture
from tests.release.installation import Installation


class InProcessInstallation(Installation):
    """Runs commands in the test process, which saves starting Django for each. Servers and the SDK are subprocesses."""

    def __init__(self, sandbox):
        super().__init__(sandbox.environment)
        self.sandbox = sandbox

    def run_command(self, *arguments, cwd=None, **variables):
        self.sandbox.enter()
        stdout = io.StringIO()
        with contextlib.chdir(cwd or self.home), mock.patch.dict(os.environ, self.environment | variables):
            time.tzset()
            call_command(*arguments, stdout=stdout, stderr=io.StringIO())
        return stdout.getvalue().strip()


@pytest.fixture(scope="session")
def release_fixture(tmp_path_factory):
    return ReleaseFixture("postgresql" if POSTGRESQL else "sqlite", tmp_path_factory.mktemp("release"))


@pytest.fixture
def create_installation(make_sandbox):
    with contextlib.ExitStack() as stack:
        stack.callback(time.tzset)
        yield lambda: stack.enter_context(InProcessInstallation(make_sandbox()))


@pytest.fixture
def release_sandbox(release_fixture, make_sandbox):
    """A Sandbox with the unmigrated 0.1.0 database, its configuration and its spool. The first command migrates it."""
    sandbox = make_sandbox().enter()  # closes the connection to the database that is about to be replaced
    release_fixture.restore(Installation(sandbox.environment))
    return sandbox

"""Copying the database."""

import os
import subprocess
from pathlib import Path

from django.db import connection


def create_backup(target: Path) -> None:
    """A consistent copy, even while others write. It never replaces a file, and leaves none if it fails."""
    target.touch(mode=0o600, exist_ok=False)
    try:
        if connection.vendor == "sqlite":
            _copy_sqlite(target)
        else:
            _dump_postgresql(target)
    except BaseException:
        target.unlink()
        raise


def _copy_sqlite(target: Path) -> None:
    connection.ensure_connection()
    copy = connection.Database.connect(target)  # type: ignore[attr-defined]
    try:
        with connection.wrap_database_errors:
            connection.connection.backup(copy)
    finally:
        copy.close()


def _dump_postgresql(target: Path) -> None:
    # Django's client builds the arguments, and passes the password in the environment.
    arguments, secrets = connection.client.settings_to_cmd_args_env(connection.settings_dict, [])
    command = ["pg_dump", "--format=custom", f"--file={target}", *arguments[1:]]
    done = subprocess.run(command, env=os.environ | (secrets or {}), capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr.strip())

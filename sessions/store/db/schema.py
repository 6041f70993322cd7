"""Creating and opening the database."""

import sqlite3
from pathlib import Path

from django.db import connection

from htmlgraph._shared.permissions import describe_read_only, is_read_only
from sessions import migrations
from sessions.core import data_directory
from sessions.core.config import ConfigurationError
from sessions.models import Account, Installation
from sessions.models.sessions import OWNER
from sessions.store.db import copy_detection, locks, sql, upgrades

MIN_SQLITE_VERSION = (3, 37)  # Django's minimum; this project's own SQL needs 3.35, for RETURNING


def prepare_database() -> None:
    """Create or upgrade the database. Safe to call from several processes at once."""
    if connection.vendor == "sqlite" and sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise ConfigurationError(
            f"HtmlGraph needs SQLite {'.'.join(map(str, MIN_SQLITE_VERSION))} or later, and this Python has"
            f" {sqlite3.sqlite_version}. Install it with another Python, such as uv's: pass --managed-python to uv."
        )
    directory = data_directory.get_path()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_database_read_only():
        if not data_directory.get_database_path().exists() or _list_pending_migrations(_list_applied_migrations()):
            raise ConfigurationError(f"Cannot create or upgrade the database. {describe_read_only(directory)}")
        return
    # SQLite's first switch to WAL ignores its timeout, so even opening the database needs the lock.
    with locks.acquire_migration_lock():
        applied = _list_applied_migrations()
        if pending := _list_pending_migrations(applied):
            sql.set_pragmas("page_size=16384", "journal_mode=WAL")
            with locks.acquire_import_lock():
                upgrades.apply_migrations(applied, pending)
        upgrades.delete_backups(min_age_seconds=upgrades.BACKUP_RETENTION_SECONDS)
        if not (installation := Installation.objects.first()):
            Account.objects.get_or_create(username=OWNER, role=OWNER, password="!")
            installation = Installation.objects.create()
        copy_detection.rotate_namespace_if_copied(installation)


def is_database_read_only() -> bool:
    return connection.vendor == "sqlite" and is_read_only(data_directory.get_path())


def load_secret_key() -> str:
    return Installation.objects.values_list("secret_key", flat=True).get()


def _list_applied_migrations() -> set[str]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    return {name for (name,) in sql.execute("SELECT name FROM django_migrations WHERE app = 'htmlgraph'")}


def _list_pending_migrations(applied: set[str]) -> set[str]:
    # Much faster than loading the migration graph, which every command would pay for.
    known = {file.stem for file in Path(migrations.__file__).parent.glob("[0-9]*.py")}
    if unknown := applied - known:
        raise ConfigurationError(
            f"The database was written by a newer HtmlGraph (migration {max(unknown)}). Upgrade this one."
        )
    return known - applied

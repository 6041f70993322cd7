"""Classifying and describing storage errors."""

import sqlite3

from django.db import Error, InterfaceError, OperationalError

from htmlgraph._shared.permissions import WRITE_DENIED_ERRNOS, describe_read_only, is_read_only
from sessions.core import data_directory

TRANSIENT_SQLITE_CODES = frozenset(
    {
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_LOCKED,
        sqlite3.SQLITE_PROTOCOL,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_READONLY,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_FULL,
    }
)
TRANSIENT_SQLSTATE_PREFIXES = (
    "08",  # connection exception
    "25006",  # read-only transaction, as on a standby during a failover
    "40",  # deadlock or serialization failure
    "53",  # insufficient disk, memory or connections
    "55P03",  # lock not available
    "57",  # shutdown or cancellation
    "58",  # I/O error
)


def is_transient_database_error(error: BaseException) -> bool:
    """Whether `error` is a connection, lock or disk failure, so that the same request may succeed later."""
    if not isinstance(error, Error):
        return False
    cause = error.__cause__
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in TRANSIENT_SQLITE_CODES  # the primary result code
    if sqlstate := getattr(cause, "sqlstate", None):
        return bool(sqlstate.startswith(TRANSIENT_SQLSTATE_PREFIXES))
    return isinstance(error, OperationalError | InterfaceError)  # PostgreSQL sent no reply


def describe_storage_error(error: OSError | Error) -> str:
    directory = data_directory.get_path()
    if data_directory.get_database_url():
        return f"Cannot use the database: {error}"
    is_denied_creation = isinstance(error, OSError) and error.errno in WRITE_DENIED_ERRNOS and not directory.exists()
    advice = f". {describe_read_only(directory)}" if is_denied_creation or is_read_only(directory) else ""
    return f"Cannot use the data directory {directory}: {error}{advice}"

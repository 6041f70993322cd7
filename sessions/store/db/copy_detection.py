"""Giving a copied database a namespace of its own, since the original goes on assigning the same addresses."""

import socket
import uuid
from typing import TypedDict

from django.db import connection, transaction
from django.db.models import Max

from sessions.core import data_directory
from sessions.models import Installation, LocalNamespace, Session
from sessions.store.db import sql

ID_FILE_NAME = "installation-id"


class Fingerprint(TypedDict):
    id: str  # stored outside the database, so a backup does not carry it
    inode: int  # a move keeps it, and a copy of the whole directory does not
    location: str


def rotate_namespace_if_copied(installation: Installation) -> None:
    """Call it under the migration lock."""
    current = _read_sqlite_fingerprint() if connection.vendor == "sqlite" else _read_postgresql_fingerprint()
    if current == installation.fingerprint:
        return
    with transaction.atomic():
        if installation.fingerprint and _is_copy(installation.fingerprint, current):
            last_session_id = Session.objects.aggregate(last=Max("pk", default=0))["last"]
            LocalNamespace.objects.create(uuid=uuid.uuid4().hex, first_session_id=last_session_id + 1)
        Installation.objects.update(fingerprint=current)


def _is_copy(stored: Fingerprint, current: Fingerprint) -> bool:
    # Either may change alone: some file systems have no stable inodes, and a container gets a new host name.
    is_elsewhere = stored["inode"] != current["inode"] and stored["location"] != current["location"]
    return is_elsewhere or stored["id"] != current["id"]


def _read_sqlite_fingerprint() -> Fingerprint:
    id_path = data_directory.get_path() / ID_FILE_NAME
    if not (id_path.exists() and id_path.stat().st_size):
        id_path.write_text(uuid.uuid4().hex)
    location = f"{socket.gethostname()}:{id_path.as_uri()}"
    return Fingerprint(id=id_path.read_text().strip(), inode=id_path.stat().st_ino, location=location)


def _read_postgresql_fingerprint() -> Fingerprint:
    """The servers of one team share a database, and no directory."""
    [(cluster_id, database_oid)] = sql.execute(
        "SELECT system_identifier, oid FROM pg_control_system(), pg_database WHERE datname = current_database()"
    )
    return Fingerprint(id=f"{cluster_id}/{database_oid}", inode=0, location="")

"""Finding or creating session rows by uid, and loading their metadata."""

from collections.abc import Iterable
from typing import NamedTuple

from sessions.core.metadata import load_metadata
from sessions.core.records import SessionMetadata, SessionRef
from sessions.core.text import normalize_name, truncate_line
from sessions.models import Session
from sessions.store.db import sql


class LoadedSession(NamedTuple):
    ref: SessionRef
    metadata: SessionMetadata
    namespace: str


def get_ids_by_uid(uids: Iterable[str]) -> dict[str, int]:
    return dict(sql.execute_in("SELECT uid, id FROM htmlgraph_session WHERE uid IN ({})", uids))


def ensure_sessions(refs: dict[str, SessionRef]) -> dict[str, int]:
    """Return primary keys by uid. A new session is a placeholder until it has events."""
    ids = get_ids_by_uid(refs)
    missing = {uid: ref for uid, ref in refs.items() if uid not in ids}
    rows = [
        (
            uid,
            normalize_name(ref.harness),
            truncate_line(ref.native_id, 200),
            truncate_line(ref.root_native_id, 200),
            truncate_line(ref.id_scope, 300),
            0,
        )
        for uid, ref in missing.items()
    ]
    sql.insert_rows(Session, ("uid", "harness", "native_id", "root_native_id", "id_scope", "stale_from"), rows)
    return ids | get_ids_by_uid(missing)


def load_sessions(ids: Iterable[int]) -> dict[int, LoadedSession]:
    rows = sql.execute_in(
        "SELECT s.id, s.harness, s.native_id, s.root_native_id, s.id_scope, d.data, s.namespace"
        " FROM htmlgraph_session s LEFT JOIN htmlgraph_storedmetadata d ON d.uid = s.uid WHERE s.id IN ({})",
        ids,
    )
    return {pk: LoadedSession(SessionRef(*ref), load_metadata(data), namespace) for pk, *ref, data, namespace in rows}


def load_root_metadata(native_ids: set[str]) -> dict[str, SessionMetadata]:
    """Return the metadata of top-level sessions, by native id."""
    query = "SELECT id FROM htmlgraph_session WHERE native_id IN ({}) AND root_native_id = '' AND namespace = ''"
    roots = load_sessions(pk for (pk,) in sql.execute_in(query, native_ids - {""})).values()
    return {ref.native_id: metadata for ref, metadata, _ in roots}

"""The namespaces under which this database's own sessions are pushed and exported. A copy has more than one."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from django.db.models import Q, QuerySet

from sessions.core.ids import compute_session_uid
from sessions.core.records import SessionRef
from sessions.models import DeletedSession, Installation, LocalNamespace, Session
from sessions.sources.registry import HARNESS_LABELS

REF_COLUMNS = ("harness", "native_id", "root_native_id", "id_scope")
MAX_SESSION_ID = 2**63 - 1


class OwnNamespace(NamedTuple):
    uuid: str
    first_session_id: int


def list_own_namespaces() -> list[OwnNamespace]:
    """Oldest first. The first salts the local ids, and the last is for new trees."""
    later = LocalNamespace.objects.order_by("pk").values_list(*OwnNamespace._fields)
    return [OwnNamespace(Installation.objects.get().namespace.hex, 0), *map(OwnNamespace._make, later)]


def list_own_uuids() -> list[str]:
    return [namespace.uuid for namespace in list_own_namespaces()]


def partition_by_namespace(
    sessions: QuerySet[Session], sent_uids: Mapping[str, Container[str]]
) -> dict[str, QuerySet[Session]]:
    """Group own sessions, in whole trees, by the namespace to send them under.

    `sent_uids` holds the ids that the destination has, by namespace. A tree that is there already stays in that
    namespace, or it would count twice.
    """
    namespaces, sessions = list_own_namespaces(), sessions.filter(namespace="")
    if len(namespaces) == 1:
        return {namespaces[0].uuid: sessions}
    uuid_by_root = {
        root_id: uuid
        for root_id, *ref in sessions.values_list("root_id", *REF_COLUMNS)
        for uuid, uids in sent_uids.items()
        if compute_session_uid(uuid, SessionRef(*ref)) in uids
    }
    ends = [*(namespace.first_session_id for namespace in namespaces[1:]), MAX_SESSION_ID]
    return {
        uuid: sessions.filter(
            Q(root_id__in=[root_id for root_id in uuid_by_root if uuid_by_root[root_id] == uuid])
            | (Q(root_id__gte=start, root_id__lt=end) & ~Q(root_id__in=uuid_by_root))
        )
        for (uuid, start), end in zip(namespaces, ends, strict=True)
    }


def list_remote_uids(session: SessionRef) -> list[str]:
    """The ids that `session` may have on a team server, the likeliest first."""
    return [compute_session_uid(uuid, session) for uuid in reversed(list_own_uuids())]


def find_by_remote_uid(sessions: QuerySet[Session], uid: str) -> Session | None:
    """Find a session by its id in one of the namespaces that this database took as a copy."""
    for uuid in list_own_uuids()[1:]:
        for pk, *ref in sessions.filter(namespace="").values_list("pk", *REF_COLUMNS):
            if compute_session_uid(uuid, SessionRef(*ref)) == uid:
                return sessions.get(pk=pk)
    return None


class DeletedSessionIds(NamedTuple):
    uid: str
    remote_uids: list[str]


def find_deleted_session(ref: str) -> DeletedSessionIds | None:
    """Find an own, deleted session by its last address, its id or its native id.

    An address is never sent to a server, where it may belong to another copy of this database.
    """
    tombstones = DeletedSession.objects.exclude(remote_uids="").filter(Q(address=ref.lower()) | Q(uid=ref.lower()))
    if ref and (tombstone := tombstones.first()):
        return DeletedSessionIds(tombstone.uid, tombstone.remote_uids.split())
    for harness in HARNESS_LABELS:
        remote_uids = list_remote_uids(SessionRef(harness, ref))
        if DeletedSession.objects.filter(uid=remote_uids[-1]).exists():
            return DeletedSessionIds(remote_uids[-1], remote_uids)
    return None

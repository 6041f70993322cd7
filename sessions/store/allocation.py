"""Addresses for plugins that ask for one, before or after the transcript is imported."""

import re
from hashlib import sha256
from typing import NamedTuple

from django.db import transaction

from sessions.core.records import MetadataUpdate, ParentLink, SessionMetadata, SessionRef
from sessions.models import Allocation, DeletedSession, Installation, Session
from sessions.sources.priority import Priority
from sessions.sources.registry import SOURCES
from sessions.store.db import locks, revisions
from sessions.store.derive import addresses
from sessions.store.ingest.batch import RowBatch
from sessions.store.ingest.context import ImportContext
from sessions.store.ingest.files import import_files
from sessions.store.ingest.lifecycle import open_import

MAX_DEPTH = 64
LOCK_TIMEOUT_SECONDS = 20
SOURCES_BY_PLUGIN_PREFIX = {source.PLUGIN_PREFIX: source for source in SOURCES.values() if source.PLUGIN_PREFIX}
EVIDENCE = "an address plugin named that session"


class AllocationError(Exception):
    """Its arguments are the protocol's status and code."""


class Element(NamedTuple):
    key: str
    parent_key: str
    address: str
    is_new: bool = False


def resolve_element(key: str) -> Element:
    allocation, session = Allocation.objects.filter(key=key).first(), _find_session(key)
    if not (session and session.address):
        raise AllocationError(404, "element_not_found")
    return Element(key, allocation.parent_key if allocation else _get_plugin_key(session.parent), session.address)


def register_element(key: str, parent_key: str) -> Element:
    """Raises TimeoutError if an import holds the lock for more than `LOCK_TIMEOUT_SECONDS`."""
    if Installation.objects.get().pending_import_paths:
        with locks.acquire_import_lock(LOCK_TIMEOUT_SECONDS):
            pass
        import_files([])  # an interrupted import must link its sessions before an address is assigned
    with open_import(lock_timeout_seconds=LOCK_TIMEOUT_SECONDS) as context:
        existing = Allocation.objects.filter(key=key).first()
        if existing and existing.parent_key != parent_key:
            raise AllocationError(409, "parent_conflict")
        parent = _find_session(parent_key) if parent_key else None
        if parent_key and not parent:
            raise AllocationError(404, "parent_not_found")
        session = _find_session(key, parent)
        is_new = not (session and session.address)
        if session and parent and not existing and not is_new and f"/{parent.pk}/" not in session.path[:-1]:
            raise AllocationError(409, "parent_conflict")
        if is_new and parent and parent.path.count("/") > MAX_DEPTH:
            raise AllocationError(409, "maximum_depth_exceeded")
        if is_new:
            session = _reserve_session(
                context, session.client_ref if session else _build_session_ref(key, parent), parent
            )
        assert session and session.address
        Allocation.objects.update_or_create(key=key, defaults={"parent_key": parent_key, "uid": session.uid})
        return Element(key, parent_key, session.address, is_new)


def _reserve_session(context: ImportContext, ref: SessionRef, parent: Session | None) -> Session:
    batch = RowBatch(context.namespace)
    uid = batch.register_session(ref)
    if DeletedSession.objects.filter(uid=uid, cutoff_at=None).exists():
        raise AllocationError(404, "element_not_found")
    parent_link = (
        ParentLink(parent.client_ref, "subagent" if ref.root_native_id else "spawned", EVIDENCE) if parent else None
    )
    batch.add_records(
        [MetadataUpdate(ref, Priority.ALLOCATION, SessionMetadata(parent=parent_link, parent_resolved=True))]
    )
    batch.uids_with_rows.add(uid)
    with transaction.atomic():
        context.write_batches([batch])
        Session.objects.filter(uid=uid).update(reserved=True, stale_from=0)
    context.refresh_derived_data()
    addresses.assign_addresses()
    revisions.increment_revision()
    if session := Session.objects.filter(uid=uid).first():
        return session
    raise AllocationError(404, "element_not_found")  # its project is excluded


def _find_session(key: str, parent: Session | None = None) -> Session | None:
    local_sessions = Session.objects.filter(namespace="")
    if allocation := Allocation.objects.filter(key=key).first():
        return local_sessions.filter(uid=allocation.uid).first()
    ref = _build_session_ref(key, parent)
    matching = local_sessions.filter(harness=ref.harness, native_id=ref.native_id)
    # Old agent ids are short, and unique only below their session.
    candidates = list((matching.filter(root_native_id=ref.root_native_id) if ref.root_native_id else matching)[:2])
    return candidates[0] if len(candidates) == 1 else None


def _build_session_ref(key: str, parent: Session | None) -> SessionRef:
    prefix, _, native_id = key.partition(":")
    source = SOURCES_BY_PLUGIN_PREFIX.get(prefix)
    if not source or not re.fullmatch(r"[\w.-]{1,150}", native_id):
        # A client that has no source can still request an address.
        return SessionRef("other", key if re.fullmatch(r"[!-~]{1,150}", key) else sha256(key.encode()).hexdigest())
    if parent and parent.harness == source.HARNESS and source.is_subagent_id(native_id):
        return SessionRef(source.HARNESS, native_id, parent.root_native_id or parent.native_id)
    return SessionRef(source.HARNESS, native_id)


def _get_plugin_key(session: Session | None) -> str:
    if session is None:
        return ""
    source = SOURCES.get(session.harness)
    prefix = (source and source.PLUGIN_PREFIX) or session.harness
    registered_key = Allocation.objects.filter(uid=session.uid).values_list("key", flat=True).first()
    return registered_key or f"{prefix}:{session.native_id}"

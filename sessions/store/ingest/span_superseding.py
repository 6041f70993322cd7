"""Replacing a session that was built from spans with its transcript. Call these under the import lock."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.functions import Length
from msgspec.structs import replace

from sessions.core import metadata
from sessions.core.records import SessionRef
from sessions.models import Session, StoredMetadata, TraceSpan
from sessions.models.sessions import OWNER
from sessions.sources.otlp import recording
from sessions.sources.otlp.spans import HARNESS, decode_span
from sessions.store.db import revisions, sql
from sessions.store.derive import staleness, superseding
from sessions.store.ingest import bodies, exclusions
from sessions.store.ingest.batch import RowBatch
from sessions.store.ingest.context import ImportContext

HAS_TRANSCRIPT = Q(created_at__gt=0) | (~Q(namespace="") & Q(placeholder=False))


class Claim(NamedTuple):
    """A session that spans name, and the owner key of the token that sent them."""

    session: SessionRef
    owner_key: str


class Transcript(NamedTuple):
    session_id: int | None  # None where only the top-level session is known, or it is deleted or excluded
    is_local: bool


def find_transcripts(context: ImportContext, claims: Collection[Claim]) -> dict[Claim, Transcript]:
    """Return the transcript that supersedes each claim: a local one, or a push by the same owner."""
    claims = [claim for claim in claims if claim.session.harness != HARNESS]
    native_ids = {name for session, _ in claims for name in (session.native_id, session.root_native_id) if name}
    stored: dict[SessionRef, dict[str | None, int]] = defaultdict(dict)  # by owner key; None for a local transcript
    for pk, harness, native_id, root_native_id, owner_key in sql.execute_in(
        "SELECT s.id, harness, native_id, root_native_id, n.owner_key FROM htmlgraph_session s"
        " LEFT JOIN htmlgraph_namespace n ON n.uuid = s.namespace WHERE native_id IN ({})"
        " AND CASE WHEN s.namespace = '' THEN created_at > 0 ELSE NOT placeholder END",
        native_ids,
    ):
        stored[SessionRef(harness, native_id, root_native_id)][owner_key] = pk
    blocked_roots = _select_blocked_roots(
        context, {recording.get_root_session(ref) for ref, _ in claims if ref.id_scope}
    )
    transcripts = {}
    for claim in claims:
        unqualified = replace(claim.session, id_scope="")
        # A qualified subagent cannot be attached to the transcript's tree, so it is superseded with its root.
        of_root = stored[recording.get_root_session(unqualified)] if claim.session.id_scope else {}
        owner_keys = [owner_key for owner_key in (None, claim.owner_key) if owner_key in stored[unqualified] | of_root]
        if owner_keys:
            transcripts[claim] = Transcript(stored[unqualified].get(owner_keys[0]), owner_keys[0] is None)
        elif recording.get_root_session(claim.session) in blocked_roots:
            transcripts[claim] = Transcript(None, is_local=False)
    return transcripts


def _select_blocked_roots(context: ImportContext, roots: set[SessionRef]) -> set[SessionRef]:
    """Return the qualified `roots` that are deleted or excluded, or whose local transcript is."""
    if not roots:
        return set()
    probe = RowBatch(context.namespace)
    uids = {root: {probe.register_session(root), probe.register_session(replace(root, id_scope=""))} for root in roots}
    probe.uids_with_rows.update(*uids.values())
    exclusions.drop_excluded_rows(probe, context.exclusion_rules)
    return {root for root in roots if not uids[root] <= probe.uids_with_rows}


def supersede_sessions(context: ImportContext) -> None:
    """Remove what spans recorded for each session whose transcript has since arrived."""
    provisional = TraceSpan.objects.filter(provisional=True)
    transcripts = Session.objects.filter(
        HAS_TRANSCRIPT, native_id__in=(OuterRef("native_id"), OuterRef("root_native_id"))
    )
    first_owner_key = provisional.filter(session_uid=OuterRef("uid")).order_by("pk").values("owner_key")[:1]
    candidates = Session.objects.filter(Exists(transcripts), uid__in=provisional.values("session_uid"))
    sessions = {
        Claim(session.client_ref, session.owner_key): session
        for session in candidates.annotate(owner_key=Subquery(first_owner_key))
        .select_related("claimed_parent")
        .order_by(Length("address"))
    }
    transcripts_by_claim = find_transcripts(context, sessions)
    if not transcripts_by_claim:
        return
    body_ids: set[int | None] = set()
    with transaction.atomic():
        revisions.reserve_revision()
        for claim, transcript in transcripts_by_claim.items():
            session = sessions[claim]
            body_ids |= _delete_provisional_rows(RowBatch(context.namespace), session)
            if session.created_at:
                Session.objects.filter(pk=session.pk).update(person=OWNER)
            else:
                _supersede_session(session, transcript)
    context.refresh_derived_data()
    bodies.delete_unused_bodies(body_ids)


def _delete_provisional_rows(batch: RowBatch, session: Session) -> set[int | None]:
    """Return the ids of the bodies that this may leave unused."""
    rows = TraceSpan.objects.filter(session_uid=session.uid, provisional=True)
    spans = list(map(decode_span, rows.values_list("data", flat=True)))
    keys = [batch.hash_key(session.harness, key) for span in spans for key in recording.get_event_keys(span)]
    keys.append(batch.hash_key(session.harness, recording.get_prompt_key(session.client_ref)))
    sql.execute_in('DELETE FROM htmlgraph_spawncall WHERE "key" IN ({})', keys)
    removed = sql.execute_in('DELETE FROM htmlgraph_event WHERE "key" IN ({}) RETURNING body_id, output_id', keys)
    # Only the owner's calls merge with the transcript's. Others are here if they continued a session of version 0.1.
    call_keys = [
        batch.hash_key(session.harness, recording.get_call_key(span))
        for span in spans
        if not span.supplements_transcript
    ]
    sql.execute_in('DELETE FROM htmlgraph_modelcall WHERE "key" IN ({})', call_keys)
    rows.update(provisional=False)
    staleness.invalidate_sessions([session.pk])
    return {body for row in removed for body in row}


def _supersede_session(session: Session, transcript: Transcript) -> None:
    """The transcript is another session, which has the calls. `duplicates` points `session` to it."""
    sql.execute("DELETE FROM htmlgraph_modelcall WHERE session_id = %s", session.pk)
    if not session.id_scope:
        return
    _detach_children(session)
    if transcript.session_id and transcript.is_local:
        _transfer_address(session, transcript.session_id)


def _detach_children(session: Session) -> None:
    """Otherwise `session` would remain as a placeholder, and make the transcript's native id ambiguous."""
    children = Session.objects.filter(claimed_parent=session)
    for row in StoredMetadata.objects.filter(uid__in=children.filter(root_native_id="").values("uid")):
        stored = metadata.decode_metadata(row.data)
        stored.pop("parent", None)
        row.data = metadata.encode_metadata(stored)
        row.save()
    children.update(stale_from=0)


def _transfer_address(source: Session, target_id: int) -> None:
    """Keep the run's address if the target has none yet and is at the same position in the tree."""
    same_position = Q(parent__address=source.claimed_parent.address) if source.claimed_parent else Q(parent=None)
    if source.address and Session.objects.filter(same_position, pk=target_id, address=None).exists():
        superseding.transfer_address(source, target_id)
        staleness.invalidate_metadata([target_id])

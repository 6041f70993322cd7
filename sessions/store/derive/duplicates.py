"""Listing and billing a run once, however many copies of it are stored and in whichever order they arrived.

A superseded copy keeps its session row, so that its address, id and share links still resolve and its sender does not
push it again. Its rows are flagged as inherited, not deleted, since it becomes the preferred copy if it grows longer.
"""

from collections import defaultdict

from sessions.core import metadata
from sessions.models import ModelCall, Session, StoredMetadata
from sessions.sources.priority import Priority
from sessions.store.db import sql
from sessions.store.derive import copies, placeholders, staleness, superseding
from sessions.store.derive.copies import Copy, Route
from sessions.store.derive.staleness import METADATA_ONLY, StaleSessions

# Keys are salted with the namespace, so the copies of a model call are matched by the columns after `inherited`.
SELECT_CALLS = (
    "SELECT id, position, inherited, at, input, output, cache_read, cache_write_5m, cache_write_1h"
    " FROM htmlgraph_modelcall WHERE session_id = %s"
)
TRANSLATE_CAUSE_KEYS = (
    'UPDATE htmlgraph_session SET cause_key = COALESCE((SELECT MIN(target."key") FROM htmlgraph_event source'
    " JOIN htmlgraph_event target ON target.session_id = %s AND target.position = source.position"
    ' WHERE source."key" = cause_key), cause_key) WHERE claimed_parent_id = %s AND cause_key IS NOT NULL'
)
type BilledCalls = defaultdict[tuple[int, ...], list[Copy]]  # the copies billed for each call

SUMMARY_FIELDS = ("feature", "summary")  # no transcript has these
ALL_POSITIONS, NO_POSITIONS = range(METADATA_ONLY), range(0)


def deduplicate_sessions(stale: StaleSessions, revision: int) -> None:
    """Call this after the sessions are linked, since forks are compared with their parents."""
    for group in copies.load_related_copies(stale):
        billed_calls: BilledCalls = defaultdict(list)
        # A placeholder's calls come from a fork's transcript, so they rank by their route.
        for copy in (copy for copy in group if copy.route == Route.TRANSCRIPT):
            _flag_calls(copy, NO_POSITIONS, billed_calls, revision, stale)
        listed: defaultdict[tuple[object, ...], list[Copy]] = defaultdict(list)
        for copy in _order_for_billing(group):
            preferred = next((other for other in listed[copy.run] if other.may_supersede(copy)), None)
            is_superseded = _flag_covered_rows(copy, preferred, billed_calls, revision, stale)
            if not is_superseded:
                listed[copy.run].append(copy)
            _save_preference(copy, preferred, is_superseded, stale)


def _order_for_billing(group: list[Copy]) -> list[Copy]:
    """Put the best copy of every run before the others, so that a weaker fork is not billed for its parent's calls."""
    seen: defaultdict[tuple[object, ...], list[Copy]] = defaultdict(list)
    best: list[Copy] = []
    weaker: list[Copy] = []
    # A superseded copy with no rows has nothing to compare, and stays superseded.
    for copy in (copy for copy in group if copy.last_position or not copy.is_superseded):
        (weaker if any(other.may_supersede(copy) for other in seen[copy.run]) else best).append(copy)
        seen[copy.run].append(copy)
    return best + weaker


def _flag_covered_rows(
    copy: Copy,
    preferred: Copy | None,
    billed_calls: BilledCalls,
    revision: int,
    stale: StaleSessions,
) -> bool:
    """Flag the rows of `copy` that a better copy has, and return whether `preferred` has all of them."""
    if copy.route == Route.TRANSCRIPT:  # only a placeholder has a better copy
        return bool(preferred) and not ModelCall.objects.filter(session_id=copy.id).exists()
    if copy.route == Route.SPANS:  # `span_superseding` deletes its rows
        return bool(preferred and preferred.has_events and preferred.route < Route.SPANS)
    if copy.route == Route.SUMMARY and not preferred and not copy.preferred_id:
        _flag_total(copy, billed_calls, revision, stale)
        return False
    covered = _get_covered_positions(copy, preferred)
    remaining_positions = _flag_calls(copy, covered, billed_calls, revision, stale)
    if not preferred and not copy.preferred_id:
        return False
    if preferred:
        # Routes differ in what they record around a run, so the rest is kept only if it has calls or later messages.
        has_earlier = any(position < covered.start for position in remaining_positions)
        has_later = any(position >= covered.stop for position in remaining_positions) or sql.execute(
            "SELECT 1 FROM htmlgraph_event WHERE session_id = %s AND position >= %s AND kind = 'Message' LIMIT 1",
            copy.id,
            covered.stop,
        )
        covered = range(covered.start if has_earlier else 0, covered.stop if has_later else ALL_POSITIONS.stop)
    if sql.execute(
        "UPDATE htmlgraph_event SET inherited = NOT inherited, revision = %s"
        " WHERE session_id = %s AND inherited <> (position >= %s AND position < %s) RETURNING id",
        *(revision, copy.id, covered.start, covered.stop),
    ):
        stale.mark_all(copy.id)
    return covered == ALL_POSITIONS


def _get_covered_positions(copy: Copy, preferred: Copy | None) -> range:
    if not preferred:
        return NO_POSITIONS
    if copy.route == Route.SUMMARY or (not copy.has_events and copy.last_position <= placeholders.RESULT_POSITION):
        return ALL_POSITIONS
    return range(preferred.first_position, preferred.last_position + 1)


def _flag_calls(
    copy: Copy,
    covered: range,
    billed_calls: BilledCalls,
    revision: int,
    stale: StaleSessions,
) -> list[int]:
    """Add the calls that `copy` is billed for to `billed_calls`, and return their positions."""
    positions, flags = [], []
    for pk, position, inherited, *columns in sql.execute(SELECT_CALLS, copy.id):
        holders = billed_calls[tuple(columns)]
        is_duplicate = position in covered or any(
            holder.namespace != copy.namespace and holder.may_supersede(copy) for holder in holders
        )
        if copy.route == Route.TRANSCRIPT:  # `ownership` sets its flags
            is_duplicate = inherited
        if is_duplicate != inherited:
            flags.append((is_duplicate, revision, pk))
            stale.mark_metadata(copy.id)
        if not is_duplicate:
            holders.append(copy)
            positions.append(position)
    sql.update_rows(ModelCall, ("inherited", "revision"), flags)
    return positions


def _flag_total(summary: Copy, billed_calls: BilledCalls, revision: int, stale: StaleSessions) -> None:
    """The run's placeholder may have model calls from a fork's transcript, which the total would repeat."""
    holders = {holder for holders in billed_calls.values() for holder in holders}
    has_calls = any(holder.run == summary.run and holder.may_supersede(summary) for holder in holders)
    _flag_calls(summary, ALL_POSITIONS if has_calls else NO_POSITIONS, billed_calls, revision, stale)


def _save_preference(copy: Copy, preferred: Copy | None, is_superseded: bool, stale: StaleSessions) -> None:
    preferred_id = preferred.id if preferred else None
    if preferred is None and not copy.preferred_id:
        return
    if (preferred_id, is_superseded) != (copy.preferred_id, copy.is_superseded):
        superseding.set_preferred_copy(copy.id, preferred_id, is_superseded, stale)
    if preferred is None:
        sql.execute(TRANSLATE_CAUSE_KEYS, copy.id, copy.id)
    elif is_superseded and preferred.owner_key == copy.owner_key:
        sql.execute(TRANSLATE_CAUSE_KEYS, preferred.id, copy.id)
        if copy.route == Route.SUMMARY and not preferred.namespace:
            _copy_summary_fields(copy.id, preferred.id)


def _copy_summary_fields(summary_id: int, preferred_id: int) -> None:
    uids = dict(Session.objects.filter(pk__in=(summary_id, preferred_id)).values_list("pk", "uid"))
    stored = dict(StoredMetadata.objects.filter(uid__in=uids.values()).values_list("uid", "data"))
    source, target = (metadata.decode_metadata(stored.get(uids[pk])) for pk in (summary_id, preferred_id))
    updates = {
        name: metadata.PrioritizedValue(Priority.FEATURE_PAGE, source[name].value, 0)
        for name in SUMMARY_FIELDS
        if name in source
    }
    if metadata.merge_metadata(target, updates):
        StoredMetadata.objects.update_or_create(
            uid=uids[preferred_id], defaults={"data": metadata.encode_metadata(target)}
        )
        staleness.invalidate_metadata([preferred_id])  # for the next batch, since this one has loaded its metadata

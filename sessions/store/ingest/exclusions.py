"""Keeping deleted sessions and excluded projects out of the database, however often their files are read."""

import msgspec

from htmlgraph._shared.paths import canonicalize_path, resolve_symlinks
from sessions.core import metadata
from sessions.core.exclusion_rules import ExclusionRules
from sessions.core.ids import compute_session_uid
from sessions.core.metadata import CHECKOUT_FIELDS
from sessions.core.records import ParentLink, SessionRef
from sessions.models import DeletedFile, DeletedSession, Installation
from sessions.store.db import sql
from sessions.store.derive import checkouts, loader
from sessions.store.ingest import deleted_files
from sessions.store.ingest.batch import BODY, EVENT_COLUMNS, OUTPUT, RowBatch

TEXT_FIELDS = ("title", "generated_title", "prompt_title", "task", "summary", "feature")
AT, PARSE_GENERATION = map(EVENT_COLUMNS.index, ("at", "parse_generation"))


def drop_excluded_rows(batch: RowBatch, rules: ExclusionRules) -> None:
    if not rules and not DeletedSession.objects.exists():
        return
    metadata_by_uid, hosts = _load_metadata_and_hosts(batch)
    tombstones = sql.execute_in(
        "SELECT uid, cutoff_at FROM htmlgraph_deletedsession WHERE uid IN ({})", metadata_by_uid
    )
    deleted = {uid for uid, cutoff_at in tombstones if cutoff_at is None}
    excluded = _find_excluded(metadata_by_uid, rules) if rules else set()
    for rejected in (deleted, excluded):
        while subagent_uids := {uid for uid, host in hosts.items() if host in rejected} - rejected:
            rejected |= subagent_uids
    sql.insert_rows(DeletedSession, ("uid",), [(uid,) for uid in deleted], "DO NOTHING")
    batch.notes = [
        (uid, note)
        for uid, note in batch.notes
        if not rules.matches([note.project], [note.repository, resolve_symlinks(note.repository)])
    ]
    uids = set(batch.uids.values())
    batch.rejected_uids = (deleted | excluded) & uids
    keys = [key for _, key in (*batch.events, *batch.calls)] + [key for key, _ in batch.generated_titles]
    keys += [row.key for row in batch.tool_results]
    deleted_keys = {
        key for (key,) in sql.execute_in('SELECT "key" FROM htmlgraph_deletedkey WHERE "key" IN ({})', keys)
    }
    cutoffs = {uid: at for uid, at in tombstones if at is not None and uid in uids - batch.rejected_uids}
    if not (batch.rejected_uids or deleted_keys or cutoffs):
        return
    deleted_keys |= _drop_before_cutoffs(batch, cutoffs, deleted_keys)
    _drop_rows(batch, batch.rejected_uids, deleted_keys)
    inactive = _drop_inactive_sessions(batch, set(cutoffs))
    _drop_metadata(batch, batch.rejected_uids, excluded - deleted)
    _drop_unused_bodies(batch)
    _tombstone_files(batch, deleted, inactive)


def _load_metadata_and_hosts(batch: RowBatch) -> tuple[dict[str, metadata.PrioritizedMetadata], dict[str, str]]:
    """Return the metadata of the batch's sessions and of their hosts, and each subagent's host, by uid."""
    metadata_by_uid: dict[str, metadata.PrioritizedMetadata] = {}
    hosts: dict[str, str] = {}
    pending = {uid: ref for ref, uid in batch.uids.items()}
    while pending:
        stored = dict(sql.execute_in("SELECT uid, data FROM htmlgraph_storedmetadata WHERE uid IN ({})", pending))
        host_refs: dict[str, SessionRef] = {}
        for uid, ref in pending.items():
            metadata_by_uid[uid] = metadata.decode_metadata(stored.get(uid))
            metadata.merge_metadata(metadata_by_uid[uid], batch.metadata.get(uid, {}))
            parent = (
                msgspec.convert(metadata_by_uid[uid]["parent"].value, ParentLink)
                if "parent" in metadata_by_uid[uid]
                else None
            )
            host = parent.session if parent and parent.relation == "subagent" else None
            if host := SessionRef(ref.harness, ref.root_native_id) if ref.root_native_id else host:
                hosts[uid] = compute_session_uid(batch.namespace, host)
                host_refs[hosts[uid]] = host
        pending = {uid: ref for uid, ref in host_refs.items() if uid not in metadata_by_uid}
    return metadata_by_uid, hosts


def _find_excluded(metadata_by_uid: dict[str, metadata.PrioritizedMetadata], rules: ExclusionRules) -> set[str]:
    """Also record the identities of the excluded repositories, whose sessions leave no checkout to find them by."""
    recorded = {
        uid: checkouts.extract_checkout(metadata.strip_priorities(item)) for uid, item in metadata_by_uid.items()
    }
    identities = {
        checkout.remote or canonicalize_path(checkout.repository)
        for checkout in set(recorded.values())
        if rules.matches([checkout.name], [checkout.repository, resolve_symlinks(checkout.repository)])
    }
    if new_identities := identities - rules.identities - {""}:
        rules.identities |= new_identities
        stored = Installation.objects.values_list("excluded_repositories", flat=True).get()
        Installation.objects.update(excluded_repositories=sorted({*stored, *new_identities}))
    return {
        uid
        for uid, checkout in recorded.items()
        if rules.matches([checkout.name, checkout.remote], checkout.list_directories())
    }


def _drop_before_cutoffs(batch: RowBatch, cutoffs: dict[str, int], deleted_keys: set[int]) -> set[int]:
    """Drop the rows from before each session's cutoff. Return the keys of those that no other session has."""

    def is_before_cutoff(uid: str, at: int) -> bool:
        return 0 < at < cutoffs.get(uid, 0)  # a deleted row at the cutoff itself is known by its key

    old_events = {(uid, key) for (uid, key), row in batch.events.items() if is_before_cutoff(uid, row[AT])}
    # A title among deleted lines is deleted text too.
    for uid in {uid for uid, key in batch.events if key in deleted_keys or (uid, key) in old_events} & cutoffs.keys():
        batch.metadata[uid] = {
            name: field for name, field in batch.metadata.get(uid, {}).items() if name not in TEXT_FIELDS
        }
    batch.events = {name: row for name, row in batch.events.items() if name not in old_events}
    batch.calls = {(uid, key): call for (uid, key), call in batch.calls.items() if not is_before_cutoff(uid, call.at)}
    batch.spawn_calls = [row for row in batch.spawn_calls if not is_before_cutoff(row.uid, row.at)]
    batch.context_values = [
        row for row in batch.context_values if not is_before_cutoff(row.uid, row.position // 1000 - 1)
    ]
    batch.notes = [(uid, note) for uid, note in batch.notes if not is_before_cutoff(uid, note.at - 1)]
    return {key for _, key in old_events} - {key for _, key in (*batch.events, *batch.calls)}


def _drop_inactive_sessions(batch: RowBatch, uids: set[str]) -> set[str]:
    """Of `uids`, drop and return those that have had no activity since they were deleted."""
    active = {uid for uid, _ in (*batch.events, *batch.calls)} | {row.uid for row in batch.context_values}
    inactive = uids - active - loader.get_ids_by_uid(uids).keys()
    _drop_rows(batch, inactive, set())
    # The start of a file has the checkout, and its unread part may have new activity.
    if not any(report.has_more for report in batch.files):
        _drop_metadata(batch, inactive, set())
        sql.execute_in("DELETE FROM htmlgraph_storedmetadata WHERE uid IN ({})", inactive)
    return inactive


def _drop_rows(batch: RowBatch, uids: set[str], keys: set[int]) -> None:
    dropped_keys = keys | {key for uid, key in batch.events if uid in uids}
    batch.events = {(uid, key): row for (uid, key), row in batch.events.items() if uid not in uids and key not in keys}
    batch.calls = {(uid, key): call for (uid, key), call in batch.calls.items() if uid not in uids and key not in keys}
    batch.tool_results = [row for row in batch.tool_results if row.uid not in uids and row.key not in keys]
    batch.spawn_calls = [row for row in batch.spawn_calls if row.uid not in uids and row.key not in keys]
    batch.generated_titles = [(key, title) for key, title in batch.generated_titles if key not in dropped_keys]
    batch.context_values = [row for row in batch.context_values if row.uid not in uids]
    batch.notes = [(uid, note) for uid, note in batch.notes if uid not in uids]
    batch.uids_with_rows -= uids


def _drop_metadata(batch: RowBatch, uids: set[str], excluded: set[str]) -> None:
    # An excluded session's checkout is retained, since its later lines do not repeat it.
    dropped = {uid: batch.metadata.pop(uid, {}) for uid in uids}
    batch.metadata |= {
        uid: {name: dropped[uid][name] for name in (*CHECKOUT_FIELDS, "parent") if name in dropped[uid]}
        for uid in excluded & uids
    }


def _drop_unused_bodies(batch: RowBatch) -> None:
    used = {row[column] for row in batch.events.values() for column in (BODY, OUTPUT)}
    used |= {row.output_digest for row in batch.tool_results}
    batch.bodies = {digest: body for digest, body in batch.bodies.items() if digest in used}


def _tombstone_files(batch: RowBatch, deleted: set[str], inactive: set[str]) -> None:
    """Write tombstones, instead of cursors, for the files whose rows were all dropped."""
    used_generations = {row[PARSE_GENERATION] for row in batch.events.values()} | {
        call.parse_generation for call in batch.calls.values()
    }
    used_generations |= {field.parse_generation for fields in batch.metadata.values() for field in fields.values()}
    deleted_ids = {ref.native_id for ref, uid in batch.uids.items() if uid in deleted}
    inactive_ids = {ref.native_id for ref, uid in batch.uids.items() if uid in inactive}
    tombstones = deleted_files.load_tombstones(report.job.file.path for report in batch.files)
    retained_reports = []
    for report in batch.files:
        file = report.job.file
        is_permanent = deleted_files.is_named_after(file.path, deleted_ids)
        is_inactive = not report.has_more and (
            file.path in tombstones or deleted_files.is_named_after(file.path, inactive_ids)
        )
        if (is_permanent or is_inactive) and not report.failed and report.job.parse_generation not in used_generations:
            deleted_files.save_tombstone(file.path, file.signature, is_permanent=is_permanent)
        else:
            retained_reports.append(report)
            if file.path in tombstones:
                DeletedFile.objects.filter(pk=tombstones[file.path].pk).delete()
    batch.files = retained_reports

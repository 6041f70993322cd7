"""Building one session from its page, its event log and its database rows."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from sessions.core.records import (
    MetadataUpdate,
    ModelCall,
    ParentLink,
    Record,
    SessionMetadata,
    SessionRef,
    format_session_ref,
)
from sessions.sources.clients.legacy import activities, clock, event_log
from sessions.sources.clients.legacy.activities import Activity
from sessions.sources.clients.legacy.directory import LegacyDirectory
from sessions.sources.clients.legacy.events import END_ID_PREFIX, ActivityConverter
from sessions.sources.clients.legacy.pages import Page
from sessions.sources.clients.legacy.schema import LogEntry, Row
from sessions.sources.fields import parse_timestamp
from sessions.sources.priority import Priority

FINAL_STATUSES = frozenset({"ended", "completed", "stale", "failed"})
MAX_TOTAL = 10**9
DEFAULT_TITLE = re.compile(r"Session \d{4}-[\d :-]+")  # it says less than the first prompt


def read_session(
    directory: LegacyDirectory, session_id: str, page: Page | None = None, log_file: Path | None = None
) -> list[Record]:
    page = page or directory.load_page(session_id)
    log_file = log_file or directory.find_file("events", f"{session_id}.jsonl")
    log_entries, _ = event_log.read_event_log(log_file) if log_file else ([], [])
    entries = [entry for entry in log_entries if entry.session_id in (None, session_id)]
    row, event_rows = directory.database.select_session(session_id)
    utc_offset = _infer_session_offset(directory, page, entries, row)
    history = _add_start_and_end(
        activities.merge_activities(page, entries, event_rows, utc_offset), page, row, utc_offset
    )

    session = directory.build_ref(session_id)
    agent = (
        page.get_data_attribute("agent")
        or row.get("agent_assigned")
        or next((entry.agent for entry in entries if entry.agent), "")
    )
    own_ids = {activity.id for activity in history} | {event_row.get("event_id") for event_row in event_rows}
    causes = [
        *(activity.cause for activity in history),
        page.get_data_attribute("parent-activity"),
        row.get("parent_event_id", ""),
    ]
    own_ids |= {duplicate_id for activity in history for duplicate_id in activity.duplicate_ids}
    cause = next((event_id for event_id in causes if event_id and event_id not in own_ids), "")
    metadata = SessionMetadata(
        agent=agent, feature=_select_feature(directory, page, history, row), summary=_get_handoff_notes(page, row)
    )
    metadata.generated_title = "" if DEFAULT_TITLE.fullmatch(page.title) else page.title
    if branch := page.get_data_attribute("transcript-branch"):
        metadata.branches = {branch: history[-1].at}
    metadata.parent = _find_parent(directory, session_id, agent, page, entries, row, cause)
    if metadata.parent and metadata.parent.relation == "subagent":
        metadata.scope, metadata.call_id = format_session_ref(metadata.parent.session), cause
    events = ActivityConverter(directory, session, agent).convert_activities(history)
    return [
        *events,
        MetadataUpdate(session, Priority.SESSION_PAGE, metadata),
        *_build_total_usage(session, page, entries, history[0].at),
    ]


def _infer_session_offset(directory: LegacyDirectory, page: Page, entries: list[LogEntry], row: Row) -> int | None:
    utc_offset = clock.compute_utc_offset(page.get_data_attribute("started-at"), row.get("created_at", ""))
    if utc_offset is None or "T" in row.get("created_at", ""):  # with a T, the row's time is local too
        utc_offset = clock.infer_utc_offset(page)
    started = page.get_data_attribute("started-at") or next(
        (entry.timestamp for entry in entries if entry.timestamp), ""
    )
    return directory.find_nearest_offset(started) if utc_offset is None and clock.is_local(started) else utc_offset


def _add_start_and_end(history: list[Activity], page: Page, row: Row, utc_offset: int | None) -> list[Activity]:
    if not history or history[0].tool != "SessionStart":
        recorded_at = clock.parse_local_timestamp(page.get_data_attribute("started-at"), utc_offset) or parse_timestamp(
            row.get("created_at")
        )
        started_at = min(filter(None, [recorded_at, *(activity.at for activity in history[:1])]), default=0)
        history = [Activity("start", started_at, "SessionStart", ""), *history]
    failed = row.get("status") == "failed"
    if failed or (
        (page.get_data_attribute("status") or row.get("status")) in FINAL_STATUSES and history[-1].tool != "SessionEnd"
    ):
        recorded_at = clock.parse_local_timestamp(page.get_data_attribute("ended-at"), utc_offset) or parse_timestamp(
            row.get("completed_at")
        )
        ended_at = max(recorded_at, history[-1].at)
        history = [*history, Activity(f"{END_ID_PREFIX} {ended_at}", ended_at, "SessionEnd", "", failed)]
    return history


def _find_parent(
    directory: LegacyDirectory, session_id: str, agent: str, page: Page, entries: list[LogEntry], row: Row, cause: str
) -> ParentLink | None:
    def select_other_id(*candidates: str | None) -> str:
        return next((candidate for candidate in candidates if candidate and candidate != session_id), "")

    logged_ids = (entry.parent_session_id for entry in entries)
    if parent_id := select_other_id(
        page.get_data_attribute("parent-session"), *logged_ids, row.get("parent_session_id")
    ):
        return ParentLink(directory.build_ref(parent_id), "subagent", "it names that session as its parent")
    if parent_id := select_other_id(
        _parse_parent_id(directory, session_id, agent, page.get_data_attribute("is-subagent") == "true")
    ):
        return ParentLink(
            directory.build_ref(parent_id), "subagent", "its id is that session's, followed by an agent type"
        )
    if parent_id := cause and select_other_id(
        directory.index.delegating_sessions.get(cause), directory.database.find_delegating_session(cause)
    ):
        return ParentLink(directory.build_ref(parent_id), "subagent", "it names the call that started it")
    logged_ids = (entry.continued_from for entry in entries)
    if parent_id := select_other_id(*page.get_links("continued-from"), *logged_ids, row.get("continued_from")):
        return ParentLink(directory.build_ref(parent_id), "continuation", "it was recorded as continuing that session")
    return None


def _parse_parent_id(directory: LegacyDirectory, session_id: str, agent: str, is_subagent: bool) -> str:
    if agent.endswith("-spawner") and session_id.endswith(suffix := f"-{agent.removesuffix('-spawner')}"):
        return session_id.removesuffix(suffix)
    prefixes = (session_id.rsplit("-", split_count)[0] for split_count in range(1, 6) if is_subagent)
    return next((prefix for prefix in prefixes if directory.find_file("sessions", f"{prefix}.html")), "")


def _select_feature(directory: LegacyDirectory, page: Page, history: list[Activity], row: Row) -> str:
    """Return the feature that the most activities name, excluding spikes."""
    item_ids = [
        *(activity.feature for activity in history),
        *page.get_links("worked-on"),
        row.get("active_feature_id", ""),
    ]
    ranked = (item for item, _ in Counter(filter(None, item_ids)).most_common())
    return next((item for item in ranked if not item.startswith("spk-") and not _is_spike(directory, item)), "")


def _is_spike(directory: LegacyDirectory, item: str) -> bool:
    return directory.find_file("spikes", f"{item}.html") is not None


def _get_handoff_notes(page: Page, row: Row) -> str:
    in_row = "\n\n".join(filter(None, map(row.get, ("handoff_notes", "recommended_next"))))
    return page.extract_plain_text(page.get_section("handoff")) or in_row


def _build_total_usage(session: SessionRef, page: Page, entries: list[LogEntry], at: int) -> list[Record]:
    """The tool stored totals, not requests, so one model call represents them all."""
    by_event = {entry.event_id: entry.cost_usd or 0 for entry in entries}
    cost = round(
        (_parse_total(page.get_data_attribute("total-cost")) or min(sum(by_event.values()), MAX_TOTAL)) * 10**9
    )
    output = round(_parse_total(page.get_data_attribute("total-output")))
    key = f"{format_session_ref(session)} total"
    # A zero cost is unknown, so the call is not final.
    return [
        ModelCall(
            session,
            key,
            position=at * 1000,
            at=at,
            model="",
            tier="",
            input=0,
            output=output,
            cache_read=0,
            cache_write_5m=0,
            cache_write_1h=0,
            final=bool(cost),
            recorded_cost=cost,
        )
    ]


def _parse_total(text: str) -> float:
    with suppress(ValueError):
        return float(text) if 0 < float(text) < MAX_TOTAL else 0
    return 0

"""Merging a session's activities from its page, its event log and its database rows."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from sessions.sources.clients.legacy import clock
from sessions.sources.clients.legacy.database import decode_json_column
from sessions.sources.clients.legacy.pages import Page, find_elements
from sessions.sources.clients.legacy.schema import LogEntry, Row
from sessions.sources.clients.legacy.tools import DELEGATING_TOOLS
from sessions.sources.fields import get_first_string, hash_prompt, parse_timestamp

MATCH_TOLERANCE_MS = 3000  # rows have whole seconds, and are written after the files
DUPLICATE_WINDOW_MS = 500
MAX_DURATION_SECONDS = 10**6
IGNORED_PAYLOAD_KEYS = frozenset({"attribution_reason", "session_id"})
ROW_TOOLS = {"start": "SessionStart", "end": "SessionEnd", "error": "Error"}
HIDDEN_EVENT_TYPES = frozenset({"task_completed", "teammate_idle", "check_point"})


class Activity(Struct):
    id: str
    at: int
    tool: str
    summary: str
    failed: bool = False
    feature: str = ""
    cause: str = ""  # the id of the event that led to it
    arguments: dict[str, Any] = {}
    paths: list[str] = []
    output: str = ""
    duration: int = 0
    delegation: Row | None = None
    duplicate_ids: list[str] = []  # the ids under which it was logged again


def merge_activities(page: Page, entries: list[LogEntry], rows: list[Row], utc_offset: int | None) -> list[Activity]:
    by_id = {activity.id: activity for activity in _parse_page_activities(page, utc_offset)}
    for entry in entries:
        activity = _convert_entry(entry, utc_offset)
        activity.cause = by_id[activity.id].cause if activity.id in by_id else ""
        by_id[activity.id] = activity
    row_activities = [_convert_row(row) for row in rows if row.get("event_type") not in HIDDEN_EVENT_TYPES]
    delegations = [activity for activity in row_activities if activity.delegation]
    activities = _join_rows(
        _remove_duplicates(by_id.values()), [activity for activity in row_activities if not activity.delegation]
    )
    return sorted(delegations + _remove_delegation_returns(activities, delegations), key=lambda activity: activity.at)


def _remove_duplicates(activities: Iterable[Activity]) -> list[Activity]:
    """A hook that was registered twice logged every event twice. Delegations stay, since a child may name one."""
    remaining: list[Activity] = []
    last_by_signature: dict[str, Activity] = {}
    for activity in sorted(activities, key=lambda activity: activity.at):
        signature = repr((activity.tool, activity.summary, activity.paths, activity.arguments, activity.failed))
        if (
            signature in last_by_signature
            and activity.at
            and activity.at - last_by_signature[signature].at < DUPLICATE_WINDOW_MS
            and activity.tool not in DELEGATING_TOOLS
        ):
            last_by_signature[signature].duplicate_ids.append(activity.id)
        else:
            remaining.append(activity)
            last_by_signature[signature] = activity
    return remaining


def _parse_page_activities(page: Page, utc_offset: int | None) -> list[Activity]:
    activities = []
    for attributes, content in page.activities:
        timestamp, tool, summary = (
            attributes.get("data-ts", ""),
            attributes.get("data-tool", ""),
            page.unescape_text(content),
        )
        key = attributes.get("data-event-id") or _build_synthetic_id(timestamp, tool)
        failed = attributes.get("data-success") == "false"
        feature, cause = attributes.get("data-feature", ""), attributes.get("data-parent", "")
        activities.append(
            Activity(key, clock.parse_local_timestamp(timestamp, utc_offset), tool, summary, failed, feature, cause)
        )
    for attributes, content in find_elements(page.get_section("error-log"), "details", "data-ts="):
        timestamp, text = attributes.get("data-ts", ""), page.extract_plain_text(content)
        activities.append(
            Activity(
                _build_synthetic_id(timestamp, text), clock.parse_local_timestamp(timestamp, utc_offset), "Error", text
            )
        )
    return activities


def _build_synthetic_id(timestamp: str, label: str) -> str:
    return hash_prompt(f"{timestamp} {label}")


def _convert_entry(entry: LogEntry, utc_offset: int | None) -> Activity:
    timestamp, tool = entry.timestamp or "", entry.tool or "GitCommit"
    payload = entry.payload if isinstance(entry.payload, dict) else {}
    return Activity(
        entry.event_id or entry.commit_hash or _build_synthetic_id(timestamp, tool),
        clock.parse_local_timestamp(timestamp, utc_offset),
        tool,
        entry.summary or entry.commit_hash or "",
        failed=entry.success is False,
        feature=entry.feature_id or "",
        arguments={
            name: value for name, value in payload.items() if value is not None and name not in IGNORED_PAYLOAD_KEYS
        },
        paths=entry.file_paths or [],
        output=entry.task_findings or "",
        duration=round((entry.execution_duration_seconds or 0) * 1000),
    )


def _convert_row(row: Row) -> Activity:
    kind, context = row.get("event_type", ""), decode_json_column(row, "context")
    paths = context.get("file_paths")
    activity = Activity(
        row.get("event_id", ""),
        parse_timestamp(row.get("timestamp")),
        row.get("tool_name") or ROW_TOOLS.get(kind, kind),
        row.get("input_summary", ""),
        failed=bool(context.get("is_error")) or kind == "error" or row.get("status") == "failed",
        feature=row.get("feature_id", ""),
        cause=row.get("parent_event_id", ""),
        arguments=decode_json_column(row, "tool_input"),
        paths=[path for path in paths if isinstance(path, str)] if isinstance(paths, list) else [],
        output=row.get("output_summary", ""),
        delegation=row if kind == "task_delegation" else None,
    )
    with suppress(ValueError):
        seconds = float(row.get("execution_duration_seconds", 0))
        activity.duration = round(seconds * 1000) if 0 < seconds < MAX_DURATION_SECONDS else 0
    return activity


def _join_rows(file_activities: list[Activity], row_activities: list[Activity]) -> list[Activity]:
    """A row has a different id from its duplicate in the files, so match them by tool and timestamp."""
    unmatched_by_tool: dict[str, list[Activity]] = defaultdict(list)
    for activity in sorted(file_activities, key=lambda activity: activity.at, reverse=True):
        unmatched_by_tool[activity.tool].append(activity)
    unmatched_rows = []
    for row in sorted(row_activities, key=lambda activity: activity.at):
        candidates = unmatched_by_tool[row.tool]
        while candidates and candidates[-1].at < row.at - MATCH_TOLERANCE_MS:
            candidates.pop()
        nearby = [candidate for candidate in reversed(candidates[-20:]) if candidate.at <= row.at + MATCH_TOLERANCE_MS]
        if not nearby:
            unmatched_rows.append(row)
            continue
        duplicate = next((candidate for candidate in nearby if row.summary in candidate.summary), nearby[0])
        del candidates[next(index for index in range(-1, -21, -1) if candidates[index] is duplicate)]
        duplicate.arguments, duplicate.output = duplicate.arguments | row.arguments, row.output or duplicate.output
        duplicate.cause, duplicate.duration = row.cause or duplicate.cause, row.duration or duplicate.duration
        duplicate.paths, duplicate.failed = duplicate.paths or row.paths, duplicate.failed or row.failed
    return file_activities + unmatched_rows


def _remove_delegation_returns(activities: list[Activity], delegations: list[Activity]) -> list[Activity]:
    """A delegation has a row from when it starts, and is logged once more when it returns."""
    pending_delegations = {delegation.id: delegation for delegation in delegations}
    remaining = []
    for activity in activities:
        candidates = pending_delegations.values() if activity.tool in DELEGATING_TOOLS else ()
        if returned := next(
            (delegation for delegation in candidates if _is_delegation_return(activity, delegation)), None
        ):
            del pending_delegations[returned.id]
        else:
            remaining.append(activity)
    return remaining


def _is_delegation_return(activity: Activity, delegation: Activity) -> bool:
    label = get_first_string(delegation.arguments, "description", "prompt")[:40]  # summaries are truncated
    return bool(label) and label in activity.summary and activity.at >= delegation.at - MATCH_TOLERANCE_MS

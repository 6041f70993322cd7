"""What redaction masks in a set of sessions. The report contains the secrets, so it is for the owner only."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, NamedTuple

from django.db.models import QuerySet

from sessions.core.text import flatten_content
from sessions.models import ContextValue, Event, Note, Session, SessionDetail
from sessions.queries.scope.base import Scope
from sessions.queries.scope.redactors import load_redactor
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.events import LogEntry, iter_full_entries
from sessions.queries.sessions.rows import load_rows
lazy from sessions.core.redaction import Finding, Redactor

BATCH_SIZE = 100


class Location(NamedTuple):
    session_ref: str
    part: str  # such as "title" or "Bash output"
    event_id: str = ""


@dataclass
class MaskedValue:
    finding: Finding  # its first occurrence
    locations: Counter[Location] = field(default_factory=Counter)


@dataclass
class RedactionReport:
    event_count: int
    start: int  # the index of the first event that was scanned...
    end: int  # ...and of the one after the last
    values: dict[tuple[str, str], MaskedValue] = field(default_factory=dict)  # by kind and value

    @property
    def occurrence_count(self) -> int:
        return sum(masked.locations.total() for masked in self.values.values())

    def add_findings(self, findings: list[Finding], location: Location) -> None:
        for finding in findings:
            self.values.setdefault((finding.kind, finding.value), MaskedValue(finding)).locations[location] += 1


def build_redaction_report(
    sessions: QuerySet[Session], events: QuerySet[Event], *, start: int = 0, max_characters: float = float("inf")
) -> RedactionReport:
    """Scan `events` from the index `start`, and stop after the batch that reaches `max_characters`."""
    redactor, unredacted = load_redactor(), Scope()
    rows = {row.id: row for row in load_rows(unredacted, sessions.order_by("pk"))}
    events = events.order_by("session_id", "position", "key")
    event_ids = list(events.values_list("pk", flat=True))
    start = min(start, len(event_ids))
    report = RedactionReport(len(event_ids), start, start)
    if not start:
        for findings, location in _scan_sessions(redactor, sessions, rows):
            report.add_findings(findings, location)
    character_count = 0
    for batch in batched(event_ids[start:], BATCH_SIZE, strict=False):
        batch_events = Event.objects.filter(pk__in=batch).order_by(*events.query.order_by)
        for entry in iter_full_entries(unredacted, batch_events):
            character_count += len(flatten_content(entry.content)) + len(entry.output) + len(entry.preview)
            if row := rows.get(entry.session_id):
                for findings, part in _scan_event(redactor, entry):
                    report.add_findings(findings, Location(row.ref, part, entry.id))
        report.end += len(batch)
        if character_count >= max_characters:
            break
    return report


def _scan_event(redactor: Redactor, entry: LogEntry) -> Iterator[tuple[list[Finding], str]]:
    label = redactor.redact_line(entry.name) if entry.is_call else entry.role or entry.kind.lower()
    # The preview repeats the content, so it is listed only where it alone has a finding.
    findings = redactor.list_findings(entry.content) or redactor.list_findings(entry.preview, is_preview=True)
    yield findings, f"{label} input" if entry.is_call else label
    yield redactor.list_findings(entry.output), f"{label} output"
    yield redactor.list_findings(entry.path, is_preview=True), f"{label} path"


def _scan_sessions(
    redactor: Redactor, sessions: QuerySet[Session], rows: dict[int, SessionRow]
) -> Iterator[tuple[list[Finding], Location]]:
    for row in rows.values():
        for part in ("title", "project", "branch", "feature", "agent"):
            if redactor.redact_line(line := getattr(row, part)) != line:  # cached, and most of these repeat
                yield redactor.list_findings(line, is_preview=True), Location(row.ref, part)
    ids_by_uid = {row.uid: row.id for row in rows.values()}
    summaries = SessionDetail.objects.filter(session__in=sessions).exclude(summary="").values_list("pk", "summary")
    context_values = ContextValue.objects.filter(session__in=sessions).values_list("session_id", "name", "value")
    notes = Note.objects.filter(session_uid__in=sessions.values("uid")).values_list("session_uid", "title", "text")
    contents: list[tuple[int, str, Any]] = [
        *((pk, "summary", summary) for pk, summary in summaries),
        *((pk, "context", {name: json.loads(value)}) for pk, name, value in context_values),
        *((ids_by_uid.get(uid, 0), "note", f"{title}\n{body}") for uid, title, body in notes),
    ]
    for pk, part, content in contents:
        if pk in rows:
            yield redactor.list_findings(content), Location(rows[pk].ref, part)

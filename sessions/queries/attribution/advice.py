"""Avoidable costs across sessions, with their evidence and what to change."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet, Sum
from msgspec import Struct, field

from sessions.core.attribution.summary import (
    LARGE_CONTEXT_TOKENS,
    LARGE_STARTUP_TOKENS,
    MIN_RETRY_COUNT,
    OVERSIZED_TOKENS,
    FindingKind,
)
from sessions.core.cost import Cost
from sessions.core.field_types import Identifier, Label, Redacted
from sessions.models import CostFinding, Session
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.events import LogEntry, load_entries
from sessions.queries.sessions.rows import load_rows_by_id

MAX_EVIDENCE = 5
MAX_FINDINGS = 20


class Advice(NamedTuple):
    title: str
    text: str


# By kind, or for cache misses by reason.
ADVICE = frozendict(
    large_context=Advice(
        f"Context above {LARGE_CONTEXT_TOKENS:,} tokens",
        "Every call reads the whole context again. Compact, or start a new session, when a task is done."
        " The price is that of the tokens above the threshold.",
    ),
    oversized_output=Advice(
        f"Tool results of {OVERSIZED_TOKENS:,} tokens or more",
        "A result stays in the context until a compaction. Filter the output, read a range of lines, or delegate the"
        " search to a subagent.",
    ),
    repeated_reads=Advice(
        "The same result, read again",
        "An identical result was already in the context. Check for instructions that reload a file or a skill at every"
        " step.",
    ),
    startup_context=Advice(
        f"Start-up context above {LARGE_STARTUP_TOKENS:,} tokens",
        "Every call sends the instruction files, the tool definitions and the first prompt. Shorten them, and disable"
        " unused MCP servers and skills. The price is that of the tokens above the threshold.",
    ),
    retry_loop=Advice(
        "Retry loops",
        f"One call failed {MIN_RETRY_COUNT} or more times in a turn with the same output. Fix the cause, or give the"
        " working command in the instructions.",
    ),
    expired=Advice(
        "Cache misses after a pause",
        "The cache expired during a break or a long wait, so the context was sent at the full price. Compact before a"
        " break, or continue in a new session from a handoff.",
    ),
    model_changed=Advice(
        "Cache misses after a change of model",
        "Each model has its own cache. Change the model at the start of a session, or after a compaction.",
    ),
    system_changed=Advice(
        "Cache misses after the system prompt changed",
        "Resuming a session, or changing its settings, can rebuild the system prompt. Compact a long session first.",
    ),
    tools_changed=Advice(
        "Cache misses after the tools changed",
        "Connect MCP servers and plugins before the session starts, and keep them connected.",
    ),
    messages_changed=Advice(
        "Cache misses after earlier messages changed",
        "The client rewrote part of the history, as it can after a rewind or a resume. A smaller context makes this"
        " cheaper.",
    ),
    unknown=Advice(
        "Cache misses with no recorded reason",
        "The provider did not find the context in its cache, usually for reasons of its own. A smaller context makes"
        " each miss cheaper.",
    ),
)
OTHER_CACHE_MISS = Advice("Cache misses", "The client recorded this reason. A smaller context makes each miss cheaper.")


class Evidence(Struct):
    session: SessionRow
    event_id: Identifier | None
    tool: Redacted
    preview: Redacted
    count: int
    tokens: int
    cost: Cost


class PricedFinding(Struct):
    kind: FindingKind
    reason: Label
    title: Identifier
    advice: Identifier
    cost: Cost
    session_count: int = field(name="sessions")
    evidence: list[Evidence]  # the highest cost first


def list_findings(scope: Scope, sessions: QuerySet[Session] | None) -> list[PricedFinding]:
    """Return the highest cost first. `sessions` is a subset of the scope, or None for all of it."""
    findings = CostFinding.objects.all()
    if sessions is not None or not scope.has_every_session:
        findings = findings.filter(session__in=(scope.get_sessions() if sessions is None else sessions).values("pk"))
    aggregates = {
        "nanodollars": Sum("cost"),
        "session_count": Count("*"),
        "inexact_count": Count("pk", filter=Q(is_exact=False)),
    }
    groups: Any = findings.values_list("kind", "reason").annotate(**aggregates)
    totals = list(groups.order_by("-nanodollars", "kind", "reason")[:MAX_FINDINGS])
    ranking, is_example = ("-cost", "-session_id"), Q(pk__in=[])
    for kind, reason, *_ in totals:
        is_example |= Q(pk__in=findings.filter(kind=kind, reason=reason).order_by(*ranking).values("pk")[:MAX_EVIDENCE])
    evidence = _load_evidence(scope, list(CostFinding.objects.filter(is_example).order_by(*ranking)))
    return [
        PricedFinding(
            kind,
            reason,
            *ADVICE.get(reason or kind, OTHER_CACHE_MISS),
            Cost(nanodollars, not inexact_count),
            session_count,
            evidence[kind, reason],
        )
        for kind, reason, nanodollars, session_count, inexact_count in totals
    ]


def _load_evidence(scope: Scope, findings: list[CostFinding]) -> dict[tuple[str, str], list[Evidence]]:
    """Return the evidence by kind and reason."""
    rows = load_rows_by_id(scope, {finding.session_id for finding in findings})
    keys = {finding.event_key for finding in findings if finding.event_key is not None}
    events = scope.get_own_events().filter(key__in=keys)
    entries: dict[tuple[int, int | None], LogEntry] = {
        (entry.session_id, entry.key): entry for entry in load_entries(scope, events)
    }
    evidence = defaultdict(list)
    for finding in findings:
        if row := rows.get(finding.session_id):
            entry = entries.get((row.id, finding.event_key))
            item = Evidence(
                session=row,
                event_id=entry.id if entry else None,
                tool=Redacted(entry.name if entry else ""),
                preview=Redacted(entry.preview if entry else ""),
                count=finding.count,
                tokens=finding.tokens,
                cost=Cost(finding.cost, finding.is_exact),
            )
            evidence[finding.kind, finding.reason].append(item)
    return evidence

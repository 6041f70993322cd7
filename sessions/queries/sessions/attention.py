"""The recent sessions that need the user."""

from django.db.models import F, Max, Q
from msgspec import Struct

from sessions.core.closing_question import find_closing_question
from sessions.core.compression import decompress_text
from sessions.core.field_types import Redacted
from sessions.core.ids import parse_ancestor_path
from sessions.core.serialization import redact_fields
from sessions.models import SessionDetail
from sessions.models.sessions import Attention
from sessions.queries.conversation.overview import list_tasks
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.detail import build_resume_command
from sessions.queries.sessions.filters import Filters
from sessions.queries.sessions.rows import load_rows, load_rows_by_id

RECENT_MS = 14 * 86_400_000  # before the latest activity, so that a holiday does not empty the list
MAX_ITEMS = 10


class AttentionItem(Struct):
    row: SessionRow
    text: Redacted  # the question, the open call, the error or the open tasks
    resume_command: str


class AttentionList(Struct):
    count: int
    items: list[AttentionItem]


def list_attention(scope: Scope, filters: Filters) -> AttentionList:
    """Return the live sessions first, and then the most recent. Only the project and person filters apply."""
    statuses = scope.liveness.statuses
    waiting_ids = [pk for pk, status in statuses.items() if status == "waiting"]
    latest_at = scope.get_roots().aggregate(latest_at=Max("active_at", default=0))["latest_at"]
    has_stopped = Q(ended_at__gte=min(latest_at, scope.now) - RECENT_MS) & ~Q(attention="")
    sessions = scope.get_sessions().filter(
        Filters(project=filters.project, person=filters.person).build_condition(scope)
    )
    sessions = sessions.filter(is_resumed=False, is_internal=False, placeholder=False, dismissed_at__lt=F("ended_at"))
    ids = [
        *sessions.filter(pk__in=waiting_ids).order_by("-ended_at").values_list("pk", flat=True),
        *(
            pk
            for pk in sessions.filter(has_stopped).order_by("-ended_at").values_list("pk", flat=True)
            if pk not in statuses
        ),
    ]
    if not ids:
        return AttentionList(0, [])
    rows = load_rows_by_id(scope, ids[:MAX_ITEMS])
    details = SessionDetail.objects.select_related("result").only("tasks", "result__data")
    details_by_id = details.in_bulk(rows)
    items = [
        AttentionItem(rows[pk], describe_need(scope, rows[pk], details_by_id[pk]), _get_resume_command(scope, rows[pk]))
        for pk in ids[:MAX_ITEMS]
        if pk in rows and pk in details_by_id and rows[pk].attention
    ]
    return AttentionList(len(ids), items)


def describe_need(scope: Scope, row: SessionRow, detail: SessionDetail) -> Redacted:
    if row.attention == Attention.OPEN_TASKS:
        tasks = (redact_fields(task, scope) for task in list_tasks(scope, row, detail))
        return Redacted("; ".join(task.text for task in tasks if task.status != "completed"))
    if row.attention == Attention.QUESTION and detail.result:
        return Redacted(find_closing_question(scope.redact_content(decompress_text(detail.result.data))))
    return Redacted(row.error or row.current_tool_call)


def _get_resume_command(scope: Scope, row: SessionRow) -> str:
    """A live session needs an answer in its own terminal, and not a second process."""
    if scope.redactor or row.namespace or row.is_live:
        return ""
    ancestor_ids = parse_ancestor_path(row.path)[:-1] if row.root_native_id else []
    ancestors = load_rows(scope, scope.get_sessions().filter(pk__in=ancestor_ids)) if ancestor_ids else []
    return build_resume_command(row, sorted(ancestors, key=lambda ancestor: len(ancestor.path)))

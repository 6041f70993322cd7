"""What is shown beside a conversation: its outline, its legs, its task list and its plan."""

from django.db.models import Q
from msgspec import Struct

from sessions.core.field_types import Content, Identifier, Redacted
from sessions.models import Session, SessionDetail
from sessions.queries.conversation.legs import list_legs
from sessions.queries.conversation.turns import TURNS_PER_PAGE, TurnSummary, load_turns
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.events import LogEntry, load_bodies, load_entries
from sessions.sources.tool_categories import decode_tasks


class TaskItem(Struct):
    text: Content
    status: Identifier


class Overview(Struct):
    turns: list[TurnSummary]  # up to `TURNS_PER_PAGE`, around the requested one
    legs: list[SessionRow]
    tasks: list[TaskItem]
    plan: Redacted
    plan_event: LogEntry | None


def load_overview(scope: Scope, row: SessionRow, turn_number: int) -> Overview:
    first_number = max(1, min(turn_number - TURNS_PER_PAGE // 2, row.turn_count - TURNS_PER_PAGE + 1))
    detail = SessionDetail.objects.only("tasks", "plan_key").filter(pk=row.id).first()
    plans = (
        load_entries(scope, scope.get_events(row.id).filter(key=detail.plan_key)) if detail and detail.plan_key else []
    )
    load_bodies(scope, plans)
    plan = plans[0].content.get("plan") if plans and isinstance(plans[0].content, dict) else ""
    return Overview(
        turns=load_turns(scope, row, first_number),
        legs=list_legs(scope, row),
        tasks=list_tasks(scope, row, detail),
        plan=Redacted(plan if isinstance(plan, str) else ""),
        plan_event=next(iter(plans), None),
    )


def list_tasks(scope: Scope, row: SessionRow, detail: SessionDetail | None) -> list[TaskItem]:
    if not (detail and detail.tasks and scope.shows_text) or _has_hidden_history(scope, row):
        return []
    return [TaskItem(task.text, task.status) for task in decode_tasks(detail.tasks)]


def _has_hidden_history(scope: Scope, row: SessionRow) -> bool:
    """A fork's task list may come from the history of an ancestor that is outside a share link."""
    if not scope.is_shared:
        return False
    forks = Session.objects.filter(Q(relation="fork") | Q(detail__inherited_count__gt=0), pk__in=(row.id, row.root_id))
    return forks.count() == len({row.id, row.root_id})

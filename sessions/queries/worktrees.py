"""Which sessions worked in a worktree, and what it should be called."""

import re
from functools import cache

from django.utils.text import slugify
from msgspec import Struct

from htmlgraph._shared.paths import canonicalize_path
from sessions.core.cost import Cost, sum_costs
from sessions.core.field_types import Identifier
from sessions.models import MovedWorktree, SessionDetail
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.rows import load_rows

MAX_SLUG_LENGTH = 40


class WorktreeSummary(Struct):
    path: str
    branch: str
    status: Identifier  # of its latest session, or "" if it has none
    cost: Cost
    sessions: list[SessionRow]


def summarize_worktree(scope: Scope, path: str, branch: str, *, is_main: bool) -> WorktreeSummary:
    rows = list_worktree_sessions(scope, path, is_main)
    latest = max(rows, key=lambda row: (row.is_live, row.ended_at), default=None)
    return WorktreeSummary(path, branch, latest.status if latest else "", sum_costs(row.cost for row in rows), rows)


def build_worktree_name(row: SessionRow) -> str:
    """Return the address, followed by a slug of the title that ends at a word boundary."""
    slug = slugify(re.sub(r"[_/.]", " ", row.title))
    slug = (
        slug
        if len(slug) <= MAX_SLUG_LENGTH
        else slug[: MAX_SLUG_LENGTH + 1].rpartition("-")[0] or slug[:MAX_SLUG_LENGTH]
    )
    return "-".join(filter(None, [(row.address or "").replace(":", "-"), slug]))


def resolve_current_path(path: str, started_at: int) -> str:
    """Return the current path of the worktree that was at `path` at `started_at`."""
    moves = MovedWorktree.objects.filter(former_path=path, moved_at__gte=started_at).order_by("moved_at", "pk")
    return moves.values_list("path", flat=True).first() or path


def resolve_current_cwd(session_id: int, started_at: int) -> str:
    """Return a session's working directory, following a rename of its worktree."""
    cwd, worktree = SessionDetail.objects.filter(pk=session_id).values_list("cwd", "worktree").first() or ("", "")
    if not worktree or not cwd.startswith(worktree):
        return cwd
    return resolve_current_path(worktree, started_at) + cwd.removeprefix(worktree)


def list_worktree_sessions(scope: Scope, path: str, is_main: bool) -> list[SessionRow]:
    """Return the local sessions that ran in the worktree at `path`, the oldest first."""
    local_sessions = scope.get_sessions().filter(namespace="", is_internal=False).order_by("started_at", "path")
    if is_main:
        return load_rows(
            scope, local_sessions.filter(checkout__repository=canonicalize_path(path), detail__worktree="")
        )
    canonicalize = cache(canonicalize_path)
    moves = MovedWorktree.objects.values_list("path", "former_path")
    paths = {canonicalize(path), *(canonicalize(old) for new, old in moves if canonicalize(new) == canonicalize(path))}
    candidates = local_sessions.filter(detail__worktree__gt="").values_list("pk", "detail__worktree", "started_at")
    session_ids = [
        pk
        for pk, worktree, started_at in candidates
        if canonicalize(worktree) in paths
        and canonicalize(resolve_current_path(worktree, started_at)) == canonicalize(path)
    ]
    return load_rows(scope, local_sessions.filter(pk__in=session_ids))

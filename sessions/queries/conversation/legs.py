"""The legs of a resumed conversation: a chain of sessions, each of which resumes the previous one."""

from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions.rows import load_rows_by_id


def list_legs(scope: Scope, row: SessionRow) -> list[SessionRow]:
    """Return the legs of the conversation that `row` is in, oldest first. After `row`, the latest branch is taken."""
    if not (row.is_resumption or row.is_resumed):
        return [row]
    resumptions = scope.get_sessions().filter(root_id__in=scope.get_sessions().filter(pk=row.id).values("root_id"))
    parent_ids = dict(resumptions.filter(is_resumption=True).order_by("active_at", "pk").values_list("pk", "parent_id"))
    latest_child_ids = {parent_id: pk for pk, parent_id in parent_ids.items()}
    ids = [row.id]
    while parent_id := parent_ids.get(ids[0]):
        ids.insert(0, parent_id)
    while child_id := latest_child_ids.get(ids[-1]):
        ids.append(child_id)
    rows = load_rows_by_id(scope, set(ids) - {row.id}) | {row.id: row}
    return [rows[pk] for pk in ids if pk in rows]

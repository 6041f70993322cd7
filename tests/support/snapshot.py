from sessions.models import CostBucket, Event, Session, SessionDetail
from sessions.models.events import CATEGORY_COLUMNS


def take_snapshot(sandbox):
    """Return the stored sessions without what differs between installations: salted ids, addresses and `cwd`."""
    sessions = sandbox.list_sessions()
    for native_id, session in sessions.items():
        row = Session.objects.get(uid=session["id"])
        detail = SessionDetail.objects.get(session=row)
        events = Event.objects.filter(session=row).order_by("position")
        columns = ("at", "ended_at", "kind", "role", "preview", "inherited", "failed", "body__digest", "output__digest")
        sessions[native_id] = {
            name: value for name, value in session.items() if not {"id", "cwd"} & set(name.split("_"))
        } | {
            "address": bool(session["address"]),
            "child_session_ids": len(session["child_session_ids"]),
            "events": list(events.values_list(*columns)),
            "categories": sorted(CostBucket.objects.filter(session=row, cost__gt=0).values_list(*CATEGORY_COLUMNS)),
            "subtree": (row.descendants, row.failed_below, row.active_at),
            "timeline": (bytes(detail.segments), row.parent_id is None and bytes(detail.axis)),
        }
    return sessions

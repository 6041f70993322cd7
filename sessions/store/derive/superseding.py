"""Replacing one session with another that records the same run."""

from django.db.models import Min

from sessions.models import Event, Session
from sessions.store.derive.staleness import StaleSessions


def set_preferred_copy(session_id: int, preferred_id: int | None, is_superseded: bool, stale: StaleSessions) -> None:
    """If `is_superseded`, the session is no longer listed, and its manual edits move to `preferred_id`."""
    session = Session.objects.filter(pk=session_id)
    first_event_at = Event.objects.filter(session_id=session_id, at__gt=0).aggregate(at=Min("at"))["at"]
    session.update(preferred_copy=preferred_id, is_superseded=is_superseded, copy_started_at=first_event_at or 0)
    if is_superseded and preferred_id:
        title, title_words, feature = session.values_list("custom_title", "title_words", "linked_feature").get()
        preferred = Session.objects.filter(pk=preferred_id)
        if title:
            preferred.filter(custom_title="").update(custom_title=title, title_words=title_words)
        preferred.filter(linked_feature=None).update(linked_feature=feature)
        session.update(custom_title="", linked_feature=None)
        # So that no reference needs more than one step to reach a listed session.
        Session.objects.filter(preferred_copy=session_id).exclude(pk=preferred_id).update(preferred_copy=preferred_id)
    child_ids = Session.objects.filter(claimed_parent=session_id).values_list("pk", flat=True)
    for pk in filter(None, (session_id, preferred_id, *child_ids)):
        stale.mark_metadata(pk)


def transfer_address(source: Session, target_id: int) -> None:
    Session.objects.filter(pk=source.pk).update(address=None)
    Session.objects.filter(pk=target_id).update(address=source.address, child_address_count=source.child_address_count)

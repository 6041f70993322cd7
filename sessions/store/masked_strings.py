"""Adding and removing the strings that the owner masks, so that the next push replaces the copies already sent."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import Max

from sessions.core import compression, text
from sessions.models import Body, Event, MaskedString, Session
from sessions.store.db import revisions, sql
from sessions.store.edits import InvalidEditError
lazy from sessions.core.redaction.masked_strings import StringMatcher

MIN_LENGTH = 3
MAX_LENGTH = 500
MAX_COUNT = 500
BATCH_SIZE = 500


def normalize_string(string: str) -> str:
    """Raises InvalidEdit if `string` is too short or too long."""
    string = " ".join(text.strip_control_characters(string).removeprefix("\ufeff").split())
    if not MIN_LENGTH <= len(string) <= MAX_LENGTH:
        raise InvalidEditError(f"A masked string has {MIN_LENGTH} to {MAX_LENGTH} characters, not {len(string):,}")
    return string


def add_masked_string(string: str) -> None:
    string = normalize_string(string)
    if _get_stored(string):
        return
    if MaskedString.objects.count() >= MAX_COUNT:
        raise InvalidEditError(f"At most {MAX_COUNT} strings can be masked. Use a `redact` pattern in config.toml")
    affected_events = _find_affected_events(string)
    with transaction.atomic():
        revision = revisions.reserve_revision()
        MaskedString.objects.get_or_create(text=string)
        _mark_for_resending(affected_events, revision)


def remove_masked_string(string: str) -> None:
    if not (stored := _get_stored(normalize_string(string))):
        raise InvalidEditError("That string is not masked")
    affected_events = _find_affected_events(stored.text)
    with transaction.atomic():
        revision = revisions.reserve_revision()
        stored.delete()
        _mark_for_resending(affected_events, revision)


def _get_stored(string: str) -> MaskedString | None:
    # In Python, because SQLite ignores case for ASCII only.
    return next((stored for stored in MaskedString.objects.all() if stored.text.lower() == string.lower()), None)


def _find_affected_events(string: str) -> tuple[list[int], int]:
    """Return the ids of the events that contain `string`, and the latest revision before the scan.

    The scan takes no lock. It reads every body, because the search index cannot find part of a word.
    """
    matcher = StringMatcher(string)
    scanned_revision = Event.objects.aggregate(latest=Max("revision"))["latest"] or 0
    body_ids = set(_find_bodies(matcher))
    events = Event.objects.filter(inherited=False).values_list("pk", "body_id", "output_id", "name", "path", "preview")
    event_ids = [
        pk
        for pk, body_id, output_id, *lines in events.iterator(BATCH_SIZE)
        if body_id in body_ids or output_id in body_ids or matcher.is_in("\n".join(lines))
    ]
    return event_ids, scanned_revision


def _find_bodies(matcher: StringMatcher) -> Iterator[int]:
    for pk, data, is_json in Body.objects.values_list("pk", "data", "is_json").iterator(BATCH_SIZE):
        # The JSON source has the keys, and the decoded values have the terminal escapes that `printable` removes.
        source = compression.decompress_text(data)
        values = text.flatten_content(compression.decode_body(data, is_json)) if is_json and "\\u00" in source else ""
        if matcher.is_in(text.strip_control_characters(source + values)):
            yield pk


def _mark_for_resending(affected_events: tuple[list[int], int], revision: int) -> None:
    event_ids, scanned_revision = affected_events
    # Events that were written during the scan may contain the string too.
    Event.objects.filter(revision__gt=scanned_revision).update(revision=revision)
    sql.update_rows(Event, ("revision",), [(revision, pk) for pk in event_ids])
    # Every session, since its title, notes and context are sent with it. Its other events are not sent again.
    revisions.mark_changed(Session.objects.values_list("pk", flat=True), revision)
    revisions.increment_revision()

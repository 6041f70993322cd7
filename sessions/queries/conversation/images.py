"""Loading a pasted image."""

from sessions.models import Session
from sessions.queries.errors import NotFoundError
from sessions.queries.scope.base import Scope


def load_image(scope: Scope, session: Session, key: int) -> bytes:
    """Raises NotFoundError if the event has no image, or if `scope` redacts, since an image cannot be redacted."""
    data = scope.get_events(session.pk).filter(key=key).values_list("image__data", flat=True).first()
    if scope.redactor or not data:
        raise NotFoundError("That event has no stored image.")
    return bytes(data)

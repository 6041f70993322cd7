"""Request parameters. The parsers are in the query layer, where the SDK's helper process also uses them."""

from contextlib import suppress
from datetime import tzinfo
from zoneinfo import ZoneInfo

from django.http import HttpRequest

from sessions.queries.parameters import parse_choice, parse_integer, parse_text

__all__ = ["get_time_zone", "parse_choice", "parse_integer", "parse_text"]


def get_time_zone(request: HttpRequest) -> tzinfo | None:
    """Return the browser's zone, or None for this machine's."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(request.COOKIES["htmlgraph_zone"])
    return None

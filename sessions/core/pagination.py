"""Numbered pages of a list or a queryset."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

MAX_OFFSET = 2**31  # databases reject an OFFSET that overflows their integers


class Sliceable[Item](Protocol):
    def __getitem__(self, bounds: slice, /) -> Iterable[Item]: ...


class Page[Item](NamedTuple):
    items: list[Item]
    next_number: int | None


def paginate[Item](items: Sliceable[Item], number: int, size: int) -> Page[Item]:
    """Return page `number`, counted from 1. One extra item is fetched, which avoids a COUNT query."""
    offset = min((number - 1) * size, MAX_OFFSET)
    fetched = list(items[offset : offset + size + 1])
    return Page(fetched[:size], number + 1 if len(fetched) > size else None)


def count_pages(item_count: int, size: int) -> int:
    return max(1, -(-item_count // size))

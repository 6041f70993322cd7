"""Traversing parent links in linear time, whatever their depth, and even if they form cycles."""

from collections.abc import Iterator, Mapping


def sort_top_down[Key](parents: Mapping[Key, Key]) -> Iterator[tuple[Key, Key | None]]:
    """Yield each key with its parent, parents first. The parent is None if it is not a key, or closes a cycle."""
    visited: set[Key] = set()
    for key in parents:
        chain: dict[Key, None] = {}
        while key in parents and key not in visited and key not in chain:
            chain[key] = None
            key = parents[key]
        parent = key if key in visited else None
        for child in reversed(chain):
            yield child, parent
            parent = child
        visited.update(chain)

"""Grouping checkouts into projects by repository identity, and giving each project a unique name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Protocol

from sessions.core.text import truncate_line

MAX_NAME_LENGTH = 250
NAME_ONLY = "?"  # prefixes the identity of a project of which neither a path nor a remote is known


class Checkout(Protocol):
    name: str
    repository: str
    remote: str


def group_by_identity[T: Checkout](checkouts: Collection[T]) -> dict[str, list[T]]:
    """A checkout's identity is its remote, else the remote seen at its path, else its path, else its name."""
    remote_by_path = _index_unique((item.repository, item.remote) for item in checkouts if item.remote)
    remote_by_path.pop("", None)
    groups: dict[str, list[T]] = defaultdict(list)
    for checkout in checkouts:
        # The remote of a local clone is a path too.
        if identity := checkout.remote or checkout.repository:
            groups[remote_by_path.get(identity, identity)].append(checkout)
    identity_by_name = _index_unique((item.name, identity) for identity, group in groups.items() for item in group)
    for checkout in checkouts:
        if not (checkout.remote or checkout.repository):
            groups[identity_by_name.get(checkout.name, NAME_ONLY + checkout.name)].append(checkout)
    return groups


def choose_names[T: Checkout](groups: dict[str, list[T]]) -> dict[str, str]:
    """Return a name for each identity. Equal names are qualified until they differ: `job/api` and `hobby/api`."""
    names = {identity: _choose_base_name(identity, group) for identity, group in groups.items()}
    max_depth = max((identity.count("/") + 2 for identity in groups), default=0)
    for depth in range(2, max_depth + 1):
        name_counts = Counter(names.values())
        names |= {identity: _qualify_name(identity, depth) for identity in names if name_counts[names[identity]] > 1}
    return {identity: truncate_line(name, MAX_NAME_LENGTH) for identity, name in names.items()}


def _index_unique(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Omit the keys that have several values."""
    distinct_pairs = set(pairs)
    key_counts = Counter(key for key, _ in distinct_pairs)
    return {key: value for key, value in distinct_pairs if key_counts[key] == 1}


def _choose_base_name(identity: str, group: Collection[Checkout]) -> str:
    """Of its clones' directory names, prefer the repository's own. The choice is independent of their order."""
    repository_name = identity.rpartition("/")[2].lower()
    return min((item.name for item in group), key=lambda name: (name.lower() != repository_name, len(name), name))


def _qualify_name(identity: str, depth: int) -> str:
    if identity.startswith(NAME_ONLY):
        return f"{identity.removeprefix(NAME_ONLY)} (unknown repository)"
    return "/".join(identity.split("/")[-depth:])

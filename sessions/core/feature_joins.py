"""Joining an issue, its branch and its pull request into one feature.

A join always points from a weaker key to a single stronger one, so two issues never become one feature.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from sessions.core.feature_keys import ISSUE_TICKET_PREFIX


class TreeEvidence(Struct, omit_defaults=True):
    """The feature keys that occur in one tree."""

    project: str = ""
    name: str = ""  # its declared feature, issue or ticket
    reviewed: str = ""  # the pull request in its first prompt
    ticket: str = ""  # of `branch`
    branch: str = ""
    has_changed_branch: bool = False  # it committed or pushed to `branch`
    opened: dict[str, str] = {}  # the pull requests that it opened, each with its branch or ""
    linked: list[str] = []  # the other pull requests that its clients recorded
    origins: dict[str, list[str]] = {}  # for each inferred key, the texts that it was made from


def compute_joins(
    trees: list[TreeEvidence], declared_keys: Collection[str], other_keys: Iterable[str]
) -> dict[str, str]:
    """Map each key that is part of another feature to that feature's key. `trees` are ordered oldest first."""
    inferred_keys = {key for tree in trees for key in tree.origins}
    joins = _join_spellings(inferred_keys, declared_keys, other_keys)

    def join_if_unambiguous(key: str, candidates: Iterable[str]) -> None:
        key, targets = resolve_key(joins, key), {resolve_key(joins, candidate) for candidate in candidates}
        if len(targets) == 1 and key not in targets and key not in declared_keys:
            joins[key] = targets.pop()

    _join_issue_numbers(trees, joins)
    names_by_branch, pull_requests_by_branch = defaultdict(set), defaultdict(set)
    projects_by_pull_request = defaultdict(set)
    seen_branches = {""}
    for tree in trees:
        # A later tree that only ran on the branch may have been about something else.
        if tree.branch and (tree.has_changed_branch or tree.branch not in seen_branches):
            if tree.name:
                names_by_branch[tree.branch].add(tree.name)
            if tree.reviewed:
                pull_requests_by_branch[tree.branch].add(tree.reviewed)
        seen_branches.add(tree.branch)
        for key in (tree.reviewed, *tree.opened):
            projects_by_pull_request[key.lower()].add(tree.project)
        for key, branch in tree.opened.items():
            pull_requests_by_branch[branch].add(key)
    issues_by_ticket = defaultdict(set)
    for tree in trees:
        has_issue = tree.name != tree.ticket and tree.name in tree.origins
        if tree.ticket and has_issue and tree.name in names_by_branch.get(tree.branch, ()):
            issues_by_ticket[tree.ticket].add(tree.name)
    for ticket, names in sorted(issues_by_ticket.items()):
        if ":" not in ticket:  # a different issue number in the branch is a different issue
            join_if_unambiguous(ticket, names)
    pull_request_names: dict[str, set[str]] = defaultdict(set)
    for tree in trees:
        for key, branch in tree.opened.items():
            # Across projects, a join could show an excluded project's key on a visible session.
            if len(projects_by_pull_request[key.lower()]) == 1:
                pull_request_names[key] |= {tree.name} if tree.name else names_by_branch.get(branch, set())
        if tree.reviewed and tree.ticket and tree.reviewed in pull_requests_by_branch.get(tree.branch, ()):
            pull_request_names[tree.reviewed].add(tree.ticket)
    for key, names in sorted(pull_request_names.items()):
        join_if_unambiguous(key, names)
    for branch in sorted((names_by_branch.keys() | pull_requests_by_branch.keys()) - {""}):
        join_if_unambiguous(branch, names_by_branch.get(branch) or pull_requests_by_branch[branch])
    return joins


def compute_pull_requests(trees: list[TreeEvidence]) -> dict[str, str]:
    """Map each pull request to its preferred spelling, and each branch to the only pull request opened from it."""
    keys = sorted({key for tree in trees for key in (tree.reviewed, *tree.opened, *tree.linked) if key}, reverse=True)
    preferred = {key.lower(): key for key in keys}
    by_branch = defaultdict(set)
    for tree in trees:
        for key, branch in tree.opened.items():
            by_branch[branch].add(preferred[key.lower()])
    branches = {branch: min(opened) for branch, opened in by_branch.items() if branch and len(opened) == 1}
    return branches | {key: preferred[key.lower()] for key in keys}


def resolve_key(joins: dict[str, str], key: str) -> str:
    """Follow `joins` to the end. In a cycle, return its lowest key."""
    visited: list[str] = []
    while key in joins and key not in visited:
        visited.append(key)
        key = joins[key]
    return min(visited[visited.index(key) :]) if key in visited else key


def _join_spellings(
    inferred_keys: set[str], declared_keys: Collection[str], other_keys: Iterable[str]
) -> dict[str, str]:
    """Repository names and tickets are case-insensitive. A declared spelling is preferred."""
    preferred: dict[str, str] = {}
    for key in (*sorted(declared_keys), *sorted(inferred_keys)):
        preferred.setdefault(key.lower(), key)
    inferred_spellings = {key.lower() for key in inferred_keys}
    return {
        key: preferred[key.lower()]
        for key in (*inferred_keys, *other_keys)
        if key not in declared_keys and key.lower() in inferred_spellings and preferred[key.lower()] != key
    }


def _join_issue_numbers(trees: list[TreeEvidence], joins: dict[str, str]) -> None:
    """`project:ISSUE-63` joins that project's issue 63. Otherwise it drops its project, unless another has one too."""
    issues, tickets = defaultdict(set), defaultdict(set)
    for tree in trees:
        if "#" in tree.name:
            issues[tree.project, ISSUE_TICKET_PREFIX + tree.name.rpartition("#")[2]].add(resolve_key(joins, tree.name))
        for key in tree.origins:
            if (ticket := key.rpartition(":")[2]) != key and ticket.startswith(ISSUE_TICKET_PREFIX):
                tickets[ticket].add((tree.project, key))
    for ticket, uses in tickets.items():
        for project, key in uses:
            if len(candidates := issues[project, ticket]) == 1:
                joins[key] = min(candidates)
            elif len(uses) == 1:
                joins[key] = ticket

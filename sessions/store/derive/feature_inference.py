"""Inferring a tree's feature and pull request from its first prompt, its branches and its artifacts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple, Protocol

import msgspec

from sessions.core import feature_keys
from sessions.core.artifacts import ATTEMPTED, OPENED
from sessions.core.feature_joins import TreeEvidence
from sessions.core.feature_keys import ISSUE_TICKET_PREFIX, IssueReference
from sessions.models import Installation
from sessions.store.db import sql

SELECT_ARTIFACTS = (
    "SELECT session_id, action, branch, url FROM htmlgraph_artifact WHERE session_id IN ({})"
    f" AND action <> '{ATTEMPTED}' AND (branch <> '' OR url <> '') ORDER BY position, id"
)


class FeatureNode(Protocol):
    id: int
    parent_id: int | None
    relation: str
    native_id: str
    started_at: int
    placeholder: bool
    project: str
    issue_url: str
    work_branch: str
    branch_ticket: str
    source_feature: str
    feature: str
    is_feature_inferred: bool
    feature_evidence: str
    pull_request_source: str
    pull_request: str


class PullRequest(NamedTuple):
    reference: IssueReference
    is_opened: bool
    branch: str  # that the session last committed or pushed to before it


class SessionArtifacts(NamedTuple):
    branches: list[str]  # the work branches that it committed or pushed to, in order
    tickets: list[str]  # of each of `branches`
    pull_requests: list[PullRequest]


def load_artifacts(session_ids: Iterable[int]) -> dict[int, SessionArtifacts]:
    found: dict[int, SessionArtifacts] = defaultdict(lambda: SessionArtifacts([], [], []))
    if not (rows := sql.execute_in(SELECT_ARTIFACTS, session_ids)):
        return {}
    pattern = re.compile(Installation.objects.values_list("ticket_pattern", flat=True).get())
    find_ticket = cache(partial(feature_keys.find_any_case_ticket, ticket_pattern=pattern))
    for session_id, action, branch, url in rows:
        branches, tickets, pull_requests = found[session_id]
        if reference := feature_keys.find_issue(url):
            pull_requests.append(PullRequest(reference, action == OPENED, branches[-1] if branches else ""))
        elif feature_keys.is_work_branch(branch):
            branches.append(branch)
            tickets.append(find_ticket(branch))
    return dict(found)


def infer_features(order: Sequence[FeatureNode], artifacts: dict[int, SessionArtifacts], declared_key: str) -> None:
    """Set `source_feature` where `is_feature_inferred`, every `pull_request_source`, and the root's `feature_evidence`.

    `order` is one tree, parents first. `declared_key` is the root's feature without manual links.
    """
    root = order[0]
    evidence = TreeEvidence(root.project)
    # Another project's artifacts would name that project, which may be excluded, on the root.
    members = sorted(
        (node for node in order if node.project == root.project and (node.id in artifacts or not node.placeholder)),
        key=lambda node: (node is not root, node.started_at, node.native_id),
    )
    lead = members[0] if members else root  # the root, unless its transcript is missing
    produced = [(node, artifacts[node.id]) for node in members if node.id in artifacts]
    # A subagent's own branch is usually that of a temporary worktree, so it counts only if it was changed.
    candidates = [(node.work_branch, node.branch_ticket) for node in members if node is lead or node.relation == "fork"]
    candidates += [(own.branches[-1], own.tickets[-1]) for _, own in produced if own.branches]
    branch, ticket = next((candidate for candidate in candidates if candidate[0]), ("", ""))
    evidence.branch = _add_branch(evidence, branch)
    evidence.has_changed_branch = any(branch in own.branches for _, own in produced)
    evidence.ticket = _add_ticket(evidence, ticket, root.project, branch)
    for node, own in produced:
        for reference, is_opened, source_branch in own.pull_requests:
            if is_opened:
                key = _add_origins(evidence, reference.key, reference.url)
                evidence.opened[key] = _add_branch(evidence, source_branch or node.work_branch)
    issue = feature_keys.find_issue(root.issue_url)
    issue_key = _add_origins(evidence, issue.key, issue.url) if issue else ""
    evidence.reviewed = issue_key if issue and issue.is_pull_request else ""
    evidence.name = declared_key or ("" if evidence.reviewed else issue_key) or evidence.ticket
    first_opened = next(iter(evidence.opened), "")

    keys = {root.id: issue_key or evidence.ticket or first_opened or evidence.branch}
    nodes = {node.id: node for node in order}
    for node in order:
        parent = nodes.get(node.parent_id or 0)
        if parent:
            has_own_ticket = node.branch_ticket not in ("", parent.branch_ticket, ticket)
            keys[node.id] = keys[parent.id]
            if has_own_ticket:
                keys[node.id] = _add_ticket(evidence, node.branch_ticket, node.project, node.work_branch)
        if node.is_feature_inferred:
            node.source_feature = keys[node.id]
        node.pull_request_source = (
            parent.pull_request_source if parent else first_opened or evidence.reviewed or evidence.branch
        )
        if pull_requests := artifacts[node.id].pull_requests if node.id in artifacts else []:
            reference = max(pull_requests, key=lambda pull_request: pull_request.is_opened).reference
            node.pull_request_source = _add_origins(evidence, reference.key, reference.url)
            evidence.linked = sorted({*evidence.linked, reference.key} - evidence.opened.keys())
        node.feature_evidence = ""
    if evidence.origins:
        root.feature_evidence = msgspec.json.encode(evidence, order="sorted").decode()


def _add_origins(evidence: TreeEvidence, key: str, *texts: str) -> str:
    evidence.origins[key] = sorted({*evidence.origins.get(key, ()), *filter(None, texts)})
    return key


def _add_branch(evidence: TreeEvidence, branch: str) -> str:
    key = feature_keys.qualify_key(evidence.project, branch)
    return branch and _add_origins(evidence, key, evidence.project, branch)


def _add_ticket(evidence: TreeEvidence, ticket: str, project: str, branch: str) -> str:
    """An issue number is unique only in its project."""
    if ticket.startswith(ISSUE_TICKET_PREFIX):
        return _add_origins(evidence, feature_keys.qualify_key(project, ticket), project, branch)
    return ticket and _add_origins(evidence, ticket, branch)

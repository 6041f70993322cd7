"""The commits, pushes and pull requests that sessions recorded. They need no repository."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import QuerySet
from msgspec import Struct

from sessions.core import artifacts
from sessions.core.field_types import Identifier, PageOnly
from sessions.core.text import truncate_line
from sessions.models import Artifact, Session
from sessions.queries.scope.base import Scope


class RecordedCommit(Struct):
    sha: Identifier  # as the command printed it; empty if it was quiet
    subject: str


class PullRequest(Struct):
    url: str
    number: int
    is_opened: PageOnly[bool]  # by these sessions


class SessionArtifacts(Struct):
    commits: list[RecordedCommit] = []
    pull_requests: list[PullRequest] = []
    pushed_branches: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.commits or self.pull_requests or self.pushed_branches)

    def describe_items(self) -> list[str]:
        lines = (
            *(f"Committed {commit.sha} {commit.subject}" for commit in self.commits),
            *(f"Pushed {branch}" for branch in self.pushed_branches),
            *(f"Pull request {pull_request.url}" for pull_request in self.pull_requests),
        )
        return [truncate_line(line, 300) for line in lines]


def get_artifacts(scope: Scope) -> QuerySet[Artifact]:
    return _filter_visible(scope, Artifact.objects.filter(session__in=scope.get_sessions().values("pk")))


def list_current_artifacts(scope: Scope, session_ids: Iterable[int]) -> list[Artifact]:
    """Return them in order, without the commits that an amend replaced. `session_ids` must be in scope."""
    stored = list(_filter_visible(scope, Artifact.objects.filter(session__in=session_ids)).order_by("position", "pk"))
    commits_by_session = defaultdict(list)
    for artifact in stored:
        if artifact.kind == "commit":
            commits_by_session[artifact.session_id].append(artifact)
    current = {
        commit for commits in commits_by_session.values() for commit in artifacts.select_current_commits(commits)
    }
    return [artifact for artifact in stored if artifact.kind != "commit" or artifact in current]


def load_subtree_artifacts(scope: Scope, sessions: QuerySet[Session]) -> SessionArtifacts:
    return summarize_artifacts(list_current_artifacts(scope, sessions.values_list("pk", flat=True)))


def summarize_artifacts(items: Iterable[Artifact]) -> SessionArtifacts:
    summary, pull_requests = SessionArtifacts(), dict[str, PullRequest]()
    for item in items:
        if item.kind == "commit":
            summary.commits.append(RecordedCommit(item.sha, item.subject))
        elif item.kind == "pull_request":
            pull_request = pull_requests.setdefault(item.url, PullRequest(item.url, item.number, False))
            pull_request.is_opened |= item.action == artifacts.OPENED
        elif item.branch and item.branch not in summary.pushed_branches:
            summary.pushed_branches.append(item.branch)
    summary.pull_requests = list(pull_requests.values())
    return summary


def _filter_visible(scope: Scope, items: QuerySet[Artifact]) -> QuerySet[Artifact]:
    return items.exclude(action=artifacts.ATTEMPTED) if scope.shows_text else items.none()

"""The sessions behind a commit or a pull request."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import batched
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from msgspec import Struct, structs

from sessions.core import artifacts
from sessions.core.commit_matching import EVIDENCE_RANKS, Evidence
from sessions.core.field_types import Identifier, Timestamp
from sessions.models import CommitLink
from sessions.queries.commits.artifacts import get_artifacts
from sessions.queries.commits.origins import Origin, get_location, load_origins
from sessions.queries.errors import AmbiguousReferenceError, NotFoundError
from sessions.queries.scope.base import Scope
from sessions.sources.git.repository import Repository

HASHES_PER_QUERY = 400
MAX_PULL_REQUEST_SESSIONS = 200
UNKNOWN_EVIDENCE = "unknown"
PULL_REQUEST_NUMBER = re.compile(r"(?P<repository>[\w./-]+)?[#!](?P<number>\d{1,9})", re.ASCII)


class Contribution(Origin):
    evidence: Identifier


class CommitDocument(Struct):
    sha: Identifier  # abbreviated if only a transcript has it
    subject: str
    authored_at: Timestamp
    is_merged: bool | None  # null if it is not known
    evidence: Identifier  # the strongest
    session_ids: list[Identifier]
    sessions: list[Contribution]  # the strongest evidence first


class CommitReport(CommitDocument):
    rewritten_as: list[Identifier] = []  # the hashes that it has in a clone now


class PullRequestSession(Origin):
    url: str
    action: Identifier


class PullRequestReport(Struct):
    number: int
    sessions: list[PullRequestSession]


def get_links(scope: Scope) -> QuerySet[CommitLink]:
    """A link's subject is from the repository, so a share link has only the commits whose subject it recorded."""
    if not scope.shows_text:
        return CommitLink.objects.none()
    links = CommitLink.objects.filter(session__in=scope.get_sessions().values("pk"))
    recorded = links.filter(evidence__in=(Evidence.HASH, Evidence.SUBJECT_AND_TIME, Evidence.SUBJECT))
    return links.filter(sha__in=recorded.values("sha")) if scope.is_shared else links


def list_repository_commits(scope: Scope, repository: Repository, revisions: list[str]) -> list[CommitDocument]:
    commits = repository.list_commits(revisions)
    merged_hashes = repository.list_hashes(
        repository.read_tips().default, min((commit.committed_at for commit in commits), default=0)
    )
    documents = load_commit_documents(scope, [commit.sha for commit in commits])
    return [
        documents.get(commit.sha)
        or CommitDocument(
            commit.sha, commit.subject, commit.authored_at, commit.sha in merged_hashes, UNKNOWN_EVIDENCE, [], []
        )
        for commit in commits
    ]


def load_commit_documents(scope: Scope, hashes: Collection[str]) -> dict[str, CommitDocument]:
    """Return those of `hashes` that are linked to a session."""
    documents = {}
    for batch in batched(hashes, HASHES_PER_QUERY, strict=False):
        links = list(get_links(scope).filter(sha__in=batch))
        origins = load_origins(scope, map(get_location, links)) if links else {}
        links_by_hash = defaultdict(list)
        for link in sorted(links, key=lambda link: (EVIDENCE_RANKS[link.evidence], link.position)):
            links_by_hash[link.sha].append(link)
        for sha, commit_links in links_by_hash.items():
            first, is_merged = commit_links[0], any(link.is_merged for link in commit_links)
            contributions = [(origins.get(get_location(link)), link.evidence) for link in commit_links]
            documents[sha] = _build_document(sha, first.subject, first.authored_at, is_merged, contributions)
    return documents


def build_commit_report(scope: Scope, prefix: str) -> CommitReport:
    """Raises NotFoundError unless exactly one known commit has a hash that starts with `prefix`."""
    prefix = prefix.lower()
    if not artifacts.COMMIT_HASH.fullmatch(prefix):
        raise NotFoundError(f"A commit's hash has at least {artifacts.MIN_HASH_LENGTH} hexadecimal digits.")
    hashes = set(get_links(scope).filter(_match_prefix(prefix)).values_list("sha", flat=True))
    if len(hashes) > 1:
        raise AmbiguousReferenceError(f"Several commits start with {prefix}: {', '.join(sorted(hashes))}.")
    if hashes:
        return CommitReport(*structs.astuple(load_commit_documents(scope, hashes)[hashes.pop()]))
    same_start = get_artifacts(scope).filter(_match_prefix(prefix[: artifacts.MIN_HASH_LENGTH]), kind="commit")
    recorded = [item for item in same_start.order_by("at") if artifacts.is_same_hash(item.sha, prefix)]
    if not recorded:
        raise NotFoundError(f"No session is known to have made the commit {prefix}.")
    origins, first = load_origins(scope, map(get_location, recorded)), recorded[0]
    contributions = [(origins.get(get_location(item)), Evidence.HASH.value) for item in recorded]
    document = _build_document(first.sha, first.subject, first.at, None, contributions)
    own_links = get_links(scope).filter(session_id=first.session_id).filter(Q(subject=first.subject) | Q(key=first.key))
    rewritten = own_links.exclude(evidence=Evidence.EDITS).order_by("-is_merged", "sha").values_list("sha", flat=True)
    return CommitReport(**structs.asdict(document), rewritten_as=list(dict.fromkeys(rewritten)))


def build_pull_request_report(scope: Scope, number: int, repository: str = "") -> PullRequestReport:
    """`repository` is the end of the repository's path, as in `owner/name`."""
    matching = get_artifacts(scope).filter(number=min(number, 10**9), kind="pull_request").order_by("-action", "at")
    # Compared after redaction, so that `repository` cannot confirm a guess at a secret.
    recorded = [
        item
        for item in matching[:MAX_PULL_REQUEST_SESSIONS]
        if not repository or f"/{repository.casefold()}/" in scope.redact_line(item.url).casefold()
    ]
    origins = load_origins(scope, map(get_location, recorded))
    sessions: dict[tuple[int, str], PullRequestSession] = {}
    for item in recorded:
        if origin := origins.get(get_location(item)):
            entry = PullRequestSession(**structs.asdict(origin), url=item.url, action=item.action)
            sessions.setdefault((item.session_id, item.url), entry)
    if not sessions:
        raise NotFoundError(f"No session is known to have worked on the pull request {repository}#{number}.")
    return PullRequestReport(number, list(sessions.values()))


def find_page_path(scope: Scope, text: str) -> str:
    """Return the relative URL of the commit or pull request that a search box's `text` names, or "" if none."""
    if artifacts.COMMIT_HASH.fullmatch(text.lower()):
        try:
            return f"commits/{build_commit_report(scope, text).sha}/"
        except NotFoundError as error:
            return f"commits/{text.lower()}/" if isinstance(error, AmbiguousReferenceError) else ""
    if match := artifacts.PULL_REQUEST_URL.match(text) or PULL_REQUEST_NUMBER.fullmatch(text):
        number, repository = int(match["number"]), match["repository"] or ""
        with suppress(NotFoundError):
            build_pull_request_report(scope, number, repository)
            return f"pull-requests/{number}/" + (f"?{urlencode({'repository': repository})}" if repository else "")
    return ""


def _match_prefix(prefix: str) -> Q:
    return Q(sha__gte=prefix, sha__lt=f"{prefix}g")  # unlike LIKE, a range uses the index on both databases


def _build_document(
    sha: str, subject: str, authored_at: int, is_merged: bool | None, contributions: Iterable[tuple[Origin | None, str]]
) -> CommitDocument:
    """`contributions` has the strongest evidence first, and each session is listed with that one."""
    sessions: dict[str, Contribution] = {}
    for origin, evidence in contributions:
        if origin:
            contribution = Contribution(**structs.asdict(origin), evidence=evidence)
            sessions.setdefault(origin.session.uid, contribution)
    evidence = next((item.evidence for item in sessions.values()), UNKNOWN_EVIDENCE)
    return CommitDocument(sha, subject, authored_at, is_merged, evidence, list(sessions), list(sessions.values()))

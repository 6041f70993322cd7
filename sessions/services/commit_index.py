"""Linking the commits of this machine's clones to sessions, so that no page has to wait for git."""

import logging
import threading
from collections.abc import Iterator
from itertools import batched

from django.db import connection
from django.db.models import Count, Max, Min, QuerySet

from sessions.core import compression, edit_matching
from sessions.core.commit_matching import EVIDENCE_RANKS, Commit, Evidence, Link, match_commits
from sessions.core.edit_matching import MAX_EDIT_AGE_MS, EditIndex
from sessions.models import Body, Clone, CommitLink, Event, Session
from sessions.queries.commits import candidates
from sessions.sources.git.repository import GitError, Repository
from sessions.store import commit_links

REFRESH_SECONDS = 20
COMMITS_PER_READ = 200

logger = logging.getLogger(__name__)


def refresh_commit_links(current_path: str = "") -> list[GitError]:
    """Refresh every clone, or only `current_path`, which is then remembered. Return the errors of unreadable ones."""
    paths = candidates.list_clone_paths() | ({current_path} - {""})
    clones = Clone.objects.in_bulk(field_name="path")
    errors, changed_paths = [], clones.keys() - paths
    if changed_paths:
        commit_links.delete_clones(changed_paths)
    for path in [current_path] if current_path else sorted(paths):
        try:
            if _refresh_clone(clones.get(path) or Clone(path=path, tips="", revision=0, session_count=0)):
                changed_paths.add(path)
        except (GitError, OSError, ValueError) as error:  # no repository may stop an import
            errors.append(GitError(str(error)))
    if changed_paths:
        complete_paths = Clone.objects.filter(is_shallow=False, has_default_branch=True).values_list("path", flat=True)
        roots = (candidates.get_candidate_sessions(path).values_list("root_id", flat=True) for path in complete_paths)
        commit_links.refresh_outcomes({pk for root_ids in roots for pk in root_ids if pk})
    return errors


def _refresh_clone(clone: Clone) -> bool:
    """Return whether its refs or its sessions changed."""
    repository, sessions = Repository(clone.path), candidates.get_candidate_sessions(clone.path)
    tips = repository.read_tips()
    totals = sessions.aggregate(revision=Max("revision", default=0), session_count=Count("pk"))
    state = (" ".join((*tips.default, *tips.every)), totals["revision"], totals["session_count"])
    if clone.pk and state == (clone.tips, clone.revision, clone.session_count):
        return False
    since = _get_earliest_start(sessions)
    commits = {commit.sha: commit for commit in repository.list_commits(tips.every, since)} if since else {}
    merged_hashes = repository.list_hashes(tips.default, since) if commits else set()
    records = candidates.list_records(sessions, candidates.list_clone_names(clone.path))
    links = list(match_commits(list(commits.values()), records, merged_hashes, repository.read_user_email()))

    # A commit's content is immutable, so only new commits and those after a changed session are compared again.
    changed_at = _get_earliest_start(sessions.filter(revision__gt=clone.revision))
    known_hashes = repository.list_hashes(clone.tips.split(), since) if commits else set()
    unchanged = {sha for sha in known_hashes & commits.keys() if not 0 < changed_at <= commits[sha].committed_at}
    stored = CommitLink.objects.filter(clone__path=clone.path, evidence=Evidence.EDITS, session__in=sessions)
    links += [link for link in map(Link._make, stored.values_list(*Link._fields)) if link.sha in unchanged]
    links += _match_edits(repository, sessions, [commit for sha, commit in commits.items() if sha not in unchanged])

    # Each session keeps its strongest command for a commit, and its last edit.
    links.sort(key=lambda link: (-EVIDENCE_RANKS[link.evidence], link.position))
    selected = {(link.sha, link.session_id, link.evidence == Evidence.EDITS): link for link in links}
    clone.tips, clone.revision, clone.session_count = state
    clone.is_shallow, clone.has_default_branch = repository.is_shallow, bool(tips.default)
    commit_links.save_links(clone, selected.values(), commits, merged_hashes)
    return True


def _get_earliest_start(sessions: QuerySet[Session]) -> int:
    """Return it rounded down to a second, as git's times are, or 0 if there is no session."""
    started_at: int = sessions.filter(started_at__gt=0).aggregate(at=Min("started_at", default=0))["at"]
    return started_at // 1000 * 1000


def _match_edits(repository: Repository, sessions: QuerySet[Session], commits: list[Commit]) -> Iterator[Link]:
    commits = [commit for commit in commits if not (commit.is_merge or commit.is_by_bot)]
    if not commits:
        return
    since = min(commit.authored_at for commit in commits) - MAX_EDIT_AGE_MS
    edits = candidates.list_edits(Event.objects.filter(session__in=sessions.values("pk"), at__gte=since))
    recent = {
        commit.sha: commit for commit in commits if edits and commit.authored_at <= edits[-1].at + MAX_EDIT_AGE_MS
    }
    index = EditIndex(edits)
    pairs = {
        sha: [
            (path, edit)
            for path in paths
            for edit in index.list_edits(path)
            if edit_matching.can_contain(recent[sha], edit)
        ]
        for sha, paths in repository.list_changed_paths(recent).items()
    }
    edit_lines: dict[int, set[str]] = {}
    for hashes in batched((sha for sha in pairs if pairs[sha]), COMMITS_PER_READ, strict=False):
        body_ids = {edit.body_id for sha in hashes for _, edit in pairs[sha]} - edit_lines.keys()
        for pk, body in Body.objects.in_bulk(body_ids).items():
            edit_lines[pk] = edit_matching.extract_added_lines(compression.decompress_text(body.data))
        for sha, diffs in repository.read_diffs(hashes).items():
            commit_lines = {path: edit_matching.extract_added_lines(diffs.get(path, "")) for path in dict(pairs[sha])}
            for path, edit in pairs[sha]:
                if edit_matching.is_edit_in_commit(edit_lines.get(edit.body_id, set()), commit_lines[path]):
                    yield Link(sha, edit.session_id, edit.key, edit.position, Evidence.EDITS)


class CommitIndexer(threading.Thread):
    """Keeps the links current while the server runs, since a commit or a merge changes no transcript."""

    def __init__(self) -> None:
        super().__init__(name="commit-indexer", daemon=True)
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        delay_seconds = 2  # after the first import has started
        while not self._stopping.wait(delay_seconds):
            delay_seconds = REFRESH_SECONDS
            try:
                refresh_commit_links()
            except Exception:  # the thread must outlive any one failure
                logger.exception("Linking commits failed")
            connection.close()

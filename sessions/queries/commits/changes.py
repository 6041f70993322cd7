"""What a subtree changed, by file: from its commits where their clone is here, and else from its recorded edits."""

from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from django.db.models import QuerySet
from msgspec import Struct

from htmlgraph._shared.paths import is_absolute_path
from sessions.core.commit_matching import SQUASH_EVIDENCE, Evidence
from sessions.core.edit_matching import EditIndex, RecordedEdit
from sessions.core.field_types import Identifier, PageOnly, Redacted
from sessions.core.pagination import paginate
from sessions.models import CommitLink, Event, Session
from sessions.queries.commits.artifacts import RecordedCommit, SessionArtifacts, load_subtree_artifacts
from sessions.queries.commits.attribution import get_links
from sessions.queries.reports.file_paths import PathResolver
from sessions.queries.reports.files import get_edits
from sessions.queries.scope.base import Scope
from sessions.queries.scope.row import SessionRow
from sessions.queries.sessions import events
from sessions.queries.sessions.rows import get_subtree, load_rows_by_id
from sessions.sources.git.repository import GitError, Repository

FILES_PER_PAGE = 50
CONTEXT_LINES = 3
MAX_COMMITS = 500
# What a page loads of each file, unless it is asked for that file alone.
PREVIEW_DIFF_COUNT, PREVIEW_CHARACTERS = 3, 1500


class Diff(Struct):
    commit: Identifier | None  # null for a recorded edit
    subject: str
    event_id: Identifier
    session: SessionRow
    text: Redacted


class FileChanges(Struct):
    path: Redacted
    source: Literal["commits", "edits"]
    added: int
    removed: int
    sessions: list[SessionRow]
    diffs: list[Diff]
    is_truncated: PageOnly[bool]


class ChangeReport(Struct):
    is_partial: bool  # some changes are recorded edits, which lack what shell commands changed
    message: str  # why a clone could not be read
    count: int
    added: int
    removed: int
    next_page: int | None
    files: list[FileChanges]
    commits: list[RecordedCommit]  # as a clone has them now
    artifacts: PageOnly[SessionArtifacts]


class _File(Struct):
    added: int = 0
    removed: int = 0
    commit_diffs: list[tuple[CommitLink, str]] = []
    edits: list[RecordedEdit] = []
    uncommitted_edits: list[RecordedEdit] = []  # among `edits`

    @property
    def session_ids(self) -> list[int]:
        """The editors, or else the sessions that committed it."""
        ids = [edit.session_id for edit in self.edits] or [link.session_id for link, _ in self.commit_diffs]
        return list(dict.fromkeys(ids))


def build_change_report(
    scope: Scope, session: Session, path: str = "", page_number: int | None = 1, *, is_preview: bool = False
) -> ChangeReport:
    """With a `page_number` of None, every file is returned. Only the owner gets content from a clone."""
    sessions, message = get_subtree(scope, session), ""
    edits = _load_edits(scope, sessions)
    every_link = list(get_links(scope).filter(session__in=sessions.values("pk")).select_related("clone"))
    links, files = _select_commits(every_link), dict[str, _File]()
    try:
        if not scope.redactor:
            files = _load_committed_files(EditIndex(edits), links)
    except GitError as error:
        message = str(error)
    _add_uncommitted_edits(files, edits, every_link)
    # Compared after redaction, so that `path` cannot confirm a guess at a secret.
    names = sorted(name for name in files if not path or scope.redact_line(name) == path)
    names.sort(key=is_absolute_path)  # files outside the repository are last
    page = paginate(names, page_number or 1, FILES_PER_PAGE if page_number else len(names) + 1)
    return ChangeReport(
        is_partial=not files or any(file.uncommitted_edits for file in files.values()),
        message=message,
        count=len(files),
        added=sum(file.added for file in files.values()),
        removed=sum(file.removed for file in files.values()),
        next_page=page.next_number,
        files=_build_file_changes(scope, {name: files[name] for name in page.items}, is_preview and not path),
        commits=[RecordedCommit(link.sha, link.subject) for link in links],
        artifacts=load_subtree_artifacts(scope, sessions),
    )


def _load_edits(scope: Scope, sessions: QuerySet[Session]) -> dict[RecordedEdit, tuple[int, int]]:
    """Return the added and removed line counts of each edit, in order, and with its path resolved."""
    stored = get_edits(scope, sessions)
    resolver, edits = PathResolver(scope), {}
    resolve_path = lru_cache(None)(lambda path: resolver.resolve(path, "").path)
    for added, removed, *values in stored.order_by("position").values_list("added", "removed", *RecordedEdit._fields):
        edit = RecordedEdit(*values)
        edits[edit._replace(path=resolve_path(edit.path))] = added, removed
    return edits


def _select_commits(links: list[CommitLink]) -> list[CommitLink]:
    """Return one link for each commit, whichever copies a rebase or a squash has left, the oldest first."""
    originals = [link for link in links if link.evidence not in (*SQUASH_EVIDENCE, Evidence.EDITS)]
    original_keys = {link.key for link in originals}
    has_unmerged_original = any(not link.is_merged for link in originals)
    repeated = {
        link.sha
        for link in links
        if (link.evidence == Evidence.SQUASH and link.key in original_keys)
        or (link.evidence == Evidence.PULL_REQUEST and has_unmerged_original)
    }
    links = sorted(links, key=lambda link: (link.evidence != Evidence.EDITS, link.is_merged, link.sha))
    selected = {(link.authored_at, link.subject): link for link in links if link.sha not in repeated}
    return [selected[key] for key in sorted(selected)][-MAX_COMMITS:]


@lru_cache(4)  # a commit is immutable, and a page is fetched again at each update
def _read_diffs(clone_path: str, hashes: tuple[str, ...]) -> dict[str, dict[str, str]]:
    return Repository(clone_path).read_diffs(hashes, CONTEXT_LINES)


def _load_committed_files(index: EditIndex, links: list[CommitLink]) -> dict[str, _File]:
    """Of a commit that somebody else made, only the files that the subtree edited are its changes."""
    diffs: dict[str, dict[str, str]] = {}
    for clone_path in {link.clone.path for link in links}:
        diffs |= _read_diffs(clone_path, tuple(link.sha for link in links if link.clone.path == clone_path))
    files: dict[str, _File] = {}
    for link in links:
        for path, diff in diffs.get(link.sha, {}).items():
            if (edits := index.list_edits(path)) or link.evidence != Evidence.EDITS:
                file = files.setdefault(path, _File(edits=edits))
                file.added, file.removed = file.added + diff.count("\n+"), file.removed + diff.count("\n-")
                file.commit_diffs.append((link, diff))
    return files


def _add_uncommitted_edits(
    files: dict[str, _File], edits: dict[RecordedEdit, tuple[int, int]], links: list[CommitLink]
) -> None:
    """An edit is uncommitted if it follows every event that is linked to a commit of its file."""
    last_positions = {link.sha: link.position for link in sorted(links, key=lambda link: link.position)}
    files_by_edit = {edit: file for file in files.values() for edit in file.edits}
    for edit, (added, removed) in edits.items():
        if (file := files_by_edit.get(edit)) is None:
            file = files.setdefault(edit.path, _File())
            file.edits.append(edit)
        if all(last_positions[link.sha] < edit.position for link, _ in file.commit_diffs):
            file.added, file.removed = file.added + added, file.removed + removed
            file.uncommitted_edits.append(edit)


def _build_file_changes(scope: Scope, files: dict[str, _File], is_preview: bool) -> list[FileChanges]:
    diff_limit, character_limit = (PREVIEW_DIFF_COUNT, PREVIEW_CHARACTERS) if is_preview else (None, None)
    committer_ids = {link.session_id for file in files.values() for link, _ in file.commit_diffs}
    rows = load_rows_by_id(scope, committer_ids.union(*(file.session_ids for file in files.values())))
    texts = _load_edit_texts(scope, [edit for file in files.values() for edit in file.uncommitted_edits[:diff_limit]])
    changes = []
    for path, file in files.items():
        diffs = [
            Diff(link.sha, link.subject, events.format_event_id(link.key), rows[link.session_id], Redacted(text))
            for link, text in file.commit_diffs[:diff_limit]
            if link.session_id in rows
        ] + [
            Diff(None, "", events.format_event_id(edit.key), rows[edit.session_id], texts[edit.key])
            for edit in file.uncommitted_edits[:diff_limit]
            if edit.session_id in rows and edit.key in texts
        ]
        is_truncated = len(diffs) < len(file.commit_diffs) + len(file.uncommitted_edits)
        for diff in diffs:
            if character_limit and len(diff.text) > character_limit:
                diff.text, is_truncated = Redacted(diff.text[:character_limit].rpartition("\n")[0]), True
        editors = [rows[pk] for pk in file.session_ids if pk in rows]
        source: Literal["commits", "edits"] = "edits" if file.uncommitted_edits else "commits"
        changes.append(
            FileChanges(scope.redact_line(path), source, file.added, file.removed, editors, diffs, is_truncated)
        )
    return changes


def _load_edit_texts(scope: Scope, edits: Collection[RecordedEdit]) -> dict[int, Redacted]:
    stored = Event.objects.filter(key__in=[edit.key for edit in edits], inherited=False)
    return {entry.key: Redacted(str(entry.content)) for entry in events.iter_full_entries(scope, stored)}

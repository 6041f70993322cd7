"""Matching a repository's commits with the commit commands and pull requests that sessions recorded."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from sessions.core import artifacts

CLOCK_TOLERANCE_MS = 2000
UNFINISHED_COMMAND_MS = 120_000  # the assumed duration of a command with no result
MAX_COMMAND_MS = 15 * 60_000  # during a longer command, anyone may have committed
MAX_REWRITE_DELAY_MS = 90 * 86_400_000
MIN_SUBJECT_LENGTH = 12  # a shorter subject, such as "wip", identifies nothing
PULL_REQUEST_SUFFIX = re.compile(r" \([#!](\d{1,9})\)$")


class Evidence(StrEnum):
    """The strongest first."""

    HASH = "hash"
    SUBJECT_AND_TIME = "subject_and_time"
    SUBJECT = "subject"
    TIME = "time"
    SQUASH = "squash"
    PULL_REQUEST = "pull_request"
    EDITS = "edits"


EVIDENCE_RANKS: frozendict[str, int] = frozendict({evidence: rank for rank, evidence in enumerate(Evidence)})
SQUASH_EVIDENCE = (Evidence.SQUASH, Evidence.PULL_REQUEST)


class Commit(NamedTuple):
    sha: str
    is_merge: bool
    authored_at: int
    committed_at: int
    author: str
    author_email: str
    subject: str
    body: str

    @property
    def is_by_bot(self) -> bool:
        return self.author.endswith("[bot]")


class Recorded(NamedTuple):
    """The columns of an `Artifact`."""

    session_id: int
    key: int
    position: int
    at: int
    ended_at: int
    action: str
    sha: str
    subject: str
    number: int


class Link(NamedTuple):
    sha: str
    session_id: int
    key: int
    position: int
    evidence: Evidence


def match_commits(
    commits: list[Commit], records: Iterable[Recorded], merged_hashes: set[str], user_email: str
) -> Iterator[Link]:
    """`records` are commits and opened pull requests. One can match several commits, since a rebase copies them."""
    index = _CommitIndex(commits)
    records = [record for record in records if record.action != artifacts.AMENDED_OTHER]
    matches = {record: index.find_direct_matches(record) for record in records if record.action != artifacts.OPENED}
    claimed = {commit for found in matches.values() for commit in found}
    claimed_times = {commit.authored_at for commit in claimed}
    # A subject or a time alone can be a coincidence, so it must not name a colleague's commit.
    own_emails = {commit.author_email for commit in claimed} | ({user_email} - {""})

    def select_own(candidates: Iterable[Commit]) -> list[Commit]:
        return [commit for commit in candidates if not own_emails or commit.author_email in own_emails]

    for record in records:
        if record.action == artifacts.OPENED:
            squashes = (commit for commit in index.by_pull_request[record.number] if _is_soon_after(commit, record))
            found = dict.fromkeys(squashes, Evidence.PULL_REQUEST)
        else:
            found = matches[record] or dict.fromkeys(
                _select_nearest(select_own(index.by_subject[record.subject]), record), Evidence.SUBJECT
            )
            if not found:  # it may have been reworded
                unclaimed = (commit for commit in index.list_during(record) if commit.authored_at not in claimed_times)
                found = dict.fromkeys(select_own(unclaimed), Evidence.TIME)
            if not any(commit.sha in merged_hashes for commit in found):
                rewritten = _select_nearest(index.by_squashed_subject[record.subject], record)
                found = dict.fromkeys(rewritten, Evidence.SQUASH) | found
        for commit, evidence in found.items():
            yield Link(commit.sha, record.session_id, record.key, record.position, evidence)


class _CommitIndex:
    def __init__(self, commits: list[Commit]) -> None:
        self.by_prefix: dict[str, list[Commit]] = defaultdict(list)
        self.by_subject: dict[str, list[Commit]] = defaultdict(list)
        self.by_squashed_subject: dict[str, list[Commit]] = defaultdict(list)
        self.by_pull_request: dict[int, list[Commit]] = defaultdict(list)
        self.by_time = sorted(commits, key=lambda commit: commit.authored_at)
        for commit in self.by_time:
            self.by_prefix[commit.sha[: artifacts.MIN_HASH_LENGTH]].append(commit)
            self.by_subject[commit.subject].append(commit)
            if commit.is_merge or commit.is_by_bot:
                continue
            subjects = {" ".join(line.split()).removeprefix("* ") for line in commit.body.splitlines()}
            if suffix := PULL_REQUEST_SUFFIX.search(commit.subject):
                subjects.add(commit.subject[: suffix.start()])
                self.by_pull_request[int(suffix[1])].append(commit)
            for subject in subjects:
                self.by_squashed_subject[subject].append(commit)

    def find_direct_matches(self, record: Recorded) -> dict[Commit, Evidence]:
        """Match by hash, or by subject and time. A rebase keeps the subject and the author time."""
        same_prefix = self.by_prefix[record.sha[: artifacts.MIN_HASH_LENGTH]]
        exact = [
            commit
            for commit in same_prefix
            if commit.sha.startswith(record.sha) and commit.committed_at >= record.at - MAX_COMMAND_MS
        ]
        same_subject = self.by_subject[exact[0].subject if exact else record.subject]
        author_times = {commit.authored_at for commit in exact}
        author_times |= {commit.authored_at for commit in same_subject if _is_during(commit, record)}
        found = {commit: Evidence.SUBJECT_AND_TIME for commit in same_subject if commit.authored_at in author_times}
        return found | dict.fromkeys(exact, Evidence.HASH)

    def list_during(self, record: Recorded) -> list[Commit]:
        if record.action in (artifacts.AMENDED, artifacts.FAILED) or record.ended_at - record.at > MAX_COMMAND_MS:
            return []
        start = bisect_left(self.by_time, record.at - CLOCK_TOLERANCE_MS, key=lambda commit: commit.authored_at)
        following = (self.by_time[index] for index in range(start, len(self.by_time)))
        return [
            commit for commit in takewhile(lambda item: _is_during(item, record), following) if not commit.is_by_bot
        ]


def _is_during(commit: Commit, record: Recorded) -> bool:
    ended_at = record.ended_at if record.ended_at > record.at else record.at + UNFINISHED_COMMAND_MS
    return record.at - CLOCK_TOLERANCE_MS <= commit.authored_at <= ended_at + CLOCK_TOLERANCE_MS


def _is_soon_after(commit: Commit, record: Recorded) -> bool:
    return -CLOCK_TOLERANCE_MS <= commit.committed_at - record.at <= MAX_REWRITE_DELAY_MS


def _select_nearest(commits: list[Commit], record: Recorded) -> list[Commit]:
    """Return the copies of the one commit that was authored nearest to `record`, and committed after it."""
    later = [commit for commit in commits if not commit.is_by_bot and _is_soon_after(commit, record)]
    if not later or record.action in artifacts.UNCONFIRMED_ACTIONS or len(record.subject) < MIN_SUBJECT_LENGTH:
        return []
    nearest = min(later, key=lambda commit: abs(commit.authored_at - record.at))
    return [commit for commit in later if commit.authored_at == nearest.authored_at]

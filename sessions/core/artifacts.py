"""What a session produced in version control: commits, pushes and pull requests."""

import re
from collections.abc import Iterable
from typing import Literal, Protocol

from msgspec import Struct

type ArtifactKind = Literal["commit", "push", "pull_request"]

# The stored name of a `Marker` event that holds a client's own record. Its text is an `ArtifactFields` in JSON.
MARKER_NAME = "Artifact"
MIN_HASH_LENGTH = 7
COMMIT_HASH = re.compile(rf"[0-9a-f]{{{MIN_HASH_LENGTH},64}}")
PULL_REQUEST_URL = re.compile(
    r"https?://[\w.:-]+/(?P<repository>[\w.-]+(?:/[\w.-]+)+?)/(?:pulls?|-/merge_requests|pull-requests)/(?P<number>\d{1,9})\b",
    re.ASCII,
)

# The values of `action`, for a commit...
COMMITTED, AMENDED = "committed", "amended"
ATTEMPTED, FAILED = "attempted", "failed"  # the output shows no commit, so only the repository can confirm one
UNCONFIRMED_ACTIONS = (ATTEMPTED, FAILED)
AMENDED_OTHER = "amended_other"  # it amended another author's commit, which is not making that commit
# ...and for a pull request.
OPENED, LINKED = "opened", "linked"


class ArtifactFields(Struct, omit_defaults=True):
    kind: ArtifactKind
    action: str = ""
    sha: str = ""  # as printed, so usually abbreviated; empty if the command was quiet
    subject: str = ""
    branch: str = ""
    url: str = ""
    number: int = 0


class RecordedCommit(Protocol):
    action: str
    sha: str
    subject: str
    branch: str


def parse_pull_request(text: str, action: str) -> ArtifactFields | None:
    match = PULL_REQUEST_URL.search(text)
    return ArtifactFields("pull_request", action, url=match[0], number=int(match["number"])) if match else None


def is_same_hash(first: str, second: str) -> bool:
    return min(len(first), len(second)) >= MIN_HASH_LENGTH and (first.startswith(second) or second.startswith(first))


def select_current_commits[Commit: RecordedCommit](commits: Iterable[Commit]) -> list[Commit]:
    """Return one session's `commits`, in order, without the unconfirmed ones and those that an amend replaced."""
    current: list[Commit] = []
    for commit in commits:
        if commit.action in UNCONFIRMED_ACTIONS or not (commit.subject or commit.branch or commit.action == COMMITTED):
            continue
        if commit.action != COMMITTED and current:
            same_subject = [other for other in current if other.subject == commit.subject]
            if same_subject or current[-1].branch == commit.branch:
                current.remove((same_subject or current)[-1])
        elif commit.sha and current and (current[-1].sha, current[-1].subject) == ("", commit.subject):
            current.pop()  # its output arrived in a later call
        current.append(commit)
    return current

"""The feature keys that an issue's URL, a pull request's URL or a branch name implies."""

import re
from typing import NamedTuple
from urllib.parse import quote

from sessions.core.config import DEFAULT_TICKET_PATTERN, NON_TICKET_PREFIXES

MAX_SCANNED_CHARACTERS = 20_000
MAX_KEY_LENGTH = 300
ISSUE_URL = re.compile(
    r"https?://(?:api\.github\.com/repos|[\w.:-]{1,200})/(?P<repository>[\w.-]{1,100}(?:/[\w.-]{1,100}){1,6}?)/(?:-/)?"
    r"(?P<kind>issues|work_items|pulls?|pull-requests|merge_requests)/(?P<number>[1-9]\d{0,8})\b(?!-\w|\.\d)",
    re.ASCII | re.IGNORECASE,
)
LONG_LIVED_BRANCH = re.compile(
    r"main|master|trunk|default|mainline|next|dev|devel|develop|development|integration|staging|stage|qa|uat|test"
    r"|testing|preview|preprod|prod|production|live|canary|nightly|alpha|beta|edge|latest|unstable|gh-pages"
    r"|(?:detached )?head|(?:releases?|stable|maint|maintenance|lts)(?:/.*|[-_]v?\d.*)?"
    r"|v?\d+(?:[.-](?:\d+|x))+(?:[-.](?:x|stable|dev|lts))?|v\d+|refs/tags/.*",
    re.IGNORECASE,
)
# In lower case, these are ordinary words or product names before a counter or a version.
NON_TICKET_WORDS = (
    "add|agent|alpha|angular|attempt|backup|batch|beta|bug|bugfix|bump|chapter|chore|codex|copy|day|debian|demo|dotnet"
    "|draft|error|eslint|exp|experiment|feat|fix|go|hotfix|ios|iteration|macos|milestone|next|nextjs|option|page|part"
    "|patch|phase|postgres|pr|pull|py|rails|refactor|rev|revert|review|round|ruby|run|session|sprint|stage|step|tailwind"
    "|take|task|temp|test|tmp|top|try|typescript|ubuntu|update|upgrade|version|vite|vue|wave|webpack|week|windows|wip"
    "|worker|worktree|wt|readme|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
DEPENDENCY_BRANCH_PREFIXES = ("renovate/", "dependabot/")  # a package and its version follow
NUMBER_END = r"(?![a-z0-9]|\.[\dx]|-\d\d?(?:-\d|$))"  # not a version or a date
ISSUE_NUMBER = re.compile(rf"(?<![a-z0-9])(?:issues?|gh)[-_/]?([1-9]\d{{0,8}}){NUMBER_END}", re.IGNORECASE)
# Without upper case to mark it, a ticket must start a path segment, or follow a change type and have two digits.
ANY_CASE_TICKET = re.compile(
    r"(?:^|/)(?:(?:feat|feature|fix|bugfix|hotfix|chore|worktree)[-_](?=[a-z0-9]+-\d\d))?"
    rf"(?!(?:{NON_TICKET_PREFIXES}|{NON_TICKET_WORDS})-)([a-z][a-z0-9]{{1,9}}-\d{{1,9}}){NUMBER_END}",
    re.IGNORECASE,
)
KEY_QUALIFIER = re.compile(r"^.*:|^.*/.*(?=[#!]\d+$)")
ISSUE_TICKET_PREFIX = "ISSUE-"


class IssueReference(NamedTuple):
    key: str  # `owner/repo#123`
    url: str
    is_pull_request: bool


def find_issue(text: str) -> IssueReference | None:
    """Return the first issue or pull request whose URL is in `text`."""
    if "://" not in text or not (match := ISSUE_URL.search(text, endpos=MAX_SCANNED_CHARACTERS)):
        return None
    kind = match["kind"].lower()
    separator = "!" if kind == "merge_requests" else "#"  # GitLab numbers them separately from issues
    key = f"{match['repository'][-MAX_KEY_LENGTH + 10 :]}{separator}{match['number']}"
    return IssueReference(key, match[0], kind not in ("issues", "work_items"))


def is_work_branch(branch: str) -> bool:
    return bool(branch) and not LONG_LIVED_BRANCH.fullmatch(branch)


def find_any_case_ticket(branch: str, ticket_pattern: re.Pattern[str]) -> str:
    """Return the ticket in upper case, or "". A custom `ticket_pattern` replaces the built-in rules."""
    if branch.startswith(DEPENDENCY_BRANCH_PREFIXES):
        return ""
    if ticket_pattern.pattern != DEFAULT_TICKET_PATTERN:
        match = re.search(ticket_pattern.pattern, branch, re.IGNORECASE)
    elif match := ISSUE_NUMBER.search(branch):
        return ISSUE_TICKET_PREFIX + match[1]
    else:
        match = ticket_pattern.search(branch) or ANY_CASE_TICKET.search(branch)
    return (match[1 if match.re.groups else 0] or "").upper()[:100] if match else ""


def qualify_key(project: str, name: str) -> str:
    """Git allows no colon in a branch name, so the last one ends the project."""
    return f"{project[:100]}:{name}"[:MAX_KEY_LENGTH]


def shorten_key(key: str) -> str:
    """Omit the repository or the project, for a row that shows its project."""
    return KEY_QUALIFIER.sub("", key)


def format_path_segment(key: str) -> str:
    """Spell `key` without slashes, which servers decode before routing. Git allows no tilde in a branch name."""
    return key if "~" in key else key.replace("/", "~")


def build_feature_url(key: str) -> str:
    """Return the URL of the feature's page, relative to the viewer's base."""
    return f"features/{quote(format_path_segment(key), safe='')}/"

"""Shortening the URL of an issue or a pull request at the start of a title."""

import re

LEADING_ISSUE_URL = re.compile(
    r"(?:^|(?<=^Parent of: ))(?:<|\[[^\]\n]*\]\()?https?://(?:[^\s/]+/){2,}?(?P<repository>[\w.-]+)/(?:-/)?"
    r"(?:issues|pulls?|pull-requests|merge_requests)/(?P<number>\d+)\b(?:[/?#][\w/?#&=%-]*)?[>)]?",
    re.ASCII,
)


def shorten_issue_url(title: str) -> str:
    """Call it after redaction, since a pattern that matches the URL does not match `repository#number`."""
    return LEADING_ISSUE_URL.sub(r"\g<repository>#\g<number>", title) if "://" in title else title

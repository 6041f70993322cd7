"""The body of a Slack-compatible webhook request."""

import html
import re

ZERO_WIDTH_SPACE = "\u200b"
# The positions inside what Slack, Mattermost or Discord would turn into a link or a mention, even unescaped.
AUTOLINK_POSITION = re.compile(
    r"""
    (?<=@)                     # @channel, or an email address
    | (?<=[#~])(?=\w)          # a channel
    | (?<=:)(?=//)             # a URL
    | (?<=mailto)(?=:) | (?<=tel)(?=:)
    | (?<=\w)(?=\.[^\W\d_]{2})  # a bare domain
    | (?<=\])(?=[(:\[])        # a Markdown link
    """,
    re.VERBOSE | re.IGNORECASE,
)


def escape_text(text: str) -> str:
    return html.escape(AUTOLINK_POSITION.sub(ZERO_WIDTH_SPACE, text), quote=False)


def build_body(title: str, text: str, link: str) -> dict[str, object]:
    """`link` is the only part that may become a link."""
    lines = (escape_text(title), escape_text(text), link)
    return {"text": "\n".join(filter(None, lines)), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

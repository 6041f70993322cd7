"""Deriving a session's title from its first prompt."""

import re

from sessions.core.issue_urls import shorten_issue_url
from sessions.store.ingest.batch import FEATURE_LINE

MAX_SCANNED_CHARACTERS = 2000
MIN_TITLE_LENGTH = 20  # a shorter first line is joined with the next
MARKUP = re.compile(r"^\s*(?:[#>*]+ |</?[a-z][\w-]*>\s*$)|(?<!\S)\*\*(\w[^*]*)\*\*")
EDITOR_PREAMBLE = re.compile(r"(?:#+ )?(?:Files mentioned by the user|Context from my IDE setup):")
REQUEST_HEADING = re.compile(r"^#+ My request(?: for \w+)?:", re.MULTILINE)
PLAN_PREAMBLE = re.compile(r"(?:Implement the following|PLEASE IMPLEMENT THIS) plan:\s*", re.IGNORECASE)
GENERIC_HEADINGS = re.compile(
    r"(?:#+ (?:(?:implementation )?plan|context|goal|overview|summary):?[ \t\r]*\n\s*)*", re.IGNORECASE
)
HEADING = re.compile(r"#+ .+")


def derive_title(prompt: str) -> str:
    text = _strip_editor_preamble(prompt.lstrip())
    text = text[:MAX_SCANNED_CHARACTERS] + "…" * (len(text) > MAX_SCANNED_CHARACTERS)
    text = ("feature" in text.lower() and FEATURE_LINE.sub("", text).strip()) or text
    title = ""
    for line in filter(None, map(_strip_markup, _extract_plan_heading(text).splitlines())):
        title = f"{title} {line}".lstrip()
        if len(shorten_issue_url(title)) >= MIN_TITLE_LENGTH:
            break
    return title


def _strip_editor_preamble(text: str) -> str:
    """Return the request that follows an editor's list of files, or that list if the request is empty."""
    if not (preamble := EDITOR_PREAMBLE.match(text)):
        return text
    attachments, *request = REQUEST_HEADING.split(text[preamble.end() :], maxsplit=1)
    return "".join(request).strip() or attachments.strip() or text


def _extract_plan_heading(text: str) -> str:
    """Return the heading of an approved plan, else the plan's text. Any other `text` is returned unchanged."""
    if not (preamble := PLAN_PREAMBLE.match(text)):
        return text
    plan = GENERIC_HEADINGS.sub("", text[preamble.end() :], count=1)
    return heading[0] if (heading := HEADING.match(plan)) else plan or text


def _strip_markup(line: str) -> str:
    has_markup = "**" in line or line.lstrip().startswith(("#", ">", "*", "<"))
    return (MARKUP.sub(r"\1", line) if has_markup else line).strip()

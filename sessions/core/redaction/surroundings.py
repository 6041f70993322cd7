"""Whether an assignment is in a configuration file or in source code, judged by the lines around it."""

import re
from enum import Enum, auto

from sessions.core.redaction.document import LINE_PREFIX, Document
from sessions.core.redaction.names import Name

MAX_WINDOW_LENGTH = 600  # on each side of the name, which bounds the work for each assignment
MAX_LINE_COUNT = 15
MAX_NEIGHBOUR_COUNT = 3
MAX_LINE_LENGTH = 160


class Language(Enum):
    CONFIGURATION = auto()
    CODE = auto()
    UNKNOWN = auto()


PREFIX = re.compile(LINE_PREFIX)
COMMENT = re.compile(r"(?:^|\s)(?:#|//|; ).*|^;.*")
SECTION_HEADER = re.compile(r"""\[{1,2}[\w .:/"@-]+\]{1,2}""")
INI_ENTRY = re.compile(r"[\w.-]+(?: *=.*|: .*)?")
MAPPING_KEY = re.compile(r"(?:- )?(?!(?:else|try|except|finally|default):)[\w.-]+:")
SETTING = re.compile(r"(?:- )?[\w.-]+(?:: | ?= ?)(?![^\s(]+\()\S.*(?<![,;{(\[])")
CODE_LINE = re.compile(
    r"""
      (?:def|class|import|from|return|if|elif|for|while|with|const|let|var|func|fn|function|raise|assert)\ .*[:(=]
    | (?:import|return)\ [\w.]+$ | from\ \S+\ import\  | (?:else|try|except|finally):$
    | (?:self|this)\. | [})\]]+[,;]?$ | (?:.*[{(;]|\S+(?::|\ ?=).*,)$
    | (?:[\w.]+\ =\ )?(?:await\ )?[\w.]+\((?!\d+\)).*\)$
    | \w+\??:\ (?:str|int|bool|bytes|float|[A-Z]\w+\[.*\])(?:$|\ [=|])
    """,
    re.VERBOSE,
)
OPEN_BRACKET = re.compile(r"[({]\s*(?:[\w.]+(?:=|: )[^\s()]+, )*\Z")


def detect_language(document: Document, name: Name, operator: str) -> Language:
    """Return the language of the line on which `operator` assigns a value to `name`."""
    *above, line_start = document.text[max(0, name.start - MAX_WINDOW_LENGTH) : name.start].split("\n")
    if name.text.startswith(("self.", "this.")) or OPEN_BRACKET.search(line_start[-MAX_LINE_LENGTH:]):
        return Language.CODE
    below = document.text[name.end : name.end + MAX_WINDOW_LENGTH].split("\n")[1:]
    preceding, following = _normalize_lines(above[::-1]), _normalize_lines(below)
    # The line that opens a block of settings outweighs the code around it, as when a script writes a file.
    opener = next((line for line in preceding if CODE_LINE.match(line) or not SETTING.fullmatch(line)), "")
    header = next((line for line in preceding if not INI_ENTRY.fullmatch(line)), "")
    if SECTION_HEADER.fullmatch(header) or (operator == ":" and MAPPING_KEY.fullmatch(opener)):
        return Language.CONFIGURATION
    # An indented line belongs to a block, so more distant lines are evidence too.
    is_indented = _strip_prefix(line_start).startswith(("  ", "\t"))
    neighbour_count = MAX_NEIGHBOUR_COUNT if is_indented else 1
    if any(CODE_LINE.match(line) for lines in (preceding, following) for line in lines[:neighbour_count]):
        return Language.CODE
    return Language.CONFIGURATION if name.text.isupper() and operator == ":" else Language.UNKNOWN


def _normalize_lines(lines: list[str]) -> list[str]:
    """Return the non-blank `lines` without their prefixes, indentation and comments."""
    contents = (
        COMMENT.sub("", _strip_prefix(line)[:MAX_LINE_LENGTH].strip()).strip() for line in lines[:MAX_LINE_COUNT]
    )
    return [content for content in contents if content]


def _strip_prefix(line: str) -> str:
    return PREFIX.sub("", line, count=1)

"""A text prepared for the rules, with the regex fragments that they share."""

import re
import string
from collections.abc import Iterator
from functools import cache

# What `cat -n`, `grep -n`, a file-reading tool or a diff puts before a line.
LINE_PREFIX = r"(?:[ ]{0,8}\d{1,7}[→\t:|]|[^\s:]{1,200}?[:-]\d{1,7}[:-])?(?:[+-](?![ ][\w\"']))?"
QUOTE = r"""(?:\\{0,7}["'`])"""  # escaped once for each level of JSON around it
MAX_LOOKBEHIND = 120

ESCAPED_WHITESPACE = re.compile(r"\\{1,4}[nrt]")
WHITESPACE_BY_ESCAPE = {"n": "\n", "r": " ", "t": "\t"}


def build_separator_table(punctuation: str) -> bytes:
    """Return a `bytes.translate` table that maps all but letters, digits and `punctuation` to a space."""
    allowed = (string.ascii_letters + string.digits + punctuation).encode()
    return bytes(byte if byte in allowed else ord(" ") for byte in range(256))


WORD_SEPARATORS = build_separator_table("_-")


class Document:
    """`raw`, `text` and `lowered` have the same length, so an offset is valid in all three."""

    __slots__ = ("is_preview", "lowered", "raw", "text", "words")

    def __init__(self, raw: str, *, is_preview: bool = False) -> None:
        self.raw = raw
        self.is_preview = is_preview  # any space may have been a newline, and the end may be missing
        # A file embedded in a JSON string then has the same lines as the file itself.
        self.text = ESCAPED_WHITESPACE.sub(_unescape_whitespace, raw) if "\\" in raw else raw
        self.lowered = self.text.replace("İ", "i").lower()  # the only character whose lower case is longer
        self.words = set(self.lowered.encode("ascii", "replace").translate(WORD_SEPARATORS).split())

    def find_words(self, vocabulary: frozenset[bytes]) -> Iterator[re.Match[str]]:
        """Yield each occurrence of a lower-case word. One set intersection is much faster than a regex alternation."""
        for word in sorted(vocabulary & self.words):
            yield from _compile_word(word).finditer(self.lowered)

    def get_line_before(self, offset: int) -> str:
        """Return up to `MAX_LOOKBEHIND` characters of the line that precede `offset`."""
        return self.text[max(0, offset - MAX_LOOKBEHIND) : offset].rpartition("\n")[2]

    def iterate_lines_after(self, offset: int) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each line after the one that contains `offset`."""
        start = self.text.find("\n", offset) + 1
        while 0 < start < len(self.text):
            end = self.text.find("\n", start)
            yield start, len(self.text) if end < 0 else end
            start = end + 1


def _unescape_whitespace(escape: re.Match[str]) -> str:
    return WHITESPACE_BY_ESCAPE[escape[0][-1]].rjust(len(escape[0]))


@cache
def _compile_word(word: bytes) -> re.Pattern[str]:
    literal = re.escape(word.decode())
    return re.compile(rf"{literal}(?<![\w-]{literal})(?![\w-])")

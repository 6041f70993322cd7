"""Reading the value that starts at an offset: a quoted string, an unquoted word or an indented block."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache

from sessions.core.redaction.document import LINE_PREFIX, Document
from sessions.core.redaction.expressions import is_code
from sessions.core.redaction.names import Strength
from sessions.core.redaction.spans import Kind, Span
from sessions.core.redaction.values import MAX_CLASSIFIED_LENGTH, is_prose, is_secret_literal


class Context(Enum):
    """What an unquoted value can be."""

    LITERAL = auto()  # always data: `NAME=value`, `--option value`
    SETTING = auto()  # data in a configuration file, which no shell expands
    QUERY = auto()  # data up to `&`
    CONNECTION_STRING = auto()  # data up to `;`
    MARKUP = auto()  # data up to the next tag or cell
    CONFIG = auto()  # a key starts the line, so data, code or prose up to its end
    INLINE = auto()  # data, code or prose
    CODE = auto()  # never data


OPENING_QUOTE = re.compile(r"""(?:[bBrRuUfLNE@$]{1,2})?(?P<quote>\"{3}|'{3}|\\{0,7}["'`]|[“‘]|&quot;)""")
JSON_KEY_END = re.compile(r'" ?: *\Z')
CLOSING_QUOTES = {"“": "”", "‘": "’"}
# The quote closed a string that contains the name, as in `"password=" + value`.
AFTER_CLOSING_QUOTE = re.compile(
    r"""\s|[,;:)\]}>.]+(?:[\s"'`]|$)|\+[a-z_.]+(?:[A-Z][a-z]+)*(?:\+$|[);]|$)|\.\$\w|\.[a-z]+\("""
)
AUTH_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Digest|Bot|Api-?Key|Negotiate|NTLM|SSWS|OAuth) +(?=\S)", re.IGNORECASE)
UNQUOTED_WORD = r"""(?:(?!,\\*["'])[^\s"'`{0}]|["'`](?=[^\W_]))+"""
UNQUOTED = dict.fromkeys(Context, re.compile(UNQUOTED_WORD.format(""))) | {
    Context.QUERY: re.compile(UNQUOTED_WORD.format("&<>")),
    Context.CONNECTION_STRING: re.compile(r"""[^\s;"'`]+"""),
    Context.MARKUP: re.compile(r"[^<|│\t\n]*[^<|│\s]"),
}
REST_OF_LINE = re.compile(r"(?: +[^\s#]\S*)*")
PHRASE = re.compile(r"[a-z]+(?: [a-z]+){2,} *")  # no expression is three words without an operator
NEXT_KEY = re.compile(r"""\s*(?:$|\n|["'`#|\\]|//|-+ ?\w|[\w.-]+ ?[:=])""")
INDENTATION = re.compile(rf"{LINE_PREFIX}(?P<indentation>[ \t]*)")


def find_secret_value(document: Document, offset: int, strength: Strength, name: str, context: Context) -> Span | None:
    """Return the span of the value at `offset`, if it is a secret.

    Rejecting a value takes bounded time. An accepted value is read to its end, however long.
    """
    if opening := OPENING_QUOTE.match(document.raw, offset):
        bounds = _read_quoted(document, opening, strength, name)
    elif context is not Context.CODE:
        bounds = _read_unquoted(document, offset, strength, name, context)
    else:
        return None
    return Span(*bounds, get_kind(strength)) if bounds else None


def get_kind(strength: Strength) -> Kind:
    return Kind.PASSWORD if strength == Strength.PASSWORD else Kind.TOKEN


def iterate_block_lines(document: Document, key_offset: int) -> Iterator[tuple[int, int]]:
    """Yield the bounds of each non-blank line that is indented deeper than the key at `key_offset`."""
    key_indentation = INDENTATION.match(document.get_line_before(key_offset))
    key_depth = len(key_indentation["indentation"]) if key_indentation else 0
    for start, end in document.iterate_lines_after(key_offset):
        indentation = INDENTATION.match(document.text, start, end)
        if indentation and (content := document.text[indentation.end() : end].rstrip()):
            if len(indentation["indentation"]) <= key_depth:
                return
            yield indentation.end(), indentation.end() + len(content)


def _read_quoted(document: Document, opening: re.Match[str], strength: Strength, name: str) -> tuple[int, int] | None:
    raw, pattern = document.raw, _compile_string_body(opening["quote"])
    start = _skip_auth_scheme(raw, opening.end())
    body = pattern.match(raw, start, start + MAX_CLASSIFIED_LENGTH)
    is_multiline = opening["quote"] in ('"""', "'''")
    if not body or (not is_multiline and AFTER_CLOSING_QUOTE.match(body[0])):
        return None
    is_json = JSON_KEY_END.search(raw, max(0, opening.start() - 8), opening.start())
    if not is_secret_literal(body[0], strength, name, is_verbatim=opening["quote"].endswith("'") or bool(is_json)):
        return None
    return (pattern.match(raw, start) or body).span()


@cache
def _compile_string_body(quote: str) -> re.Pattern[str]:
    closing = re.escape(CLOSING_QUOTES.get(quote, quote))
    if quote in ('"""', "'''"):
        return re.compile(rf"(?:(?!{closing}).)++", re.DOTALL)
    doubled = "''(?=\\w)|" if quote == "'" else ""  # SQL and YAML escape a quote by doubling it
    return re.compile(rf"(?:{doubled}(?!{closing})(?:\\\\\\.|\\.|.))++")


def _read_unquoted(
    document: Document, offset: int, strength: Strength, name: str, context: Context
) -> tuple[int, int] | None:
    text, pattern = document.text, UNQUOTED[context]
    start = _skip_auth_scheme(text, offset)
    if not (word := pattern.match(text, start, start + MAX_CLASSIFIED_LENGTH)):
        return None
    value = _strip_delimiters(word[0])
    if start > offset:  # the credential after an authentication scheme
        value = value.partition(",")[0]
    elif document.is_preview and value.endswith(":"):  # the first key of a nested mapping
        return None
    elif context in (Context.CONFIG, Context.INLINE):
        following = text[word.end() : word.end() + MAX_CLASSIFIED_LENGTH].partition("\n")[0]
        is_phrase = context is Context.CONFIG and PHRASE.fullmatch(word[0] + following) and not is_prose(following)
        if not is_phrase and is_code(word[0], following):
            return None
        if value.rstrip(".:").replace("-", "").replace("/", "").isalpha() and not NEXT_KEY.match(following):
            # Several words are a sentence, unless they are all that follows a password's key.
            if is_prose(value) or (is_prose(following) and not document.is_preview):
                strength = min(strength, Strength.PROBABLE)
            elif context is Context.CONFIG and strength == Strength.PASSWORD and not document.is_preview:
                value = word[0] + (rest[0] if (rest := REST_OF_LINE.match(following)) else "")
            elif strength < Strength.PASSWORD:
                strength = min(strength, Strength.PROBABLE)
    if not is_secret_literal(value, strength, name, is_verbatim=context is Context.SETTING):
        return None
    if len(word[0]) == MAX_CLASSIFIED_LENGTH:
        return (pattern.match(text, start) or word).span()
    return start, start + len(value)


def _skip_auth_scheme(text: str, offset: int) -> int:
    scheme = AUTH_SCHEME.match(text, offset, offset + 40)
    return scheme.end() if scheme else offset


def _strip_delimiters(word: str) -> str:
    """Remove the punctuation that belongs to the surrounding syntax."""
    word = word.rstrip(",;\\")
    for opening, closing in ("()", "{}", "[]"):
        if opening not in word:
            word = word.rstrip(closing)
    return word

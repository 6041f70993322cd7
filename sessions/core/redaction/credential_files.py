"""File formats whose layout identifies a secret: private keys, `.pgpass`, password hashes and Kubernetes Secrets."""

import re
from collections.abc import Iterator

from sessions.core.redaction.document import LINE_PREFIX, QUOTE, Document
from sessions.core.redaction.literals import iterate_block_lines
from sessions.core.redaction.spans import Kind, Span
from sessions.core.redaction.values import is_placeholder, is_random

MAX_KEY_LENGTH = 20_000
MAX_KEY_LINE_GAP = 250  # a line prefix, or the headers of an encrypted key

PEM_BOUNDARY = re.compile(r"-{4,5} ?(?P<edge>BEGIN|END) [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
PUTTY_HEADER = re.compile(r"Private-Lines: \d+")
BASE64_RUN = re.compile(r"[A-Za-z\d+/=]{16,}")
SHORT_LAST_LINE = re.compile(rf" *[\n ]{LINE_PREFIX}[A-Za-z\d+/=]{{1,15}}(?= *(?:\n|\Z))")
JWK_PRIVATE_MEMBER = re.compile(r"""["'](?:d|p|q|dp|dq|qi|k)\\*["']: ?\\*["'](?P<value>[\w-]{20,})""")

PGPASS_PORT = re.compile(r":(?:\d{4,5}|\*):(?:[A-Za-z_][\w-]{0,62}|\*):(?:[A-Za-z_][\w.@-]{0,62}|\*):")
PGPASS_HOST = re.compile(r"""(?:^|[\s"'→:+])(?:\*|[\w.-]+(?<!\.[jt]s)(?<!\.py)(?<!\.go)(?<!\.rs)(?<!\.md))\Z""")
PGPASS_PASSWORD = re.compile(r"""\S*[^\s"']""")
PASSWORD_HASH = re.compile(
    r"\$(?:2[abxy]|apr1|[1567]|y|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,10})\${1,2}[\w./+=,$-]{20,}"
    r"|\{S?(?:SHA|MD5)\d{0,3}\}[\w+/=]{20,}"
)

SECRET_KIND = re.compile(rf"kind{QUOTE}?: *{QUOTE}?Secret\b")
DATA_KEY = re.compile(rf"(?:data|stringData)(?<![\w.]data){QUOTE}?:(?P<brace>\s{{0,80}}\{{)?")
DOCUMENT_SEPARATOR = re.compile(r"---(?= *\n)")
ENTRY_KEY = re.compile(r"""["']?[\w.-]+["']?: +(?:[|>][-+]?$)?""")
FLOW_ENTRY = re.compile(
    rf"""[\s,]*+{LINE_PREFIX}\s*+{QUOTE}?[\w.-]+{QUOTE}?: *{QUOTE}?(?P<value>[^"'\\\n,}}]*){QUOTE}?"""
)
PREVIEW_ENTRY = re.compile(r" (?!kind:|type:|metadata:|apiVersion:)[\w.-]+: (?P<value>\S+)")
KUBECTL_LITERAL = re.compile(r"""--from-literal[= ]["']?[\w.-]+=(?P<value>"[^"\n]+|'[^'\n]+|[^\s"']+)""")


def find_credential_file_secrets(document: Document) -> Iterator[Span]:
    text = document.text
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        yield from _find_private_keys(text)
    if b"kty" in document.words:
        yield from (Span(*member.span("value"), Kind.PRIVATE_KEY) for member in JWK_PRIVATE_MEMBER.finditer(text))
    if "$" in text or "{S" in text or "{MD5" in text:
        yield from (Span(*match.span(), Kind.PASSWORD_HASH) for match in PASSWORD_HASH.finditer(text))
    yield from _find_pgpass_passwords(document)
    if b"kind" in document.words or (document.is_preview and b"apiversion" in document.words):
        yield from _find_kubernetes_data(document)
    if "--from-literal" in text and b"secret" in document.words:
        for literal in KUBECTL_LITERAL.finditer(text):
            if not is_placeholder(value := literal["value"].lstrip("\"'")):
                yield Span(literal.end() - len(value), literal.end(), Kind.KUBERNETES_SECRET)


def _find_private_keys(text: str) -> Iterator[Span]:
    """Either boundary may be missing, as after `head` or `tail`. Boundaries with no key between them are code."""
    boundaries = list(PEM_BOUNDARY.finditer(text))
    for index, boundary in enumerate(boundaries):
        previous = boundaries[index - 1] if index else None
        following = boundaries[index + 1] if index + 1 < len(boundaries) else None
        if boundary["edge"] == "BEGIN":
            end = _find_key_end(text, boundary.end(), following.start() if following else len(text))
            if end > boundary.end():
                is_complete = following and following["edge"] == "END" and following.start() - end < MAX_KEY_LINE_GAP
                yield Span(boundary.start(), following.end() if following and is_complete else end, Kind.PRIVATE_KEY)
        elif not previous or previous["edge"] == "END":
            start = boundary.start()
            runs = BASE64_RUN.finditer(text, max(previous.end() if previous else 0, start - MAX_KEY_LENGTH), start)
            for run in reversed([run for run in runs if is_random(run[0])]):
                if start - run.end() > MAX_KEY_LINE_GAP:
                    break
                start = run.start()
            if start < boundary.start():
                yield Span(start, boundary.end(), Kind.PRIVATE_KEY)
    position = 0
    while header := PUTTY_HEADER.search(text, position):
        position = _find_key_end(text, header.end(), len(text))
        yield Span(header.end() + 1, position, Kind.PRIVATE_KEY)


def _find_key_end(text: str, start: int, limit: int) -> int:
    """Return the end of the Base64 lines that follow `start`."""
    end = start
    while run := BASE64_RUN.search(text, end, min(limit, end + MAX_KEY_LINE_GAP)):
        run = BASE64_RUN.match(text, run.start(), limit) or run
        if end == start and run[0].isalpha() and len(run[0]) < 40 and not is_random(run[0]):  # an identifier
            break
        end = run.end()
    last_line = SHORT_LAST_LINE.match(text, end, limit)
    return last_line.end() if last_line else end


def _find_pgpass_passwords(document: Document) -> Iterator[Span]:
    """`host:port:database:user:password`."""
    position = 0
    while fields := PGPASS_PORT.search(document.text, position):
        position = fields.end()
        if PGPASS_HOST.search(document.get_line_before(fields.start())) and (
            password := PGPASS_PASSWORD.match(document.text, position)
        ):
            position = password.end()
            if not is_placeholder(password[0]) and password[0] != "password":
                yield Span(password.start(), position, Kind.PASSWORD)


def _find_kubernetes_data(document: Document) -> Iterator[Span]:
    """Every value under `data` or `stringData`, in each YAML document or JSON text that declares a Secret."""
    text, start = document.text, 0
    for end in (*(separator.start() for separator in DOCUMENT_SEPARATOR.finditer(text)), len(text)):
        # A preview can end before the `kind` field.
        if SECRET_KIND.search(text, start, end) or (document.is_preview and b"kind" not in document.words):
            while key := DATA_KEY.search(text, start, end):
                start = key.end()
                for value_start, value_end in _iterate_mapping_values(document, key):
                    start = max(start, value_end)
                    if not is_placeholder(text[value_start:value_end].strip("\"'")):
                        yield Span(value_start, value_end, Kind.KUBERNETES_SECRET)
        start = end


def _iterate_mapping_values(document: Document, key: re.Match[str]) -> Iterator[tuple[int, int]]:
    text, position = document.text, key.end()
    if key["brace"] or document.is_preview:
        pattern = FLOW_ENTRY if key["brace"] else PREVIEW_ENTRY
        while entry := pattern.match(text, position):
            position = entry.end()
            yield entry.span("value")
    elif text[position : position + 80].lstrip(" ").startswith("\n"):
        for start, end in iterate_block_lines(document, key.start()):
            entry_key = ENTRY_KEY.match(text, start, end)
            yield entry_key.end() if entry_key else start, end

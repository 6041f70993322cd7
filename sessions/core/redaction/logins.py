"""Passwords that a login sends by position: Redis `AUTH`, an `expect` script and Windows `net use`."""

import re
from collections.abc import Iterator

from sessions.core.redaction.document import LINE_PREFIX, QUOTE, Document
from sessions.core.redaction.literals import Context, find_secret_value
from sessions.core.redaction.names import Strength, parse_word_set
from sessions.core.redaction.spans import Span
from sessions.core.redaction.values import is_prose, is_secret_literal

MAX_STATEMENT_LENGTH = 300
MAX_SEND_DISTANCE = 80  # between a password prompt and its answer

REDIS_PROMPT = re.compile(r"(?::\d+(?:\[\d+\])?|redis)> \Z")
COMMAND_START = re.compile(rf"(?:\A{LINE_PREFIX}[\s>]*|(?:echo|printf) (?:-e )?{QUOTE})\Z")
AUTH_ARGUMENTS = re.compile(
    r""" +(?:[\w.-]++ +(?!\+OK|OK\b))?(?P<password>["']?[^\s"']++)(?= *(?:\n|\Z)|["']| \+?OK\b)"""
)
# SMTP and FTP have the same command, and logs have the same word.
AUTH_KEYWORDS = parse_word_set("login plain cram-md5 xoauth2 ntlm gssapi tls ssl command success failure")

PASSWORD_PROMPT = re.compile(r"assword|assphrase")  # scripts omit the first letter, whose case varies
SEND = re.compile(rf"(?<![\w-])(?:exp_)?send(?:line)?(?:\( ?| +(?:-[-hs] +)?)(?={QUOTE})")
TRAILING_NEWLINE = re.compile(r"(?:\\+[rn])+\Z")

NET_USE = re.compile(
    r"""(?i:net(?:\.exe)? +use +(?:(?:[a-z]:|\*) +)?)(?:\\?"\\\\[^"\n]{1,200}"|\\\\\S{1,200}+)"""
    r"""(?: +/(?:"[^"\n]{0,80}"|[^\s"]){1,80}+){0,4}+ +(?![/&|<>]|\d>)"""
)


def find_login_passwords(document: Document) -> Iterator[Span]:
    yield from _find_redis_passwords(document)
    yield from _find_expect_passwords(document)
    # In `text`, the start of a UNC path such as `\\nas` has become a newline.
    for command in NET_USE.finditer(document.raw) if b"net" in document.words and "\\\\" in document.raw else ():
        if not is_prose(document.text[command.end() : command.end() + 20].partition(" ")[0]):
            yield from _read_password(document, command.end())


def _find_redis_passwords(document: Document) -> Iterator[Span]:
    text = document.text
    for command in document.find_words(frozenset({b"auth"})):
        arguments = AUTH_ARGUMENTS.match(text, command.end(), command.end() + MAX_STATEMENT_LENGTH)
        if not arguments or arguments["password"].lower() in AUTH_KEYWORDS:
            continue
        before = document.get_line_before(command.start())
        is_command = text.startswith("AUTH", command.start()) and (document.is_preview or COMMAND_START.search(before))
        is_heading = arguments[0].isupper() and arguments[0].replace(" ", "").isalpha()
        is_sentence = is_prose(arguments[0]) or arguments[0].endswith(".")
        if REDIS_PROMPT.search(before) or (is_command and not is_heading and not is_sentence):
            yield from _read_password(document, arguments.start("password"))


def _find_expect_passwords(document: Document) -> Iterator[Span]:
    """The first `send` after a password prompt answers that prompt."""
    if "expect" not in document.lowered or "send" not in document.lowered:
        return
    for prompt in PASSWORD_PROMPT.finditer(document.lowered):
        statement = document.lowered[max(0, prompt.start() - MAX_STATEMENT_LENGTH) : prompt.start()]
        is_prompt = "expect" in statement and "send" not in statement.rpartition("\n")[2].rpartition("expect")[2]
        send = is_prompt and SEND.search(document.text, prompt.end(), prompt.end() + MAX_SEND_DISTANCE)
        if send and "expect" not in document.lowered[prompt.end() : send.start()]:
            yield from _read_sent_password(document, send.end())


def _read_sent_password(document: Document, offset: int) -> Iterator[Span]:
    for span in _read_password(document, offset):
        # The line terminator is no part of the password, and it hides a reference such as `$password\r`.
        value = TRAILING_NEWLINE.sub("", document.raw[span.start : min(span.end, span.start + MAX_STATEMENT_LENGTH)])
        if is_secret_literal(value, Strength.PASSWORD, "password"):
            yield span._replace(end=span.start + len(value)) if len(value) < MAX_STATEMENT_LENGTH else span


def _read_password(document: Document, offset: int) -> Iterator[Span]:
    if span := find_secret_value(document, offset, Strength.PASSWORD, "password", Context.LITERAL):
        yield span

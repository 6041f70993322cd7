"""Splitting a shell command line into the argument lists of its simple commands."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

MAX_CHARACTERS = 50_000  # outside here-documents
MAX_DEPTH = 3
SEPARATORS = ";&|(){}\n"
HERE_DOCUMENT = re.compile(
    r"<<-?[ \t]*\\?(['\"]?)(?P<delimiter>\w+)\1(?P<rest>[^\n]*)\n(?P<text>.*?)(?:\n[ \t]*(?P=delimiter)\b|\Z)"
    r"|@(['\"])\n(?P<here_string>.*?)(?:\n\5@|\Z)",  # PowerShell
    re.DOTALL,
)
DOCUMENT_REFERENCE = re.compile("\0([0-9]+)\0")
COMMENT_OR_CONTINUATION = re.compile(r"^[ \t]*#.*$|[\\`]\n", re.MULTILINE)
PREFIX_WORD = re.compile(r"\w+=.*|then|else|do|if|!|time|env|sudo|command|exec|rtk", re.DOTALL)
SCRIPT_OPTIONS = ("-c", "-lc", "-Command")
SHELLS = ("bash", "sh", "zsh", "pwsh", "powershell", "wsl")


def iter_commands(script: str, depth: int = 0) -> Iterator[list[str]]:
    """A word that contains a here-document is replaced by its text. The program has no directory and no `.exe`."""
    documents: list[str] = []

    def extract_document(match: re.Match[str]) -> str:
        documents.append(match["text"] or match["here_string"] or "")
        return f" \0{len(documents) - 1}\0 {match['rest'] or ''}"

    def resolve_word(word: str) -> str:
        return documents[int(match[1])] if (match := DOCUMENT_REFERENCE.search(word)) else word

    script = HERE_DOCUMENT.sub(extract_document, script.replace("\r\n", "\n").replace("\0", ""))
    for words in _split_commands(COMMENT_OR_CONTINUATION.sub("", script[:MAX_CHARACTERS])):
        while words and PREFIX_WORD.fullmatch(words[0]):
            del words[0]
        if not words:
            continue
        program, *arguments = words[0].rpartition("/")[2].removesuffix(".exe"), *map(resolve_word, words[1:])
        if program in SHELLS and depth < MAX_DEPTH and any(option in arguments[:-1] for option in SCRIPT_OPTIONS):
            yield from iter_commands(arguments[-1], depth + 1)
        else:
            yield [program, *arguments]


def _split_commands(script: str) -> list[list[str]]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=SEPARATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t", "", True
    commands: list[list[str]] = [[]]
    with suppress(ValueError):  # the commands before an unclosed quote are still valid
        for word in lexer:
            if word and not word.strip(SEPARATORS):
                commands.append([])
            else:
                commands[-1].append(word)
    return commands

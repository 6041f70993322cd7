"""Edits as diff text: each line starts with a space, `+`, `-` or `@@`, and there is no file header."""

import re
from difflib import SequenceMatcher

MAX_COMPARISONS = 250_000  # difflib is quadratic on repetitive text
PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)

FileDiff = tuple[str, str]  # path and diff


def diff_texts(old: str, new: str) -> str:
    """Return a diff of `old` and `new` that includes every unchanged line."""
    old_lines, new_lines = _split_lines(old), _split_lines(new)
    if len(old_lines) * len(new_lines) > MAX_COMPARISONS or set(old_lines).isdisjoint(new_lines):
        return "\n".join(_prefix_lines("-", old_lines) + _prefix_lines("+", new_lines))
    lines: list[str] = []
    for change, start, end, new_start, new_end in SequenceMatcher(
        None, old_lines, new_lines, autojunk=False
    ).get_opcodes():
        if change == "equal":
            lines += _prefix_lines(" ", old_lines[start:end])
        else:
            lines += _prefix_lines("-", old_lines[start:end]) + _prefix_lines("+", new_lines[new_start:new_end])
    return "\n".join(lines)


def diff_substitution(old: str, new: str, replace_all: bool) -> str:
    return ("@@ every occurrence\n" if replace_all else "") + diff_texts(old, new)


def split_patch(patch: str) -> list[FileDiff]:
    """Return the path and diff of each file in an `apply_patch` envelope."""
    parts = PATCH_FILE.split(patch.partition("\n*** End Patch")[0])
    return [
        (path.strip(), "@@ file deleted" if action == "Delete" else body.strip("\n").replace("\n*** ", "\n@@ "))
        for action, path, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    ]


def _split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _prefix_lines(prefix: str, lines: list[str]) -> list[str]:
    return [prefix + line for line in lines]

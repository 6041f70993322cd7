"""Matching the entries of `exclude_projects`."""

import fnmatch
import ntpath
import os
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from htmlgraph._shared.checkout import read_remote
from htmlgraph._shared.paths import is_absolute_path, normalize_path, normalize_remote, resolve_symlinks
from sessions.core import data_directory
from sessions.core.config import ConfigurationError

GIT_BASH_DRIVE = re.compile(r"^/([a-z])(?=/)")


class ExclusionRules:
    def __init__(self, entries: Iterable[str]) -> None:
        """Raises ConfigurationError for an entry that could never match."""
        paths = [_parse_entry(entry) for entry in entries if entry.strip()]
        patterns = {pattern for path in paths for pattern in _list_patterns(path)}
        # Remotes, or paths of repositories without one. They extend an entry to the other clones.
        self.identities = {read_remote(path) for path in paths if os.path.isabs(path)} - {""}  # noqa: PTH117
        self._regex = re.compile("|".join(map(fnmatch.translate, sorted(patterns)))) if patterns else None

    def __bool__(self) -> bool:
        return self._regex is not None

    def matches(self, names: Iterable[str], directories: Iterable[str]) -> bool:
        """`names` are project names and remotes, whose last component counts as a name too."""
        values = {*directories, *(form for name in names for form in (name, name.rpartition("/")[2]))} - {""}
        if self._regex is None:
            return False
        return not self.identities.isdisjoint(values) or any(_matches_value(self._regex, value) for value in values)


@lru_cache(2**15)  # every request of a teammate or a share link checks every checkout
def _matches_value(regex: re.Pattern[str], value: str) -> bool:
    return any(map(regex.match, _list_spellings(value)))


def _list_spellings(value: str) -> set[str]:
    """Separators and letter case are ignored on every operating system, since a missed match is a leak."""
    forms = (unicodedata.normalize("NFC", value), normalize_path(value))
    spellings = {form.replace("\\", "/").casefold().rstrip("/") for form in forms}
    return spellings | {GIT_BASH_DRIVE.sub(r"\1:", spelling) for spelling in spellings}


def _parse_entry(entry: str) -> str:
    if re.search(r"[\b\t\n\f\r\x1b]", entry):
        raise ConfigurationError(
            f"{data_directory.get_path() / 'config.toml'}: the exclude_projects entry {entry!r} has a control"
            " character. Put a Windows path in single quotes, so that backslashes are not read as escapes."
        )
    path = ntpath.expandvars(entry.strip()).replace("\\", "/")  # both $NAME and %NAME%
    return os.path.expanduser(path).removesuffix("/**")  # noqa: PTH111 - Path raises for an unknown user


def _list_patterns(path: str) -> set[str]:
    forms = {path, path.removesuffix(".git"), resolve_symlinks(path), normalize_remote(path)} - {""}
    patterns = {spelling for form in forms for spelling in _list_spellings(form)}
    if "/" in path.rstrip("/") and not is_absolute_path(path):
        patterns |= {f"*/{pattern}" for pattern in patterns}
    patterns |= {pattern.replace("[", "[[]") for pattern in patterns}  # brackets may be part of a name
    return patterns | {f"{pattern}/*" for pattern in patterns}

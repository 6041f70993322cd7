"""Matching a string that the owner chose to mask."""

import json
import re
import unicodedata
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

lazy import regex


class StringMatcher:
    """Ignores case and the amount of whitespace, and also matches the JSON-escaped and URL-encoded forms."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Every form contains this run, so a text without it needs no regex search.
        self.prefilter = max(re.findall(r"[A-Za-z0-9]+", text), key=len, default="").lower()

    @cached_property
    def pattern(self) -> Any:
        forms = {unicodedata.normalize(form, self.text) for form in ("NFC", "NFD")}
        forms |= {json.dumps(self.text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)}
        forms |= {quote(self.text), quote(self.text, safe=""), quote_plus(self.text)}
        alternatives = (
            r"(?:\s|\\[nrt])++".join(map(regex.escape, form.split())) for form in sorted(forms, key=len, reverse=True)
        )
        return regex.compile("|".join(alternatives), regex.IGNORECASE)

    def find_bounds(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in self.pattern.finditer(text)]

    def is_in(self, text: str) -> bool:
        return self.prefilter in text.lower() and bool(self.pattern.search(text))

"""Applying the rules to a text, a preview or a tool's input."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sessions.core.redaction import truncation
from sessions.core.redaction.commands import find_command_passwords
from sessions.core.redaction.credential_files import find_credential_file_secrets
from sessions.core.redaction.document import Document
from sessions.core.redaction.key_prefixes import find_provider_keys
from sessions.core.redaction.literals import get_kind
from sessions.core.redaction.logins import find_login_passwords
from sessions.core.redaction.masked_strings import StringMatcher
from sessions.core.redaction.named_values import find_named_values
from sessions.core.redaction.names import classify_name, find_names
from sessions.core.redaction.network import find_network_credentials
from sessions.core.redaction.spans import MARK, Kind, Span, mask_spans, merge_spans
from sessions.core.redaction.statements import find_statement_passwords
from sessions.core.redaction.structured import get_field_names, get_item_contexts
from sessions.core.redaction.tables import find_secret_columns
from sessions.core.redaction.truncation import ELLIPSIS
from sessions.core.redaction.values import is_secret_literal
from sessions.core.text import strip_control_characters

CUSTOM_PATTERN_TIMEOUT_SECONDS = 2
CONTEXT_LENGTH = 60
MIN_RULE_LENGTH = 6  # no built-in rule matches a shorter text


class Finding(NamedTuple):
    """One masked value. `before` and `after` are redacted text, so they reveal no neighbouring secret."""

    kind: Kind
    value: str
    before: str
    after: str


class Redactor:
    def __init__(self, own_patterns: Sequence[Any] = (), masked_strings: Sequence[str] = ()) -> None:
        self._custom_patterns = own_patterns
        self._matchers = list(map(StringMatcher, masked_strings))
        self.has_custom_rules = bool(own_patterns or masked_strings)

    def redact_text(self, text: str) -> str:
        """Redact a whole text. Truncate it afterwards, never before."""
        return self._redact_text(text, None)

    def redact_line(self, line: str) -> str:
        """Redact a title or a preview, which the import may have truncated in the middle of a secret."""
        return _redact_cached_line(self, line) if line else line

    def redact_content(self, value: Any, name: str = "") -> Any:
        """Redact a text, or a tool's input, in which an argument's `name` can identify a secret."""
        return self._redact_value(value, name, None)

    def list_findings(self, value: Any, *, is_preview: bool = False) -> list[Finding]:
        """Return what `content(value)` masks, or with `is_preview` what `line(value)` masks."""
        findings: list[Finding] = []
        if is_preview:
            self._redact_line(value, findings)
        else:
            self._redact_value(value, "", findings)
        return findings

    def _find_spans(self, text: str, *, is_preview: bool = False) -> Iterator[Span]:
        if self._matchers:
            lowered = text.lower()
            for matcher in self._matchers:
                if matcher.prefilter in lowered:
                    yield from (Span(start, end, Kind.MASKED_STRING) for start, end in matcher.find_bounds(text))
        try:
            for pattern in self._custom_patterns:
                for match in pattern.finditer(text, timeout=CUSTOM_PATTERN_TIMEOUT_SECONDS):
                    yield Span(match.start(), match.end(), Kind.CUSTOM_PATTERN)
        except TimeoutError:
            yield Span(0, len(text), Kind.CUSTOM_PATTERN)
        if len(text) < MIN_RULE_LENGTH:
            return
        document = Document(text, is_preview=is_preview)
        yield from find_provider_keys(document)
        yield from find_credential_file_secrets(document)
        yield from find_network_credentials(document)
        yield from find_command_passwords(document)
        yield from find_statement_passwords(document)
        yield from find_login_passwords(document)
        if names := list(find_names(document)):
            yield from find_named_values(document, names)
            yield from find_secret_columns(document, names)

    def _redact_text(self, text: str, findings: list[Finding] | None, name: str = "", prefix: str = "") -> str:
        """`prefix` holds the command-line arguments that precede `text`. The rules see it, and the result omits it."""
        text = strip_control_characters(text)  # a colour code in the middle of a key must not hide it
        spans = list(self._find_spans(text))
        if name and is_secret_literal(text, strength := classify_name(name), name, is_verbatim=True):
            spans.append(Span(0, len(text), get_kind(strength)))
        if prefix:
            shifted = (
                Span(start - len(prefix), end - len(prefix), kind)
                for start, end, kind in self._find_spans(prefix + text)
            )
            spans += (span._replace(start=max(0, span.start)) for span in shifted if span.end > 0)
        label = f"{self.redact_line(name)}: " if findings is not None and spans and name else ""
        return _mask(text, spans, findings, label)

    def _redact_line(self, line: str, findings: list[Finding] | None) -> str:
        line = strip_control_characters(line)
        if not line.endswith(ELLIPSIS):
            return _mask(line, list(self._find_spans(line, is_preview=True)), findings)
        line = line.removesuffix(ELLIPSIS)
        patterns = (*self._custom_patterns, *(matcher.pattern for matcher in self._matchers))
        try:
            end = truncation.find_partial_match_start(line, patterns, CUSTOM_PATTERN_TIMEOUT_SECONDS)
        except TimeoutError:
            return MARK
        end = min(end, truncation.find_fragment_start(line))
        spans = [span for span in self._find_spans(line, is_preview=True) if span.start <= end]
        end = max([end, *(span.end for span in spans)])
        return _mask(line[:end], spans, findings).rstrip() + ELLIPSIS

    def _redact_value(self, value: Any, name: str, findings: list[Finding] | None, prefix: str = "") -> Any:
        if isinstance(value, str):
            return self._redact_text(value, findings, name, prefix)
        if isinstance(value, dict):
            return {
                self.redact_line(key) if findings is None else self._redact_line(key, findings): self._redact_value(
                    field, field_name, findings
                )
                for (key, field), field_name in zip(value.items(), get_field_names(value, name), strict=True)
            }
        if isinstance(value, list):
            return [
                self._redact_value(item, item_name, findings, item_prefix)
                for item, (item_name, item_prefix) in zip(value, get_item_contexts(value, name), strict=True)
            ]
        if isinstance(value, int | float) and not isinstance(value, bool):
            redacted = self._redact_text(str(value), findings, name)
            return value if redacted == str(value) else redacted
        return value


def _mask(text: str, spans: list[Span], findings: list[Finding] | None, label: str = "") -> str:
    if not spans:
        return text
    spans = merge_spans(spans)
    masked, offsets = mask_spans(text, spans)
    if findings is not None:
        for (start, end, kind), offset in zip(spans, offsets, strict=True):
            if text[start:end] != MARK:
                before = masked[max(0, offset - CONTEXT_LENGTH) : offset]
                after = masked[offset + len(MARK) : offset + len(MARK) + CONTEXT_LENGTH]
                findings.append(Finding(kind, text[start:end], before or label, after))
    return masked


@lru_cache(maxsize=8192)  # a live page requests the same lines repeatedly
def _redact_cached_line(redactor: Redactor, line: str) -> str:
    return redactor._redact_line(line, None)


@lru_cache(maxsize=4)
def get_redactor(own_patterns: tuple[Any, ...], masked_strings: tuple[str, ...] = ()) -> Redactor:
    return Redactor(own_patterns, masked_strings)

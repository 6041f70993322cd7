"""The configuration files in the data directory: `config.toml` and `prices.toml`."""

import re
import tomllib
import unicodedata
from typing import Annotated, Any

import msgspec
lazy import regex

from sessions.core import data_directory
lazy from sessions.core.redaction import Redactor, get_redactor

NON_TICKET_PREFIXES = (
    "AES|ARM|BASE|CLAUDE|CVE|CWE|DJANGO|ECMA|ES|GEMINI|GPT|HAIKU|HTTP|IEEE|IPV|ISO|JAVA|JDK|LLAMA|MD|NODE|OAUTH"
    "|OPUS|PEP|PHP|PYTHON|RC|REACT|RELEASE|RFC|RSA|SHA|SONNET|SSL|TLS|UTF|WCAG|WIN|X86"
)
DEFAULT_TICKET_PATTERN = rf"(?<![A-Za-z0-9])(?!(?:{NON_TICKET_PREFIXES})-)[A-Z][A-Z0-9]{{1,9}}-\d+(?![A-Za-z0-9]|\.\d)"

Dollars = Annotated[float, msgspec.Meta(ge=0, le=100_000)]


class ConfigurationError(Exception):
    pass


class Options(msgspec.Struct, forbid_unknown_fields=True):
    ticket_pattern: str = DEFAULT_TICKET_PATTERN
    redact: list[str] = []
    exclude_projects: list[str] = []


class PriceOverride(msgspec.Struct, forbid_unknown_fields=True):
    """USD per million tokens, and per thousand web searches."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write_5m: Dollars | None = None
    cache_write_1h: Dollars | None = None
    web_searches: Dollars | None = None


def load_options() -> Options:
    return _convert_table(_read_toml("config.toml"), Options, "config.toml")


def load_redactor(masked_strings: tuple[str, ...] = ()) -> Redactor:
    """Raises ConfigurationError for an invalid file, so that nothing is shared without the owner's patterns applied."""
    try:
        return get_redactor(tuple(map(regex.compile, load_options().redact)), masked_strings)
    except regex.error as error:
        raise _build_error("config.toml", f"an entry of redact is not a regular expression: {error}") from None


def load_ticket_pattern() -> re.Pattern[str]:
    pattern = load_options().ticket_pattern
    try:
        return re.compile(pattern)
    except re.error as error:
        raise _build_error("config.toml", f"ticket_pattern is not a regular expression: {error}") from None


def load_price_overrides() -> dict[str, PriceOverride]:
    hint = '. Put a name that has a dot in quotes, as in ["gpt-5.5"]'
    overrides = {}
    for model, table in _read_toml("prices.toml").items():
        nested = isinstance(table, dict) and any(isinstance(value, dict) for value in table.values())
        overrides[model.lower()] = _convert_table(table, PriceOverride, "prices.toml", f" in [{model}]{hint * nested}")
    return overrides


def _read_toml(name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text := (data_directory.get_path() / name).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeError:
        raise _build_error(name, "it is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        typographic_match = re.search("[\xa0“”‘’]", text)
        hint = (
            f". It has a {unicodedata.name(typographic_match[0]).lower()}, as pasted text often does"
            if typographic_match
            else ""
        )
        raise _build_error(name, f"{error}{hint}") from None
    except OSError as error:
        raise _build_error(name, str(error)) from None


def _convert_table[Parsed](table: Any, target_type: type[Parsed], name: str, location: str = "") -> Parsed:
    if isinstance(table, dict):
        table = {key.lower(): value for key, value in table.items()}
    try:
        return msgspec.convert(table, target_type, strict=False)
    except msgspec.ValidationError as error:
        raise _build_error(name, f"{error}{location}") from None


def _build_error(name: str, reason: str) -> ConfigurationError:
    return ConfigurationError(f"{data_directory.get_path() / name}: {reason}")

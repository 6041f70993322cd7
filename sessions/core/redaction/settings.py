"""Unquoted values in YAML, INI, properties and dotenv files, which can look like code or like a command line."""

import re

from sessions.core.redaction.commands import USAGES_BY_PROGRAM
from sessions.core.redaction.document import LINE_PREFIX, Document
from sessions.core.redaction.expressions import is_code, is_unambiguous_code
from sessions.core.redaction.literals import get_kind
from sessions.core.redaction.names import Name, Strength, parse_word_set
from sessions.core.redaction.spans import Span
from sessions.core.redaction.surroundings import Language, detect_language
from sessions.core.redaction.values import KEYWORDS, MAX_CLASSIFIED_LENGTH, is_prose, is_secret_literal

END_OF_SETTING = r"(?= *(?:\n|\Z)| +[#;] | +[\w.-]+(?::(?: |\Z)| ?=(?!=))| ?[\"'`]+(?:\s|\Z))"
SCALAR = re.compile(rf"""[^\s"'`]++(?<![,;:({{\[]){END_OF_SETTING}""")
PASSPHRASE = re.compile(rf"""[^\s"'`;&|]++(?P<tail>(?: [^\W_]+[!?.]?)+?){END_OF_SETTING}""")
DOTENV_LINE_START = re.compile(rf"{LINE_PREFIX}[\s#-]*(?:export |ENV )?")
# After `NAME=value`, one of these starts a command.
PROGRAMS = parse_word_set(
    "psql createdb dropdb npm npx pnpm yarn bun deno node python uv poetry pytest flask make go cargo java mvn gradle "
    "bundle rails rake ruby php composer mix bash sh zsh sudo env exec git kubectl terraform ansible restic borg"
).union(USAGES_BY_PROGRAM)


def is_setting(document: Document, name: Name, operator: str, offset: int) -> bool:
    """Return whether the unquoted word at `offset` is data, even if it has the form of an expression."""
    if name.strength < Strength.TOKEN or operator not in (":", "="):
        return False
    scalar = SCALAR.match(document.text, offset, offset + MAX_CLASSIFIED_LENGTH)
    if not scalar or not (is_code(scalar[0], "") or scalar[0].startswith("$")) or _closes_bracket(scalar[0]):
        return False
    language = detect_language(document, name, operator)
    if language is Language.CONFIGURATION:
        return scalar[0][0] not in "[{*"  # a collection or a YAML alias
    is_in_doubt = language is Language.UNKNOWN and name.strength == Strength.PASSWORD
    return is_in_doubt and not is_unambiguous_code(scalar[0], name.text)


def find_dotenv_passphrase(document: Document, name: Name, offset: int) -> Span | None:
    """`NAME=several plain words`, where the words after the first are not a command."""
    phrase = PASSPHRASE.match(document.text, offset, offset + MAX_CLASSIFIED_LENGTH)
    if not phrase or name.strength < Strength.TOKEN or phrase["tail"].split()[0].rstrip("0123456789") in PROGRAMS:
        return None
    if is_prose(phrase["tail"]) and phrase[0].partition(" ")[0].lower() in KEYWORDS:  # `NAME=required for login`
        return None
    is_own_line = DOTENV_LINE_START.fullmatch(document.get_line_before(name.start))
    if not (is_own_line or (document.is_preview and not is_prose(phrase["tail"]))):
        return None
    # Without its spaces, a phrase that contains a word such as `secret` is not classified as a message.
    is_secret = is_secret_literal(phrase[0].replace(" ", "-"), name.strength, name.text)
    return Span(*phrase.span(), get_kind(name.strength)) if is_secret else None


def _closes_bracket(value: str) -> bool:
    """Return whether `value` ends an enclosing argument list or object."""
    return any(value.endswith(closing) and opening not in value for opening, closing in ("()", "[]", "{}"))

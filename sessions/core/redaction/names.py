"""Which identifiers name a secret, and how strongly."""

import re
import string
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from sessions.core.redaction.document import Document


class Strength(IntEnum):
    """The stronger the name, the less its value has to look like a secret."""

    NONE = 0
    AMBIGUOUS = 1  # `key`, `session`: only a long random value
    PROBABLE = 2  # `token_for_ci`, `stripeKey`: also a value such as `Winter2024`
    TOKEN = 3  # `api_key`: any literal of some length
    PASSWORD = 4  # `db_password`: any literal


class Name(NamedTuple):
    start: int
    end: int
    text: str
    strength: Strength


def parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
KEYWORD = re.compile(
    r"p(?:ass|s?wd?(?![a-z])|wd|sk|epper|at(?![a-z])|in(?![a-z]))|s(?:ecret|alt|ess|id(?![a-z]))"
    r"|token|key|cred|auth|jwt|bearer|mnemonic"
)
NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
MAX_AFFIX_LENGTH = 80
SPACED_QUALIFIER = re.compile(r"([a-z]{2,12}) \Z")

PASSWORD_WORD = re.compile(
    r"\w*(?:password|passwd|passphrase|passcode|passwort)|pw|pswd|psk|mnemonic|masterauth"
    r"|(?:db|pg|my|sql|mysql|root|admin|user|bind|smtp|mail|ftp|ssh|key|store|require|redis|proxy|new)(?:pass|pwd?)"
)
TOKEN_WORD = re.compile(r"\w*(?:secret|token)|credential|authorization")
PROBABLE_WORDS = parse_word_set("passwords secrets tokens credentials cred creds jwt bearer")
CONTEXT_DEPENDENT_WORD = re.compile(r"j?sessionid|\w*sessid|sid|session|keys?|auth|pat|salt|pepper|pass|pwd|pin")
SECRET_KEY_QUALIFIERS = parse_word_set(
    "api access private priv secret signing sign encryption encrypt decryption master license licence account auth "
    "client app application shared preshared subscription service admin consumer deploy hmac aes jwt crypto cipher "
    "webhook write ingest integration developer recovery unseal activation fernet my"
)
# With these, a key is an identifier, and a token is a cursor or a unit of text.
ORDINARY_KEY_QUALIFIERS = parse_word_set(
    "public pub publishable primary foreign sort partition cache storage object row map hash index query group unique "
    "idempotency lookup dedupe config setting settings env state meta context translation label message field column "
    "issue routing hot parent next prev start end first last min max input output event metadata property attribute "
    "type name socket websocket parameter"
)
ORDINARY_TOKEN_QUALIFIERS = parse_word_set(
    "page next prev continuation cursor sync cancel cancellation design color eos bos pad unk sep cls mask stop start "
    "end special first last per max min input output total prompt"
)
ORDINARY_PASS_QUALIFIERS = parse_word_set(
    "test tests first second third single multi one two render shader compiler low high band by must should all "
    "proxy fastcgi uwsgi grpc to not did final review boarding flags env"
)
PREDICATE_WORDS = parse_word_set("is has use uses no should can needs show hide enable disable allow skip num")
# After the keyword, these leave the name as it is: `SECRET_KEY_BASE`.
NEUTRAL_SUFFIXES = parse_word_set(
    "value val base data b hex str string text plain plaintext raw hash hashed encoded encrypted confirm confirmation "
    "prod production dev development staging stage test live local old new default v key phrase code"
)
# These make it a property of the secret: `token_url`.
PROPERTY_SUFFIXES = parse_word_set(
    "type kind url uri endpoint path file filename dir directory location name handle count usage "
    "limit length len size field expiry expires expiration ttl timeout env var variable header source "
    "ref arn rate policy pattern regex prefix suffix format label placeholder hint error message id provider "
    "method mode version stdin input required enabled algorithm at time date index budget cost fingerprint scope "
    "user username host domain issuer audience command cmd title description prompt commit sha char charset"
)


def split_words(identifier: str) -> list[str]:
    return [word.lower() for word in WORD.findall(identifier)]


@lru_cache(maxsize=8192)
def classify_name(name: str) -> Strength:
    words = [word for word in split_words(name[-160:]) if not word.isdigit()]
    if not words or (words[0] in PREDICATE_WORDS and len(words) > 1):
        return Strength.NONE
    if words[-2:] in (["secret", "id"], ["session", "id"]):  # Vault's AppRole secret, or a session cookie
        return Strength.AMBIGUOUS
    is_constant, strongest = name.isupper(), Strength.NONE
    for index, word in enumerate(words):
        if not (strength := _classify_word(word, words[index - 1] if index else "")):
            continue
        suffixes = [suffix for suffix in words[index + 1 :] if suffix not in NEUTRAL_SUFFIXES]
        if any(suffix in PROPERTY_SUFFIXES or suffix.removesuffix("s") in PROPERTY_SUFFIXES for suffix in suffixes):
            continue
        if suffixes and not (is_constant and strength == Strength.PASSWORD):
            strength = Strength.PROBABLE if strength >= Strength.TOKEN else Strength.NONE
        strongest = max(strongest, strength)
    return strongest


def _classify_word(word: str, qualifier: str) -> Strength:
    if PASSWORD_WORD.fullmatch(word):
        return Strength.PASSWORD
    if word in ("token", "tokens") and qualifier in ORDINARY_TOKEN_QUALIFIERS:
        return Strength.NONE
    if TOKEN_WORD.fullmatch(word):
        return Strength.TOKEN
    if word in PROBABLE_WORDS:
        return Strength.PROBABLE
    if word.endswith(("key", "keys")):
        qualifier = word.removesuffix("s").removesuffix("key") or qualifier
        if qualifier in SECRET_KEY_QUALIFIERS:
            return Strength.TOKEN if word.endswith("key") else Strength.PROBABLE
    if not CONTEXT_DEPENDENT_WORD.fullmatch(word):
        return Strength.NONE
    match word:
        case "key" | "keys" if qualifier in ORDINARY_KEY_QUALIFIERS:
            return Strength.NONE
        case "key" if qualifier:
            return Strength.PROBABLE
        case "pass" | "pwd" if not qualifier or qualifier in ORDINARY_PASS_QUALIFIERS:
            return Strength.PROBABLE  # also a test result, a compiler pass or the working directory
        case "pass" | "pwd" | "pin":
            return Strength.PASSWORD
        case "pat":  # a personal access token, or a pattern
            return Strength.PROBABLE
        case "auth" | "salt" | "pepper":
            return Strength.TOKEN if qualifier else Strength.PROBABLE
    return Strength.AMBIGUOUS


def find_names(document: Document) -> Iterator[Name]:
    """Yield each identifier that names a secret, in order."""
    text, position = document.text, 0
    while keyword := KEYWORD.search(document.lowered, position):
        before = text[max(position, keyword.start() - MAX_AFFIX_LENGTH) : keyword.start()]
        after = text[keyword.end() : keyword.end() + MAX_AFFIX_LENGTH]
        start = keyword.start() - len(before) + len(before.rstrip(NAME_CHARACTERS))
        position = keyword.end() + len(after) - len(after.lstrip(NAME_CHARACTERS))
        end = start + len(text[start:position].rstrip(".-"))
        if document.lowered[start:end] == "key":  # as in `API key`
            qualifier = SPACED_QUALIFIER.search(document.lowered, max(0, start - 13), start)
            if qualifier and (qualifier[1] in SECRET_KEY_QUALIFIERS or qualifier[1] in ORDINARY_KEY_QUALIFIERS):
                start = qualifier.start()
        if strength := classify_name(text[start:end]):
            yield Name(start, end, text[start:end], strength)

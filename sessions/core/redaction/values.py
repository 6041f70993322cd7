"""Whether a value is a secret, or a reference, a placeholder, a path or code in its position."""

import re

from sessions.core.redaction.names import WORD, Strength, classify_name, parse_word_set, split_words

MAX_CLASSIFIED_LENGTH = 300  # only this prefix is examined, which bounds the work for each value

ALPHANUMERIC_RUN = re.compile(r"[A-Za-z\d]+")
HEXADECIMAL = re.compile(r"(?:0x)?(?=.*\d)(?=.*[a-f])[\da-f]+", re.IGNORECASE)
SLUG = re.compile(r"(?:[a-z]{2,12}[-_]){2}|[A-Za-z]{3,12}-[a-z]{3,12}-")  # as a cache key starts
PRONOUNCEABLE_WORD = re.compile(r"[A-Z]?(?=[a-z]{0,2}[aeiou])[a-z]{2,12}(?<=[A-Za-z]{3})(?![a-z])")
DIGIT_RUN = re.compile(r"\d+")
UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
REFERENCE = re.compile(
    r"""
      \$\{ | \$\( | \{\{ | \{% | <% | \#\{ | %\(\w+\)s | \\\( | \\+\$[{A-Za-z]
    | \$(?:env:\w+|[A-Z_][A-Z\d_]*|[A-Za-z_]+|\d)(?:$|[\s/:"'\[]|->|\.[A-Za-z]+\b)
    | \{[\w.\[\]'"()!:]*\}(?:$|\W) | <[^<>]*>(?:$|\W) | <[A-Za-z-]+(?:\ |$) | \[[A-Za-z _-]+\](?:$|\W)
    | \{await\  | %\w+%$ | %[sdvq]$ | %\{ | @[A-Za-z_.]+@$ | __[A-Z_]+__$ | ![A-Za-z]+\  | ENC[\[(]
    | (?:env|file|vault|secretref|arn|ssm):
    """,
    re.VERBOSE,
)
INTERPOLATION = re.compile(r"\$\{[A-Za-z_]|\{\{|\$\([a-z]+ ")
ELISION = re.compile(
    r".{0,16}(?:\.\.\.|…)|.{0,16}(?:\*{3}|(?<![A-Za-z])(?:x{4}|X{4}|xxx$|XXX$)|x{8}|X{8}|•{3})[*xX•_-]*.{0,4}"
)
LOWER_CASE_VARIABLE = re.compile(r"\$(?=.*[a-z])[A-Za-z]+")
PLACEHOLDER_MARKER = re.compile(r"(?i:placeholder|redacted|(?<![a-z])your[-_ ])|EXAMPLE|YOUR\D*$")
# A TextMate or Monaco scope, which an editor theme calls a token.
SYNTAX_SCOPE = re.compile(
    r"(?:comment|constant|entity|invalid|keyword|markup|meta|punctuation|source|storage|string|support|variable"
    r"|attribute|delimiter|identifier|number|operator|regexp|tag|type)(?:\.[a-z-]+)*"
)
VARIABLE_NAME = re.compile(r"[A-Z][A-Z\d]*(?:_[A-Z][A-Z\d]*)+")
PATH = re.compile(
    r"(?:~|\.{1,2})?[/\\]|[A-Za-z]:(?:[/\\]|$)|[A-Z]{2,4}:\\|[a-z][a-z\d+]{1,12}://|[\w.-]+(?:/[\w.@-]+)*\.[a-z]{2,4}$"
)
FILE_EXTENSION = re.compile(r"\.(?:txt|pem|key|json|ya?ml|toml|env|crt|p12|[jt]sx?|py|go|rs|md|html|sh|exs?|rb)$")
# A version, a date, a line number or a colour.
NUMERIC_NOTATION = re.compile(
    r"[\^~>=<v]{0,2}\d{1,4}(?:\.[\dx]{1,4}){1,3}(?:[-+][\w.]+)?|\d{4}-\d\d-\d\d.*|\d{1,6}:.*|#[\da-fA-F]{6}"
)
DATE = re.compile(r"\d{1,4}([.-])\d\d?\1\d{2,4}")
HUMAN_PASSWORD = re.compile(r"""(?=.*[^\W\d_])(?=.*\d)(?!.*["'`|])\S*[^\s_./:=,()\[\]<>-]{8}\S*""")
TECHNICAL_TERM = re.compile(
    r"sha(?:1|256|512)|base(?:32|64)|utf(?:8|16)|(?:int|float)(?:32|64)|25519|oauth2|argon2|md5"
)

KEYWORDS = parse_word_set(
    "true false yes no on off none null nil undefined unset empty missing required optional string str bytes text int "
    "integer number bool boolean any unknown object varchar char read write include omit inherit auto default enabled "
    "disabled redacted hidden masked filtered removed todo tbd bearer basic await lambda new not ok set "
    "present absent n/a same-origin failed passed pass fail error invalid valid expired prompt env stdin string!"
)
PLACEHOLDER_WORDS = parse_word_set("your here example xxx replace insert")
PLACEHOLDER_FILLERS = parse_word_set("me this it with goes put paste enter value own real actual an a the com org")
DUMMY_WORDS = parse_word_set("test fake mock dummy sample stub invalid unused literal not")
MESSAGE_WORDS = parse_word_set(
    "must required invalid incorrect enter please cannot should your optional missing expired used failed provided "
    "password passwords token tokens key secret credentials"
)
STOP_WORDS = parse_word_set(
    "a an the is are was be to of for from in on at by with and or if when that this it as not no we you will can "
    "has have which but only via use"
)


def is_random(value: str, min_length: int = 16) -> bool:
    """Generated keys change between digits, upper case and lower case far more often than words do."""
    value = value[:MAX_CLASSIFIED_LENGTH]
    runs = ALPHANUMERIC_RUN.findall(value)
    if (length := sum(map(len, runs))) < min_length:
        return False
    if HEXADECIMAL.fullmatch(value):
        return True
    transition_count = len(WORD.findall(value)) - len(runs)
    return transition_count * 4 >= length and not _is_compound_identifier(value)


def is_placeholder(value: str) -> bool:
    """Return whether `value` stands for a secret that is elsewhere."""
    value = value[:MAX_CLASSIFIED_LENGTH]
    if REFERENCE.match(value) or ELISION.fullmatch(value) or not any(map(str.isalnum, value)):
        return True
    if is_random(value):
        return False
    return bool(INTERPOLATION.search(value) or PLACEHOLDER_MARKER.search(value)) or _is_placeholder_phrase(value)


def is_secret_literal(value: str, strength: Strength, name: str = "", *, is_verbatim: bool = False) -> bool:
    """Return whether the literal `value` is a secret, given the `strength` of its `name`.

    If `is_verbatim`, the syntax expands no variables, so only `$UPPER_CASE` still counts as a reference.
    """
    value = value[:MAX_CLASSIFIED_LENGTH].strip()
    if is_verbatim and LOWER_CASE_VARIABLE.fullmatch(value):
        value = value[1:]
    if len(value) < 3 or not strength or is_placeholder(value) or _is_path(value):
        return False
    if strength <= Strength.PROBABLE:
        if " " in value or (strength == Strength.AMBIGUOUS and (UUID.search(value) or SLUG.match(value))):
            return False
        return is_random(value) or (strength == Strength.PROBABLE and _is_human_password(value))
    if is_random(value) and " " not in value:
        return True
    words, name_words = split_words(value), split_words(name)
    if value.lower() in KEYWORDS or _is_variable_name(value, strength, name):
        return False
    if NUMERIC_NOTATION.fullmatch(value) and not (strength == Strength.PASSWORD and DATE.fullmatch(value)):
        return False
    if name_words == ["token"] and SYNTAX_SCOPE.fullmatch(value):
        return False
    if words and set(words) <= set(name_words):  # a label or a field's name, as in `PASSWORD = "password"`
        return False
    message_words = MESSAGE_WORDS - {"secret"} if strength == Strength.PASSWORD else MESSAGE_WORDS
    if " " in value and not message_words.isdisjoint(value.lower().replace(".", " ").replace("?", " ").split()):
        return False
    if "pin" in name_words:
        return value.isdigit() and len(value) >= 4
    if strength == Strength.PASSWORD:
        return len(value) >= 4 or not value.isdigit()
    if value.lower() in MESSAGE_WORDS:
        return False
    if value.isdigit():
        return len(value) >= 8
    return len(value) >= 6 and (DUMMY_WORDS.isdisjoint(words) or any(map(str.isdigit, value)))


def is_prose(text: str) -> bool:
    return not STOP_WORDS.isdisjoint(text.lower().split())


def _is_placeholder_phrase(value: str) -> bool:
    """A word such as `here` also occurs in passwords, so the other words must name a secret or be fillers."""
    words = split_words(value)
    if PLACEHOLDER_WORDS.isdisjoint(words):
        return False
    if PLACEHOLDER_FILLERS.issuperset(set(words) - PLACEHOLDER_WORDS):
        return True
    return not words[-1].isdigit() and any(map(classify_name, words))


def _is_variable_name(value: str, strength: Strength, name: str) -> bool:
    """Return whether `value` names the variable that holds the secret, as in `password: DB_PASSWORD`."""
    if not VARIABLE_NAME.fullmatch(value):
        return False
    if strength == Strength.PASSWORD:
        return classify_name(value) == Strength.PASSWORD
    return "SECRET" not in name or set(split_words(name)) <= set(split_words(value))


def _is_path(value: str) -> bool:
    if not PATH.match(value):
        return False
    if "/" not in value and "\\" not in value:
        return bool(FILE_EXTENSION.search(value)) or value.endswith(":")
    if value[0] not in "/\\":
        return True
    return not is_random(value) and (value.count(value[0]) > 1 or value[1:].islower())  # Base64 can start with `/`


def _is_human_password(value: str) -> bool:
    is_ordinary = _is_compound_identifier(value) or TECHNICAL_TERM.search(value.lower())
    return not is_ordinary and bool(HUMAN_PASSWORD.fullmatch(value[:64]))


def _is_compound_identifier(value: str) -> bool:
    """Return whether most of `value` is three or more pronounceable words, as in `PKCS7PrivateKeyTypes`."""
    words = PRONOUNCEABLE_WORD.findall(value)
    return len(words) >= 3 and len(DIGIT_RUN.findall(value)) <= 2 and sum(map(len, words)) >= 0.6 * len(value)

"""Whether an unquoted value is an expression, judged by the value alone."""

import re

from sessions.core.redaction.names import classify_name, parse_word_set, split_words
from sessions.core.redaction.values import KEYWORDS, TECHNICAL_TERM, VARIABLE_NAME, is_random

# Typical parts of a variable's name, which are rare in a password.
VARIABLE_WORDS = parse_word_set(
    "value val input data result text config options opts args params env raw hashed hash new old current stored "
    "given provided user form body request response self this dir path expected existing saved encoded decoded name"
)
IDENTIFIER = r"[A-Za-z_$][\w$]*"
EXPRESSION = re.compile(
    rf"[&*!(\[{{@:]{{0,2}}(?P<head>{IDENTIFIER})(?P<members>(?:(?:[?!]?\.|::|->){IDENTIFIER})*)(?P<rest>.*)", re.DOTALL
)
OPERATOR_AFTER = re.compile(r"[!?]?(?:[,;)}\]]|\s+(?:[+|&?={}]|as |if |or |and ))")
RECEIVERS = parse_word_set(
    "self this cls var local module data process os env settings config cfg conf options opts args params props req "
    "request form secrets credentials creds"
)
# A call or a subscript with no argument, an open end, or an identifier or a string as its argument.
CALL_OR_SUBSCRIPT = re.compile(r"""(?:\(\)|[(\[<][A-Za-z_$][\w$.]*[)\]>]+)(?:$|[.(\[])|[(\[]$|[(\[][a-z]?["']""")
TYPE_NAME = re.compile(r"(?:[A-Z][a-z]+)+(?:Str|String|Bytes|Field|Type)")


def is_code(value: str, following: str) -> bool:
    """Return whether the unquoted `value`, which `following` comes after, is an expression and not a literal."""
    if value[0] in "([{" and (len(value) < 3 or not value[1].isalnum() or value.rstrip(",;")[-1] in ")]}:"):
        return True
    if value[0] == "(" and following.strip():
        return True
    if not (expression := EXPRESSION.match(value)):
        return False
    head, members, rest = expression.group("head", "members", "rest")
    if is_random(head, 12) or is_random(members, 12):
        return False
    if head in ("lambda", "await", "new", "function") or (VARIABLE_NAME.fullmatch(head + rest) and not members):
        return True
    words = split_words(head + members)
    is_variable = not VARIABLE_WORDS.isdisjoint(words) or bool(classify_name(head + members))
    if rest[:1] in ("(", "[", "<", "{") or rest.startswith(("?.", "!(", "::")):
        # `Pa(ss1` has a bracket too, but does not close it or continue as arguments do.
        return (
            len(rest) == 1
            or bool(
                members or following.strip()[:1] in ("+", ">") or re.search(r"""[)\]>}"',]|[(\[][a-z_$.]+$""", rest)
            )
            or is_variable
        )
    if rest and not OPERATOR_AFTER.match(rest) and rest not in ("!", "?", ":"):
        return False
    if members:
        return is_variable or not any(map(str.isdigit, members))
    if re.search(r"\d\d|\d[a-z]", head) and not TECHNICAL_TERM.search(head.lower()):
        return False
    if any(map(str.isdigit, head)) and not is_variable:
        return False
    return bool(OPERATOR_AFTER.match(rest + following)) or (is_variable and (len(words) > 1 or head.islower()))


def is_unambiguous_code(value: str, name: str) -> bool:
    """Return whether `value`, which `is_code` accepts, is also implausible as the password that `name` is set to."""
    if not (expression := EXPRESSION.fullmatch(value)) or value[0] in "([{*":  # a collection or a YAML alias
        return True
    head, members, rest = expression.group("head", "members", "rest")
    if members:
        repeats_name = split_words(members)[-1:] == split_words(name)[-1:]
        return head.lower() in RECEIVERS or repeats_name or rest.startswith(("(", "["))
    if CALL_OR_SUBSCRIPT.match(rest) or TYPE_NAME.fullmatch(head):
        return True
    if head.lower() in KEYWORDS:  # as in `varchar(255)`
        return True
    return not rest and VARIABLE_WORDS.union(split_words(name)).issuperset(split_words(head))

"""Passwords that a statement identifies by position: SQL account management, and calls that take a user name first."""

import re
from collections.abc import Iterator

from sessions.core.redaction.document import QUOTE, Document
from sessions.core.redaction.literals import Context, find_secret_value
from sessions.core.redaction.names import Strength
from sessions.core.redaction.spans import Span

STRING = r"""(?:\\?"[^"\n]{0,200}+"|'[^'\n]{0,200}+')"""
# An object, a list or an argument list, nested up to three levels.
BRACKETS = r"[({\[](?:[^(){}\[\]]|[({\[](?:[^(){}\[\]]|[({\[][^(){}\[\]]{0,99}+[)}\]]){0,99}+[)}\]]){0,300}+[)}\]]"
ARGUMENT = rf"\s{{0,40}}+(?:{STRING}|[\w.$]{{1,60}}+|{BRACKETS}){{1,4}}+\s{{0,40}}+,"
CREATE_USER = r"create_?(?:super_?)?user\("
EMAIL_ARGUMENT = r"""\s{0,40}+\\?["'][^\s"'@]{1,64}@[\w.-]{1,100}\\?["']\s{0,40}+,"""
AUTH_CALLEE = r"auth(?:(?<!\wauth)|(?<=basicauth)|(?<=basic_auth)|(?<=digestauth)|(?<=passwordauth))(?:entication)?"
# Each pattern is matched against lower-case text and ends where the password starts. It is paired with a prefilter.
STATEMENTS = [
    (literal, re.compile(pattern), context)
    for literal, pattern, context in (
        ("identified", r"identified\s{1,20}(?:with \w{1,40} )?(?:by|as)\s{1,20}(?:password )?(?!`)", Context.CODE),
        ("identified", r"user \S{1,60} identified by ", Context.LITERAL),
        ("password for", r"set password for \S{1,100} ?= ?(?:password\()?", Context.CODE),
        ("password for", r"password for (?:user )?\S{1,100}(?::| is) ", Context.INLINE),
        ("generated for", r"password (?:is )?generated for \S{1,100}: ", Context.LITERAL),
        ("enable ", r"enable (?:secret|password) (?:\d )?(?=\S{1,100} *(?:\n|\Z))", Context.LITERAL),
        ("username ", r"username \S{1,60} (?:privilege \d+ )?(?:secret|password) \d ", Context.LITERAL),
        (
            "auth",
            rf"{AUTH_CALLEE}(?: ?= ?|: )?\({ARGUMENT}\s{{0,40}}",
            Context.CODE,
        ),
        ("credential", rf"credential(?<!fromcredential)s?(?:\.create|\.basic)?\({ARGUMENT}\s{{0,40}}", Context.CODE),
        ("login(", rf"login\({ARGUMENT}\s{{0,40}}", Context.CODE),
        ("authenticate(", rf"authenticate\({ARGUMENT}\s{{0,40}}", Context.CODE),
        ("userpassword(", rf"userpassword\({ARGUMENT}\s{{0,40}}", Context.CODE),
        ("getconnection(", rf"getconnection\((?:{ARGUMENT}){{2}}\s{{0,40}}", Context.CODE),
        ("mysql", rf"mysqli?(?:_connect)?\((?:{ARGUMENT}){{2}}\s{{0,40}}", Context.CODE),
        ("pdo(", rf"pdo\((?:{ARGUMENT}){{2}}\s{{0,40}}", Context.CODE),
        ("plainauth(", rf"plainauth\((?:{ARGUMENT}){{2}}\s{{0,40}}", Context.CODE),
        ("sequelize(", rf"sequelize\((?:{ARGUMENT}){{2}}\s{{0,40}}", Context.CODE),
        # The password follows the email address, which is the first argument or the second.
        ("user(", rf"{CREATE_USER}(?:(?:{ARGUMENT})?{EMAIL_ARGUMENT}|(?:{ARGUMENT}){{2}})\s{{0,40}}", Context.CODE),
        ("andpassword(", rf"emailandpassword\((?:{ARGUMENT}){{1,2}}\s{{0,40}}", Context.CODE),
        ("jwt.", rf"jwt\.(?:sign|verify|encode|decode)\({ARGUMENT}\s{{0,40}}(?:key=)?", Context.CODE),
        ("crypt", rf"crypt(?:\.hash\w{{0,4}})?\((?=b?{QUOTE})", Context.CODE),
    )
]


def find_statement_passwords(document: Document) -> Iterator[Span]:
    for literal, pattern, context in STATEMENTS:
        if literal not in document.lowered:
            continue
        position = 0
        while statement := pattern.search(document.lowered, position):
            position = statement.end()
            if span := find_secret_value(document, position, Strength.PASSWORD, "password", context):
                position = span.end
                yield span

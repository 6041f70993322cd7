"""Credentials in URLs, data source names and HTTP headers."""

import re
from collections.abc import Iterator

from sessions.core.redaction.document import QUOTE, Document
from sessions.core.redaction.names import Strength
from sessions.core.redaction.spans import Kind, Span
from sessions.core.redaction.values import UUID, is_placeholder, is_random, is_secret_literal

USERINFO = re.compile(
    r"""://(?:[^\s/:"'<>]{0,200}+:(?!(?<!/:)\d{1,5}[/?,])(?P<password>[^\s"'<>]{1,300})|(?P<token>[\w-]{16,300}+))@(?=[\w\[$/{<])"""
)
# Go's MySQL driver, Oracle's `user/password@host`, and a `user:password@host:port` with no scheme.
DSN_HOST = re.compile(r"@(?:(?:tcp|unix)\(|(?://)?[A-Za-z\d][\w.-]{0,100}:\d{2,5}\b|/\w)")
DSN_USERINFO = re.compile(r"""(?:^|[\s"'`=(])(?!sips?:|mailto:)[\w.-]{1,60}:(?!//)(?P<password>[^\s"'`]{1,100})\Z""")
ORACLE_LOGIN = re.compile(r"""(?:sqlplus|sqlldr|expdp|impdp|jdbc:oracle:\w+)(?: -\w+)*[ :]["']?\w+/([^\s@"']{1,100})""")
URL = re.compile(r"""://(?P<host>[\w.:-]{1,200}+)/(?P<path>[^\s"'`<>?#)\\]{16,1000}+)""")
WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+|hooks\.zapier\.com/hooks/\w+"
    r"|hc-ping\.com)/(?P<secret>[\w/@+-]{12,})"
)
# In such a URL, knowing the path is the authorization.
CAPABILITY_HINT = re.compile(r"hook|rpc|infura|alchemy|quiknode|/(?:api_?key|key|token|secret)s?/")
KEY_AFTER_VERSION = re.compile(r"(?:^|/)v\d/([\w-]{20,})/?$")
SIGNED_URL = re.compile(r"""sig(?<=[?&;-]sig)(?:nature)?=(?P<signature>[\w%+/=~-]{12,})""")
BEARER = re.compile(r"bearer (?P<token>[\w.~+/=-]{8,})")
COOKIE_HEADER = re.compile(rf"""cookie{QUOTE}?\]? ?[:=,][ \t]{{0,20}}{QUOTE}?[\w.-]{{1,100}}=(?P<value>[^\n"'`\\]+)""")
COOKIE_JAR_LINE = re.compile(r"\t(?:TRUE|FALSE)\t\d{1,12}\t\S{1,100}\t(?P<value>\S+)")


def find_network_credentials(document: Document) -> Iterator[Span]:
    text, lowered = document.text, document.lowered
    if "://" in text:
        yield from _find_userinfo(document.raw)
        yield from _find_path_keys(document)
    for webhook in WEBHOOK.finditer(text) if "hook" in text or "hc-ping" in text else ():
        if not is_placeholder(webhook["secret"]):
            yield Span(*webhook.span("secret"), Kind.URL_CREDENTIAL)
    if "@" in text:
        yield from _find_dsn_passwords(document)
    for url in SIGNED_URL.finditer(lowered):
        yield Span(*url.span("signature"), Kind.URL_CREDENTIAL)
    for bearer in BEARER.finditer(lowered):
        if is_secret_literal(text[slice(*bearer.span("token"))], Strength.PROBABLE):
            yield Span(*bearer.span("token"), Kind.TOKEN)
    for cookie in (*COOKIE_HEADER.finditer(lowered), *COOKIE_JAR_LINE.finditer(text)):
        value = text[slice(*cookie.span("value"))].rstrip()
        if is_random(value) or not is_placeholder(value):
            yield Span(cookie.start("value"), cookie.start("value") + len(value), Kind.COOKIE)


def _find_userinfo(text: str) -> Iterator[Span]:
    for userinfo in USERINFO.finditer(text) if "@" in text else ():
        if userinfo["token"]:
            if is_random(userinfo["token"]):
                yield Span(*userinfo.span("token"), Kind.URL_CREDENTIAL)
        elif not is_placeholder(userinfo["password"]) and userinfo["password"].lower() not in ("pass", "password"):
            yield Span(*userinfo.span("password"), Kind.URL_CREDENTIAL)


def _find_dsn_passwords(document: Document) -> Iterator[Span]:
    for host in DSN_HOST.finditer(document.text):
        before = document.get_line_before(host.start())
        if (userinfo := DSN_USERINFO.search(before)) and is_secret_literal(userinfo["password"], Strength.PASSWORD):
            yield Span(host.start() - len(userinfo["password"]), host.start(), Kind.URL_CREDENTIAL)
    if "oracle" in document.lowered or not document.words.isdisjoint((b"sqlplus", b"sqlldr", b"expdp", b"impdp")):
        for login in ORACLE_LOGIN.finditer(document.text):
            if not is_placeholder(login[1]):
                yield Span(*login.span(1), Kind.URL_CREDENTIAL)


def _find_path_keys(document: Document) -> Iterator[Span]:
    for url in URL.finditer(document.text):
        path_start = url.start("path")
        if (key := KEY_AFTER_VERSION.search(url["path"])) and is_random(key[1]) and not UUID.search(key[1]):
            yield Span(path_start + key.start(1), path_start + key.end(1), Kind.URL_CREDENTIAL)
        elif "git" not in url["host"] and CAPABILITY_HINT.search(url[0].lower()):
            for segment in re.finditer(r"[\w-]{20,}", url["path"]):
                if is_random(segment[0]):
                    yield Span(path_start + segment.start(), path_start + segment.end(), Kind.URL_CREDENTIAL)

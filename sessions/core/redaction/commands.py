"""Passwords on a command line that no name identifies: short options, positional arguments and standard input."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sessions.core.redaction.document import Document
from sessions.core.redaction.names import Strength
from sessions.core.redaction.spans import Kind, Span
from sessions.core.redaction.values import is_prose, is_secret_literal

MAX_COMMAND_LENGTH = 1000
MAX_ARGUMENT_COUNT = 60


class Usage(NamedTuple):
    """Where a program takes a password."""

    programs: str
    options: str = ""  # each is followed by the password, attached or as the next argument
    requires: str = ""  # a regex that the arguments must match
    separator: str = ""  # the argument is a user name, this character and the password
    is_attached_only: bool = False
    is_wrapper: bool = False  # later options belong to the command that it runs
    positional: str = ""  # a regex for the arguments before the password
    kind: Kind = Kind.PASSWORD


USAGES = (
    Usage(
        "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlshow mysqlpump mysqlsh mysqlbinlog mariadb "
        "mariadb-dump mariadb-admin 7z 7za 7zz rar unrar",
        "-p",
        is_attached_only=True,
    ),
    Usage("docker podman buildah skopeo nerdctl helm oras crane oc az cf", "-p", requires=r"(?:\S+ ){0,2}login\b"),
    Usage("mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat cqlsh cypher-shell twine", "-p"),
    Usage("sshpass", "-p", requires=r"(?:-v )?-p", is_wrapper=True),
    Usage("redis-cli valkey-cli keydb-cli redis-benchmark", "-a", positional=r"(?:\S+ )*(?i:auth)(?: \S+(?= \S+$))?"),
    Usage("sqlcmd bcp osql isql tsql mosquitto_pub mosquitto_sub ipmitool zip unzip zipcloak", "-P"),
    Usage("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd", "-w"),
    Usage("ldappasswd slappasswd", "-s"),
    Usage("useradd usermod rdesktop evil-winrm", "-p"),
    Usage("ssh-keygen", "-N -P"),
    Usage("plink pscp psftp putty", "-pw"),
    Usage("security", "-w -p -P", requires=r"add-\w+-password|\w+-keychain|import"),
    Usage("openssl", "-k -K", requires=r"enc|aes|des", positional=r"passwd(?: -salt \S+| -\S+)*"),
    Usage("openssl", "-passin -passout -pass -password", separator=":", requires=r".* pass:"),
    Usage("snmpwalk snmpget snmpset snmpbulkwalk", "-c -A -X"),
    Usage("curl", "-u -U --user --proxy-user", separator=":"),
    Usage("curl", "-b --cookie", separator="=", kind=Kind.COOKIE),
    Usage("http https xh", "-a --auth", separator=":"),
    Usage("etcdctl", "--user", separator=":"),
    Usage("skopeo podman buildah", "--creds --src-creds --dest-creds", separator=":"),
    Usage("smbclient rpcclient smbget", "-U --user", separator="%"),
    Usage("lftp", "-u", separator=","),
    Usage("xfreerdp", "/p:", is_attached_only=True),
    Usage("cmdkey", "/pass:", is_attached_only=True),
    Usage("convertto-securestring", "-String", positional=r"(?:-AsPlainText|-Force| )*"),
    Usage("htpasswd mosquitto_passwd", positional=r"(?=.*(?<!\S)-\w*b)(?:-\S+ (?:\d+ )?)+\S+(?: \S+(?= \S+$))?"),
    Usage("rabbitmqctl", positional=r"(?:add_user|change_password|authenticate_user) \S+"),
    Usage("mysqladmin mariadb-admin nmcli", positional=r"(?:\S+ )*password"),
    Usage("wpa_passphrase", positional=r"\S+"),
    Usage("net", positional=r"user \S+"),
    Usage("az", "-p", requires=r"(?:sql|postgres|mysql|mariadb) "),
    Usage("gh az aws", "-b --body --value", requires=r"(?:keyvault )?secret set |.*SecureString", kind=Kind.TOKEN),
    Usage("dotnet", positional=r"user-secrets set \S+", kind=Kind.TOKEN),
    Usage("mc", positional=r"alias set \S+ \S+ \S+"),
    Usage("vault", requires=r"login (?!-)|operator unseal", positional=r"login|operator unseal", kind=Kind.TOKEN),
)
USAGES_BY_PROGRAM = {
    program: [usage for usage in USAGES if program in usage.programs.split()]
    for program in " ".join(usage.programs for usage in USAGES).split()
}
PROGRAMS = frozenset(map(str.encode, USAGES_BY_PROGRAM))
WRITERS = frozenset({b"echo", b"printf"})

ARGUMENT = re.compile(
    r"""(?:[ \t]|\\ *\n|\\ (?= *-))++(?P<word>(?:\\"(?:(?!\\").)*+\\"|"(?:[^"\\]|\\.)*+(?:"|\Z)|'[^']*+(?:'|\Z)"""
    r"""|\\[^\s"]|[^\s"'`;|&<>\\])++)"""
)
PROGRAM_SUFFIX = re.compile(r"(?:\.exe)?(?=[ \t])")
STDIN_READER = (
    r"sudo (?:-\w+ )*-\w*S\b|[^|\n]{0,200}?(?:--[\w-]*(?:password|token|passphrase)[\w-]*(?:stdin|fd)|--with-token"
    r"|passwd\b[^|\n]{0,60}--stdin|\bsecrets? (?:set|put|create|versions add)\b|\benv add\b)"
    r"|(?:sudo )?(?:(?P<has_user>chpasswd)|passwd|smbpasswd|kinit|cryptsetup|su|vncpasswd|htpasswd)\b"
)
PIPE_TO_READER = re.compile(rf" *\| *(?:{STDIN_READER})")
READER = re.compile(rf"(?:^|[;&|] *)(?:{STDIN_READER})")


class Argument(NamedTuple):
    start: int
    text: str


def find_command_passwords(document: Document) -> Iterator[Span]:
    option_values: set[int] = set()  # as in `mysql -u mysql`
    for program in document.find_words(PROGRAMS):
        suffix = program.start() not in option_values and PROGRAM_SUFFIX.match(document.lowered, program.end())
        if suffix and (arguments := _read_arguments(document, suffix.end(), program[0])):
            option_values.update(start for start, word in arguments[:-1] if word == program[0])
            for usage in USAGES_BY_PROGRAM[program[0]]:
                yield from _apply_usage(usage, arguments)
    yield from _find_stdin_passwords(document)


def _read_arguments(document: Document, offset: int, program: str) -> list[Argument]:
    """Stop at a repetition of `program`, whose own arguments are read separately, so that none is read twice."""
    arguments: list[Argument] = []
    limit = offset + MAX_COMMAND_LENGTH
    while len(arguments) < MAX_ARGUMENT_COUNT and (argument := ARGUMENT.match(document.text, offset, limit)):
        word = document.raw[slice(*argument.span("word"))]
        if "\n" in word and not word.endswith(("'", '"')):  # an apostrophe in prose, not a quote
            break
        arguments.append(Argument(argument.start("word"), word))
        offset = argument.end()
        if argument["word"].lower() == program and not (len(arguments) > 1 and arguments[-2].text.startswith("-")):
            break
    return arguments


def _apply_usage(usage: Usage, arguments: list[Argument]) -> Iterator[Span]:
    words = ["_".join(argument.text.split()) for argument in arguments]  # one word for each argument
    command = " ".join(words)
    if not re.match(usage.requires, command):
        return
    for index, (start, word) in enumerate(arguments):
        for option in usage.options.split() if word.startswith(("-", "/")) else ():
            # Short options can be combined, as in `curl -su`.
            is_option = word == option or (usage.separator and re.fullmatch(rf"-[sSLkfiv]+{option[1:]}", word))
            if is_option and not usage.is_attached_only and index + 1 < len(arguments):
                yield from _check_argument(arguments[index + 1], usage.separator, usage.kind)
            elif word.startswith(f"{option}=") or (word.startswith(option) and (len(option) == 2 or ":" in option)):
                value = word.removeprefix(option).removeprefix("=")
                yield from _check_argument(Argument(start + len(word) - len(value), value), usage.separator, usage.kind)
            else:
                continue
            if usage.is_wrapper:
                return
    if usage.positional and (leading := re.match(rf"(?:{usage.positional})(?: |^)(?=\S)", command)):
        index = leading[0].count(" ")
        if not is_prose(" ".join(words[: index + 1])):
            yield from _check_argument(arguments[index], "", usage.kind)


def _find_stdin_passwords(document: Document) -> Iterator[Span]:
    text = document.text
    for writer in document.find_words(WRITERS) if "|" in text else ():
        if text.find("|", writer.end(), writer.end() + MAX_COMMAND_LENGTH) < 0:
            continue
        arguments = _read_arguments(document, writer.end(), writer[0])
        if arguments and (reader := PIPE_TO_READER.match(text, arguments[-1].start + len(arguments[-1].text))):
            yield from _check_argument(arguments[-1], ":" if reader["has_user"] else "", Kind.PASSWORD)
    for here_string in re.finditer("<<<(?= ?[^<\\s])", text):
        if reader := READER.search(document.get_line_before(here_string.start())):
            offset = here_string.end()
            if word := ARGUMENT.match(" " + text[offset : offset + MAX_COMMAND_LENGTH]):
                argument = Argument(offset + word.start("word") - 1, word["word"])
                yield from _check_argument(argument, ":" if reader["has_user"] else "", Kind.PASSWORD)


def _check_argument(argument: Argument, separator: str, kind: Kind) -> Iterator[Span]:
    start, value = argument
    if value.startswith("-"):
        return
    if quote := re.match(r"""\\?["']""", value):
        start, value = start + quote.end(), value[quote.end() :].removesuffix(quote[0])
    if separator:
        user, _, value = value.partition(separator)
        start += len(user) + 1
    if is_secret_literal(value, Strength.PASSWORD, "password", is_verbatim=argument.text.startswith("'")):
        yield Span(start, start + len(value), kind)

from typing import Any

from django.core.management.base import CommandError, CommandParser

from sessions.core.text import truncate_line
from sessions.management.token_commands import TokenCommand, find_teammate, parse_days
from sessions.models.access import API_TOKEN_KINDS, TOKEN_KINDS_BY_ROLE, TokenKind
from sessions.store.access import tokens


class Command(TokenCommand):
    help = "Create, list and revoke API tokens."
    kinds = API_TOKEN_KINDS

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new token, which reads redacted text")
        create.add_argument("name", metavar="NAME", help="with --ingest and no --account, also who it pushes as")
        kind_options = create.add_mutually_exclusive_group()
        kind_options.add_argument("--ingest", action="store_true", help="it can push, and cannot read")
        kind_options.add_argument("--sdk", action="store_true", help="it can push and read")
        create.add_argument(
            "--account", metavar="NAME", help="it belongs to this teammate, and is revoked with the account"
        )
        create.add_argument("--days", type=parse_days, help="until it expires (default: never)")
        self.add_list_and_revoke_actions(actions)

    def run(self, **options: Any) -> None:
        if options["action"] != "create":
            self.run_list_or_revoke(options)
            return
        name = truncate_line(options["name"], tokens.MAX_NAME_LENGTH)
        account = options["account"] and find_teammate(options["account"])
        if not name:
            raise CommandError("Give the token a name.")
        kind = TokenKind.INGEST if options["ingest"] else TokenKind.SDK if options["sdk"] else TokenKind.READ
        if account and kind not in TOKEN_KINDS_BY_ROLE[account.role]:
            raise CommandError("A viewer cannot push.")
        self.write_output(tokens.issue_token(kind, options["days"], name=name, account=account))

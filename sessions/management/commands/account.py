from typing import Any

from django.core.management.base import CommandParser

from sessions.management.base import add_json_option
from sessions.management.token_commands import TokenCommand, find_teammate
from sessions.models.access import NO_ROLE, TEAMMATE_ROLES, TokenKind
from sessions.store.access import accounts, tokens


class Command(TokenCommand):
    help = "Invite teammates, and manage their accounts."
    kinds = (TokenKind.INVITE,)

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        invite = actions.add_parser("invite", help="print a link that creates one account")
        invite.add_argument("--role", choices=TEAMMATE_ROLES, default="member")
        add_json_option(actions.add_parser("list", help="every account"))
        role = actions.add_parser("role", help="change a role; `none` deactivates the account")
        role.add_argument("name", metavar="NAME")
        role.add_argument("role", choices=(*TEAMMATE_ROLES, NO_ROLE))
        actions.add_parser("reset", help="print a link that sets a new password").add_argument("name", metavar="NAME")
        actions.add_parser("owner-link", help="print a link that signs one browser in as the owner")
        actions.add_parser("sign-out-all", help="sign every browser out")

    def run(self, **options: Any) -> None:
        match options["action"]:
            case "invite":
                self.write_link(f"/invite/{accounts.create_invite(options['role'])}/")
            case "reset":
                self.write_link(f"/invite/{accounts.create_reset_invite(find_teammate(options['name']))}/")
            case "owner-link":
                secret = tokens.issue_token(TokenKind.SIGN_IN, days=1, single_use=True)
                self.write_link(f"/sign-in/?token={secret}", warn_if_loopback=False)
            case "role":
                accounts.set_role(find_teammate(options["name"]), options["role"])
                self.write_output("Changed.")
            case "sign-out-all":
                accounts.sign_out_all()
                self.write_output("Every browser is signed out.")
            case _:
                roles = {account.username: account.effective_role for account in accounts.list_teammates()}
                if options["json"]:
                    self.write_json([{"name": name, "role": role} for name, role in roles.items()])
                else:
                    self.write_output(
                        "\n".join(f"{role:<7} {name}" for name, role in roles.items()) or "No teammates yet."
                    )

"""Create accounts, cookies, tokens and links through the release's commands and pages."""

from functools import partial

from ..installation import get_link_path, submit_form
from ..scenarios import FEATURE
from .clocks import FUTURE, PAST, get_clock_variables

PASSWORD = "synthetic fixture password"
ROLES = {"admin": "admin", "member": "member", "viewer": "viewer", "closed": "member"}
THROTTLED_FAILURE_COUNT = 5


def create_credentials(owner, lead_id):
    """Return the manifest entries. The server of `owner` must be running at FUTURE."""
    run_command = partial(owner.run_command, **get_clock_variables(FUTURE))

    def create_link(*arguments):
        return get_link_path(run_command(*arguments))

    clients = {"owner": owner.create_client()}
    clients["owner"].get(create_link("account", "owner-link"))
    for username, role in ROLES.items():
        invite, clients[username] = create_link("account", "invite", "--role", role), owner.create_client()
        submit_form(clients[username], invite, invite, username=username, password=PASSWORD)
    for _ in range(THROTTLED_FAILURE_COUNT):
        submit_form(owner.create_client(), "/sign-in/", "/sign-in/", username="throttled", password="wrong")

    token_options = {
        "read": ["--days=30"],
        "ingest": ["--ingest"],
        "sdk": ["--sdk"],
        "member": ["--ingest", "--account=member"],
        "closed": ["--account=closed"],
        "revoked": [],
    }
    tokens = {name: run_command("token", "create", name, *options) for name, options in token_options.items()}
    tokens["expired"] = owner.run_command("token", "create", "expired", "--days=1", **get_clock_variables(PAST))
    share_options = {
        "subtree": [lead_id],
        "structure": [lead_id, "--structure-only"],
        "feature": [FEATURE, "--feature"],
        "revoked": [lead_id],
    }
    share_links = {name: create_link("share", "create", *options) for name, options in share_options.items()}
    share_links["expired"] = get_link_path(owner.run_command("share", "create", lead_id, **get_clock_variables(PAST)))
    for command in ("token", "share"):
        run_command(command, "revoke", str(max(entry["id"] for entry in owner.run_json(command, "list"))))
    run_command("account", "role", "closed", "none")
    return {
        "password": PASSWORD,
        "cookies": {name: client.cookies[owner.get_cookie_name()] for name, client in clients.items()},
        "tokens": tokens,
        "share_links": share_links,
        "single_use_links": {
            "owner": create_link("account", "owner-link"),
            "invite": create_link("account", "invite"),
            "reset": create_link("account", "reset", "viewer"),
            "used invite": invite,
        },
    }

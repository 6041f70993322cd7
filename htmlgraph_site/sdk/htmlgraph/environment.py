"""The environment variables that identify the session in which a process runs."""

import json
import os

SessionKey = tuple[str, str, str, str]  # harness, native_id, root_native_id, id_scope: the store's `SessionRef`

SESSION_VARIABLE = "HTMLGRAPH_SESSION"
CLIENT_VARIABLES = {"codex": "CODEX_THREAD_ID", "claude-code": "CLAUDE_CODE_SESSION_ID"}


def encode_session_variable(key: SessionKey) -> str:
    """Include the current values of `CLIENT_VARIABLES`, so that a descendant can detect a client started later."""
    return json.dumps([key, [os.environ.get(name, "") for name in CLIENT_VARIABLES.values()]])


def find_enclosing_session(excluded_id: str = "") -> SessionKey | None:
    """Return the key of the innermost session around this process whose native id is not `excluded_id`."""
    try:
        (harness, native_id, root_native_id, id_scope), outer_client_ids = json.loads(os.environ[SESSION_VARIABLE])
        key: SessionKey | None = None if native_id == excluded_id else (harness, native_id, root_native_id, id_scope)
    except KeyError, TypeError, ValueError:
        key, outer_client_ids = None, []
    for harness, variable in CLIENT_VARIABLES.items():
        if (native_id := os.environ.get(variable, "")) not in ("", excluded_id, *outer_client_ids):
            return harness, native_id, "", ""
    return key

"""Connecting the SDK to a team server: recordings for it are pushed, and reads are forwarded to it."""

import os
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx2
from django.db import DatabaseError, connection
from django.db.models import QuerySet

from sessions.core.config import ConfigurationError
from sessions.core.ids import parse_ancestor_path
from sessions.models import Installation, Note, Session
from sessions.queries.namespaces import list_remote_uids
from sessions.services.sync.push_client import (
    PushClient,
    PushRejectedError,
    ServerUnreachableError,
    create_http_client,
    validate_token,
    validate_url,
)
from sessions.sources import spool
from sessions.store import edits
from sessions.store.ingest import spool_cleanup
from sessions.store.ingest.files import import_files

PUSH_INTERVAL_SECONDS = 0.5
RETRY_SECONDS = 5
READ_TIMEOUT_SECONDS = 30


class TeamServerSync(threading.Thread):
    def __init__(self, url: str, warn: Callable[[str], None]) -> None:
        super().__init__(daemon=True)
        self._url, self._warn, self._last_error = url, warn, ""
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._push_client: PushClient | None = None
        self._pushed_revision: int | None = None
        self._client: Any = None

    def run(self) -> None:
        while not self._stopping.wait(RETRY_SECONDS if self._last_error else PUSH_INTERVAL_SECONDS):
            self._push_pending()
        connection.close()

    def finish(self) -> None:
        self._stopping.set()
        self._push_pending()
        for client in filter(None, (self._push_client, self._client)):
            client.close()

    def get(self, path: list[str], query: dict[str, str]) -> tuple[int, Any]:
        self._push_pending()
        try:
            self._client = self._client or create_http_client(*self._get_credentials())
            for candidate in _list_remote_paths(path):
                url = f"{self._url}/api/{'/'.join(quote(part, safe='') for part in candidate)}/"
                response = self._client.get(url, params=query, timeout=READ_TIMEOUT_SECONDS)
                if response.status_code != 404:
                    break
            return response.status_code, response.json()
        except (httpx2.HTTPError, PushRejectedError, ValueError) as error:
            return 503, {"error": f"Cannot read from {self._url}: {error}"}

    def _get_credentials(self) -> tuple[str, str]:
        allow_http = bool(os.environ.get("HTMLGRAPH_ALLOW_HTTP"))
        return validate_url(self._url, allow_http, "set HTMLGRAPH_ALLOW_HTTP=1"), validate_token(
            os.environ.get("HTMLGRAPH_TOKEN", "")
        )

    def _push_pending(self) -> None:
        """Unsent sessions remain in the database, and the next run pushes them."""
        with self._lock:
            try:
                import_files(spool_cleanup.list_spool_paths())
                revision = Installation.objects.values_list("revision", flat=True).get()
                team_sessions = Session.objects.filter(team=self._url)
                notes = Note.objects.filter(team=self._url).exclude(session_uid__in=team_sessions.values("uid"))
                if revision != self._pushed_revision and (team_sessions.exists() or notes.exists()):
                    self._push_client = self._push_client or PushClient(
                        *self._get_credentials(), self._filter_recorded, False, self._warn
                    )
                    self._push_client.push_changes()
                    sent = list(notes.values_list("pk", "at"))
                    self._push_client.push_notes(notes)
                    edits.mark_notes_sent(sent)
                self._pushed_revision, self._last_error = revision, ""
            except (ServerUnreachableError, PushRejectedError, ConfigurationError, DatabaseError, OSError) as error:
                if not self._last_error:
                    self._warn(f"HtmlGraph keeps its recordings here for now, since it cannot push them: {error}")
                self._last_error = str(error)

    def _filter_recorded(self, sessions: QuerySet[Session]) -> QuerySet[Session]:
        team_sessions = sessions.filter(team=self._url)
        ids = set(team_sessions.values_list("pk", flat=True))
        tree_sessions = sessions.filter(root_id__in=team_sessions.values("root_id"))
        private_ids = set(tree_sessions.filter(harness=spool.HARNESS).values_list("pk", flat=True)) - ids
        # A session is pushed if its nearest SDK ancestor, or the session itself, was recorded for this server.
        nearest = {
            pk: next(
                (
                    ancestor_id
                    for ancestor_id in reversed(parse_ancestor_path(path))
                    if ancestor_id in ids or ancestor_id in private_ids
                ),
                0,
            )
            for pk, path in tree_sessions.values_list("pk", "path")
        }
        return sessions.filter(pk__in=[pk for pk, recorded in nearest.items() if recorded in ids])


def _list_remote_paths(path: list[str]) -> list[list[str]]:
    """In a copied database, a session's id on the server may differ from its local one."""
    session = Session.objects.filter(uid__in=path[1:2], namespace="").first()
    return [[path[0], uid, *path[2:]] for uid in list_remote_uids(session.client_ref)] if session else [path]

"""Where this installation keeps its data."""

import hashlib
import os
from pathlib import Path

from htmlgraph._shared import spool


def get_path() -> Path:
    return spool.get_data_directory()


def get_database_path() -> Path:
    return get_path() / "htmlgraph.sqlite3"


def get_database_url() -> str:
    return os.environ.get("HTMLGRAPH_DATABASE_URL", "")


def get_cookie_name(purpose: str) -> str:
    """Browsers share cookies between the ports of a host, so two databases need two names."""
    identity = get_database_url().rpartition("@")[2] or get_path()
    return f"htmlgraph_{purpose}_{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}"

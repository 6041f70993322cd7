"""Write the builders' output to disk."""

import os
from contextlib import closing

from tests.formats import opencode, save

from ..fixture import ORIGINAL_HOME
from .clocks import FUTURE


def neutralize_paths(files):
    """The builders' default paths start with /work and /root, which could be real directories."""
    # Later releases tell repositories apart by path, so each project name has one directory.
    replacements = {"/work/": "/srv/", "/root/": "/lead/"}
    replacements |= {f"/srv/{project}": str(ORIGINAL_HOME / project) for project in ("shop", "app")}
    for old, new in replacements.items():
        files = {path: data.replace(old.encode(), new.encode()) for path, data in files.items()}
    return files


def write_transcripts(home, files):
    save(home, neutralize_paths(files))
    for path in files:
        os.utime(home / path, (FUTURE + 9000,) * 2)  # a session's last activity is capped at its file's mtime


def write_opencode_database(home, is_complete):
    """The complete database adds a reply to one session. The other has a damaged row, which the cursor remembers."""
    database = opencode.Database(home / ".local/share/opencode/opencode.db")
    with closing(database.connection):
        database.run(1, 2, lambda: "opencode text")
        database.turn("damaged")
        database.put("message", "damaged-row", "damaged", 1, 1, "not JSON")
        if is_complete:
            database.part(database.answer("run1"), type="text", text="An appended reply")
        database.connection.execute("UPDATE session SET directory = '/srv/drafts'")
        database.connection.execute("VACUUM")

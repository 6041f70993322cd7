from datetime import datetime
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.db import connection

from sessions.management.base import HtmlGraphCommand
from sessions.store.db import backups


class Command(HtmlGraphCommand):
    help = "Make a consistent copy of the database, even while it is being served, and print its path."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("target", metavar="PATH", type=Path, help="a new file, or a directory to make one in")

    def run(self, **options: Any) -> None:
        target: Path = options["target"].absolute()
        if target.is_dir():
            target /= (
                f"htmlgraph-{datetime.now():%Y%m%d-%H%M%S}.{'sqlite3' if connection.vendor == 'sqlite' else 'dump'}"
            )
        try:
            backups.create_backup(target)
        except OSError as error:
            raise CommandError(f"No backup was made: {error}") from None
        self.write_output(str(target))

from typing import Any

from django.db.migrations.autodetector import MigrationAutodetector

from sessions.management.base import HtmlGraphCommand


class Command(HtmlGraphCommand):
    """Replaces Django's command, which would skip the backup and the backfills."""

    help = "Create or upgrade the database, as every other command does."
    autodetector = MigrationAutodetector  # a system check compares it with that of `makemigrations`

    def add_arguments(self, parser: Any) -> None:
        parser.add_argument("--noinput", "--no-input", action="store_true", help="accepted for compatibility")

    def run(self, **options: Any) -> None:
        self.write_output("The database is up to date.")

from argparse import ArgumentTypeError
from typing import Any

from django.core.management.base import CommandError, CommandParser

from sessions.core.formatting import format_count
from sessions.management.base import HtmlGraphCommand
from sessions.queries.projects import find_project
from sessions.queries.scope.base import Scope
from sessions.store import deletion
from sessions.store.access.tokens import DAY_MS


class Command(HtmlGraphCommand):
    help = "Delete whole trees permanently. Transcripts are not modified; only their later activity is imported."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--older-than", type=_parse_days, metavar="DAYS", help="trees with no activity in that time"
        )
        parser.add_argument(
            "--project", metavar="NAME", help="trees whose root is in this project: its name, path or remote"
        )
        parser.add_argument("--dry-run", action="store_true", help="only count what would be deleted")
        parser.add_argument("--yes", action="store_true", help="skip the confirmation")

    def run(self, **options: Any) -> None:
        if not options["older_than"] and not options["project"]:
            raise CommandError("Say what to delete: --older-than DAYS, --project NAME, or both.")
        scope = Scope()
        roots = scope.get_roots()
        if options["project"]:
            project = find_project(scope, options["project"])
            roots = roots.filter(project=project) if project else roots.none()
        if options["older_than"]:
            roots = roots.filter(active_at__lt=scope.now - options["older_than"] * DAY_MS)
        sessions = scope.get_sessions().filter(root_id__in=roots.values("pk"))
        amount = f"{format_count(sessions.count(), 'session')} in {format_count(roots.count(), 'tree')}"
        if options["dry_run"] or not roots.exists():
            self.write_output(f"Would delete {amount}." if options["dry_run"] else "Nothing to delete.")
            return
        self.confirm(f"Delete {amount}?", options["yes"])
        self.write_output(f"Deleted {format_count(deletion.delete_sessions(sessions, is_permanent=False), 'session')}.")


def _parse_days(text: str) -> int:
    if not 0 < (days := int(text.removesuffix("d"))) < 100_000:
        raise ArgumentTypeError("give a whole number of days, such as 90")
    return days

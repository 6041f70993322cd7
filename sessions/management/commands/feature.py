from typing import Any

from django.core.management.base import CommandParser

from sessions.core import formatting
from sessions.management.base import REF_HELP, HtmlGraphCommand, add_json_option
from sessions.models.features import STATUSES
from sessions.models.sessions import OWNER
from sessions.queries.reports import features
from sessions.queries.scope.base import Scope
from sessions.queries.sessions import lookup
from sessions.store import edits


class Command(HtmlGraphCommand):
    help = "List and change features. Imports never overwrite these changes."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add_json_option(actions.add_parser("list", help="every feature that has sessions"))
        link = actions.add_parser("link", help="give sessions, and those below them, to a feature")
        unlink = actions.add_parser("unlink", help="give sessions to no feature")
        for action in (link, unlink):
            action.add_argument("refs", metavar="REF", nargs="+", help=REF_HELP)
        unlink.add_argument("--automatic", action="store_true", help="let its transcript decide again")
        merge = actions.add_parser("merge", help="make features part of the last one, which may be new")
        unmerge = actions.add_parser("unmerge", help="undo the merge of these features")
        for action in (merge, unmerge):
            action.add_argument("sources", metavar="SOURCE", nargs="+")
        rename = actions.add_parser("rename", help="set the title")
        status = actions.add_parser("status", help="set the status")
        note = actions.add_parser("note", help="add a note")
        for action in (link, merge, rename, status, note):
            action.add_argument("id", metavar="ID")
        rename.add_argument("title", metavar="TITLE")
        status.add_argument("status", choices=STATUSES)
        note.add_argument("text", metavar="TEXT")

    def run(self, **options: Any) -> None:
        scope = Scope()
        match options["action"]:
            case "list":
                self._print_features(features.add_titles(scope, features.list_features(scope)), options["json"])
                return
            case "link" | "unlink":
                edits.link_feature(
                    [lookup.find_session(scope, ref) for ref in options["refs"]],
                    None if options.get("automatic") else options.get("id", ""),
                )
            case "merge":
                edits.merge_features(
                    [features.find_feature(scope, key).key for key in options["sources"]], options["id"]
                )
            case "unmerge":
                edits.unmerge_features(
                    [features.find_feature(scope, key, follows_merges=False).key for key in options["sources"]]
                )
            case "note":
                edits.add_note(features.find_feature(scope, options["id"]).key, OWNER, options["text"])
            case _:
                edits.update_feature(
                    features.find_feature(scope, options["id"]).key, options.get("title"), options.get("status")
                )
        self.write_output("Saved.")

    def _print_features(self, summaries: list[features.FeatureSummary], as_json: bool) -> None:
        if as_json:
            self.write_json(summaries)
            return
        self.write_output(f"{'STATUS':<12}{'SESSIONS':>8}{'TIME':>10}{'COST':>12}  {'OUTCOME':<11}FEATURE")
        for summary in summaries:
            cost = formatting.format_cost(summary.cost)
            metrics = f"{summary.session_count:>8,}{formatting.format_duration(summary.agent_ms):>10}{cost:>12}"
            name = f"{summary.key or '(none)'} {summary.title}".rstrip()
            self.write_output(f"{summary.status:<12}{metrics}  {summary.outcome:<11}{name}")

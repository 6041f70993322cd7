from datetime import datetime
from typing import Any

from django.core.management.base import CommandParser

from sessions.core.text import truncate_line
from sessions.management.base import HtmlGraphCommand, add_json_option
from sessions.queries.reports import features, search
from sessions.queries.scope.base import Scope
from sessions.queries.sessions.filters import Filters
from sessions.sources.registry import SOURCES


class Command(HtmlGraphCommand):
    help = "Search titles, prompts, replies, tool input and tool output, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", metavar="WORD", nargs="+", help='all must occur; "in quotes" is a phrase')
        parser.add_argument("--in", dest="part", choices=search.PARTS, default="")
        parser.add_argument("--project", default="")
        parser.add_argument("--feature", default="")
        parser.add_argument("--client", choices=SOURCES, default="")
        parser.add_argument("--limit", type=int, default=search.HITS_PER_PAGE, help="at most 500")
        add_json_option(parser)

    def run(self, **options: Any) -> None:
        feature = options["feature"] and features.find_feature(Scope(), options["feature"]).key
        filters = Filters(truncate_line(options["project"], 300), feature, client=options["client"])
        words, limit = truncate_line(" ".join(options["words"]), 500), max(1, min(options["limit"], 500))
        results = search.search_history(Scope(), search.SearchView(words, filters, options["part"], limit=limit))
        if options["json"]:
            self.write_json(results)
            return
        for row in results.titles:
            self.write_output(f"{row.ref} {row.title}  (title)")
        for hit in results.hits:
            event, session = hit.event, hit.event.session
            assert session, "search_history returns only hits that have a session"
            timestamp = f"{datetime.fromtimestamp(event.at / 1000):%Y-%m-%d %H:%M}"
            location = f"{event.name} {hit.found_in}" if event.is_call else hit.found_in
            self.write_output(f"{session.ref} {truncate_line(session.title, 60)}  ({location}, {timestamp})")
            self.write_output(f"    {(hit.before + hit.match + hit.after).strip()}")
        if results.next_cursor or results.has_more_titles:
            self.write_warning("There are older matches. Add a word, a filter or --limit.")
        if not results.titles and not results.hits:
            self.write_warning("Nothing matches.")

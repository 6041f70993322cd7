from typing import Any

from sessions.core.formatting import format_count
from sessions.management.base import HtmlGraphCommand
from sessions.queries import import_status
from sessions.store.ingest import lifecycle


class Command(HtmlGraphCommand):
    help = "Price every stored model call again, from the bundled list and prices.toml."

    def run(self, **options: Any) -> None:
        self.write_output(f"{format_count(lifecycle.reprice_all_calls(), 'call')} changed price.")
        for model, calls in import_status.count_unpriced_calls().most_common():
            self.write_output(f"No price for {model or 'an unnamed model'} ({format_count(calls, 'call')}).")

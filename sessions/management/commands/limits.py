from datetime import datetime
from typing import Any

from django.core.management.base import CommandParser

from sessions.core.formatting import format_duration, format_used_share
from sessions.management.base import HtmlGraphCommand, add_json_option
from sessions.queries.reports.plan_limits import list_plan_limits
from sessions.queries.scope.base import Scope


class Command(HtmlGraphCommand):
    help = "Show the plan limits that clients last recorded."

    def add_arguments(self, parser: CommandParser) -> None:
        add_json_option(parser)

    def run(self, **options: Any) -> None:
        scope = Scope()
        limits = list_plan_limits(scope)
        if options["json"]:
            self.write_json(limits)
            return
        if not limits:
            self.write_output("No imported transcript records a plan limit.")
            return
        self.write_output(f"{'USED':>7}  {'RESETS':<16}{'READ':>14}  LIMIT")
        for limit in limits:
            used = "expired" if limit.used_share is None else format_used_share(limit.used_share)
            resets = f"{datetime.fromtimestamp(limit.resets_at / 1000):%Y-%m-%d %H:%M}" if limit.resets_at else ""
            age = format_duration(max(0, scope.now - limit.observed_at))
            self.write_output(f"{used:>7}  {resets:<16}{age:>10} ago  {limit.label}")

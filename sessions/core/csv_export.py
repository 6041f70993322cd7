"""Costs as CSV."""

import csv
import io
from collections.abc import Iterable

from sessions.core.cost import Cost

FORMULA_PREFIXES = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def format_costs_csv(by: str, groups: Iterable[tuple[str, Cost]]) -> str:
    output = io.StringIO()
    # Quoted throughout, or a spreadsheet that splits at semicolons would start a new cell inside a title.
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow((by, "estimated_cost_usd", "cost_complete"))
    writer.writerows(
        (_escape_formulas(name), f"{cost.dollars:.9f}", str(cost.is_complete).lower()) for name, cost in groups
    )
    return output.getvalue()


def _escape_formulas(cell: str) -> str:
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(FORMULA_PREFIXES) else part for part in cell.split(";"))

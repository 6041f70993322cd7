"""Sessions as terminal text."""

import shutil
from collections.abc import Iterator
from datetime import datetime

from rich.cells import cell_len, set_cell_size

from sessions.core import formatting
from sessions.core.cost import Cost
from sessions.core.text import truncate_line
from sessions.queries.attribution.categories import CATEGORY_LABELS
from sessions.queries.attribution.session_costs import SessionCosts
from sessions.queries.commits.changes import ChangeReport
from sessions.queries.conversation.turns import TurnSummary
from sessions.queries.schemas import SessionDocument
from sessions.queries.scope.row import SessionRow

STATUS_MARKS = {"in-progress": "●", "waiting": "◆", "failed": "✗", "interrupted": "■", "completed": "✓", "pending": "○"}
HEADINGS = ("SESSION", "STATUS", "RELATION", "MODEL", "STARTED", "TIME", "OWN", "TOTAL")
FIRST_NUMERIC_COLUMN = HEADINGS.index("TIME")
MIN_TITLE_WIDTH = 36
MAX_COST_LINES = 10


def format_session_table(rows: list[tuple[int, SessionRow]]) -> Iterator[str]:
    """Rows come in tree order, each with its depth."""
    cells = [
        list(HEADINGS),
        *map(_format_cells, _draw_branches([depth for depth, _ in rows]), (row for _, row in rows), strict=True),
    ]
    widths = [max(cell_len(line[column]) for line in cells) for column in range(len(HEADINGS))]
    available_width = shutil.get_terminal_size((160, 0)).columns - sum(width + 2 for width in widths[1:])
    for column in map(HEADINGS.index, ("STARTED", "MODEL", "RELATION")):
        if available_width < min(widths[0], MIN_TITLE_WIDTH) or not any(line[column] for line in cells[1:]):
            available_width, widths[column] = available_width + widths[column] + 2, 0
    widths[0] = min(widths[0], max(available_width, MIN_TITLE_WIDTH))
    for line in cells:
        yield "  ".join(
            cell.rjust(width) if column >= FIRST_NUMERIC_COLUMN else _fit_cell(cell, width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            if width
        )


def _fit_cell(cell: str, width: int) -> str:
    return set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 1) + "…"


def _draw_branches(depths: list[int]) -> list[str]:
    """Return the box-drawing prefix that joins each row to its parent."""
    branches: list[str] = []
    continuing: set[int] = set()  # the depths at which a sibling is still to come
    for depth in reversed(depths):
        trunk = "".join("│ " if level in continuing else "  " for level in range(1, depth))
        branches.append(trunk + ("├ " if depth in continuing else "└ ") if depth else "")
        continuing = {level for level in continuing if level < depth} | {depth}
    return branches[::-1]


def _format_cells(branch: str, row: SessionRow) -> list[str]:
    return [
        f"{branch}{row.address or row.uid[:8]} {row.title}",
        "? missing" if row.placeholder else f"{STATUS_MARKS[row.status]} {row.status}",
        row.relation,
        formatting.shorten_model_name(row.model),
        f"{datetime.fromtimestamp(row.started_at / 1000):%Y-%m-%d %H:%M}" if row.started_at else "",
        formatting.format_duration(row.duration),
        formatting.format_cost(row.cost),
        formatting.format_cost(row.subtree_cost),
    ]


def format_session_details(
    row: SessionRow, document: SessionDocument, parent: SessionRow | None, resume_command: str
) -> Iterator[str]:
    yield f"{row.ref} {row.title}\n"
    timing = ", ".join(
        f"{name} {formatting.format_duration(milliseconds)}" for name, milliseconds in document.timing.items()
    )
    own, total = formatting.format_cost(row.cost), formatting.format_cost(row.subtree_cost)
    fields = {
        "Status": row.status + (f": {row.current_tool_call}" if row.is_live and row.current_tool_call else ""),
        "Agent": ", ".join(filter(None, (row.harness, row.agent, row.model))),
        "Parent": f"{parent.ref} {parent.title} ({row.relation}: {row.evidence})" if parent else "",
        "Project": ", ".join(filter(None, (row.project, row.branch, document.worktree))),
        "Features": ", ".join(document.features),
        "Started": formatting.format_iso_time(document.started_at),
        "Time": f"{formatting.format_duration(row.duration)} ({timing})",
        "Tokens": ", ".join(f"{kind} {count:,}" for kind, count in document.tokens.items()),
        "Cost": f"{own} own, {total} with {formatting.format_count(row.descendants, 'session')} below",
        "Tools": ", ".join(document.tools_used),
        "Id": f"{row.uid} ({row.native_id})",
        "Resume": resume_command,
    }
    yield from (f"{name:<9} {value}" for name, value in fields.items() if value)
    for heading, text in (("Prompt", document.prompt), ("Result", document.result), ("Error", document.error_message)):
        if text:
            yield f"\n{heading}"
            yield from (f"  {line}" for line in text.splitlines())


def format_session_costs(report: SessionCosts) -> Iterator[str]:
    width = max(MIN_TITLE_WIDTH, shutil.get_terminal_size((160, 0)).columns - 12)

    def format_line(cost: Cost, text: str) -> str:
        return f"{formatting.format_cost(cost):>10}  {_fit_cell(truncate_line(text, 2 * width), width).rstrip()}"

    yield f"{report.session.ref} {report.session.title}\n\n{report.summary}\n"
    for category, cost in formatting.round_to_cents(report.category_costs).items():
        yield format_line(cost, CATEGORY_LABELS[category])
    yield format_line(report.cost, "Total")
    if report.items:
        yield "\nMost expensive in the context"
    for item in report.items[:MAX_COST_LINES]:
        calls = formatting.format_count(item.call_count, "call")
        size = f"{formatting.format_compact_number(item.tokens)} tokens in {calls}"
        count = f"{item.count:,} times" if item.count > 1 else ""
        yield format_line(item.cost, f"{', '.join(filter(None, (size, count)))}: {item.tool} {item.preview}")
    if report.cache_misses:
        yield "\nMost expensive cache misses"
    for miss in sorted(report.cache_misses, key=lambda miss: -miss.cost.nanodollars)[:MAX_COST_LINES]:
        idle = formatting.format_duration(miss.idle_ms)
        yield format_line(miss.cost, f"call {miss.call_number:,}, {idle} after the previous one: {miss.reason}")
    if report.turns:
        yield "\nMost expensive turns"
    for turn in sorted(report.turns, key=lambda turn: -turn.subtree_cost.nanodollars)[:MAX_COST_LINES]:
        yield format_line(turn.subtree_cost, f"turn {turn.number}: {turn.prompt}")


def format_turn_table(turns: list[TurnSummary]) -> Iterator[str]:
    yield f"{'TURN':>4}  {'TIME':>8}  {'OWN':>9}  {'TOTAL':>9}  PROMPT"
    prompt_width = max(MIN_TITLE_WIDTH, shutil.get_terminal_size((160, 0)).columns - 38)
    for turn in turns:
        own, total = formatting.format_cost(turn.cost), formatting.format_cost(turn.subtree_cost)
        prompt = _fit_cell(truncate_line(turn.prompt, 2 * prompt_width), prompt_width).rstrip()
        yield f"{turn.number:>4}  {formatting.format_duration(turn.duration):>8}  {own:>9}  {total:>9}  {prompt}"


def format_changes(report: ChangeReport) -> Iterator[str]:
    for file in report.files:
        editors = ", ".join(row.ref for row in file.sessions)
        yield f"=== {file.path} (+{file.added} -{file.removed}), by {editors}"
        for diff in file.diffs:
            source = f"commit {diff.commit[:9]} {diff.subject}" if diff.commit else "recorded edit"
            yield f"--- {diff.session.ref}, {source}\n{diff.text}"
    yield f"{formatting.format_count(report.count, 'file')} changed, +{report.added} -{report.removed}"

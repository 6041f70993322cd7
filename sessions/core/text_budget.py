"""Fitting Markdown sections into a character budget. What one section does not need goes to the others."""

import re
from collections.abc import Callable
from typing import NamedTuple

OMISSION_MARK = "\n> …\n> "
COUNT_LINE_CHARACTERS = 25
# Bounded, since some scripts have no spaces.
PARTIAL_LAST_WORD = re.compile(r" [^ ]{0,40}\Z")
PARTIAL_FIRST_WORD = re.compile(r"\A[^ ]{0,40} ")


class Section(NamedTuple):
    heading: str
    weight: int  # its share of the budget, when not everything fits
    render: Callable[[int], str]  # takes a budget, and returns at most that many characters


def render_sections(sections: list[Section], budget: int) -> str:
    """Return the non-empty `sections`, in order, in at most `budget` characters."""
    bodies = {section: body for section in sections if (body := section.render(budget))}
    budget -= sum(len(f"\n## {section.heading}\n\n\n") for section in bodies)
    remaining_weight = sum(section.weight for section in bodies)
    for section in sorted(bodies, key=lambda section: len(bodies[section]) / section.weight):
        share = budget * section.weight // remaining_weight
        if len(bodies[section]) > share:
            bodies[section] = section.render(share)
        budget, remaining_weight = budget - len(bodies[section]), remaining_weight - section.weight
    return "".join(f"\n## {section.heading}\n\n{body}\n" for section, body in bodies.items())


def format_quote(text: str, budget: int) -> str:
    """Quote `text`, so that its headings are not taken for the document's. Too long a text loses its middle."""
    quoted = "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())
    if len(quoted) <= budget:
        return quoted
    half = max(1, (budget - len(OMISSION_MARK)) // 2)
    head, tail = quoted[:half], quoted[-half:]
    return PARTIAL_LAST_WORD.sub("", head).rstrip("\n> ") + OMISSION_MARK + PARTIAL_FIRST_WORD.sub("", tail)


def format_list(items: list[str], budget: int, *, total_count: int | None = None, keeps_last: bool = False) -> str:
    """Return as many of `items` as fit, and a count of the others. `total_count` includes items that are not given."""
    lines = []
    budget -= COUNT_LINE_CHARACTERS
    for item in reversed(items) if keeps_last else items:
        budget -= len(item) + 3
        if budget < 0:
            break
        lines.append(f"- {item}")
    if omitted_count := (total_count or len(items)) - len(lines):
        lines.append(f"- …and {omitted_count:,} more")
    return "\n".join(reversed(lines) if keeps_last else lines)

"""A redaction report as terminal text. It prints no character of a masked value."""

from collections.abc import Iterator

from sessions.core.formatting import format_count
from sessions.core.redaction import MARK
from sessions.queries.reports.redaction import RedactionReport

MAX_LOCATIONS = 3


def format_report(report: RedactionReport) -> Iterator[str]:
    if not report.values:
        yield "Nothing was masked."
    else:
        occurrences = format_count(report.occurrence_count, "time")
        yield f"Masked {format_count(len(report.values), 'value')}, {occurrences} in all:"
    for masked in report.values.values():
        kind, value, before, after = masked.finding
        labels = list(dict.fromkeys(f"{location.session_ref} {location.part}" for location in masked.locations))
        remainder = f" and {len(labels) - MAX_LOCATIONS} more" if len(labels) > MAX_LOCATIONS else ""
        count, length = format_count(masked.locations.total(), "time"), format_count(len(value), "character")
        yield f"  {kind} ({length}), {count}, in {', '.join(labels[:MAX_LOCATIONS])}{remainder}"
        yield f"    {' '.join(f'{before}{MARK}{after}'.split())}"
    yield "To mask a further string, export again with --mask STRING."

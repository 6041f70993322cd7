"""Columns whose header names a secret: CSV, TSV, Markdown, database client output and SQL `INSERT`."""

import re
from collections.abc import Iterator

from sessions.core.redaction.document import LINE_PREFIX, Document
from sessions.core.redaction.literals import get_kind
from sessions.core.redaction.names import Name, Strength, classify_name
from sessions.core.redaction.spans import Span
from sessions.core.redaction.values import is_secret_literal

MAX_HEADER_LENGTH = 1000

DELIMITER_AFTER_NAME = re.compile(r"""["`*]{0,2} {0,80}(?:(?P<delimiter>[,;|│\t])|\n)""")
PREFIX = re.compile(LINE_PREFIX)
HEADER_CELL = re.compile(r"""[ "`*\ufeff]*(?:[A-Za-z#][\w ./()-]{0,40})?[ "`*]*""")
HORIZONTAL_RULE = re.compile(r"[-+|:= ─┼├┤]{3,}")
RULE_ON_NEXT_LINE = re.compile(rf"\n{LINE_PREFIX}[|:+ ├]{{0,8}}[-─=]")
CELLS = {
    delimiter: re.compile(rf"""(?:^|(?<=[{delimiter}])) *+("(?:[^"]|"")*+"|[^{delimiter}]*+)""")
    for delimiter in ",;|│\t"
}
INSERT = re.compile(r"insert\s{1,20}into\s[^()]{1,100}\((?P<columns>[^()]{1,1000})\)\s{0,80}values")
SQL_TOKEN = re.compile(r"""\s*+(?:'(?P<string>(?:[^'\\]|''|\\.)*+)'?|"(?P<double>[^"\n]*+)"|(?P<other>\w+|[^;]))""")
NEXT_ROW = re.compile(r"\s*+,\s*+(?=\()")


def find_secret_columns(document: Document, names: list[Name]) -> Iterator[Span]:
    yield from _find_delimited_cells(document, names)
    if names and b"insert" in document.words:
        yield from _find_inserted_values(document)


def _find_delimited_cells(document: Document, names: list[Name]) -> Iterator[Span]:
    text, position = document.text, 0
    for name in names:
        if name.start < position or name.strength < Strength.TOKEN:
            continue
        if not (after := DELIMITER_AFTER_NAME.match(text, name.end)):
            continue
        start = text.rfind("\n", max(0, name.start - MAX_HEADER_LENGTH), name.start) + 1
        position = text.find("\n", name.end, name.end + MAX_HEADER_LENGTH)
        if position < 0 or position - start > MAX_HEADER_LENGTH:
            position = name.end + MAX_HEADER_LENGTH
            continue
        delimiter = after["delimiter"] or text[start : name.start].rstrip(' "')[-1:]
        if delimiter not in CELLS or not (headers := _parse_header(text, start, position, delimiter)):
            continue
        if delimiter in "|│" and not RULE_ON_NEXT_LINE.match(text, position):  # a body row
            continue
        for row_start, row_end in document.iterate_lines_after(position):
            cells = _split_cells(text, row_start, row_end, delimiter)
            if HORIZONTAL_RULE.fullmatch(text, cells[0][0], row_end):
                continue
            if len(cells) != len(headers):
                break
            position = row_end
            for header, (cell_start, cell_end) in zip(headers, cells, strict=True):
                if " " not in text[cell_start:cell_end]:
                    yield from _check_cell(text, cell_start, cell_end, header)


def _parse_header(text: str, start: int, end: int, delimiter: str) -> list[str]:
    """Return the column names, or an empty list if the line is not a header."""
    headers = [text[slice(*cell)] for cell in _split_cells(text, start, end, delimiter)]
    line = text[start:end].rstrip()
    is_code = delimiter in ",;" and (line.endswith(delimiter) or line.startswith("  ") or "(" in line)
    is_header = sum(map(bool, headers)) > 1 and all(map(HEADER_CELL.fullmatch, headers))
    return headers if is_header and not is_code and not line.startswith("\t") else []


def _split_cells(text: str, start: int, end: int, delimiter: str) -> list[tuple[int, int]]:
    """Return each cell's bounds, without its padding and quotes."""
    if (prefix := PREFIX.match(text, start, end)) and not prefix[0].endswith(delimiter):
        start = prefix.end()
    cells, position = [], 0
    line = text[start:end]
    while cell := CELLS[delimiter].match(line, position):
        content = cell[1].lstrip('"`')
        cell_start = start + cell.end(1) - len(content)
        cells.append((cell_start, cell_start + len(content.rstrip('"` '))))
        if not (position := line.find(delimiter, cell.end()) + 1):
            break
    return cells


def _find_inserted_values(document: Document) -> Iterator[Span]:
    text, position = document.text, 0
    while statement := INSERT.search(document.lowered, position):
        columns = text[slice(*statement.span("columns"))].split(",")
        position, depth, index = statement.end(), 0, 0
        while token := SQL_TOKEN.match(text, position):
            position, symbol = token.end(), token["other"]
            depth += (symbol == "(") - (symbol == ")")
            if depth <= 0:
                if not (next_row := NEXT_ROW.match(text, position)):
                    break
                position, index = next_row.end(), 0
            elif symbol == "," and depth == 1:
                index += 1
            elif symbol is None and index < len(columns):
                yield from _check_cell(text, *token.span(token.lastgroup or 0), columns[index])


def _check_cell(text: str, start: int, end: int, header: str) -> Iterator[Span]:
    strength = classify_name(header)
    if header.lower() in ("pass", "token"):  # also a column of test results, or of design tokens
        strength = Strength.PROBABLE
    if strength >= Strength.PROBABLE and is_secret_literal(text[start:end], strength, header):
        yield Span(start, end, get_kind(strength))

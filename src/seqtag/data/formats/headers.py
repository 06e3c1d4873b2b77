"""Detecting the delimiter and the header of a table, and splitting its lines into cells."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from seqtag.core.schemes import OUTSIDE
from seqtag.data.formats.column_choice import find_named_column, get_tag_column_names, get_token_column_names
from seqtag.data.formats.column_kinds import ColumnKind, classify_column, could_be_tag, has_marks, is_span_tag
from seqtag.data.formats.columns import DOCUMENT_START, split_row
from seqtag.data.formats.csv_parser import csv_parser
from seqtag.data.formats.protocol import ReadRequest

LINES_ABOVE_HEADER = 10
_MAX_HEAD_CHARACTERS = 10_000
_MIN_REGULAR_ROW_FRACTION = 0.7
_NEEDS_QUOTES = re.compile(r'["\t]|^(?! ).*[,;]')
_UNQUOTED_WORD = re.compile(r'(?!").*[^\W\d]')


class Header(NamedTuple):
    """The layout of a table.

    Attributes:
        line_index: The zero-based index of the header's line, or -1 if the table has no header.
        delimiter: The cell delimiter. A space means the rules of column files.
        names: The column names. With no header, each is empty.
    """

    line_index: int
    delimiter: str
    names: list[str]

    @property
    def format_name(self) -> str:
        """The format to report."""
        return {"\t": "tsv", " ": "conll"}.get(self.delimiter, "csv")


def split_cells(line: str, delimiter: str) -> list[str]:
    """Split a line into cells. Quotes that a CSV writer would not have written are text, such as the token `"`.

    Args:
        line: One line of a table.
        delimiter: The cell delimiter. A space means the rules of column files.
    """
    if delimiter == " ":
        return split_row(line)
    raw_cells = line.split(delimiter)
    if '"' not in line or (delimiter == "\t" and '"' in raw_cells):
        return raw_cells
    with suppress(csv_parser.Error):
        cells = list(next(csv_parser.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)))
        if delimiter != "\t" or len(cells) != len(raw_cells) or not any(map(_UNQUOTED_WORD.match, raw_cells)):
            return cells
        # A writer quotes either all text or only the cells that need it, and most TSV files have no quoting at all.
        return [cell if _NEEDS_QUOTES.search(cell) else raw for cell, raw in zip(cells, raw_cells, strict=True)]
    return raw_cells


def find_header(head: Sequence[str], request: ReadRequest) -> Header | None:
    """Return the layout of a table, or None for a plain column file and for anything that is not a table.

    Args:
        head: The first lines of the file.
        request: The task and the column config.
    """
    return _find_named_header(head, request) or infer_header(head, request)


def _find_named_header(head: Sequence[str], request: ReadRequest) -> Header | None:
    """Return the first line that names a token column and a tag column. A title may precede it."""
    tag_names = _list_tag_names(request)
    for line_index, line in enumerate(head[:LINES_ABOVE_HEADER]):
        # Below the first line, two space-separated words are more likely a token and its tag.
        for delimiter in "\t,;|" if any(map(str.strip, head[:line_index])) else "\t,;| ":
            names = _split_head_line(line, delimiter)
            token_index = find_named_column(get_token_column_names(request), names)
            tag_index = find_named_column(tag_names, names)
            is_numeric = request.is_numeric and len(names) > 1
            is_token_row = delimiter == " " and any(map(is_span_tag, names))
            if tag_index is not None and (token_index not in (None, tag_index) or is_numeric) and not is_token_row:
                return Header(line_index, delimiter, names)
    return None


def infer_header(head: Sequence[str], request: ReadRequest) -> Header | None:
    """Return the layout under which the lines are single tokens with tags or marks, whatever the columns are named.

    It is None if there is no such layout, and for a plain column file, which has a faster reader.

    Args:
        head: The first lines of the file.
        request: The task and the column config.
    """
    lines = {
        index: line
        for index, line in enumerate(head)
        if line.strip() and not line.startswith("# ") and DOCUMENT_START not in line
    }
    for delimiter in "\t,;| ":
        if sum(delimiter in line for line in lines.values()) < max(_MIN_REGULAR_ROW_FRACTION * len(lines), 2):
            continue
        all_rows = {index: _split_head_line(line, delimiter) for index, line in lines.items()}
        width = max(widths := Counter(map(len, all_rows.values())), key=widths.__getitem__)
        rows = {index: row for index, row in all_rows.items() if len(row) == width and any(row)}
        if width < 2 or widths[width] < _MIN_REGULAR_ROW_FRACTION * len(all_rows):
            continue
        if (header := _find_first_row(rows, delimiter, request)) is None:
            continue
        if header.line_index >= 0 or delimiter in ",;|":
            return header
        has_empty_cells = len({row.count("") for row in rows.values()}) > 1
        is_quoted = all(lines[index].count('"') >= 4 for index in rows)
        return header if delimiter == "\t" and (has_empty_cells or is_quoted) else None
    return None


def _find_first_row(rows: dict[int, list[str]], delimiter: str, request: ReadRequest) -> Header | None:
    """Return the header of rows that have a tag column: a row above the tags whose own cell there is not a tag."""
    all_rows = list(rows.values())
    known_names = (*get_token_column_names(request), *_list_tag_names(request))
    for position, (line_index, names) in enumerate(list(rows.items())[:LINES_ABOVE_HEADER]):
        is_named = find_named_column(known_names, names) is not None
        if not is_named and (position or any(map(is_span_tag, names))):
            continue
        body = all_rows[position + 1 :]
        tag_columns = _find_tag_columns(body, request, find_named_column(get_token_column_names(request), names))
        has_tag = any(is_span_tag(names[index]) for index in tag_columns)
        follows_data = any(
            row[index] and could_be_tag(row[index]) for row in all_rows[:position] for index in tag_columns
        )
        has_name = any(_is_column_name(names[index], cells, is_named=is_named) for index, cells in tag_columns.items())
        if has_name and not has_tag and not follows_data:
            return Header(line_index, delimiter, names)
    return Header(-1, delimiter, [""] * len(all_rows[0])) if _find_tag_columns(all_rows, request, None) else None


def _find_tag_columns(rows: list[list[str]], request: ReadRequest, token_index: int | None) -> dict[int, Counter[str]]:
    """Return the cell counts of each column of tags, by index, provided that another column has single words."""
    columns = dict(enumerate(map(Counter, zip(*rows, strict=True))))
    kinds = {index: classify_column(cell_counts) for index, cell_counts in columns.items()}
    if request.task is not None and request.task.is_stream:
        indices = [index for index in columns if has_marks(columns[index]) or kinds[index] is ColumnKind.ONLY_OUTSIDE]
    else:
        # Single letters are more often tokens than tags.
        indices = [index for index in columns if ColumnKind.EMPTY < kinds[index] != ColumnKind.UNTYPED_TAGS]
        indices = indices or [index for index in columns if {"B", OUTSIDE} <= columns[index].keys()]
    has_words = any(
        2 * sum(count for cell, count in columns[index].items() if cell and " " not in cell) > len(rows)
        for index in columns
        if index not in indices and token_index in (None, index)
    )
    return {index: columns[index] for index in indices} if has_words else {}


def _is_column_name(cell: str, cell_counts: Counter[str], *, is_named: bool) -> bool:
    """Return whether the cell above a column of tags is its name. `is_named` is whether its row has a known name."""
    if (
        cell.casefold() in map(str.casefold, cell_counts)
        or not any(map(str.isalpha, cell))
        or could_be_tag(cell.lower())
    ):
        return False
    kind = classify_column(cell_counts)
    if kind in (ColumnKind.ONLY_OUTSIDE, ColumnKind.BARE_LABELS) and not has_marks(cell_counts):
        # The cell may be a rare label, unless its case differs from theirs.
        has_upper_case_labels = kind is ColumnKind.BARE_LABELS and all(map(could_be_tag, cell_counts))
        return not cell.isupper() and (is_named or has_upper_case_labels)
    return is_named or not cell.isupper()


def _list_tag_names(request: ReadRequest) -> tuple[str, ...]:
    layer_names = [layer for name in get_tag_column_names(request) for layer in name.split("+")]
    return (*get_tag_column_names(request), *layer_names, *get_tag_column_names(ReadRequest()), "spans", "entities")


def _split_head_line(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in split_cells(line[:_MAX_HEAD_CHARACTERS], delimiter)]

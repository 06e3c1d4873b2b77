"""Column files: one token per line, and a blank line between sentences."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, filterfalse, islice, takewhile
from operator import itemgetter

from seqtag.core import limits
from seqtag.core.errors import SeqtagError
from seqtag.data.formats.columns import DOCUMENT_START, SentenceBlock, Table, split_row
from seqtag.data.formats.comments import find_intent, is_comment, starts_document, starts_sentence

_HEAD_LINE_COUNT = 200
_MAX_CACHED_ROWS = 100_000
_MAX_ZIPPED_ROWS = 10_000  # `zip` allocates an iterator for each row.


class _RowParser(dict[str, list[str]]):
    """Maps the line of a regular token row to its cells. Most rows repeat an earlier one, and then need no Python code.

    Any other line maps to no cells, and becomes `stop_line`. `read_blocks` adds it to `other_rows` if it is a
    token row too, and its number to `comment_lines` if it is a comment.
    """

    __slots__ = ("comment_lines", "other_rows", "stop_line", "width")

    def __init__(self) -> None:
        self.width = 0
        self.stop_line: str | None = None
        self.other_rows = list[list[str]]()
        self.comment_lines = list[int]()

    def __missing__(self, line: str) -> list[str]:
        fields = split_row(line) if line and line[0] not in "#<" and not line.isspace() else []
        if not fields or len(fields) != self.width or DOCUMENT_START in fields:
            self.stop_line = line
            return []
        fields = list(map(sys.intern, fields))
        if len(self) < _MAX_CACHED_ROWS:
            self[line] = fields
        return fields


def read_table(lines: Iterable[tuple[int, str]], source: str, *, is_stream: bool = False) -> Table:
    """Read a whole column file.

    Args:
        lines: The number and the text of each line.
        source: The name of the input, for messages.
        is_stream: Whether the file is one stream of words, as in `read_blocks`.
    """
    parser = _RowParser()
    blocks = list(read_blocks(lines, source, is_stream=is_stream, parser=parser))
    comment_count = len(parser.comment_lines)
    table = Table(source, blocks, unread=[f"{comment_count:,} comment line(s)"] if comment_count else [])
    if len(parser) < _MAX_CACHED_ROWS:
        table.distinct_rows.extend(chain(parser.values(), parser.other_rows))
    return table


def list_token_rows(head: Sequence[str]) -> list[list[str]]:
    """Return the cells of the lines that cannot be comments or document markers.

    Args:
        head: The first lines of a column file.
    """
    rows = ((line, split_row(line[:10_000])) for line in head if line.strip() and not line.startswith("#"))
    return [row for line, row in rows if DOCUMENT_START not in row and not is_comment(line, row, ())]


def read_blocks(
    lines: Iterable[tuple[int, str]], source: str, *, is_stream: bool = False, parser: _RowParser | None = None
) -> Iterator[SentenceBlock]:
    """Yield the sentences of a column file.

    Args:
        lines: The number and the text of consecutive lines.
        source: The name of the input, for messages.
        is_stream: Whether the file is one stream of words. A block may then have any length.
        parser: A new parser, if the caller needs the distinct rows or the comments that it collects.
    """
    parser = _RowParser() if parser is None else parser
    comment_lines = parser.comment_lines
    head = list(islice(lines := iter(lines), _HEAD_LINE_COUNT))
    token_row = next(iter(list_token_rows([line for _, line in head])), [])
    parsed_rows = map(parser.__getitem__, chain(map(itemgetter(1), chain(head, lines)), [""]))
    rows: list[list[str]] = []
    line_number = head[0][0] - 1 if head else 0
    first_line = 0
    document_number = 0
    width_line = 0
    intent = None
    while True:
        parser.stop_line = None
        regular_rows = list(takewhile(bool, parsed_rows))
        if (line := parser.stop_line) is None:
            return
        if not rows:
            first_line = line_number + 1
        rows += regular_rows
        line_number += len(regular_rows) + 1
        fields = split_row(line) if line.strip() else []
        is_new_document = DOCUMENT_START in fields
        if fields and not is_new_document:
            if not is_comment(line, fields, token_row, is_in_sentence=bool(rows)):
                if not parser.width:
                    parser.width = len(fields)
                    width_line = line_number
                if len(fields) != parser.width:
                    raise SeqtagError(
                        f"{source}:{line_number}: this row has {len(fields)} column(s), but line {width_line} has "
                        f"{parser.width}: {line[:80]!r}. Every row needs the same columns; "
                        "separate them with tabs if a token holds a space."
                    )
                rows.append(fields)
                parser.other_rows.append(fields)
                continue
            comment_lines.append(line_number)
            intent = find_intent(line) or intent
            is_new_document = starts_document(line)
            if not is_new_document and not starts_sentence(line):
                continue
        if len(rows) > limits.MAX_SENTENCE_TOKENS and not is_stream:
            raise limits.build_sentence_length_error(f"{source}:{first_line}")
        if rows:
            row_lines = _list_row_lines(first_line, len(rows), comment_lines) if comment_lines else ()
            yield SentenceBlock(_transpose_rows(rows), first_line, document_number, row_lines, intent=intent)
            rows = []
            intent = None
        document_number += is_new_document


def _transpose_rows(rows: list[list[str]]) -> list[tuple[str, ...]]:
    if len(rows) < _MAX_ZIPPED_ROWS:
        return list(zip(*rows, strict=True))
    return [tuple(map(itemgetter(index), rows)) for index in range(len(rows[0]))]


def _list_row_lines(first_line: int, row_count: int, comment_lines: list[int]) -> Sequence[int]:
    """Return the line number of each row of a sentence, or nothing if no comment is between them."""
    skipped_lines = set(takewhile(first_line.__lt__, reversed(comment_lines)))
    return list(islice(filterfalse(skipped_lines.__contains__, count(first_line)), row_count)) if skipped_lines else ()

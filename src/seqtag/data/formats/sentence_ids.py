"""Finding sentence boundaries from a column of ids that has no standard name."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise

from seqtag.data.formats.columns import SentenceBlock, Table, normalize_column_name

_ID_NAME = re.compile(r"id|(?:sent|seq|utt|example|review).*")
_DIGIT = re.compile(r"\d")
_MIN_MEAN_SENTENCE_LENGTH = 1.5


def split_at_ids(table: Table, read_indices: Collection[int]) -> Table:
    """Regroup the rows of a table whose sentences are marked by ids, or by token numbers that restart.

    If blank rows separate the sentences, only a column that is named like an id can override them.

    Args:
        table: The rows. It is returned unchanged if no column marks further boundaries.
        read_indices: The columns of tokens, tags and features.
    """
    if any(block.intent is not None for block in table.blocks):  # Each such comment starts a whole utterance.
        return table
    names = [normalize_column_name(name) for name in table.names] or [""] * table.width
    indices = [
        index
        for index in range(table.width)
        if index not in read_indices
        and (len(table.blocks) == 1 or _ID_NAME.fullmatch(names[index]))
        and all(not cell or _DIGIT.search(cell) for cell in table.count_cells(index))
        and not has_token_numbers(table, index)
    ]
    id_columns = [tuple(chain.from_iterable(table.get_column(index))) for index in indices]
    starts = _find_id_changes(id_columns) or next(filter(None, map(_find_restarts, id_columns)), [])
    if not starts:
        return table
    block_starts = set(accumulate((len(block.columns[0]) for block in table.blocks[:-1]), initial=0))
    if block_starts.issuperset(starts):
        return table
    if len(block_starts) > len(starts):  # The ids are those of documents.
        starts = sorted(block_starts.union(starts))
    columns = [tuple(chain.from_iterable(table.get_column(index))) for index in range(table.width)]
    lines = [block.get_line_number(row) for block in table.blocks for row in range(len(block.columns[0]))]
    documents = [block.document for block in table.blocks for _ in block.columns[0]]
    blocks = [
        SentenceBlock([column[start:end] for column in columns], lines[start], documents[start], lines[start:end])
        for start, end in pairwise([*starts, len(lines)])
    ]
    return replace(table, blocks=blocks)


def has_token_numbers(table: Table, index: int) -> bool:
    """Return whether a column numbers the tokens of each sentence, from 0 or from 1.

    Args:
        table: The sentences, as columns.
        index: The index of the column.
    """
    cells = table.get_column(index)
    first_number = int(cells[0][0] != "0")
    return all(cell == str(number) for row in cells for number, cell in enumerate(row, first_number))


def _find_id_changes(columns: list[tuple[str, ...]]) -> list[int]:
    """Return the first row of each run of equal ids, or nothing if an id recurs. An empty cell repeats its id."""
    filled_columns = [list(accumulate(column, _fill_cell)) for column in columns if column[0]]
    id_columns = [
        column for column in filled_columns if _MIN_MEAN_SENTENCE_LENGTH * len(_find_changes(column)) <= len(column)
    ]
    keys = list(zip(*id_columns, strict=True))
    starts = _find_changes(keys)
    return starts if 1 < len(starts) == len(set(keys)) else []


def _fill_cell(cell_above: str, cell: str) -> str:
    return cell or cell_above


def _find_changes(values: Sequence[object]) -> list[int]:
    return [row for row, value in enumerate(values) if not row or value != values[row - 1]]


def _find_restarts(column: tuple[str, ...]) -> list[int]:
    """Return the first row of each sentence if a column numbers its tokens from 0 or 1, and otherwise nothing."""
    if column[0] not in ("0", "1"):
        return []
    starts = [row for row, cell in enumerate(column) if cell == column[0]]
    numbers = (number for start, end in pairwise([*starts, len(column)]) for number in range(end - start))
    is_numbering = all(cell == str(number + int(column[0])) for cell, number in zip(column, numbers, strict=True))
    return starts if is_numbering and _MIN_MEAN_SENTENCE_LENGTH * len(starts) <= len(column) else []

"""Detecting the token column of a table from its content."""

import re
from collections.abc import Collection
from itertools import chain, groupby, islice

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.column_choice import TOKEN_NAMES, find_named_column
from seqtag.data.formats.column_kinds import ColumnKind, classify_column
from seqtag.data.formats.columns import Table, find_column_index
from seqtag.data.formats.protocol import ReadRequest

_NUMBERS = re.compile(r"-?\d+(?:[-.,:_]\d+)*")
_IDENTIFIER = re.compile(r"[A-Za-z_#: .-]+\d[\w.:-]*", re.ASCII)
_UPPER_CASE = re.compile(r"[ -`{-~]*")
_RUN_SAMPLE_ROW_COUNT = 2000
_MAX_CATEGORY_COUNT = 200


def choose_token_column(table: Table, request: ReadRequest) -> int:
    """Return the index of the token column of a table that need not have tags.

    Args:
        table: Some or all sentences of a file.
        request: An inherited token column is used only if `table` has it, and it does not hold tags.
    """
    column = request.column_config.token_column
    if not request.is_column_config_inherited:
        return table.get_column_index(column)
    if isinstance(column, str) and (index := find_column_index(column, table.names)) is not None:
        return index
    if (index := find_named_column(TOKEN_NAMES, table.names)) is not None:
        return index
    if isinstance(column, int) and column and -table.width <= column < table.width and not _has_tags(table, column):
        return table.get_column_index(column)
    return detect_token_column(table, ())


def detect_token_column(table: Table, excluded_indices: Collection[int]) -> int:
    """Return the first column of words, skipping ids, offsets and tags. Raise if a later column is as plausible.

    Args:
        table: The sentences, as columns.
        excluded_indices: The columns of tags and features.
    """
    indices = [index for index in range(table.width) if index not in excluded_indices] or [0]
    # Each filter applies only if it leaves a column, because tokens too may all be numbers or all be equal.
    for is_excluded in (_has_tags, has_numbers, _has_long_runs):
        if len(indices) > 1:
            indices = [index for index in indices if not is_excluded(table, index)] or indices
    first_index, *other_indices = indices
    if has_numbers(table, first_index):
        return next((index for index in indices if not _counts_rows(table, index)), first_index)
    rival_index = next((index for index in other_indices if _is_rival(table, first_index, index)), None)
    if rival_index is None:
        return first_index
    has_more_values = len(table.count_cells(rival_index)) > len(table.count_cells(first_index))
    if has_more_values and _matches_all(table, first_index, _UPPER_CASE):
        return rival_index
    # A token column of 0 is the default, which means detection.
    first_option = first_index or -table.width
    raise SeqtagError(
        f"{table.source}: the tokens could be in {table.describe_column(first_index)}, or in "
        f"{table.describe_column(rival_index)}. Choose one with --token-column={first_option} or "
        f"--token-column={rival_index}."
    )


def has_numbers(table: Table, index: int) -> bool:
    """Return whether a column holds only numbers, or groups of numbers such as `3-1`.

    Args:
        table: The sentences, as columns.
        index: The index of the column.
    """
    return all(not cell or _NUMBERS.fullmatch(cell) for cell in table.count_cells(index))


def _has_tags(table: Table, index: int) -> bool:
    return classify_column(table.count_cells(index)) is not ColumnKind.OTHER


def _has_long_runs(table: Table, index: int) -> bool:
    """Return whether most cells repeat the one above, as the id of a sentence, a document or a speaker does."""
    cells = list(islice(chain.from_iterable(table.get_column(index)), _RUN_SAMPLE_ROW_COUNT))
    return 2 * sum(1 for cell, _ in groupby(filter(None, cells))) <= len(cells)


def _counts_rows(table: Table, index: int) -> bool:
    cells = table.blocks[0].columns[index]
    return any(cells == tuple(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _is_rival(table: Table, first_index: int, index: int) -> bool:
    """Return whether a later column has words, while the first looks like ids, categories or lemmas."""
    if _matches_all(table, index, _UPPER_CASE) or _matches_all(table, index, _IDENTIFIER):
        return False
    first_values = table.count_cells(first_index).keys()
    values = table.count_cells(index).keys()
    if _matches_all(table, first_index, _IDENTIFIER):
        return True
    if _matches_all(table, first_index, _UPPER_CASE) and any(map(str.isupper, first_values)):
        return len(values) >= len(first_values)
    if len(values) <= len(first_values) or all(len(value) == 1 for value in first_values):
        return False
    is_category = len(first_values) <= min(_MAX_CATEGORY_COUNT, len(values) / 2)
    return is_category or 2 * len(first_values & values) > len(first_values)


def _matches_all(table: Table, index: int, pattern: re.Pattern[str]) -> bool:
    return all(map(pattern.fullmatch, table.count_cells(index)))

"""Distinguishing gold tags from predicted tags in a table with no header, such as conlleval's input."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import replace

from seqtag.core.schemes import split_tag
from seqtag.data.formats.column_kinds import PLACEHOLDERS
from seqtag.data.formats.columns import Table
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.tag_columns import has_span_tags

_RUN_PREDICTIONS = re.compile(r"(?:^|[/\\])(?:dev|test\w*)_predictions\.conll(?:\.gz)?$")


def is_run_predictions(source: str) -> bool:
    """Return whether a file is named like a run's predictions, whose columns are token, gold tag and predicted tag.

    Args:
        source: The file name.
    """
    return _RUN_PREDICTIONS.search(source) is not None


def select_tag_columns(table: Table, request: ReadRequest) -> tuple[Table, ReadRequest]:
    """Reduce a run's predictions to tokens and the tags for `request.role`; give empty tokens to tags alone.

    Args:
        table: Any table. One that is neither kind is returned unchanged.
        request: Its column config is updated to match the returned table.
    """
    if table.names or request.is_tag_column_explicit:
        return table, request
    if table.width == 3 and is_run_predictions(table.source):
        tag_index = 2 if request.role == "predicted" else 1
        blocks = [replace(block, columns=[block.columns[0], block.columns[tag_index]]) for block in table.blocks]
        column_config = request.column_config.with_columns(0, 1, request.column_config.feature_columns)
        unread = (*table.unread, "the predicted tags")
        names = ("token", "predicted" if request.role == "predicted" else "gold")
        return Table(table.source, blocks, names, unread), replace(request, column_config=column_config)
    has_no_tokens = table.width == 2 and has_span_tags(table, 0) if request.is_paired else table.width == 1
    if request.is_scoring and has_no_tokens:
        blocks = [replace(block, columns=[("",) * len(block.columns[0]), *block.columns]) for block in table.blocks]
        return replace(table, blocks=blocks), request
    return table, request


def has_shared_labels(table: Table, first_index: int, second_index: int) -> bool:
    """Return whether two columns share one label set, unlike a chunk column and an entity column.

    Args:
        table: The sentences, as columns.
        first_index: The index of one column.
        second_index: The index of the other.
    """
    first_counts = _count_labels(table, first_index)
    second_counts = _count_labels(table, second_index)
    if has_span_tags(table, first_index) != has_span_tags(table, second_index):
        return False
    return _is_mostly_in(first_counts, second_counts) or _is_mostly_in(second_counts, first_counts)


def _count_labels(table: Table, index: int) -> Counter[str]:
    label_counts = Counter[str]()
    for tag, count in table.count_cells(index).items():
        _, label = split_tag(tag.upper()) or ("", tag.upper())
        if label not in PLACEHOLDERS:
            label_counts[label] += count
    return label_counts


def _is_mostly_in(label_counts: Counter[str], labels: Container[str]) -> bool:
    return 2 * sum(count for label, count in label_counts.items() if label in labels) > label_counts.total()

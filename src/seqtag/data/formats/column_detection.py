"""Choosing the token and tag columns of a table, from the options, the header and the content of the whole file."""

import logging
import re
from typing import NamedTuple

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE
from seqtag.data.formats.column_choice import TOKEN_NAMES, check_paired_names, find_named_column, get_tag_column_names
from seqtag.data.formats.column_kinds import ColumnKind, classify_column, has_marks
from seqtag.data.formats.columns import Table
from seqtag.data.formats.mark_names import parse_mark
from seqtag.data.formats.prediction_columns import has_shared_labels
from seqtag.data.formats.protocol import ReadRequest, build_unpaired_error
from seqtag.data.formats.span_layers import are_layers
from seqtag.data.formats.token_detection import detect_token_column, has_numbers

log = logging.getLogger(__name__)

_LAYER_NAME = re.compile(r"nest|inner|outer|embed|layer|level|\d$", re.IGNORECASE)


class ColumnChoice(NamedTuple):
    """The indices of the token column, and of each layer of tags."""

    token_index: int
    tag_indices: list[int]

    def describe_columns(self, table: Table) -> str:
        """Return the choice as a phrase, such as `tokens in column 1, tags in column 2`.

        Args:
            table: The table that has the columns.
        """
        tag_names = " and ".join(map(table.get_column_name, self.tag_indices))
        noun = "columns" if self.tag_indices[1:] else "column"
        return f"tokens in column {table.get_column_name(self.token_index)}, tags in {noun} {tag_names}"


def choose_columns(table: Table, request: ReadRequest) -> ColumnChoice:
    """Return the columns to read, or raise a `SeqtagError` that names the alternatives if there are several.

    Args:
        table: The sentences, as columns.
        request: The task and the column config.
    """
    if table.width < 2:
        if request.is_paired:
            raise build_unpaired_error(table.source)
        raise SeqtagError(
            f"{table.source}:{table.blocks[0].line}: rows have one column, but need a token and a tag, separated by "
            "spaces, a tab or a comma."
        )
    token_index = _find_declared_token_column(table, request)
    feature_indices = list(map(table.get_column_index, request.column_config.feature_columns))
    free_indices = [index for index in range(table.width) if index != token_index and index not in feature_indices]
    tag_indices = _choose_tag_columns(table, request, free_indices)
    if token_index is None:
        excluded_indices = [*tag_indices, *feature_indices]
        if request.is_paired and not table.names and not request.is_tag_column_explicit:
            excluded_indices += [table.width - 2, table.width - 1]
        token_index = 0 if request.is_numeric else detect_token_column(table, excluded_indices)
        if table.names and not request.is_numeric and has_numbers(table, token_index):
            raise SeqtagError(
                f"{table.source} has no column of tokens. It has {', '.join(table.names)}. "
                "Name one with --token-column."
            )
    if token_index in tag_indices:
        raise SeqtagError(
            f"{table.source}: tokens and tags are both read from column {token_index}. Name both columns."
        )
    return ColumnChoice(token_index, tag_indices)


def _find_declared_token_column(table: Table, request: ReadRequest) -> int | None:
    if request.column_config.token_column != 0:
        return table.get_column_index(request.column_config.token_column)
    index = find_named_column(TOKEN_NAMES, table.names)
    is_sentence_id = index is not None and index == find_named_column(["sentence"], table.names)
    return None if index is None or (is_sentence_id and has_numbers(table, index)) else index


def _choose_tag_columns(table: Table, request: ReadRequest, free_indices: list[int]) -> list[int]:
    last_index = table.width - 1
    if request.column_config.tag_column is not None:
        indices = table.get_column_indices(request.column_config.tag_column)
        if request.is_column_config_inherited and indices == [last_index] and last_index - 1 in free_indices:
            _check_last_column(table, request)
        return indices
    if table.names:
        check_paired_names(table.names, table.source, request)
    elif request.is_paired:
        if table.width == 2 or (table.width == 3 and any(table.count_cells(0)) and has_numbers(table, 0)):
            raise build_unpaired_error(table.source)
        return [last_index if request.role == "predicted" else last_index - 1]
    named_index = find_named_column(get_tag_column_names(request), table.names)
    if request.task is not None and request.task.is_stream:
        mark_index = _choose_mark_column(table, request, free_indices, named_index)
        _check_empty_marks(table, mark_index)
        return [mark_index]
    if not request.per_token and (indices := _detect_span_columns(table, request, free_indices, named_index)):
        return indices
    if named_index is not None:
        return [named_index]
    if table.names:
        raise SeqtagError(
            f"{table.source} has no column of tags for task={request.task_name}. It has "
            f"{', '.join(table.names)}. Choose another task, or name one with --tag-column."
        )
    return [_get_default_tag_index(table, request)]


def _check_last_column(table: Table, request: ReadRequest) -> None:
    """Refuse to take the last column for gold tags only because training did, if it may hold predictions."""
    indices = [table.width - 2, table.width - 1]
    may_be_predicted = table.width > 2 and not table.names and request.role != "predicted"
    if may_be_predicted and has_shared_labels(table, *indices) and not are_layers(table, indices):
        raise _build_ambiguity_error(table, indices, request)


def _get_default_tag_index(table: Table, request: ReadRequest) -> int:
    """Return the task's usual column, counted from the token column."""
    last_index = table.width - 1
    if request.task is None or request.task.column is None:
        return last_index
    if request.role == "predicted" and has_shared_labels(table, last_index - 1, last_index):
        return last_index
    if table.width > 4:
        raise SeqtagError(
            f"{table.source} has {table.width} columns, and task={request.task_name} cannot tell which holds its tags. "
            "Name the tag column (the first is 0)."
        )
    offset = detect_token_column(table, [last_index]) if request.column_config.token_column == 0 else 0
    return min(request.task.column + offset, last_index)


def _choose_mark_column(table: Table, request: ReadRequest, free_indices: list[int], named_index: int | None) -> int:
    indices = [index for index in free_indices if has_marks(table.count_cells(index))]
    if named_index is not None and (named_index in indices or request.is_paired or not indices):
        return named_index
    if request.role == "predicted" and table.width > 2 and indices and not table.names:
        return _find_predicted_column(table, request, indices[-1])
    if len(indices) > 1:
        raise _build_ambiguity_error(table, indices, request)
    return indices[0] if indices else max(free_indices, default=0)


def _check_empty_marks(table: Table, index: int) -> None:
    """Refuse an empty cell in a column that has another name for no mark. Its row may be a title, or unannotated."""
    cells = table.count_cells(index)
    if "" in cells and (name := next((cell for cell in cells if parse_mark(cell) == OUTSIDE), None)):
        raise SeqtagError(
            f"{table.find_cell(index, '')}: the mark is empty, but other rows have {name!r} for no mark. "
            "Fill it, or remove the row."
        )


def _detect_span_columns(
    table: Table, request: ReadRequest, free_indices: list[int], named_index: int | None
) -> list[int]:
    """Return the layers of the most plausible kind of tags, or nothing if no column has tags."""
    kinds = _classify_columns(table, request, free_indices)
    best_kind = max(kinds.values(), default=ColumnKind.OTHER)
    is_chunking = request.task is not None and request.task.column is not None
    if is_chunking:
        if named_index is not None or ColumnKind.CHUNK_TAGS not in kinds.values():
            return []
        best_kind = ColumnKind.CHUNK_TAGS
    indices = [index for index, kind in kinds.items() if kind is best_kind]
    if best_kind is ColumnKind.BARE_LABELS:
        indices = [index for index, kind in kinds.items() if kind >= ColumnKind.UNTYPED_TAGS]
    if named_index is not None:
        span_indices = indices if best_kind is ColumnKind.SPAN_TAGS else []
        # A column named `tag` may hold parts of speech.
        is_misnamed = kinds.get(named_index) is ColumnKind.OTHER and not has_numbers(table, named_index)
        if not (is_misnamed and span_indices) or request.is_paired:
            return _add_named_layers(table, named_index, span_indices, request)
    if best_kind <= (ColumnKind.CHUNK_TAGS if table.names and request.task and not is_chunking else ColumnKind.EMPTY):
        return []
    if best_kind is ColumnKind.ONLY_OUTSIDE:
        return indices[-1:]
    if len(indices) > 1 and best_kind is not ColumnKind.CHUNK_TAGS and are_layers(table, indices):
        return indices
    if request.role == "predicted" and not table.names:
        return [_find_predicted_column(table, request, indices[-1])]
    if len(indices) > 1:
        raise _build_ambiguity_error(table, indices, request)
    return indices


def _classify_columns(table: Table, request: ReadRequest, indices: list[int]) -> dict[int, ColumnKind]:
    """Return the kind of each column. A few tokens can look like tags, so column 0 needs better evidence."""
    kinds = {index: _classify_column(table, index, request) for index in indices}
    other_kind = max((kind for index, kind in kinds.items() if index), default=ColumnKind.OTHER)
    is_tag_first = kinds.get(0) is ColumnKind.SPAN_TAGS and (table.width > 2 or other_kind is ColumnKind.BARE_LABELS)
    if not table.names and other_kind > ColumnKind.EMPTY and not is_tag_first:
        kinds.pop(0, None)
    return kinds


def _find_predicted_column(table: Table, request: ReadRequest, index: int) -> int:
    """Return `index`, or the last column if it follows `index` and is all O, as the tags of a weak model are."""
    is_followed = index == table.width - 2 and _classify_column(table, index + 1, request) is ColumnKind.ONLY_OUTSIDE
    return index + 1 if is_followed else index


def _add_named_layers(table: Table, named_index: int, span_indices: list[int], request: ReadRequest) -> list[int]:
    """Return the named tag column and those that are named as its further layers. Warn about other span tags."""
    other_indices = [index for index in span_indices if index != named_index]
    indices = [named_index, *(index for index in other_indices if _LAYER_NAME.search(table.names[index]))]
    if len(indices) == 1 or named_index not in span_indices or not are_layers(table, indices):
        indices = [named_index]
    if not request.is_scoring and (unread := [index for index in other_indices if index not in indices]):
        log.warning(
            "%s: column %s also has span tags, and is not read. The tag column option selects other columns.",
            *(table.source, " and ".join(map(table.get_column_name, unread))),
        )
    return indices


def _classify_column(table: Table, index: int, request: ReadRequest) -> ColumnKind:
    return classify_column(table.count_cells(index), request.column_config.unknown_tag)


def _build_ambiguity_error(table: Table, indices: list[int], request: ReadRequest) -> SeqtagError:
    names = [table.names[index] if table.names and table.names[index] else str(index) for index in indices]
    readings = ", or in ".join(map(table.describe_column, indices))
    options = " or ".join(f"--tag-column={name}" for name in names)
    advice = f"Choose one with {options}."
    if has_shared_labels(table, *indices[-2:]):
        advice = (
            f"They have the same labels, as gold and predicted tags do. Name the gold column with {options}. "
            "To compare the two columns, use seqtag score with this file alone."
        )
    if not request.per_token:
        advice += f" To read them as layers of spans, use --tag-column={'+'.join(names)}."
    return SeqtagError(f"{table.source}: the tags could be in {readings}. {advice}")

"""pandas DataFrames, with one sentence or one token per row. pandas is never imported here."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.column_choice import find_named_column, get_tag_column_names, get_token_column_names
from seqtag.data.formats.columns import Table
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import build_record_annotations
from seqtag.data.formats.spreadsheets import (
    DOCUMENT_NAMES,
    SAMPLE_ROW_COUNT,
    SENTENCE_NAMES,
    are_sentence_cells,
    group_token_rows,
    make_names_unique,
    parse_cell,
)
from seqtag.data.formats.tables import build_table_annotations
from seqtag.data.formats.transcript_files import read_transcript_records, read_transcript_table

_FORMAT_NAME = "dataframe"
_SPAN_NAMES = ("spans", "entities")
_MISSING_TOKEN_HINT = 'pandas.read_csv reads the tokens "NA" and "null" as NaN unless keep_default_na=False.'


@dataclass(frozen=True)
class _FrameData:
    """The columns of a DataFrame as plain Python values, with None for each missing one."""

    source: str
    names: list[str]
    columns: list[list[Any]]
    index_labels: list[Any]

    def format_location(self, row: int) -> str:
        """Return the position of `row`, and its index label if that differs."""
        label = self.index_labels[row]
        suffix = "" if type(label) is int and label == row else f" (index {label!r})"
        return f"{self.source}, row {row}{suffix}"

    def check_cell(self, row: int, column_index: int | None, hint: str) -> None:
        """Raise an error that ends with `hint` if the cell is missing. A `column_index` of None is not checked."""
        if column_index is not None and self.columns[column_index][row] is None:
            name = self.names[column_index]
            raise SeqtagError(f"{self.format_location(row)}: column {name!r} is missing (NaN or None). {hint}")

    def sample_column(self, column_index: int | None) -> list[Any]:
        """Return the first cells of a column, from which its layout is detected."""
        return [] if column_index is None else self.columns[column_index][:SAMPLE_ROW_COUNT]


def is_dataframe(value: object) -> bool:
    """Return whether `value` is a pandas DataFrame, which can exist only if the caller has imported pandas.

    Args:
        value: Any object.
    """
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def read_dataframe(dataframe: Any, source: str, request: ReadRequest) -> Annotations:
    """Read a DataFrame by the column names and options of spreadsheets. It is not modified.

    Args:
        dataframe: One sentence or text per row, or one token per row with a sentence id.
        source: Its name in messages.
        request: The task and the column config.
    """
    frame = _extract_data(dataframe, source)
    is_stream = request.task is not None and request.task.is_stream
    token_names = get_token_column_names(request)
    if is_stream and not isinstance(request.column_config.token_column, str):
        token_names = ("text", *token_names)
    token_index = find_named_column(token_names, frame.names)
    tag_index = find_named_column([*get_tag_column_names(request), *_SPAN_NAMES], frame.names)
    if token_index is None and tag_index is None and "data" not in frame.names:
        raise SeqtagError(
            f"{source} has no column of tokens, text or tags. Its columns are: {', '.join(frame.names)}. "
            "Name them with --token-column and --tag-column."
        )
    if not _has_token_rows(frame, token_index, tag_index, is_stream=is_stream):
        records = _enumerate_rows(frame, token_index, tag_index, is_stream=is_stream)
        if is_stream:
            return read_transcript_records(records, source, _FORMAT_NAME, request)
        return build_record_annotations(records, source, request, _FORMAT_NAME)
    table = _build_token_table(frame, token_index, tag_index, request, is_stream=is_stream)
    if is_stream:
        return read_transcript_table(table, _FORMAT_NAME, request)
    return build_table_annotations(table, _FORMAT_NAME, request)


def _extract_data(dataframe: Any, source: str) -> _FrameData:
    """Copy the columns, followed by each index level that is named like a sentence id or a document id."""
    if not len(dataframe):
        raise SeqtagError(f"{source} holds no sentences: the DataFrame has no rows.")
    names = [str(name) for name in dataframe.columns]
    all_series = [series for _, series in dataframe.items()]
    for level, name in enumerate(map(str, dataframe.index.names)):
        if name not in names and find_named_column((*SENTENCE_NAMES, *DOCUMENT_NAMES), [name]) is not None:
            names.append(name)
            all_series.append(dataframe.index.get_level_values(level))
    columns = [list(map(_convert_value, series.tolist())) for series in all_series]
    return _FrameData(source, make_names_unique(names), columns, dataframe.index.tolist())


def _convert_value(value: Any) -> Any:
    """Convert arrays to lists, missing values to None, and whole floats to the integers that pandas cast them from."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, float):
        if isnan(value):
            return None
        return int(value) if value.is_integer() else value
    if isinstance(value, list | tuple):
        return list(map(_convert_value, value))
    if isinstance(value, dict):
        return {key: _convert_value(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _convert_value(value.tolist())
    return None if sys.modules["pandas"].isna(value) is True else value


def _has_token_rows(frame: _FrameData, token_index: int | None, tag_index: int | None, *, is_stream: bool) -> bool:
    tokens = frame.sample_column(token_index)
    tags = frame.sample_column(tag_index)
    if any(isinstance(cell, list | dict) for cell in (*tokens, *tags)):
        return False
    if is_stream:
        if token_index is None or len(frame.names) < 2:
            return False
        is_text_column = find_named_column(("text", "sentence"), [frame.names[token_index]]) is not None
        multiword_count = sum(" " in str(token).strip() for token in tokens)
        return 10 * multiword_count <= len(tokens) and not (is_text_column and tag_index is None)
    if tag_index is None or frame.names[tag_index] in _SPAN_NAMES:
        return False
    pairs = zip(tokens or [""] * len(tags), tags, strict=True)
    return not are_sentence_cells([(str(token), str(tag)) for token, tag in pairs if tag not in (None, "")])


def _enumerate_rows(
    frame: _FrameData, token_index: int | None, tag_index: int | None, *, is_stream: bool
) -> Iterator[Record]:
    """Yield each row as a record without its missing cells."""
    # Prodigy and Label Studio omit the spans of a text that has none.
    needs_tags = not is_stream and not {"answer", "annotation_id"} & set(frame.names)
    columns = list(map(_parse_printed_lists, frame.columns))
    for row, cells in enumerate(zip(*columns, strict=True)):
        frame.check_cell(row, token_index, "Fill it, or drop the row.")
        if needs_tags:
            frame.check_cell(row, tag_index, "Fill it, or drop the row. A text with no spans takes an empty list.")
        value = {name: cell for name, cell in zip(frame.names, cells, strict=True) if cell is not None}
        yield Record(row, frame.format_location(row), value)


def _parse_printed_lists(cells: list[Any]) -> list[Any]:
    """Parse a column whose cells are mostly printed lists, as `pandas.read_csv` leaves them."""
    sample = [cell for cell in cells[:SAMPLE_ROW_COUNT] if isinstance(cell, str)]
    if 2 * sum(isinstance(parse_cell(cell), list) for cell in sample) <= len(sample):
        return cells
    return [parse_cell(cell) if isinstance(cell, str) else cell for cell in cells]


def _build_token_table(
    frame: _FrameData, token_index: int | None, tag_index: int | None, request: ReadRequest, *, is_stream: bool
) -> Table:
    if token_index is None and not request.is_numeric:
        raise SeqtagError(
            f"{frame.source} has no column of tokens. Its columns are: {', '.join(frame.names)}. "
            "Name one with --token-column."
        )
    rows = list(_format_token_rows(frame, token_index, tag_index, request, is_stream=is_stream))
    blocks = list(group_token_rows(rows, frame.names, request, frame.format_location, needs_tags=not is_stream))
    sentence_index = find_named_column(SENTENCE_NAMES, frame.names)
    if len(blocks) == 1 and len(rows) > 1 and sentence_index in (None, token_index) and not is_stream:
        raise SeqtagError(
            f"{frame.source} has one token per row, but no column that groups the rows into sentences. Its columns "
            f"are: {', '.join(frame.names)}. Add one named sentence_id."
        )
    if not request.is_numeric or isinstance(request.column_config.tag_column, int):
        return Table(frame.source, blocks, frame.names)
    # A numeric task reads every other column as an input, and the ids are not inputs.
    id_indices = (sentence_index, find_named_column(DOCUMENT_NAMES, frame.names))
    indices = [index for index in range(len(frame.names)) if index not in id_indices]
    blocks = [replace(block, columns=[block.columns[index] for index in indices]) for block in blocks]
    return Table(frame.source, blocks, [frame.names[index] for index in indices])


def _format_token_rows(
    frame: _FrameData, token_index: int | None, tag_index: int | None, request: ReadRequest, *, is_stream: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's position and its cells as strings. A missing tag becomes the unknown tag, if there is one."""
    unknown_tag = None if is_stream else request.column_config.get_unknown_tag(per_token=request.per_token)
    feature_indices = [_find_feature_column(column, frame.names) for column in request.column_config.feature_columns]
    for row, values in enumerate(zip(*frame.columns, strict=True)):
        cells = ["" if value is None else str(value) for value in values]
        if None in values and any(cells):
            frame.check_cell(row, token_index, _MISSING_TOKEN_HINT)
            for index in feature_indices:
                frame.check_cell(row, index, "Fill it, or drop the row.")
            if unknown_tag is None:
                frame.check_cell(row, tag_index, "Fill it, or drop the row.")
            elif tag_index is not None and values[tag_index] is None:
                cells[tag_index] = unknown_tag
        try:
            "".join(cells).encode()
        except UnicodeError:
            raise SeqtagError(f"{frame.format_location(row)}: a cell holds half of a surrogate pair.") from None
        yield row, cells


def _find_feature_column(column: int | str, names: Sequence[str]) -> int | None:
    """Return the index of a feature column, or None if it does not exist, which `Table` reports."""
    if isinstance(column, str):
        return find_named_column([column], names)
    return column if -len(names) <= column < len(names) else None

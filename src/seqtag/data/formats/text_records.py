"""Text with optional annotations: detecting its format, and extracting it from JSON records and table rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE, split_tag
from seqtag.data.formats.column_choice import TOKEN_NAMES, find_named_column
from seqtag.data.formats.column_files import list_token_rows
from seqtag.data.formats.column_kinds import has_marks
from seqtag.data.formats.columns import DOCUMENT_START, split_row
from seqtag.data.formats.conllu import is_conllu
from seqtag.data.formats.headers import LINES_ABOVE_HEADER, Header, split_cells
from seqtag.data.formats.json_values import Record, is_json
from seqtag.data.formats.mark_names import parse_mark
from seqtag.data.formats.spreadsheets import parse_cell, read_rows
from seqtag.data.formats.subtitles import is_subtitles
from seqtag.data.lines import Lines, get_file_suffix
from seqtag.text.marks import MARKS

_TEXT_NAMES = ("text", "sentence")
_COLUMN_SUFFIXES = ("conll", "iob", "iob2", "bio", "bmes")
_HEADER = re.compile(r'"?[\w #-]*"?(?:[\t,;]"?[\w#-][\w #-]*"?)+')
_TYPED_TAG = re.compile(r"[BIESLUM]-\w")
_MAX_HEAD_CHARACTERS = 10_000


def detect_text_format(name: str, head: Sequence[str], text_field: str | None = None) -> str:
    """Return `json`, `subtitles`, `conllu`, `csv` (any delimiter, with a header), `conll` or `text`.

    Args:
        name: The file's name.
        head: Its first lines.
        text_field: The name of the column that holds the text, if the user gave one.
    """
    suffix = get_file_suffix(name)
    if is_json(name, head):
        return "json"
    if is_subtitles(name, head):
        return "subtitles"
    if suffix in ("conllu", "conllup") or is_conllu(head):
        return "conllu"
    if suffix in _COLUMN_SUFFIXES:
        return "conll"
    header = find_text_header(head, text_field)
    if header is not None and len(header.names) > 1:
        is_plausible = header.line_index == 0 and _HEADER.fullmatch(head[0][:_MAX_HEAD_CHARACTERS])
        if is_plausible or text_field is not None or suffix == "tsv":
            return "csv"
    if has_tag_column(head):
        return "conll"
    if suffix == "tsv" and header is None and text_field is None:
        return "csv" if 2 * sum(" " in line.strip() for line in head) > len(head) else "conll"
    return "csv" if suffix in ("csv", "tsv") else "text"


def has_tag_column(head: Sequence[str]) -> bool:
    """Return whether the lines are rows of equal width, apart from comments, with span tags in one column.

    Args:
        head: The first lines of the file.
    """
    first_line = next((line for line in head if line.strip()), "")
    if split_row(first_line[:_MAX_HEAD_CHARACTERS])[:1] == [DOCUMENT_START]:
        return True
    rows = list_token_rows(head) or [split_row(line[:_MAX_HEAD_CHARACTERS]) for line in head if line.strip()]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    # One line of text may mention a tag anywhere.
    for index in range(len(rows[0])) if len(rows) > 1 else (0, -1):
        tags = [row[index] for row in rows]
        if find_named_column(TOKEN_NAMES, rows[0]) is not None and len(rows) > 1:  # The first row may be a header.
            tags = tags[1:]
        is_all_outside = len(tags) > 2 and set(tags) == {OUTSIDE}
        if all(map(split_tag, tags)) and (is_all_outside or any(map(_TYPED_TAG.match, tags))):
            return True
    return False


def find_text_keys(record: Mapping[str, Any], text_field: str | None) -> tuple[str, ...]:
    """Return the keys that lead to the text or tokens of `record`: one, or two for a text under `data`.

    Args:
        record: A JSON object. The value of its `data` key must be decoded; no other value is read.
        text_field: The key that the user named, if any.
    """
    data = record.get("data")
    name = text_field or "text"
    if name in record and not (name == "data" and isinstance(data, Mapping)):
        return (name,)
    if isinstance(data, Mapping):
        text_keys = [key for key, value in data.items() if isinstance(value, str)]
        if (key := name.removeprefix("data.")) in data:
            return "data", key
        if text_field is None and len(text_keys) == 1:
            return "data", text_keys[0]
    keys = list(record)
    if text_field is None and (index := find_named_column(("text", *TOKEN_NAMES), keys)) is not None:
        return (keys[index],)
    if text_field is None and isinstance(data, str):
        return ("data",)
    raise SeqtagError(f"the record has no {name!r}. Name the key of its text with --text-field.")


def get_text(record: Record, text_field: str | None) -> str:
    """Return the running text of `record`, which is a string, or an object with a text or with tokens.

    Args:
        record: A JSON value or a spreadsheet row.
        text_field: The key that the user named with `--token-column`, if any.
    """
    value = record.value
    if isinstance(value, SeqtagError):
        raise SeqtagError(f"{record.location}: {value}")
    if isinstance(value, Mapping):
        try:
            keys = find_text_keys(value, text_field)
        except SeqtagError as error:
            raise SeqtagError(f"{record.location}: {error}".replace("--text-field", "--token-column")) from None
        for key in keys:
            value = value[key]
        if isinstance(value, list) and all(isinstance(token, str) for token in value):
            value = " ".join(value)
    if not isinstance(value, str):
        raise SeqtagError(
            f'{record.location}: expected a text, or a record such as {{"text": "Oslo"}}, not {value!r:.60}.'
        )
    return value


def find_text_header(head: Sequence[str], text_field: str | None) -> Header | None:
    """Return the first line that names the column `text_field` or, by default, a column of text or tokens.

    Args:
        head: The first lines of the file.
        text_field: The name of the text column, if the user set one.
    """
    headers = [_parse_header(head, index, text_field) for index in range(min(len(head), LINES_ABOVE_HEADER))]
    for header, next_header in zip_longest(headers, headers[1:]):
        # Of two header rows, the first only groups the columns.
        if header is not None and (next_header is None or all(header.names[1:])):
            return header
    return None


def _parse_header(head: Sequence[str], index: int, text_field: str | None) -> Header | None:
    line = head[index][:_MAX_HEAD_CHARACTERS]
    headers = [
        Header(index, delimiter, [name.strip() for name in split_cells(line, delimiter)]) for delimiter in "\t,;|"
    ]
    # A row below the first needs a second column, or any token `text` would be a header.
    headers = [header for header in headers if index == 0 or len(header.names) > 1]
    matches = [header for header in headers if find_text_column(header, text_field) is not None]
    header = max(matches, key=lambda match: len(match.names), default=None)
    return None if header is None or _is_data_row(header, head) else header


def _is_data_row(header: Header, head: Sequence[str]) -> bool:
    """Return whether a supposed header is a token such as `text` with its tag, in a table that has no header."""
    if any(name == OUTSIDE or name in MARKS or _TYPED_TAG.match(name) for name in header.names):
        return True
    rows = [[cell.strip() for cell in split_cells(line[:_MAX_HEAD_CHARACTERS], header.delimiter)] for line in head]
    if any(len(row) == len(header.names) and all(row) for row in rows[: header.line_index]):
        return True
    full_rows = [row for row in rows if len(row) == len(header.names)]
    for name, *cells in zip(*full_rows, strict=True):
        if parse_mark(name) and has_marks(Counter(cells)):
            return True
    last_name = header.names[-1]
    return not any(map(str.islower, last_name)) and any(
        row[-1] == last_name != "" and row != header.names for row in rows
    )


def find_text_column(header: Header, text_field: str | None) -> int | None:
    """Return the index of the column `text_field` or, by default, of the column of text or tokens.

    Args:
        header: The delimiter and the column names.
        text_field: The name of the text column, if the user set one.
    """
    return find_named_column(("text", *TOKEN_NAMES) if text_field is None else [text_field], header.names)


def require_text_header(head: Sequence[str], source: str, text_field: str | None, option: str) -> Header:
    """Return `find_text_header(head, text_field)`, or raise a `SeqtagError` if there is no such header.

    Args:
        head: The first lines of the file.
        source: The name of the input, for messages.
        text_field: The name of the text column, if the user set one.
        option: The option that names the text column, for the error message.
    """
    header = find_text_header(head, text_field)
    if header is None:
        first_line = next((line for line in head if line.strip()), "")
        raise SeqtagError(
            f"{source} has no column {text_field or 'text'!r} in its header, {first_line[:200]!r}. "
            f"Name the column of the text with {option}."
        )
    return header


def has_token_rows(head: Sequence[str], header: Header, text_field: str | None) -> bool:
    """Return whether the table under `header` has one token per row, and not one text.

    Args:
        head: The first lines of the file.
        header: A result of `find_text_header(head, text_field)`.
        text_field: The name of the column that the user chose, if any.
    """
    index = find_text_column(header, text_field) or 0
    rows = [split_cells(line, header.delimiter) for line in head[header.line_index + 1 :]]
    rows = [[cell.strip() for cell in row] for row in rows if len(row) == len(header.names) and row[index].strip()]
    multiword_count = sum(" " in row[index] or (len(row[index]) > 2 and row[index][0] == "[") for row in rows)
    if not rows or 10 * multiword_count > len(rows):
        return False
    if text_field is None and find_named_column(_TEXT_NAMES, [header.names[index]]) is None:
        return True
    columns = (column for other_index, column in enumerate(zip(*rows, strict=True)) if other_index != index)
    return any(all(map(split_tag, column)) and any(map(_TYPED_TAG.match, column)) for column in columns)


def read_text_rows(lines: Lines, source: str, header: Header, text_field: str | None) -> Iterator[Record]:
    """Yield each row as a record whose values are the cells as written, or as the error that it has.

    Args:
        lines: All lines of the file.
        source: The file's name.
        header: A result of `find_text_header`.
        text_field: The column of the text. By default, a column of tokens is parsed into a list.
    """
    name = header.names[find_text_column(header, text_field) or 0]
    has_tokens = find_named_column(["tokens", "words", "characters", "chars"], [name]) is not None
    for record in read_rows(islice(lines, header.line_index + 1, None), source, header):
        if has_tokens and isinstance(record.value, dict):
            tokens = parse_cell(record.value[name])
            record.value[name] = tokens.split() if isinstance(tokens, str) else tokens
        yield record

"""CSV and TSV files, with one token or one sentence per row."""

import ast
import json
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import split_tag
from seqtag.data.formats.column_choice import find_named_column, get_tag_column_names, get_token_column_names
from seqtag.data.formats.columns import DOCUMENT_START, SentenceBlock, Table
from seqtag.data.formats.comments import find_intent, is_comment
from seqtag.data.formats.csv_parser import csv_parser
from seqtag.data.formats.headers import Header, split_cells
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import build_record_annotations
from seqtag.data.formats.tables import build_table_annotations
from seqtag.data.lines import Lines

SENTENCE_NAMES = (
    "sentence_id",
    "sent_id",
    "sentence",
    "sentence_idx",
    "sentence_number",
    "sentence_no",
    "sent",
    "sid",
)
DOCUMENT_NAMES = ("document", "document_id", "doc_id", "doc")
SAMPLE_ROW_COUNT = 1000
_FORMULA = re.compile(r"'*[-=+@\t\r]")
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""", re.DOTALL)


def escape_formula(cell: str) -> str:
    """Prefix a cell with `'` if a spreadsheet application would evaluate it as a formula. The reader removes it.

    Args:
        cell: The text of the cell.
    """
    return "'" + cell if _FORMULA.match(cell) else cell


def read_spreadsheet(
    lines: Iterable[tuple[int, str]], source: str, header: Header, request: ReadRequest
) -> Annotations:
    """Read a table, detecting whether each row is a token or a sentence.

    Args:
        lines: The number and the text of each line.
        source: The name of the input, for messages.
        header: The delimiter and the column names.
        request: The task and the column config.
    """
    remaining_lines = islice(lines, header.line_index + 1, None)
    sample_lines = list(islice(remaining_lines, SAMPLE_ROW_COUNT))
    body = chain(sample_lines, remaining_lines)
    if _has_sentences_in_cells(sample_lines, source, header, request):
        records = map(_parse_row, read_rows(body, source, header))
        return build_record_annotations(records, source, request, header.format_name)
    return build_table_annotations(read_token_table(body, source, header, request), header.format_name, request)


def read_token_table(body: Lines, source: str, header: Header, request: ReadRequest) -> Table:
    """Read a whole table with one token per row. An empty cell is valid in a column of marks, but not of tags.

    Args:
        body: The lines below the header.
        source: The file's name.
        header: Its delimiter and column names.
        request: The task and the column config.
    """
    needs_tags = request.task is None or not request.task.is_stream
    blocks = list(read_token_blocks(body, source, header, request, needs_tags=needs_tags))
    return Table(source, blocks, header.names if header.line_index >= 0 else ())


def _clean_cell(cell: str) -> str:
    return _unescape_formula(cell.strip(" " if cell.isspace() else " \xa0"))


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _has_sentences_in_cells(body: list[tuple[int, str]], source: str, header: Header, request: ReadRequest) -> bool:
    tag_index = find_named_column([*get_tag_column_names(request), "spans", "entities"], header.names)
    if header.delimiter == " ":
        return False
    if tag_index is None:
        has_intents = request.reads_intents and find_named_column([INTENT_KEY], header.names) is not None
        return has_intents and request.column_config.tag_column is None
    token_index = find_named_column(get_token_column_names(request), header.names) or 0
    rows = [list(record.value.values()) for record in read_rows(body, source, header) if isinstance(record.value, dict)]
    return are_sentence_cells([(row[token_index], row[tag_index]) for row in rows if row[tag_index].strip()])


def are_sentence_cells(cell_pairs: Sequence[tuple[str, str]]) -> bool:
    """Return whether each row of a table is a sentence, as opposed to a token.

    Args:
        cell_pairs: The token cell and the non-empty tag cell of the first rows.
    """
    # A label may contain a space too, but its parts are not tags, and its token does not have as many parts.
    split_pairs = [(tokens.split(), tags.split()) for tokens, tags in cell_pairs if " " in tags.strip()]
    aligned_votes = [len(tokens) == len(tags) or all(map(split_tag, tags)) for tokens, tags in split_pairs]
    list_votes = [tags.strip().startswith("[") for _, tags in cell_pairs]
    return any(2 * sum(votes) > len(votes) for votes in (list_votes, aligned_votes))


def read_token_blocks(
    body: Lines, source: str, header: Header, request: ReadRequest, *, needs_tags: bool = True
) -> Iterator[SentenceBlock]:
    """Yield the sentences of a table with one token per row.

    Args:
        body: The lines below the header.
        source: The file's name.
        header: Its delimiter and column names.
        request: Gives the names of the token and tag columns.
        needs_tags: Whether an empty tag cell is an error.
    """
    intent_comments = deque[tuple[int, str]]()
    rows = _split_token_rows(body, source, header, request, intent_comments)
    blocks = group_token_rows(rows, header.names, request, lambda number: f"{source}:{number}", needs_tags=needs_tags)
    for block in blocks:
        while intent_comments and intent_comments[0][0] < block.line:
            _, block.intent = intent_comments.popleft()
        yield block


def _split_token_rows(
    body: Lines, source: str, header: Header, request: ReadRequest, intent_comments: deque[tuple[int, str]]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each row, and add each intent comment to `intent_comments`."""
    width = len(header.names)
    # An empty mark is valid, so a stray line would pass as a word. An editor may strip trailing tabs, though.
    needs_delimiter = request.task is not None and request.task.is_stream and width > 1 and header.delimiter in ",;|"
    for number, line in body:
        cells = [_clean_cell(cell) for cell in split_cells(line, header.delimiter)]
        if line.startswith(("#", '"# ')):
            # A spreadsheet application pads a comment with empty cells.
            content = list(filter(None, cells)) if " " in cells[0] else cells
            if is_comment(line.lstrip('"'), content, header.names):
                if (intent := find_intent(" ".join(content))) is not None:
                    intent_comments.append((number, intent))
                    yield number, []  # The comment ends the sentence before it.
                continue
        if needs_delimiter and len(cells) == 1 and cells[0].strip() not in ("", DOCUMENT_START):
            raise SeqtagError(f"{source}:{number}: {line[:80]!r} is not a row of the table. Remove the line.")
        if len(cells) == width + 1 and header.delimiter in ",;|" and any(cells):
            # An unquoted delimiter as a token or a mark leaves two adjacent empty cells.
            index = next((index for index in reversed(range(width)) if cells[index] == cells[index + 1] == ""), None)
            if index is not None:
                cells[index : index + 2] = [header.delimiter]
        yield number, cells


def group_token_rows(
    rows: Iterable[tuple[int, list[str]]],
    names: list[str],
    request: ReadRequest,
    format_location: Callable[[int], str],
    *,
    needs_tags: bool,
) -> Iterator[SentenceBlock]:
    """Group rows into sentences. A sentence ends where its id changes or, with no id column, at an empty row.

    Args:
        rows: The number and the cells of each row. An empty id cell repeats the id above it.
        names: The column names.
        request: Gives the names of the token and tag columns.
        format_location: Maps a row's number to its location in an error message.
        needs_tags: Whether an empty tag cell is an error.
    """
    token_index = find_named_column(get_token_column_names(request), names)
    tag_index = None
    if needs_tags and not isinstance(request.column_config.tag_column, int):
        tag_index = find_named_column(get_tag_column_names(request), names)
    required_indices = [index for index in (token_index, tag_index) if index is not None]
    sentence_index = find_named_column(SENTENCE_NAMES, names)
    document_index = find_named_column(DOCUMENT_NAMES, names)
    id_indices = [index for index in (document_index, sentence_index) if index is not None and index != token_index]
    current_ids = dict.fromkeys(id_indices, "")
    sentence_rows: list[list[str]] = []
    row_numbers: list[int] = []
    document_number = 0
    for number, cells in rows:
        is_marker = DOCUMENT_START in cells
        is_empty = not any(cell.strip() for cell in cells) or cells == names
        cells += [""] * (len(names) - len(cells))
        changed_indices = [] if is_empty else [i for i in id_indices if cells[i] not in ("", current_ids[i])]
        if sentence_rows and (changed_indices or is_marker or (is_empty and sentence_index not in id_indices)):
            yield SentenceBlock.from_rows(sentence_rows, row_numbers[0], document_number, row_numbers)
            sentence_rows = []
            row_numbers = []
        if is_marker or document_index in changed_indices:
            document_number += 1
        current_ids.update((index, cells[index]) for index in changed_indices)
        if is_empty or is_marker:
            continue
        if any(cells[len(names) :]):
            raise SeqtagError(f"{format_location(number)}: this row has more cells than the first: {cells!r:.80}.")
        if empty_names := [names[index] for index in required_indices if not cells[index]]:
            raise SeqtagError(
                f"{format_location(number)}: the cell under {empty_names[0]!r} is empty. Fill it, or remove the row."
            )
        sentence_rows.append(cells[: len(names)])
        row_numbers.append(number)
    if sentence_rows:
        yield SentenceBlock.from_rows(sentence_rows, row_numbers[0], document_number, row_numbers)


def make_names_unique(names: Sequence[str]) -> list[str]:
    """Return the column names, with the column's index appended to each repeated one.

    Args:
        names: The names in a header.
    """
    return [f"{name}_{index}" if name in names[:index] else name for index, name in enumerate(names)]


def read_rows(body: Iterable[tuple[int, str]], source: str, header: Header) -> Iterator[Record]:
    """Yield each non-empty row as a record of its cells by name. A malformed row's value is its error.

    Args:
        body: The lines below the header. A quoted cell may span several.
        source: The file's name.
        header: Its delimiter and column names. A repeated name gets its column's index as a suffix.
    """
    names = make_names_unique(header.names)
    row_lines: list[tuple[int, str]] = []

    def read_lines() -> Iterator[str]:
        for number, line in body:
            row_lines.append((number, line))
            yield line + "\n"

    rows = csv_parser.reader(read_lines(), delimiter=header.delimiter, strict=True)
    while True:
        row_lines.clear()
        cause = None
        try:
            if (row := next(rows, None)) is None:
                return
        except csv_parser.Error as error:
            cause = error
            row = []
        numbered_rows = [(row_lines[0][0], row)]
        if (cause or header.delimiter == "\t") and _has_whole_rows(row_lines, header):
            numbered_rows = [(number, split_cells(line, header.delimiter)) for number, line in row_lines]
        elif cause:
            line = row_lines[0][0]
            yield Record(line, f"{source}:{line}", SeqtagError(f"this row is not well-formed CSV: {cause}."))
        for line, row in numbered_rows:
            if any(row[len(names) :]):
                yield Record(line, f"{source}:{line}", SeqtagError("this row has more cells than the header."))
            elif any(cell.strip() for cell in row):
                yield Record(line, f"{source}:{line}", dict(zip(names, chain(row, repeat("")), strict=False)))


def _has_whole_rows(lines: list[tuple[int, str]], header: Header) -> bool:
    """Return whether each line is a row by itself, so that a quote that spans the lines is text."""
    if len(lines) == 1 and header.delimiter == "\t":
        return True
    delimiter_counts = {line.count(header.delimiter) for _, line in lines if line.strip()}
    return len(header.names) > 1 and delimiter_counts == {len(header.names) - 1}


def _parse_row(record: Record) -> Record:
    if isinstance(record.value, SeqtagError):
        raise SeqtagError(f"{record.location}: {record.value}")
    return record._replace(value={name: parse_cell(cell) for name, cell in record.value.items()})


def parse_cell(cell: str) -> Any:
    """Parse a list as JSON, Python or numpy print it. Return any other cell as text.

    Args:
        cell: The text of the cell.
    """
    text = cell.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return _unescape_formula(cell)
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # numpy omits the commas, and Python would then concatenate the adjacent strings.
    literal = text if "{" in text[:3] or text[1:2] in "[(" else f"[{','.join(_LIST_ITEM.findall(text[1:-1]))}]"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(literal)
    return cell

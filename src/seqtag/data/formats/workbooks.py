"""Excel workbooks, through openpyxl. A sheet becomes the lines of a CSV file, numbered by row."""

import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from seqtag.core import limits
from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.data.formats.headers import find_header
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.table_files import read_spreadsheet_file
from seqtag.data.formats.text_records import find_text_header
from seqtag.data.formats.transcript_files import read_transcript
from seqtag.data.lines import Lines, TextFile, check_decompressed_size, peek_lines

log = logging.getLogger(__name__)

_FILE_NAME = re.compile(r"(.*?\.(?:xlsx|xlsm|xls|xlsb|ods))(?:#(.+))?", re.IGNORECASE | re.DOTALL)
_MAX_ROW_COUNT = 1 << 20  # Excel's own limit


def is_workbook(path: Path) -> bool:
    """Return whether a path is named like a workbook, which `#` and a sheet's name may follow.

    Args:
        path: The input.
    """
    return _FILE_NAME.fullmatch(path.name) is not None and not path.is_dir()


def read_workbook(path: Path, request: ReadRequest) -> Annotations:
    """Read the sheet that has annotations, as a CSV file is read.

    Args:
        path: The workbook, with an optional `#` and a sheet's name.
        request: The task and the column config.
    """
    is_stream = request.task is not None and request.task.is_stream
    token_column = request.column_config.token_column

    def has_data(head: list[str]) -> bool:
        text_header = find_text_header(head, token_column if isinstance(token_column, str) else None)
        return find_header(head, request) is not None or (is_stream and text_header is not None)

    file = _read_sheet(path, has_data)
    request = replace(request, column_config=msgspec.structs.replace(request.column_config, format="csv"))
    annotations = read_transcript(file.lines, file.name, request) if is_stream else read_spreadsheet_file(file, request)
    return replace(annotations, format="xlsx", ignored_options=annotations.ignored_options | {"encoding"})


def read_text_sheet(path: str, text_field: str | None) -> TextFile:
    """Return the sheet that has a column of texts or tokens, as CSV.

    Args:
        path: The workbook, with an optional `#` and a sheet's name.
        text_field: The name of that column, if the user set one.
    """
    return _read_sheet(Path(path).expanduser(), lambda head: find_text_header(head, text_field) is not None)


def _read_sheet(path: Path, has_data: Callable[[list[str]], bool]) -> TextFile:
    """Return one sheet as CSV: the one that `path` names, the only one, or the only one whose head `has_data`."""
    match = _FILE_NAME.fullmatch(path.name)
    file_path = path if match is None else path.with_name(match[1])
    sheets = _read_sheets(file_path, None if match is None else match[2])
    if not sheets:
        raise SeqtagError(f"{path} holds no sentences.")
    files = {name: TextFile(f"{file_path}#{name}", *peek_lines(lines)) for name, lines in sheets.items()}
    names = [name for name, file in files.items() if len(files) == 1 or has_data(file.head)] or list(files)
    if len(names) > 1:
        raise SeqtagError(
            f"{path} has several sheets: {', '.join(names)}. Add the name of one to the path, as in "
            f"{files[names[0]].name!r}."
        )
    if len(files) > 1:
        log.info("%s: only the sheet %r has a table that can be read.", path, names[0])
    return files[names[0]]


def _read_sheets(path: Path, selected_name: str | None) -> dict[str, Lines]:
    """Return the lines of each sheet that is not empty, by name. Any failure of the parser is a `SeqtagError`."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and extensions, which are not read.
            # A zip reader stops at each member's declared size, so the declared sizes are a true bound.
            sizes = [member.file_size for member in zipfile.ZipFile(file).infolist()]
            if sum(sizes) > limits.MAX_WORKBOOK_BYTES:
                raise _build_size_error(path, f"{limits.MAX_WORKBOOK_BYTES:,} bytes after decompression")
            check_decompressed_size(path, sizes, limits.MAX_WORKBOOK_BYTES_AT_ANY_RATIO)
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheets = {sheet.title: sheet for sheet in workbook.worksheets}
            if selected_name is not None:
                if selected_name not in sheets:
                    raise SeqtagError(f"{path} has no sheet {selected_name!r}. {suggest_choice(selected_name, sheets)}")
                sheets = {selected_name: sheets[selected_name]}
            return dict(_convert_sheets(sheets, path))
    except SeqtagError:
        raise
    except OSError as error:
        raise SeqtagError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # A damaged file can raise nearly any type of error in the zip and XML parsers.
        raise SeqtagError(
            f"{path} is not a readable .xlsx workbook ({error}). Save it as .xlsx without a password, or as CSV."
        ) from None


def _convert_sheets(sheets: dict[str, Any], path: Path) -> Iterator[tuple[str, Lines]]:
    cell_count = 0
    for name, sheet in sheets.items():
        sheet.reset_dimensions()  # The declared size may be wrong, or include all formatted cells.
        rows = list[list[str]]()
        converted_cells = list[str]()
        for cells in sheet.iter_rows():
            cell_count += len(cells) + 1
            if cell_count > limits.MAX_WORKBOOK_CELLS or len(rows) == _MAX_ROW_COUNT:
                raise _build_size_error(path, f"{limits.MAX_WORKBOOK_CELLS:,} cells, or {_MAX_ROW_COUNT:,} rows")
            row = [_format_cell(cell, converted_cells) for cell in cells]
            while row and not row[-1]:
                row.pop()
            rows.append(row)
        width = max(map(len, rows), default=0)
        if width * len(rows) > limits.MAX_WORKBOOK_CELLS:
            raise _build_size_error(path, f"{limits.MAX_WORKBOOK_CELLS:,} cells")
        if width:
            yield name, _format_lines(rows, width, f"{path}#{name}", converted_cells)


def _format_cell(cell: Any, converted_cells: list[str]) -> str:
    """Return a cell's text. If Excel has replaced what was typed, add the cell's address to `converted_cells`."""
    value = cell.value
    if value is None:
        return ""
    if cell.data_type in ("d", "b", "e"):
        converted_cells.append(cell.coordinate)
        return str(value).removesuffix(" 00:00:00")
    if cell.data_type != "n":
        return str(value)
    return f"{100 * value:.15g}%" if cell.number_format.endswith("%") else f"{value:.15g}"


def _format_lines(rows: list[list[str]], width: int, source: str, converted_cells: list[str]) -> Lines:
    character_count = sum(len(cell) for row in rows for cell in row)  # Cells may share one long string.
    if character_count > limits.MAX_WORKBOOK_BYTES:
        raise _build_size_error(source, f"{limits.MAX_WORKBOOK_BYTES:,} characters")
    if converted_cells:
        log.warning(
            "%s: %d cell(s) hold a date, a truth value or an error, first %s. Excel converts words such as 1-2 and "
            "true unless their column is formatted as text.",
            *(source, len(converted_cells), converted_cells[0]),
        )
    for number, row in enumerate(rows, 1):
        cells = ('"' + cell.replace('"', '""') + '"' for cell in row)
        yield number, ",".join(cells) + "," * (width - len(row)) if row else ""


def _build_size_error(path: Path | str, limit: str) -> SeqtagError:
    return SeqtagError(f"{path} is over the limit of {limit} for a workbook. Save the sheet as CSV.")

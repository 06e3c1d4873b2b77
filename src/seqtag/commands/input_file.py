"""Opening the file or pipe of texts to tag, and detecting its format."""

import logging
import re
from argparse import Namespace
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from seqtag.commands.annotated_input import find_reader_format, read_as_json_lines
from seqtag.core.errors import SeqtagError
from seqtag.data.formats.columns import DOCUMENT_START
from seqtag.data.formats.registry import get_format
from seqtag.data.formats.text_records import detect_text_format, has_tag_column
from seqtag.data.formats.workbooks import is_workbook, read_text_sheet
from seqtag.data.lines import (
    STDIN,
    Lines,
    find_encoding_error,
    get_file_suffix,
    get_source_name,
    is_regular_file,
    limit_size,
    peek_lines,
    read_unchecked_lines,
)
from seqtag.inference.inputs import read_input
from seqtag.models.config import ModelConfig
from seqtag.tasks.read_options import format_flag

log = logging.getLogger(__name__)

_FIELD_FORMATS = ("json", "csv")
_COLUMN_FORMATS = ("conll", "conllu", "csv")
_FORMAT_ALIASES = {"jsonl": "json", "tsv": "csv"}
_DOCUMENT_OPENING = re.compile(r"\s*[\[{]\s*$|# (?:sent_id|newdoc|text =)")
"""The first line of indented JSON or of CoNLL-U, which is not enough to detect the format."""


@dataclass
class InputFile:
    """A file or pipe to tag. `head` has its first lines, and `lines` all of them."""

    path: str
    encoding: str | None
    format: str
    head: list[str]
    lines: Lines

    @classmethod
    def from_path(
        cls, path: str, encoding: str | None, input_format: str | None, text_field: str | None
    ) -> "InputFile":
        """Open `path`, and detect its format if `input_format` is None.

        Args:
            path: A file, or `-` for standard input. A pipe is read only as far as detection requires.
            encoding: The encoding, or None for UTF-8.
            input_format: A choice of `--input-format`.
            text_field: The key or column of the text, if the user named one.
        """
        if input_format == "xlsx" or (input_format is None and is_workbook(Path(path))):
            if encoding is not None:
                raise SeqtagError(f"--encoding has no effect on {path}, which is a workbook. Remove it.")
            sheet = read_text_sheet(path, text_field)
            return cls(path, None, "csv", sheet.head, sheet.lines)
        if reader_format := find_reader_format(path, input_format, encoding):
            return cls(path, encoding, "json", *peek_lines(read_as_json_lines(path, reader_format, encoding)))
        lines = read_unchecked_lines(path, encoding)
        format_name = _FORMAT_ALIASES.get(input_format or "", input_format)
        if input_format is not None and get_format(input_format, "predict").kind == "records":
            format_name = "json"
        head: list[str] = []
        if format_name not in ("text", "document"):
            head, lines = (
                peek_lines(lines) if is_regular_file(path) else _read_pipe_head(lines, format_name, text_field)
            )
        return cls(path, encoding, format_name or detect_text_format(path, head, text_field), head, lines)

    def read_checked_lines(self) -> Lines:
        """Yield the lines for a format that is read as a whole, in which any undecodable line is an error."""
        for number, line in self.lines:
            if error_message := find_encoding_error(line, self.encoding):
                raise SeqtagError(f"{get_source_name(self.path)}:{number}: {error_message}")
            yield number, line

    def read_bounded_lines(self) -> Lines:
        """Return `read_checked_lines()`, within the size limit for input that is held in memory."""
        return limit_size(self.read_checked_lines(), self.path)


def open_input_file(arguments: Namespace, model_config: ModelConfig) -> InputFile:
    """Open the texts that a command names, and reject an option that has no effect on their format.

    Args:
        arguments: The parsed command line. Without a file, the input is standard input.
        model_config: The config of the model that will read the texts.
    """
    file = InputFile.from_path(
        arguments.file or STDIN, arguments.encoding, arguments.input_format, arguments.text_field
    )
    for name, formats in (("text_field", _FIELD_FORMATS), ("token_column", _COLUMN_FORMATS)):
        if getattr(arguments, name) is not None and file.format not in formats:
            raise SeqtagError(
                f"{format_flag(name)} has no effect on {get_source_name(file.path)}, "
                f"which is read as {file.format}. "
                f"Remove it, or set --input-format to one of: {', '.join(formats)}."
            )
    if arguments.text_field is not None and arguments.token_column is not None:
        raise SeqtagError("Give --text-field or --token-column, not both.")
    if arguments.input_format is None and file.format != "text" and get_file_suffix(file.path) in ("", "txt"):
        log.info("%s is read as %s. --input-format overrides that.", get_source_name(file.path), file.format)
    if file.format in ("text", "document", "subtitles"):
        read_input("", model_config)  # If the model rejects raw text, raise once and not for each line.
    return file


def _read_pipe_head(lines: Lines, format_name: str | None, text_field: str | None) -> tuple[list[str], Lines]:
    """Read the first line of a pipe, or its first sentence if it has columns, so that no result is delayed."""
    first_lines: list[tuple[int, str]] = []
    head: list[str] = []
    for number, line in lines:
        first_lines.append((number, line))
        head.append(line)
        if number == 1 and line.strip() == "1" and format_name is None:  # An SRT timestamp may follow.
            continue
        if format_name == "conll" or (format_name is None and has_tag_column(head[:1])):
            if line.strip() or all(DOCUMENT_START in row or not row.strip() for row in head):
                continue
        elif (format_name or detect_text_format("", head, text_field)) == "csv" and number == 1:
            continue
        elif format_name is None and number == 1 and _DOCUMENT_OPENING.match(line):
            return peek_lines(chain(first_lines, lines))
        break
    return head, chain(first_lines, lines)

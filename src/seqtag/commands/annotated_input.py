"""The texts to tag in a format that only its annotation reader can parse, such as Rasa's YAML or a `DocBin`."""

import json
from pathlib import Path

from seqtag.data.annotations import read_annotations
from seqtag.data.config import ColumnConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.registry import Use, detect_format, get_format
from seqtag.data.lines import STDIN, Lines, TextFile, is_regular_file, peek_lines, read_unchecked_lines

_USE: Use = "predict by reader"


def find_reader_format(path: str, input_format: str | None, encoding: str | None) -> str | None:
    """Return the name of the input's format if its texts must come from its reader, and otherwise None.

    Args:
        path: A file, or `-` for standard input. The format of a pipe is not detected, which would consume it.
        input_format: The value of `--input-format`, if any.
        encoding: The encoding, or None for UTF-8.
    """
    if input_format is not None:
        return input_format if _USE in get_format(input_format, "predict").uses else None
    if path == STDIN or not is_regular_file(path):
        return None
    entry = detect_format("path", _USE, Path(path)) or detect_format(
        "text", _USE, TextFile(path, *peek_lines(read_unchecked_lines(path, encoding))), ReadRequest()
    )
    return None if entry is None else entry.name


def read_as_json_lines(path: str, format_name: str, encoding: str | None) -> Lines:
    """Yield a JSON record for each raw text with its other fields, or else for each tokenized sentence.

    Args:
        path: A file, or `-` for standard input.
        format_name: A result of `find_reader_format`.
        encoding: The encoding, or None for UTF-8.
    """
    request = ReadRequest(column_config=ColumnConfig(encoding=encoding, format=format_name), role="any")
    for document in read_annotations(path, request).documents:
        if (text := document.original_text) is not None:
            yield text.line, json.dumps({**(text.fields or {}), "text": text.text})
        else:
            yield from ((sentence.line, json.dumps({"tokens": sentence.tokens})) for sentence in document.sentences)

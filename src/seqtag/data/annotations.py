"""Reading annotations in any format: format detection, dispatch to the reader, and a log of what was read."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from seqtag.core.errors import SeqtagError
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.core.records import flatten_sentences
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.python_records import read_python_records
from seqtag.data.formats.registry import Format, Use, detect_format, get_format
from seqtag.data.formats.transcript_files import read_transcript
from seqtag.data.lines import STDIN, Lines, TextFile, get_source_name, peek_lines, read_bounded_lines

log = logging.getLogger(__name__)


class InMemoryRecords(NamedTuple):
    """An iterable of records, or a pandas DataFrame, with the name that messages give it."""

    name: str
    items: Iterable[Any]
    format: str = "python"


class BufferedFile(NamedTuple):
    """The numbered lines of a pipe, held so that they can be read more than once."""

    name: str
    lines: list[tuple[int, str]]


Source = str | os.PathLike[str] | InMemoryRecords


def buffer_pipe(path: str, encoding: str | None) -> str | BufferedFile:
    """Return a source that can be read more than once: `path` itself, or the lines of a pipe.

    Args:
        path: A file, a directory, a named pipe, or `-` for standard input.
        encoding: The encoding, or None for UTF-8.
    """
    if path != STDIN and not Path(path).expanduser().is_fifo():
        return path
    return BufferedFile(get_source_name(path), list(read_bounded_lines(path, encoding)))


def read_annotations(source: Source | BufferedFile, request: ReadRequest) -> Annotations:
    """Read a source as documents, and log its size, format, tagging scheme and columns.

    Args:
        source: A file or directory, records or a DataFrame in memory, or the buffered lines of a pipe.
        request: The task and the column config.
    """
    with pause_garbage_collector():
        annotations = _read_source(source, request)
    sentences = flatten_sentences(annotations.documents)
    sizes = f"{len(sentences):,} sentences, {sum(len(sentence.tokens) for sentence in sentences):,} tokens"
    columns = annotations.columns and f"; {annotations.columns}"
    log.info("%s: %s (%s, %s)%s", annotations.source, sizes, annotations.format, annotations.scheme, columns)
    if annotations.violation_lines:
        log.warning(
            "%s: the tags of %d sentence(s) break the %s scheme, first at line %d. "
            "As in conlleval, a tag that cannot continue a span starts one.",
            *(annotations.source, len(annotations.violation_lines), annotations.scheme, annotations.violation_lines[0]),
        )
    return annotations


def detect_directory_format(path: Path) -> str | None:
    """Return the name of the format of an input that is not a single text file, and otherwise None.

    Args:
        path: A directory, or one of the files of such a format.
    """
    input_format = detect_format("path", "tags", path)
    return None if input_format is None else input_format.name


def _read_source(source: Source | BufferedFile, request: ReadRequest) -> Annotations:
    use: Use = "transcripts" if request.task is not None and request.task.is_stream else "tags"
    format_name = request.column_config.format
    input_format = None if format_name is None else get_format(format_name, use)
    if isinstance(source, InMemoryRecords):
        return read_python_records(source.items, source.name, source.format, request)
    if isinstance(source, BufferedFile):
        return _read_lines(iter(source.lines), source.name, input_format, request)
    path = Path(source).expanduser()
    input_format = input_format or detect_format("path", use, path)
    if input_format is not None and input_format.kind == "path":
        return input_format.read_input(path, request)
    lines = read_bounded_lines(source, request.column_config.encoding)
    return _read_lines(lines, get_source_name(source), input_format, request)


def _read_lines(lines: Lines, name: str, input_format: Format | None, request: ReadRequest) -> Annotations:
    if input_format is not None and input_format.kind == "path":
        raise SeqtagError(f"The format {input_format.name} cannot be read from a pipe, such as {name}. Give its path.")
    if request.task is not None and request.task.is_stream:
        return read_transcript(lines, name, request)
    file = TextFile(name, *peek_lines(lines))
    if input_format is None or input_format.kind == "records":  # Records are in JSON, or are the rows of a table.
        default_format = get_format("conll" if input_format is None else "jsonl", "tags")
        input_format = detect_format("text", "tags", file, request) or default_format
    return input_format.read_input(file, request)

"""brat's standoff format: each text is a `.txt` file, and its annotations are in the `.ann` file of the same name."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.character_spans import RawSpan, ToolRecord, build_span_annotations
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.lines import read_bounded_lines, read_text

log = logging.getLogger(__name__)

_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) +(\d{1,12} +\d{1,12}(?:;\d{1,12} \d{1,12})*)(?:\s(.*))?", re.DOTALL)
_UNREAD_KINDS = {
    "R": "relations",
    "E": "events",
    "A": "attributes",
    "M": "attributes",
    "N": "normalizations",
    "#": "notes",
    "*": "equivalences",
}


def find_annotation_files(path: Path) -> list[Path]:
    """Return the `.ann` files in a directory, or the one that belongs to a `.txt` or `.ann` file.

    Args:
        path: A directory or a file.
    """
    if path.is_dir():
        return sorted(file for file in path.glob("*.ann") if not file.name.startswith("."))
    return [file] if path.suffix in (".ann", ".txt") and (file := path.with_suffix(".ann")).is_file() else []


def read_brat(path: Path, request: ReadRequest) -> Annotations:
    """Read the text-bound annotations of each document.

    Args:
        path: A directory, or one `.txt` or `.ann` file.
        request: The task and the column config.
    """
    files = find_annotation_files(path)
    if not files:
        raise SeqtagError(f"{path} has no .ann file.")
    if path.is_dir() and (
        unannotated_files := [text for text in path.glob("*.txt") if not text.with_suffix(".ann").exists()]
    ):
        log.warning(
            "%s: %d text(s) have no .ann file, and are left out, such as %s.",
            path,
            len(unannotated_files),
            unannotated_files[0].name,
        )
    return read_brat_files(files, str(path), request)


def read_brat_files(files: Sequence[Path], source: str, request: ReadRequest) -> Annotations:
    """Read documents as one corpus.

    Args:
        files: The `.ann` file of each document.
        source: The name of the corpus, for messages.
        request: The task and the column config.
    """
    records = [_read_document(file, request.column_config.encoding) for file in files]
    return build_span_annotations(records, source, "brat", request, has_columns=False)


def _read_document(file: Path, encoding: str | None) -> ToolRecord:
    text = read_text(file.with_suffix(".txt"), encoding)
    spans = []
    unread = []
    for line_number, line in read_bounded_lines(file, encoding):
        if not (line := line.strip()):
            continue
        if line[0] in _UNREAD_KINDS:
            unread.append(_UNREAD_KINDS[line[0]])
            continue
        if not (match := _TEXT_BOUND.fullmatch(line)):
            raise SeqtagError(
                f"{file}:{line_number}: expected a span such as 'T1<tab>LOC 0 4<tab>Oslo', not {line[:80]!r}."
            )
        ranges = _join_fragments([[int(offset) for offset in part.split()] for part in match[2].split(";")], text)
        if len(ranges) > 1:
            log.warning("%s:%d: a span in %d fragments is read as that many spans.", file, line_number, len(ranges))
        spans += [RawSpan(start, end, match[1], match[3] if len(ranges) == 1 else None) for start, end in ranges]
    return ToolRecord(text, spans, 1, str(file), {"file": file.stem}, unread=unread)


def _join_fragments(ranges: list[list[int]], text: str) -> list[list[int]]:
    """Join fragments that only whitespace separates. brat splits a span into fragments at each line break."""
    joined_ranges = ranges[:1]
    for start, end in ranges[1:]:
        if joined_ranges[-1][1] <= start and not text[joined_ranges[-1][1] : start].strip():
            joined_ranges[-1][1] = end
        else:
            joined_ranges.append([start, end])
    return joined_ranges

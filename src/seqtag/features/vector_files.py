"""Word vector files: GloVe text, word2vec text or binary, and fastText `.vec`."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from seqtag.core.errors import SeqtagError
from seqtag.data.lines import read_lines

_HEADER = re.compile(r"\s*(\d+)\s+(\d+)\s*")
_TEXT_VALUES = re.compile(rb"[-+.\deE \t\r]+(?:\n|$)")
_CHUNK_ROW_COUNT = 10_000

Chunk = tuple[list[str], NDArray[np.float32]]


def read_vectors(path: Path, encoding: str | None = None) -> Iterator[Chunk]:
    """Return an iterator over chunks of a vector file: the keys, and their vectors with shape (key_count, dim).

    Args:
        path: The file. Its format is detected from its content.
        encoding: The encoding of a text file, or None for the default.
    """
    try:
        with path.open("rb") as file:
            header = _HEADER.fullmatch(file.readline(100).decode("latin-1"))
            first_row = file.read(4096)
    except OSError as error:
        raise SeqtagError(f"embedder.path: cannot read {path}: {error.strerror}.") from None
    if header and _is_binary(first_row, int(header[2])):
        return _read_binary_vectors(path, int(header[1]), int(header[2]))
    return _read_text_vectors(path, encoding)


def _is_binary(rows: bytes, dim: int) -> bool:
    values = rows.partition(b" ")[2][: 4 * dim]
    return not _TEXT_VALUES.match(values) and re.search(rb"[\x00-\x08\x0e-\x1f\x80-\xff]", values[4:]) is not None


def _read_binary_vectors(path: Path, vector_count: int, dim: int) -> Iterator[Chunk]:
    with path.open("rb") as file:
        file.readline()
        content = b""
        position = 0
        for first_row in range(0, vector_count, _CHUNK_ROW_COUNT):
            keys = []
            rows = []
            for row in range(first_row, min(first_row + _CHUNK_ROW_COUNT, vector_count)):
                while (space_index := content.find(b" ", position)) < 0 or space_index + 1 + 4 * dim > len(content):
                    block = file.read(1 << 20)
                    if not block:
                        raise SeqtagError(
                            f"{path} ends at vector {row:,} of {vector_count:,}. Download or write it again."
                        )
                    content = content[position:] + block
                    position = 0
                # The word2vec tool truncates long keys at a byte offset, even inside a character.
                keys.append(content[position:space_index].lstrip(b"\n").decode(errors="replace"))
                position = space_index + 1 + 4 * dim
                rows.append(content[space_index + 1 : position])
            yield keys, np.frombuffer(b"".join(rows), "<f4").reshape(-1, dim)


def _read_text_vectors(path: Path, encoding: str | None) -> Iterator[Chunk]:
    numbered_lines = read_lines(path, encoding, option="embedder.encoding")
    lines = ((line_number, line.replace("\t", " ").rstrip(" ")) for line_number, line in numbered_lines if line.strip())
    first_line = next(lines, None)
    if first_line is None:
        raise SeqtagError(f"{path} holds no vectors.")
    header = _HEADER.fullmatch(first_line[1])
    dim = int(header[2]) if header else _count_values(first_line[1])
    if dim == 0:
        raise SeqtagError(
            f"{path}:{first_line[0]}: expected a word and its numbers, separated by spaces: {first_line[1][:80]!r}"
        )
    rows = lines if header else chain([first_line], lines)
    row_count = 0
    while chunk := list(islice(rows, _CHUNK_ROW_COUNT)):
        row_count += len(chunk)
        yield _parse_rows(chunk, dim, path)
    if header and row_count < int(header[1]):
        raise SeqtagError(f"{path} ends at vector {row_count:,} of {int(header[1]):,}. Fix the header or the rows.")


def _count_values(line: str) -> int:
    fields = [field for field in line.split(" ") if field][1:]
    return next((count for count, field in enumerate(reversed(fields)) if not _is_number(field)), len(fields))


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _parse_rows(lines: list[tuple[int, str]], dim: int, path: Path) -> Chunk:
    keys = []
    values = []
    for line_number, line in lines:
        key, _, value_text = line.partition(" ")
        if value_text.count(" ") != dim - 1:  # A key with a space in it, or padded columns.
            fields = [field for field in line.split(" ") if field]
            key = " ".join(fields[:-dim])
            value_text = " ".join(fields[-dim:])
            if len(fields) <= dim or (len(fields) > dim + 1 and "." in fields[-dim - 1] and _count_values(line) > dim):
                raise SeqtagError(f"{path}:{line_number}: expected a word and {dim} numbers, got {len(fields)} fields.")
        keys.append(key)
        values.append(value_text)
    try:
        return keys, np.loadtxt(values, np.float32, comments=None, ndmin=2)
    except ValueError:
        rows = zip(lines, values, strict=True)
        line_number = next((n for (n, _), row in rows if _count_values("key " + row) != dim), lines[0][0])
        raise SeqtagError(f"{path}:{line_number}: expected a word and {dim} numbers.") from None

"""Decoding files into numbered lines, within the size limits."""

import gzip
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, chain, groupby, islice, starmap
from pathlib import Path
from typing import NamedTuple, TextIO

from seqtag.core import limits
from seqtag.core.errors import SeqtagError

STDIN = "-"
ENCODING = "utf-8-sig"
_CHUNK_CHARACTER_COUNT = 1 << 16
_HEAD_LINE_COUNT = 200

Lines = Iterator[tuple[int, str]]
"""Each line's number, and its text without the line terminator."""

# Bytes that did not decode, and the NULs of a UTF-16 or binary file.
_INVALID_CHARACTER = re.compile("[\0\udc80-\udcff]")


class TextFile(NamedTuple):
    """An open text input. `head` has its first lines, for format detection, and `lines` yields all of them."""

    name: str
    head: list[str]
    lines: Lines


def get_source_name(path: str | os.PathLike[str]) -> str:
    """Return the name of an input for messages.

    Args:
        path: A file, or `-` for standard input.
    """
    return "standard input" if path == STDIN else os.fspath(path)


def get_file_suffix(name: str) -> str:
    """Return a file's extension in lower case, without the dot, ignoring a final `.gz`.

    Args:
        name: The file name.
    """
    return Path(name.lower().removesuffix(".gz")).suffix[1:]


def peek_lines(lines: Lines) -> tuple[list[str], Lines]:
    """Return the first lines, for format detection, and an iterator that still yields all lines.

    Args:
        lines: The number and the text of each line.
    """
    head = list(islice(lines, _HEAD_LINE_COUNT))
    return [line for _, line in head], chain(head, lines)


def split_paragraphs(lines: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """Yield each group of consecutive non-blank lines.

    Args:
        lines: The number and the text of each line.
    """
    return (list(group) for has_text, group in groupby(lines, lambda line: bool(line[1].strip())) if has_text)


def read_lines(path: str | os.PathLike[str], encoding: str | None = None, *, option: str = "--encoding") -> Lines:
    """Yield the number and the text of each line. Undecodable input raises a `SeqtagError` with its line number.

    Args:
        path: A file, which may be gzipped, or `-` for standard input.
        encoding: The text encoding. None is UTF-8.
        option: The name of the encoding option, for error messages.
    """

    def validate_chunk(first_line_number: int, text: str) -> Lines:
        if ("\0" in text or not text.isascii()) and (match := _INVALID_CHARACTER.search(text)):
            line_number = first_line_number + text.count("\n", 0, match.start())
            raise SeqtagError(f"{get_source_name(path)}:{line_number}: {_format_encoding_error(encoding, option)}")
        return _enumerate_lines(first_line_number, text)

    return chain.from_iterable(starmap(validate_chunk, _read_chunks(path, encoding, option, _CHUNK_CHARACTER_COUNT)))


def read_bounded_lines(path: str | os.PathLike[str], encoding: str | None) -> Lines:
    """Return `read_lines(path, encoding)` within the size limit, for a caller that holds all lines in memory.

    Args:
        path: A file, or `-` for standard input.
        encoding: The text encoding. None is UTF-8.
    """
    return limit_size(read_lines(path, encoding), path)


def limit_size(lines: Lines, path: str | os.PathLike[str]) -> Lines:
    """Return `lines`, and refuse input over the size limit: a regular file at once, a pipe as it is read.

    Args:
        lines: The lines of `path`.
        path: A file, or `-` for standard input.
    """
    if path == STDIN or not is_regular_file(path):
        return _count_characters(lines, get_source_name(path))
    _check_file_size(Path(path).expanduser())
    return lines


def is_regular_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the input is a regular file, whose reads never block on a writer.

    Args:
        path: A file, or `-` for standard input.
    """
    try:
        status = os.fstat(sys.stdin.fileno()) if path == STDIN else Path(path).expanduser().stat()
    except OSError:  # Opening the file reports the cause.
        return False
    return stat.S_ISREG(status.st_mode)


def _check_file_size(path: Path) -> None:
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise _build_size_error(str(path))
    if path.name.lower().endswith(".gz"):
        # The size in a gzip trailer wraps at 4 GiB and covers only the last member, so the data is decompressed.
        with _open_text_file(path, None, "--encoding", None) as file:
            check_decompressed_size(path, map(len, iter(lambda: file.buffer.read(1 << 20), b"")))


def check_decompressed_size(path: Path, part_sizes: Iterable[int], size_at_any_ratio: int | None = None) -> None:
    """Raise a `SeqtagError` as soon as the decompressed parts of a file add up to more than its limit.

    Args:
        path: A compressed file.
        part_sizes: The decompressed size of each part, in bytes.
        size_at_any_ratio: The size up to which the compression ratio is not limited. None is that of text files.
    """
    size_at_any_ratio = size_at_any_ratio or limits.MAX_BYTES_AT_ANY_RATIO
    for total_size in accumulate(part_sizes):
        if total_size > limits.MAX_FILE_BYTES:
            raise _build_size_error(str(path))
        if total_size > max(size_at_any_ratio, limits.MAX_COMPRESSION_RATIO * path.stat().st_size):
            raise SeqtagError(
                f"{path} decompresses to at least {total_size:,} bytes. The limit is {limits.MAX_COMPRESSION_RATIO} "
                f"times a compressed file's size, or {size_at_any_ratio:,} bytes if that is more. "
                "If it is intended, decompress it or split it."
            )


def _count_characters(lines: Lines, name: str) -> Lines:
    character_count = 0
    for line_number, line in lines:
        character_count += len(line) + 1
        if character_count > limits.MAX_FILE_BYTES:
            raise _build_size_error(name)
        yield line_number, line


def _build_size_error(name: str) -> SeqtagError:
    return SeqtagError(
        f"{name} is over the limit of {limits.MAX_FILE_BYTES:,} bytes for a file that is held in memory. "
        "Split it, or use a part of it."
    )


def read_unchecked_lines(path: str | os.PathLike[str], encoding: str | None) -> Lines:
    """Yield each line as soon as it is available. The caller must check it with `find_encoding_error`.

    Args:
        path: A file, or `-` for standard input.
        encoding: The text encoding. None is UTF-8.
    """
    return chain.from_iterable(starmap(_enumerate_lines, _read_chunks(path, encoding, "--encoding", 0)))


def _enumerate_lines(first_line_number: int, text: str) -> Lines:
    return enumerate(text.removesuffix("\n").split("\n"), first_line_number)


def _read_chunks(
    path: str | os.PathLike[str], encoding: str | None, option: str, min_chunk_length: int
) -> Iterator[tuple[int, str]]:
    """Yield chunks of whole lines, each with the number of its first line. Only the last may be under the minimum."""
    max_line_length = limits.MAX_LINE_CHARACTERS
    line_number = 1
    with _open_text_file(path, encoding, option, None) as file:
        while text := file.read(min(min_chunk_length, max_line_length)) + file.readline(max_line_length + 1):
            last_line_start = text.rfind("\n", 0, -1) + 1
            if len(text) - text.endswith("\n") - last_line_start > max_line_length:
                line_number += text.count("\n", 0, last_line_start)
                raise SeqtagError(
                    f"{get_source_name(path)}:{line_number}: the line is over {max_line_length:,} characters."
                )
            # Concatenated files have a byte order mark at the start of each part.
            yield line_number, text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
            line_number += text.count("\n")


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """Return the content of a file with its original line terminators, which character offsets count.

    Args:
        path: The file.
        encoding: The text encoding. None is UTF-8.
    """
    if is_regular_file(path):
        _check_file_size(Path(path).expanduser())
    with _open_text_file(path, encoding, "--encoding", "") as file:
        text = file.read()
    if message := find_encoding_error(text, encoding):
        raise SeqtagError(f"{get_source_name(path)}: {message}")
    return text


def find_encoding_error(line: str, encoding: str | None) -> str | None:
    """Return an error message if a line has undecodable bytes or a NUL character, and otherwise None.

    Args:
        line: Text that was decoded with `surrogateescape`.
        encoding: The text encoding. None is UTF-8.
    """
    return _format_encoding_error(encoding, "--encoding") if _INVALID_CHARACTER.search(line) else None


def _format_encoding_error(encoding: str | None, option: str) -> str:
    return (
        f"this is not {encoding or 'UTF-8'} text. Save the file as UTF-8, "
        f"or name its encoding, as in {option}=latin-1 or {option}=utf-16."
    )


@contextmanager
def _open_text_file(
    path: str | os.PathLike[str], encoding: str | None, option: str, newline: str | None
) -> Iterator[TextIO]:
    name = get_source_name(path)
    arguments = (encoding or ENCODING, "surrogateescape", newline)
    try:
        if name.lower().endswith(".gz"):
            with gzip.open(Path(path).expanduser(), "rt", 9, *arguments) as gzip_file:
                yield gzip_file
        else:
            source = sys.stdin.fileno() if path == STDIN else Path(path).expanduser()
            with open(source, "r", -1, *arguments, closefd=path != STDIN) as file:  # noqa: UP015
                yield file
    except UnicodeError:
        raise SeqtagError(f"{name}: {_format_encoding_error(encoding, option)}") from None
    except LookupError:
        raise SeqtagError(f"{encoding!r} is not an encoding. Try utf-8, utf-16 or latin-1.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SeqtagError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None

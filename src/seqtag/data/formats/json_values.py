"""Reading JSON and JSON Lines as records."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.data.lines import get_file_suffix

JSON_LINES = ("jsonl", "ndjson")
_VALUE_START = re.compile(r"\S")
_JSON_PREFIX = re.compile(r'\s*(\[\s*){0,3}\{\s*"[^"\n]*"\s*:|\s*(\[\s*){1,3}"[^"\n]*"\s*,')


class Record(NamedTuple):
    """One value of an input, with its line number and its location for error messages."""

    line: int
    location: str
    value: Any


def append_record_id(location: str, fields: Mapping[str, Any] | None) -> str:
    """Return `location` with the record's id, by which an annotation tool finds it, if the record has one.

    Args:
        location: The record's location.
        fields: The keys of the record.
    """
    record_id = (fields or {}).get("id")
    return f"{location}, id {str(record_id)[:80]}" if isinstance(record_id, str | int) else location


def is_json(name: str, head: Sequence[str]) -> bool:
    """Return whether a file is JSON or JSON Lines, by its extension or its first characters.

    Args:
        name: The file name.
        head: The first lines of the file.
    """
    return get_file_suffix(name) in ("json", *JSON_LINES) or bool(
        _JSON_PREFIX.match("\n".join(line[:1000] for line in head))
    )


def read_json_records(lines: Iterable[tuple[int, str]], source: str, *, allow_pairs: bool = True) -> Iterator[Record]:
    """Yield a record for each top-level JSON value, or for each item of a top-level array.

    Args:
        lines: The number and the text of each line.
        source: The name of the input, for messages.
        allow_pairs: Whether an array of a text and its spans, or of tokens and their tags, is one record.
    """
    text = "\n".join(line for _, line in lines)
    decoder = json.JSONDecoder()
    position = 0
    line = 1
    while match := _VALUE_START.search(text, position):
        line += text.count("\n", position, match.start())
        try:
            value, position = decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            raise SeqtagError(f"{source}:{error.lineno}: this is not JSON: {error.msg}.") from None
        except (RecursionError, ValueError):
            raise SeqtagError(f"{source}:{line}: the JSON is nested too deeply, or has too long a number.") from None
        if isinstance(value, list) and not (allow_pairs and _is_pair(value)):
            yield from (
                Record(line, f"{source}:{line}, record {record_number}", item)
                for record_number, item in enumerate(value, 1)
            )
        else:
            yield Record(line, f"{source}:{line}", value)
        line += text.count("\n", match.start(), position)


def convert_value(value: Any, expected_type: Any, location: str) -> Any:
    """Return a JSON value as an instance of a type, or raise a `SeqtagError` that names the part that differs.

    Args:
        value: A record, or a part of one.
        expected_type: A type that `msgspec.convert` accepts.
        location: The file and line, for error messages.
    """
    try:
        return msgspec.convert(value, expected_type, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise SeqtagError(f"{location}: the record does not have the layout of its format: {error}.") from None


def _is_pair(value: list[object]) -> bool:
    """Return whether an array is one record: a text and its spans, or tokens and their tags."""
    first = value[0] if len(value) == 2 else None
    return isinstance(first, str) or (isinstance(first, list) and all(isinstance(item, str) for item in first))

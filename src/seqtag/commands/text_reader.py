"""The texts that `seqtag predict` reads, in any format, in batches."""

import logging
import queue
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from seqtag.commands.input_file import InputFile
from seqtag.core.errors import SeqtagError
from seqtag.data.config import Column
from seqtag.data.formats.json_values import JSON_LINES, Record, read_json_records
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.text_records import (
    find_text_column,
    find_text_keys,
    has_token_rows,
    read_text_rows,
    require_text_header,
)
from seqtag.data.formats.token_rows import find_token_header, read_token_rows
from seqtag.data.lines import find_encoding_error, get_file_suffix, get_source_name, is_regular_file
from seqtag.inference.inputs import get_max_deferred_length, read_input
from seqtag.models.config import ModelConfig
from seqtag.tasks.task import get_task
from seqtag.tasks.tokenized_input import TokenizedInput

log = logging.getLogger(__name__)

BATCH_CHARACTERS = 150_000
_QUEUE_SIZE = 256
_RECORD_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_OBJECTS_OPENING = re.compile(r"\s*(?:[\[{]\s*$|\[\s*\{)")
_COMPLETE_OBJECT = re.compile(r"\s*\{.*\}\s*$")

PendingRecord = tuple[int | str, Any]
"""A line's number and text, or a parsed value's position in the file and the value."""


class InputRecord(NamedTuple):
    """A text and the fields of its record as they were written. An unreadable record has an `error` and no text."""

    text: str | TokenizedInput | None
    fields: dict[str, Any]
    error: str | None = None


@dataclass
class TextReader:
    """Reads the records of a file. It logs each invalid record with its line number, and continues with the next.

    Attributes:
        file: The open input.
        model_config: The model's config.
        text_field: The value of `--text-field`.
        token_column: The value of `--token-column`.
        error_count: The number of invalid records so far.
        record_type: A `line` of text, a `json line`, a parsed `value`, or the `columns` of a sentence.
    """

    file: InputFile
    model_config: ModelConfig
    text_field: str | None
    token_column: Column | None
    error_count: int = 0
    record_type: str = field(init=False)
    _records: Iterator[PendingRecord] = field(init=False)

    def __post_init__(self) -> None:
        self.record_type, self._records = self._open_records()

    def read_batches(self, max_characters: int = BATCH_CHARACTERS) -> Iterator[list[PendingRecord]]:
        """Yield batches of unparsed records.

        Args:
            max_characters: A batch ends at this size, or when a pipe has no more data.
        """
        batch = []
        character_count = 0
        try:
            for record in self._records if is_regular_file(self.file.path) else _poll_records(self._records):
                if record is not None:
                    batch.append(record)
                    character_count += len(record[1] if isinstance(record[1], str) else str(record[1])) + 20
                if batch and (record is None or character_count >= max_characters):
                    yield batch
                    batch = []
                    character_count = 0
        except SeqtagError:
            yield batch  # The records before the malformed part of the file are still tagged.
            raise
        yield batch

    def parse_records(self, records: Iterable[PendingRecord]) -> list[InputRecord]:
        """Parse and validate records. A blank line of JSON Lines yields neither a text nor an error.

        Args:
            records: Records from `read_batches`.
        """
        parsed_records = []
        for number, value in records:
            try:
                parsed_records.append(self._parse_record(value))
            except (SeqtagError, msgspec.MsgspecError, RecursionError) as error:
                name = get_source_name(self.file.path)
                message = str(error) if str(error).startswith(f"{name}:") else f"{name}:{number}: {error}"
                self.error_count += 1
                log.error("%s", message)
                parsed_records.append(InputRecord(None, {}, message))
        return parsed_records

    def _open_records(self) -> tuple[str, Iterator[PendingRecord]]:
        file = self.file
        source = get_source_name(file.path)
        if file.format == "text":
            return "line", file.lines
        if file.format == "json":
            if _is_json_lines(file):
                return "json line", file.lines
            records = read_json_records(file.read_bounded_lines(), source, allow_pairs=False)
            return "value", _get_values(records, source)
        column_config = self.model_config.column_config
        token_column = self.text_field if self.token_column is None else self.token_column
        if token_column is not None:
            column_config = column_config.with_columns(token_column, None, column_config.feature_columns)
        request = ReadRequest(
            get_task(self.model_config.task), column_config, is_column_config_inherited=token_column is None
        )
        header = find_token_header(file.head, request) if file.format != "conllu" else None
        if file.format == "csv" and not (header and request.is_numeric):
            name = token_column if isinstance(token_column, str) else None
            trained_name = column_config.token_column if isinstance(column_config.token_column, str) else None
            name = name or (trained_name if header else None)
            header = require_text_header(file.head, source, name, "--text-field")
            if self.token_column is None and not has_token_rows(file.head, header, name):
                self.text_field = header.names[find_text_column(header, name) or 0]
                return "value", _get_values(read_text_rows(file.lines, source, header, name), source)
        records = read_token_rows(file.lines, file.head, source, file.format, header, request)
        return "columns", _get_values(records, source)

    def _parse_record(self, value: Any) -> InputRecord:
        if isinstance(value, SeqtagError):
            raise value
        if error_message := find_encoding_error(_join_strings(value), self.file.encoding):
            raise SeqtagError(error_message)
        if self.record_type == "line":
            return InputRecord(self._read_text(value), {})
        if self.record_type == "columns":
            tokens = get_task(self.model_config.task).convert_columns(value, self.model_config)
            return InputRecord(read_input(tokens, self.model_config, is_tokenized=True), {})
        if self.record_type == "json line":
            if not value.strip():
                return InputRecord(None, {})
            # Fields stay undecoded, so that they are written back exactly.
            value = _RECORD_DECODER.decode(value) if value.lstrip().startswith("{") else msgspec.json.decode(value)
        elif not _is_encodable(value):
            raise SeqtagError("the record holds half of a surrogate pair, which is not valid Unicode.")
        if isinstance(value, dict):
            return self._parse_object(value)
        return InputRecord(self._read_text(value), {})

    @cached_property
    def _max_deferred_length(self) -> int:
        return get_max_deferred_length(self.model_config)

    def _read_text(self, value: Any, *, is_tokenized: bool = False) -> str | TokenizedInput:
        if isinstance(value, str) and len(value) <= self._max_deferred_length:
            return value
        return read_input(value, self.model_config, is_tokenized=is_tokenized)

    def _parse_object(self, fields: dict[str, Any]) -> InputRecord:
        if "data" in fields:
            fields["data"] = _decode_value(fields["data"])
        trained_name = self.model_config.column_config.token_column
        keys = find_text_keys(fields, self.text_field or (str(trained_name) if trained_name in fields else None))
        content = _decode_value(fields[keys[0]]) if len(keys) == 1 else fields[keys[0]][keys[1]]
        if not isinstance(content, str | list):
            raise SeqtagError(f"{keys[-1]!r} must be a string or a list of tokens, not {content!r:.60}.")
        feature_names = self.model_config.column_config.feature_columns
        if feature_names and all(name in fields for name in feature_names):
            columns = [content, *(_decode_value(fields[str(name)]) for name in feature_names)]
            if not all(isinstance(column, list) and len(column) == len(content) for column in columns):
                raise SeqtagError(f"each feature needs a list with a value for each of the {len(content)} tokens.")
            content = list(zip(*columns, strict=True))
        if keys in (("text",), ("tokens",)):  # The prediction repeats this field.
            del fields[keys[0]]
        return InputRecord(self._read_text(content, is_tokenized=keys[-1] in ("tokens", "words")), fields)


def _is_json_lines(file: InputFile) -> bool:
    """Return whether `file` has one value per line, and so can be streamed. The first line may be malformed."""
    first_line = next((line for line in file.head if line.strip()), "")
    if _OBJECTS_OPENING.match(first_line):
        return False
    if get_file_suffix(file.path) == "json":
        return _COMPLETE_OBJECT.match(first_line) is not None
    return get_file_suffix(file.path) in JSON_LINES or not first_line.lstrip().startswith("[")


def _get_values(records: Iterable[Record], source: str) -> Iterator[PendingRecord]:
    return ((record.location.removeprefix(f"{source}:"), record.value) for record in records)


def _decode_value(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value


def _join_strings(value: Any) -> str:
    """Return all strings in `value`, joined."""
    if isinstance(value, str):
        return value
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return "".join(map(_join_strings, items))


def _is_encodable(value: Any) -> bool:
    try:
        msgspec.json.encode(value)
    except UnicodeError:
        return False
    return True


def _poll_records(records: Iterator[PendingRecord]) -> Iterator[PendingRecord | None]:
    """Yield the records of a pipe, and None whenever the next read would block, so that no result is delayed."""
    record_queue: queue.Queue[PendingRecord | BaseException] = queue.Queue(_QUEUE_SIZE)

    def enqueue_records() -> None:
        try:
            for record in records:
                record_queue.put(record)
            raise StopIteration
        except Exception as error:  # The consumer thread raises it.
            record_queue.put(error)

    threading.Thread(target=enqueue_records, daemon=True).start()
    while True:
        try:
            item = record_queue.get(timeout=0.01)
        except queue.Empty:
            yield None
            item = record_queue.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, BaseException):
            raise item
        yield item

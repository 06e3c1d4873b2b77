"""Annotations in JSON or JSON Lines."""

from seqtag.data.formats.json_values import is_json, read_json_records
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import build_record_annotations
from seqtag.data.lines import TextFile


def is_json_file(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a file is JSON or JSON Lines.

    Args:
        file: The input.
        request: Unused.
    """
    return is_json(file.name, file.head)


def read_json_file(file: TextFile, request: ReadRequest) -> Annotations:
    """Read a file of JSON records.

    Args:
        file: The input.
        request: The task and the column config.
    """
    return build_record_annotations(read_json_records(file.lines, file.name), file.name, request, "jsonl")

"""Finding the keys under which the records of a file hold their spans."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.column_choice import PREDICTED_NAMES, find_named_column
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.prediction_records import CHECKSUM_KEY
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.record_fields import find_key
from seqtag.data.formats.span_objects import contains_spans, is_span_list

SPAN_KEYS = ("spans", "entities", "label", "labels", "ner", "ents", "annotations")
INPUT_PREFIX = "input_"
"""Marks the fields of a prediction that held the annotations of its input."""


def find_span_keys(records: Sequence[Record], source: str, request: ReadRequest) -> list[str]:
    """Return the keys to read: the one that `request` selects, those of `SPAN_KEYS` with spans, or the only other one.

    The result is empty if those keys hold no span in any record.

    Args:
        records: All records of one file. Each value is a mapping.
        source: The file's name.
        request: Its `tag_column` option may name the key, and its role may select predictions.
    """
    all_fields = {key: item for record in records for key, item in record.value.items()}
    candidates = [
        key
        for key in all_fields
        if isinstance(key, str) and key != "tokens" and any(is_span_list(record.value.get(key)) for record in records)
    ]
    tag_column = request.column_config.tag_column
    if isinstance(tag_column, str):
        return [key for key in candidates if key == find_key(all_fields, [tag_column])]
    if request.role == "predicted" and (predicted_key := find_key(all_fields, PREDICTED_NAMES)):
        return [key for key in candidates if key == predicted_key]
    if standard_keys := [key for key in candidates if key.lower() in SPAN_KEYS]:
        return standard_keys
    other_keys = [key for key in candidates if not _is_other_layer(key) and CHECKSUM_KEY not in all_fields]
    if len(other_keys) > 1:
        raise SeqtagError(f"{source} has spans under {' and '.join(other_keys)}. Name one with --tag-column.")
    return other_keys


def check_unread_spans(value: Mapping[str, Any], location: str, request: ReadRequest) -> None:
    """Raise a `SeqtagError` if a record from which no span was read seems to hold some.

    Args:
        value: The record, without the keys that were read.
        location: Its file and line.
        request: Nothing is checked if the user selected the key to read.
    """
    if isinstance(request.column_config.tag_column, str) or request.role == "predicted" or CHECKSUM_KEY in value:
        return
    for key, item in value.items():
        if key != "tokens" and contains_spans(item) and not _is_other_layer(str(key)):
            raise SeqtagError(
                f"{location}: the record seems to hold annotations under {key!r}, which is not read. "
                "Move them to the key that the other spans have, or name the key to read with --tag-column."
            )


def _is_other_layer(key: str) -> bool:
    """Return whether a key is known not to hold the record's annotations."""
    return key.startswith(INPUT_PREFIX) or find_named_column((*PREDICTED_NAMES, "predictions"), [key]) is not None

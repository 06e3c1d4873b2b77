"""The JSON Lines output of `seqtag predict`, which a reviewer may have edited."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE
from seqtag.data.formats.character_spans import ToolRecord, build_span_annotations, resolve_predictions
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.prediction_records import has_prediction_keys, is_prediction
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.record_fields import read_intent
from seqtag.data.formats.records import read_tag_records
from seqtag.data.formats.span_objects import read_spans

_PREDICTION_KEYS = ("text", "tokens", "tags", "spans")


def has_predictions(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether records are predictions, and `request` does not name one of the keys that their input had.

    Args:
        values: All records of one file.
        request: The task and the column config.
    """
    tag_column = request.column_config.tag_column
    if not has_prediction_keys(values[0]) or (tag_column in values[0] and tag_column not in _PREDICTION_KEYS):
        return False
    spans = [span for value in values if has_prediction_keys(value) for span in value["spans"]]
    if not spans:
        return all(isinstance(tags := value.get("tags"), list) and tags == [OUTSIDE] * len(tags) for value in values)
    return any(isinstance(span, Mapping) and "start_char" in span for span in spans)


def read_predictions(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the character spans or, for a task with one label per token, the tags.

    Args:
        records: All records of one file.
        source: The file's name.
        request: If it needs gold annotations, unreviewed predictions are refused.
    """
    tool_records = [_read_prediction(record, request) for record in records]
    if request.per_token and not request.is_paired:
        resolve_predictions(tool_records, request)
        column_config = request.column_config.with_columns("tokens", "tags", ())
        return read_tag_records(records, source, replace(request, column_config=column_config))
    return build_span_annotations(tool_records, source, "predictions", request)


def _read_prediction(record: Record, request: ReadRequest) -> ToolRecord:
    line, location, value = record
    if not isinstance(value.get("text"), str) or "spans" not in value:
        raise SeqtagError(f"{location}: the record has no text or no spans, which every prediction has.")
    spans = read_spans(value["spans"], location, prefer_characters=True)
    fields = {key: item for key, item in value.items() if key not in _PREDICTION_KEYS}
    intent = read_intent(value, location, request)
    return ToolRecord(value["text"], spans, line, location, fields, is_prediction(value), intent=intent)

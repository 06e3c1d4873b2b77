"""Dataturks' export: `content`, and under `annotation` the labels and `points` of each entity, with inclusive ends."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.character_spans import drop_skipped_records
from seqtag.data.formats.json_values import Record, convert_value
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import read_common_records


class _Entity(msgspec.Struct):
    label: list[str] | str
    points: list[dict[str, Any]]


def has_dataturks_records(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether any record has `content`, and an annotation with `points`.

    Args:
        values: All records of one file.
        request: Unused.
    """
    annotations = (value.get("annotation") for value in values if "content" in value)
    entities = (entity for items in annotations if isinstance(items, list) for entity in items)
    return any(isinstance(entity, Mapping) and "points" in entity for entity in entities)


def read_dataturks_records(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the annotated texts. A span that was selected but not labelled is unknown.

    Args:
        records: All records of one file.
        source: The file's name.
        request: The task and the column config.
    """
    unknown_tag = request.column_config.unknown_tag or DEFAULT_UNKNOWN_TAG
    results = [_convert_record(record, unknown_tag) for record in records]
    return read_common_records(drop_skipped_records(results, source), source, request, is_inclusive=True)


def _convert_record(record: Record, unknown_tag: str) -> Record | str:
    value = dict(record.value)
    entities = convert_value(value.pop("annotation", None), list[_Entity] | None, record.location)
    metadata = value.get("metadata")
    if entities is None and not (isinstance(metadata, Mapping) and metadata.get("status") == "done"):
        return "have no annotation"
    spans = [point | {"label": entity.label or unknown_tag} for entity in entities or [] for point in entity.points]
    return record._replace(value=value | {"spans": spans})

"""CLUENER's records: `label` maps each type to each entity's text to its offsets, whose ends are inclusive."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.json_values import Record, convert_value
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import read_common_records


def has_cluener_records(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether any record has a text, and an object of objects under `label`.

    Args:
        values: All records of one file.
        request: Unused.
    """
    labels = (value.get("label") for value in values if "text" in value)
    return any(isinstance(item, Mapping) for label in labels if isinstance(label, Mapping) for item in label.values())


def read_cluener_records(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the texts and their spans.

    Args:
        records: All records of one file.
        source: The file's name.
        request: The task and the column config.
    """
    common_records = []
    for record in records:
        if "label" not in record.value:
            raise SeqtagError(f'{record.location}: the record has no "label". If its text has no entity, give it {{}}.')
        entities = convert_value(record.value["label"], dict[str, dict[str, list[tuple[int, int]]]], record.location)
        spans = [
            {"start": start, "end": end, "label": label, "text": text}
            for label, ranges_by_text in entities.items()
            for text, ranges in ranges_by_text.items()
            for start, end in ranges
        ]
        common_records.append(record._replace(value={**record.value, "label": spans}))
    return read_common_records(common_records, source, request, is_inclusive=True)

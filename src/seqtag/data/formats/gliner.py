"""GLiNER's training data: `tokenized_text`, and token spans under `ner` whose ends are inclusive."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqtag.data.formats.json_values import Record
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import read_common_records

_TOKENS_KEY = "tokenized_text"


def has_gliner_records(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether the first record has GLiNER's keys.

    Args:
        values: All records of one file.
        request: Unused.
    """
    return values[0].keys() >= {_TOKENS_KEY, "ner"}


def read_gliner_records(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the tokens and their spans.

    Args:
        records: All records of one file.
        source: The file's name.
        request: The task and the column config.
    """
    common_records = []
    for record in records:
        # `text` would be a second thing that the offsets could index, and `label` lists the types to ask for.
        value = {f"gliner_{key}" if key in ("text", "label") else key: item for key, item in record.value.items()}
        common_records.append(record._replace(value=value | {"tokens": value.pop(_TOKENS_KEY, None)}))
    return read_common_records(common_records, source, request, is_inclusive=True)

"""Detecting the JSON records that `seqtag predict` writes, so that they are never read as gold annotations."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from zlib import crc32

from seqtag.core.errors import SeqtagError

CHECKSUM_KEY = "seqtag_prediction"
"""Marks predictions in doccano's and Prodigy's formats. The tools keep the key, so it holds a checksum of the spans."""
REVIEW_KEYS = ("answer", "Comments")
"""Keys that Prodigy and doccano add on export."""
ERROR_KEY = "error"
"""The only key of the record that replaces an input that could not be read."""


def compute_checksum(spans: Iterable[Sequence[Any]]) -> str:
    """Return a checksum of spans that is independent of their order.

    Args:
        spans: Sequences that start with (start, end, label).
    """
    return f"{crc32(json.dumps(sorted(list(span[:3]) for span in spans)).encode()):08x}"


def has_prediction_keys(record: Mapping[str, Any]) -> bool:
    """Return whether a record has the keys of `Prediction.to_dict()`, regardless of any other keys.

    Args:
        record: A JSON object.
    """
    tokens = record.get("tokens")
    has_keys = "text" in record and "tags" in record and isinstance(record.get("spans"), list)
    return has_keys and isinstance(tokens, list) and all(isinstance(token, str) for token in tokens)


def is_prediction(record: Mapping[str, Any]) -> bool:
    """Return whether a record has the keys of a prediction, with a score and character offsets in every span.

    Args:
        record: A JSON object.
    """
    return has_prediction_keys(record) and all(
        isinstance(span, Mapping) and "score" in span and "start_char" in span for span in record["spans"]
    )


def build_prediction_error(location: str) -> SeqtagError:
    """Return the error for a prediction in a file that must have gold annotations.

    Args:
        location: The file and line, for error messages.
    """
    return SeqtagError(
        f"{location}: the record holds unreviewed predictions, not gold annotations. To score them, run: seqtag score "
        "GOLD PREDICTED. To use them as annotations anyway, first run: seqtag convert IN OUT --to jsonl"
    )

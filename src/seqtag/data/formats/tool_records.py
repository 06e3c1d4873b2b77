"""Building the import record of each annotation tool from a text with character spans."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from seqtag.core.records import AnnotatedText
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.prediction_records import CHECKSUM_KEY, REVIEW_KEYS, compute_checksum
from seqtag.data.formats.span_keys import INPUT_PREFIX
from seqtag.data.formats.span_records import TOOL_KEYS

_RESERVED_KEYS = {*TOOL_KEYS, *REVIEW_KEYS, "annotation_id"}


def rename_fields(fields: Mapping[str, Any], reserved_keys: Container[str]) -> dict[str, Any]:
    """Return the fields with `input_` before each reserved key, repeated until the key is unique.

    Args:
        fields: The fields of a record.
        reserved_keys: The keys that the result must not have.
    """
    renamed_fields = {}
    for key, value in fields.items():
        new_key = key
        while new_key in reserved_keys or (new_key != key and new_key in fields):
            new_key = INPUT_PREFIX + new_key
        renamed_fields[new_key] = value
    return renamed_fields


def _get_fields(annotated: AnnotatedText) -> dict[str, Any]:
    """Return the other fields of a text. A predicted one's old annotations are renamed, so that no tool reads them."""
    fields = dict(annotated.fields or {})
    if isinstance(fields.get("data"), Mapping):  # The input was a Label Studio task.
        data = {key: value for key, value in fields.pop("data").items() if (key, value) != ("text", annotated.text)}
        fields = data | rename_fields(fields, data)
    fields.pop(CHECKSUM_KEY, None)
    if annotated.intent is not None:
        fields[INTENT_KEY] = annotated.intent
    return rename_fields(fields, _RESERVED_KEYS if annotated.is_predicted else TOOL_KEYS)


def _get_checksum_field(annotated: AnnotatedText) -> dict[str, str]:
    spans = ((span.start, span.end, span.label) for span in annotated.spans)
    return {CHECKSUM_KEY: compute_checksum(spans)} if annotated.is_predicted else {}


def build_doccano_record(annotated: AnnotatedText) -> dict[str, Any]:
    """Return a doccano record, with a checksum if the spans are predictions.

    Args:
        annotated: A text with its character spans.
    """
    spans = [list(span[:3]) for span in annotated.spans]
    return {**_get_fields(annotated), "text": annotated.text, "label": spans, **_get_checksum_field(annotated)}


def build_prodigy_record(annotated: AnnotatedText) -> dict[str, Any]:
    """Return a Prodigy record: accepted, or with a checksum if the spans are predictions.

    Args:
        annotated: A text with its character spans.
    """
    spans = [{"start": start, "end": end, "label": label} for start, end, label, _ in annotated.spans]
    status = _get_checksum_field(annotated) or {"answer": "accept"}
    return {**_get_fields(annotated), "text": annotated.text, "spans": spans, **status}


def build_label_studio_task(annotated: AnnotatedText) -> dict[str, Any]:
    """Return a Label Studio task, with the control names of its template for named entities.

    Args:
        annotated: A text with its character spans.
    """
    results = [
        {
            "id": f"span{number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {"start": start, "end": end, "text": annotated.text[start:end], "labels": [label]},
            **({} if score is None else {"score": score}),
        }
        for number, (start, end, label, score) in enumerate(annotated.spans)
    ]
    data = {**_get_fields(annotated), "text": annotated.text}
    if annotated.is_predicted:
        return {"data": data, "predictions": [{"model_version": "seqtag", "result": results}]}
    return {"data": data, "annotations": [{"result": results}]}


TOOL_RECORD_BUILDERS: dict[str, Callable[[AnnotatedText], dict[str, Any]]] = {
    "doccano": build_doccano_record,
    "prodigy": build_prodigy_record,
    "label-studio": build_label_studio_task,
}

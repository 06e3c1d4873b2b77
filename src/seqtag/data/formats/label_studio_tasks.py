"""The layouts of Label Studio's exports, each converted to tasks with their annotations."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from seqtag.data.formats.json_values import Record, convert_value
from seqtag.data.formats.prediction_records import CHECKSUM_KEY
from seqtag.data.formats.protocol import ReadRequest

_ANNOTATOR_KEYS = ("annotator", "annotation_id")
_ROW_KEYS = (*_ANNOTATOR_KEYS, "id", "created_at", "updated_at", "lead_time", "agreement")
_TASK_KEYS = ("annotations", "completions", "predictions")


class Result(msgspec.Struct):
    """The output of one control, for one region or for the whole task."""

    value: dict[str, Any] = {}
    type: str = "other"
    from_name: str = "label"
    to_name: str = "text"
    score: float | None = None


class Annotation(msgspec.Struct):
    """The results of one annotator, or of one model."""

    result: list[Result] = []
    was_cancelled: bool | None = False
    skipped: bool | None = False
    ground_truth: bool = False


class Task(msgspec.Struct):
    """A text and its other fields, with all of its annotations. `unread` describes the rest of its record."""

    data: dict[str, Any]
    annotations: list[Annotation] = []
    predictions: list[Annotation | int] = []  # An export may give only their ids.
    unread: list[str] = []

    def list_finished(self) -> list[Annotation]:
        """Return the annotations that were submitted, and not skipped."""
        return [item for item in self.annotations if not item.was_cancelled and not item.skipped]


def has_label_studio_tasks(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether records are tasks, annotations with their tasks, or the rows of a flat export.

    Args:
        values: All records of one file.
        request: Unused.
    """
    if any(_is_full_task(value) or _is_stored_annotation(value) for value in values):
        return True
    if "annotation_id" not in values[0] and ("tokens" in values[0] or CHECKSUM_KEY in values[0]):
        return False
    if any(_are_regions(item) for value in values for item in value.values()):
        return True
    # An export without any span. A list would be annotations in another layout, which kept the key.
    return all("annotation_id" in value and list not in map(type, value.values()) for value in values)


def list_tasks(records: Sequence[Record]) -> list[tuple[Record, Task]]:
    """Return each task with its first record. A flat export has a record for each annotation of a task.

    Args:
        records: All records of one file.
    """
    controls = {key for record in records for key, item in record.value.items() if _are_regions(item)}
    tasks: dict[str, tuple[Record, Task]] = {}
    for record in records:
        value = record.value
        task_id = None
        if _is_full_task(value):
            task = _read_full_task(value, record.location)
        elif _is_stored_annotation(value):
            task = convert_value({"data": value["task"]["data"], "annotations": [value]}, Task, record.location)
            task_id = value["task"].get("id")
        else:
            task = _read_row(value, controls, record.location)
            task_id = value.get("id")
        # Concatenated exports reuse ids, so the longest string, which is the text, is compared too.
        text = max((item for item in task.data.values() if isinstance(item, str)), key=len, default="")
        key = record.location if task_id in (None, "") else repr((task_id, text))
        if key in tasks:
            tasks[key][1].annotations += task.annotations
        else:
            tasks[key] = record, task
    return list(tasks.values())


def _is_full_task(value: Mapping[str, Any]) -> bool:
    has_own_input = "text" in value or "tokens" in value
    return isinstance(value.get("data"), Mapping) and (not has_own_input or not value.keys().isdisjoint(_TASK_KEYS))


def _is_stored_annotation(value: Mapping[str, Any]) -> bool:
    """Return whether a record is an annotation that contains its task, as in a target storage."""
    return "result" in value and isinstance(value.get("task"), Mapping) and "data" in value["task"]


def _are_regions(items: Any) -> bool:
    """Return whether a field of a flat export has the spans of a control."""
    region = items[0] if isinstance(items, list) and items else None
    return (
        isinstance(region, Mapping)
        and "start" in region
        and any(key == "taxonomy" or str(key).endswith("labels") for key in region)
    )


def _read_full_task(value: Mapping[str, Any], location: str) -> Task:
    annotations = value.get("annotations") or value.get("completions") or []
    fields = {"data": value["data"], "annotations": annotations, "predictions": value.get("predictions") or []}
    task: Task = convert_value(fields, Task, location)
    task.unread = [
        f"the task fields: {key}" for key, item in value.items() if key not in ("data", *_TASK_KEYS) and item
    ]
    annotation_keys = {key for annotation in annotations for key, item in annotation.items() if item}
    task.unread += [f"the annotation fields: {key}" for key in sorted(annotation_keys - {"result"})]
    return task


def _read_row(value: Mapping[str, Any], controls: set[str], location: str) -> Task:
    """Read a row of a flat export: the fields of `data`, and a field for each control that has a result."""
    results = [
        Result(region, from_name=key)
        for key in value
        if key in controls
        for region in convert_value(value[key] or [], list[dict[str, Any]], location)
    ]
    annotator_ids = [value[key] for key in _ANNOTATOR_KEYS if key in value]
    is_annotated = results or not annotator_ids or any(item not in (None, "") for item in annotator_ids)
    data = {key: item for key, item in value.items() if key not in controls and key not in (*_ROW_KEYS, CHECKSUM_KEY)}
    unread = [f"the task fields: {key}" for key in _ROW_KEYS if value.get(key)]
    return Task(data, [Annotation(results)] if is_annotated else [], unread=unread)

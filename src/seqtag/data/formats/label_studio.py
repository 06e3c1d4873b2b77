"""Label Studio's exports: JSON, with `annotations` or the older `completions`, and the flat JSON-MIN and CSV."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from seqtag.core.errors import SeqtagError
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.character_spans import RawSpan, ToolRecord, build_span_annotations, drop_skipped_records
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.json_values import Record, convert_value
from seqtag.data.formats.label_studio_tasks import Result, Task, list_tasks
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.record_fields import read_intent
from seqtag.data.formats.span_objects import read_spans

log = logging.getLogger(__name__)

_UPLOAD_PATH = re.compile(r"/data/(?:upload|local-files)/")
_URL = re.compile(r"[a-z][a-z0-9-]*://\S+")


class _Region(NamedTuple):
    """A span, with the names of the control that labelled it and of the object that it is in."""

    span: RawSpan
    control: str
    target: str


class _Selection(NamedTuple):
    """The annotation that is read from a task."""

    record: Record
    data: Mapping[str, Any]
    regions: list[_Region]
    is_predicted: bool
    unread: list[str]


def read_label_studio_tasks(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read one annotation of each task: the one that is marked as ground truth, or else the last.

    Args:
        records: All records of one file.
        source: The file's name.
        request: Its `token_column` option may name the text field, and its `tag_column` the only control to read.
    """
    tasks = list_tasks(records)
    # Predictions are not annotations, and with a task they are not mixed with any.
    has_annotations = any(task.annotations for _, task in tasks)
    allow_predictions = not request.needs_gold and (request.task is None or not has_annotations)
    results = [_select_annotation(record, task, request, allow_predictions) for record, task in tasks]
    selections = drop_skipped_records(results, source)
    if task_count := sum(len(task.list_finished()) > 1 for _, task in tasks):
        log.warning(
            "%s: %d task(s) have several annotations, as from a second annotator. Only the one marked as ground "
            "truth is read, or else the last.",
            *(source, task_count),
        )
    text_keys = _find_text_keys(selections, request)
    tag_column = request.column_config.tag_column
    named_keys = {names: key for names, key in text_keys.items() if names[0] == tag_column}
    tool_records = [
        tool_record
        for selection in selections
        for tool_record in _build_tool_records(selection, named_keys or text_keys, request)
    ]
    annotations = build_span_annotations(tool_records, source, "label-studio", request)
    return annotations if named_keys else replace(annotations, ignored_options=frozenset(["tag_names", "tag_column"]))


def _select_annotation(record: Record, task: Task, request: ReadRequest, allow_predictions: bool) -> _Selection | str:
    finished = task.list_finished()
    predictions = [item for item in task.predictions if not isinstance(item, int)] if allow_predictions else []
    candidates = sorted(finished, key=lambda annotation: annotation.ground_truth) or predictions
    if not candidates:
        return "have no finished annotation"
    regions, unread = _read_results(candidates[-1].result, record.location, request)
    unread += [*task.unread, *("other annotations of the same task" for _ in finished[1:])]
    if len(task.predictions) > (0 if finished else 1):
        unread.append("other predictions of the same task")
    choices = (result.value.get("choices") for result in candidates[-1].result if result.from_name == INTENT_KEY)
    data = task.data | {INTENT_KEY: intent} if (intent := next(choices, None)) else task.data
    return _Selection(record, data, regions, not finished, unread)


def _read_results(results: Sequence[Result], location: str, request: ReadRequest) -> tuple[list[_Region], list[str]]:
    """Return the labelled spans, and a description of each other result."""
    regions = []
    unread = []
    labelled_ranges = set()
    # On a span that has a label, another result is an attribute of the span.
    for result in sorted(results, key=lambda result: ("labels" not in result.value, "taxonomy" not in result.value)):
        value = result.value
        if keys := [key for key in value if key.endswith("labels") and key != "labels"]:
            raise SeqtagError(f"{location}: {keys[0]} are not spans of plain text. Only spans in a Text tag are read.")
        span_range = str((result.to_name, value.get("start"), value.get("end")))
        if "labels" in value:
            labels = value["labels"] or [request.column_config.unknown_tag or DEFAULT_UNKNOWN_TAG]
        elif "start" not in value or span_range in labelled_ranges:
            unread += [f"{result.type} results"] if result.from_name != INTENT_KEY else []
            continue
        elif "taxonomy" in value:
            labels = ["/".join(path) for path in convert_value(value["taxonomy"], list[list[str]], location)]
        else:
            raise SeqtagError(f"{location}: a span has a {result.type} result, but no labels and no taxonomy.")
        labelled_ranges.add(span_range)
        span = {key: value.get(key) for key in ("start", "end", "text")} | {"labels": labels, "score": result.score}
        regions += [_Region(item, result.from_name, result.to_name) for item in read_spans([span], location)]
    return regions, unread


def _find_text_keys(selections: Sequence[_Selection], request: ReadRequest) -> dict[tuple[str, str], str | None]:
    """Return the field of `data` that each control labels: the one with its quotes. An export has only tag names."""
    votes: dict[tuple[str, str], Counter[str]] = {}
    for selection in selections:
        texts = {key: text for key, text in selection.data.items() if isinstance(text, str)}
        for span, control, target in selection.regions:
            counts = votes.setdefault((control, target), Counter())
            counts.update(
                key for key, text in texts.items() if span.quote and text[span.start : span.end] == span.quote
            )
    text_keys = {}
    for (control, target), counts in votes.items():
        best_keys = [key for key in counts if counts[key] == max(counts.values())]
        candidates = best_keys or [key for selection in selections for key in selection.data]
        named_keys = (key for key in (request.column_config.token_column, target, "text") if key in candidates)
        text_keys[control, target] = next(map(str, named_keys), best_keys[0] if len(best_keys) == 1 else None)
    return text_keys


def _build_tool_records(
    selection: _Selection, text_keys: Mapping[tuple[str, str], str | None], request: ReadRequest
) -> list[ToolRecord]:
    """Return a record for each of the task's fields that the project annotates."""
    line, location, task = selection.record
    if "data" in task and isinstance(task.get("id"), int):  # The minimal export has its id among the fields.
        location = f"{location}, task {task['id']}"
    data = selection.data
    string_keys = [key for key, item in data.items() if isinstance(item, str) and key != INTENT_KEY]
    named_keys = (str(key) for key in (request.column_config.token_column, "text") if key in string_keys)
    default_key = next(named_keys, string_keys[0] if len(string_keys) == 1 else None)
    spans_by_key: dict[str | None, list[RawSpan]] = {key or default_key: [] for key in text_keys.values() or [None]}
    unread = list(selection.unread)
    for span, control, target in selection.regions:
        if (control, target) in text_keys:
            spans_by_key[text_keys[control, target] or default_key].append(span)
        else:
            unread.append(f"the spans of the controls: {control}")
    tool_records = []
    for key, spans in spans_by_key.items():
        if key not in string_keys:
            if spans or len(spans_by_key) == 1:
                raise SeqtagError(f"{location}: cannot tell which field is the text. Name it with --token-column.")
            continue
        text = data[str(key)]
        if _UPLOAD_PATH.match(text) or (_URL.fullmatch(text) and any(span.quote is None for span in spans)):
            raise SeqtagError(
                f"{location}: the text is the path of an upload, {text[:80]!r}, and the export does not have its "
                "content. Replace each path with the text of its file."
            )
        intent = read_intent(data, location, request)
        fields = {name: item for name, item in data.items() if name not in (key, INTENT_KEY if intent else key)}
        is_predicted = selection.is_predicted or None
        tool_records.append(ToolRecord(text, spans, line, location, fields, is_predicted, unread, intent))
    return tool_records

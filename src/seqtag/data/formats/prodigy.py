"""Prodigy's tasks, as `db-out` exports them: complete annotations, and binary answers about single spans."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.character_spans import RawSpan, ToolRecord, build_span_annotations, drop_skipped_records
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.span_keys import find_span_keys
from seqtag.data.formats.span_records import build_tool_record, read_record_spans

log = logging.getLogger(__name__)

_ANSWERS = ("accept", "reject", "ignore")
_BINARY_VIEWS = ("ner", "spans")
_OTHER_VIEWS = ("choice", "classification", "text", "html")
"""Interfaces that show spans, and ask about something else."""
_BINARY_SPAN_KEYS = ("answer", "rank", "priority")
"""Keys of a binary question's span, in an export that does not name the interface."""


def has_prodigy_tasks(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether any record has a text and Prodigy's hash or answer, and the file was not converted to tokens.

    Args:
        values: All records of one file.
        request: Unused.
    """
    tokens = values[0].get("tokens")
    if isinstance(tokens, list) and any(isinstance(token, str) for token in tokens):
        return False
    return any("_input_hash" in value or ("text" in value and value.get("answer") in _ANSWERS) for value in values)


def read_prodigy_tasks(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the accepted tasks. The answers about one text are merged, and binary ones leave the rest of it unknown.

    Args:
        records: All records of one file.
        source: The file's name.
        request: The task and the column config.
    """
    span_keys = find_span_keys(records, source, request) or ["spans"]
    results: list[ToolRecord | str] = []
    answers_by_input: dict[object, list[ToolRecord]] = {}
    for record in records:
        if record.value.get("answer", "accept") != "accept":
            results.append("were rejected or ignored")
            continue
        spans = read_record_spans(record, span_keys, request)
        if any("token_start" in span and "start" not in span for span in _list_span_objects(record.value)):
            raise SeqtagError(f"{record.location}: a span has token_start, but not the character offset start.")
        answer = build_tool_record(record, spans, span_keys, request)._replace(is_partial=_is_partial(record.value))
        is_mergeable = answer.is_partial or record.value.keys() >= {"_input_hash", "answer"}
        answers_by_input.setdefault(answer.text if is_mergeable else record.location, []).append(answer)
    results += map(_merge_answers, answers_by_input.values())
    if merged_count := sum(len(answers) > 1 for answers in answers_by_input.values()):
        log.warning("%s: %d text(s) have several answers, whose spans are merged.", source, merged_count)
    tool_records = drop_skipped_records(results, source)
    if partial_count := sum(record.is_partial for record in tool_records):
        log.info("%s: %d text(s) have only binary answers, so their other tokens are unknown.", source, partial_count)
    return build_span_annotations(tool_records, source, "prodigy", request)


def _list_span_objects(value: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    spans = value.get("spans")
    return [span for span in spans if isinstance(span, Mapping)] if isinstance(spans, list) else []


def _is_partial(value: Mapping[str, Any]) -> bool:
    spans = _list_span_objects(value)
    view = value.get("_view_id")
    if "answer" not in value or value.get("no_missing"):
        return False
    if view is None and "_is_binary" not in value:
        return any(span.keys() & _BINARY_SPAN_KEYS for span in spans)
    # A binary question without spans asks whether the text has no entities.
    return view in _OTHER_VIEWS or bool(value.get("_is_binary", view in _BINARY_VIEWS) and spans)


def _merge_answers(answers: Sequence[ToolRecord]) -> ToolRecord | str:
    """Merge the answers about one text, as from a pass for each label. Of overlapping spans, the last is kept."""
    is_partial = all(answer.is_partial for answer in answers)
    spans = list(answers[-1].spans)
    covered_offsets: set[int] = set()
    later_spans = spans.copy()
    for answer in reversed(answers[:-1]):
        covered_offsets.update(*(_get_offsets(span, answer.text) for span in later_spans))
        later_spans = [span for span in answer.spans if covered_offsets.isdisjoint(_get_offsets(span, answer.text))]
        spans += later_spans
    if is_partial and not spans:
        return "have no accepted span"
    return answers[0]._replace(spans=spans, is_partial=is_partial)


def _get_offsets(span: RawSpan, text: str) -> range:
    return range(len(text))[span.start : span.end]

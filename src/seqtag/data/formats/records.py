"""Records from JSON, a table, a dataset or Python: dispatch to a tool's format, and the common record."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.records import flatten_sentences
from seqtag.data.formats.column_choice import check_paired_names, get_tag_column_names, get_token_column_names
from seqtag.data.formats.columns import SentenceBlock, Table
from seqtag.data.formats.intent_fields import attach_intents
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.prediction_records import ERROR_KEY
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.record_fields import (
    RECORD_HINT,
    attach_record,
    describe_fields,
    find_key,
    read_input_columns,
    read_intent,
    read_string_list,
)
from seqtag.data.formats.registry import FORMATS, detect_format
from seqtag.data.formats.span_keys import SPAN_KEYS, check_unread_spans, find_span_keys
from seqtag.data.formats.span_records import read_span_records
from seqtag.data.formats.tables import build_table_annotations

log = logging.getLogger(__name__)

_SPAN_TAG = re.compile(r"""(?:^|[\s'"])[BSU]-\w""")


def enumerate_python_records(items: Iterable[Any], name: str) -> Iterable[Record]:
    """Yield a record for each item of an iterable, with its index as its location.

    Args:
        items: Mappings, pairs or lists of (token, tag) tuples.
        name: The name of the split, for messages.
    """
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise SeqtagError(f"{name} takes a list of records or a DataFrame. For a file, use data.{name}=FILE.")
    return (Record(index, f"{name}[{index}]", item) for index, item in enumerate(items))


def build_record_annotations(
    records: Iterable[Record], source: str, request: ReadRequest, format_name: str
) -> Annotations:
    """Read records as documents, in the tool's format that `request` names or that they have, or as common records.

    Args:
        records: JSON values, table rows or Python objects.
        source: The name of the input, for messages.
        request: The task and the column config.
        format_name: The format name to report. `jsonl` is replaced by the name of the tool.
    """
    objects = list(_read_objects(records))
    if not objects:
        raise SeqtagError(f"{source} holds no sentences.")
    named_formats = (item for item in FORMATS if item.kind == "records" and item.name == request.column_config.format)
    values = [record.value for record in objects]
    if tool_format := next(named_formats, None) or detect_format("records", "tags", values, request):
        annotations = replace(tool_format.read_input(objects, source, request), format=tool_format.name)
    elif (nested_records := _unwrap_records(objects, request)) is not None:
        return build_record_annotations(nested_records, source, request, format_name)
    else:
        annotations = read_common_records(objects, source, request)
    # The fields of a record cannot be selected by index.
    index_options = {
        name for name in ("token_column", "tag_column") if isinstance(getattr(request.column_config, name), int)
    }
    return replace(
        annotations,
        format=annotations.format if format_name == "jsonl" else format_name,
        ignored_options=annotations.ignored_options | index_options,
    )


def read_common_records(
    records: Sequence[Record], source: str, request: ReadRequest, *, is_inclusive: bool = False
) -> Annotations:
    """Read records of tokens with tags, tokens with spans, or a text with spans.

    Args:
        records: All records of one file. Each value is a mapping.
        source: The name of the input, for messages.
        request: The task and the column config.
        is_inclusive: Whether the file's format defines the end of a span as its last index.
    """
    if not records:
        raise SeqtagError(f"{source} holds no sentences.")
    all_fields = {key: item for record in records for key, item in record.value.items()}
    check_paired_names(list(map(str, all_fields)), source, request)
    request = replace(request, is_paired=False)
    tag_key = find_key(all_fields, get_tag_column_names(request))
    has_tags = any(_are_tags(record.value.get(tag_key)) for record in records)
    span_keys = [] if request.per_token and has_tags else find_span_keys(records, source, request)
    if not span_keys and not has_tags:  # No record has a span, or the spans are malformed.
        is_named = isinstance(request.column_config.tag_column, str)
        span_keys = [key for key in all_fields if (key == tag_key if is_named else key in (tag_key, *SPAN_KEYS))]
    if span_keys:
        return read_span_records(records, span_keys, source, request, is_inclusive=is_inclusive)
    if tag_key is None and _has_only_intents(records, request):
        return _read_intent_records(records, source, request)
    return read_tag_records(records, source, request)


def _has_only_intents(records: Sequence[Record], request: ReadRequest) -> bool:
    """Return whether the records have intents, and nothing that may be their tags under an unknown key."""
    if request.column_config.tag_column is not None:
        return False
    if not any(read_intent(record.value, record.location, request) for record in records):
        return False
    input_key = find_key(records[0].value, get_token_column_names(request))
    values = (item for record in records for key, item in record.value.items() if key != input_key)
    return not any(_SPAN_TAG.search(str(item)) for item in values)


def _read_intent_records(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    span_records = [record._replace(value={**record.value, SPAN_KEYS[0]: []}) for record in records]
    annotations = read_span_records(span_records, SPAN_KEYS[:1], source, request)
    intents = [sentence.intent for sentence in flatten_sentences(annotations.documents)]
    return attach_intents(annotations, intents, has_slots=False)


def read_tag_records(records: Iterable[Record], source: str, request: ReadRequest) -> Annotations:
    """Read records with one tag per token.

    Args:
        records: Each value is a mapping.
        source: The name of the input, for messages.
        request: The task and the column config.
    """
    blocks = []
    sentence_records = []
    document_number = 0
    previous_document_id = None
    unknown_tag = request.column_config.get_unknown_tag(per_token=request.per_token) or ""
    tag_names = get_tag_column_names(request)
    keys: dict[Any, Any] = {}
    for record in records:
        keys.update(record.value)
        if (tag_key := find_key(record.value, tag_names)) is None:
            check_unread_spans(record.value, record.location, request)
        columns = read_input_columns(record, request)
        tags = read_string_list(record, tag_names, "tags", unknown_tag)
        if len(tags) != len(columns[0]):
            raise SeqtagError(f"{record.location}: the record has {len(columns[0])} token(s) but {len(tags)} tag(s).")
        if record.value.get("document") != previous_document_id:
            previous_document_id = record.value.get("document")
            document_number += 1
        if tags:
            sentence_records.append((record, [tag_key]))
            blocks.append(
                SentenceBlock.from_rows(
                    list(zip(*columns, tags, strict=True)), record.line, document_number, [record.line]
                )
            )
    feature_indices = range(1, len(request.column_config.feature_columns) + 1)
    table = Table(
        source,
        blocks,
        ["tokens", *map(str, feature_indices), find_key(keys, tag_names) or "tags"],
        describe_fields(keys, request, tag_names),
    )
    column_config = request.column_config.with_columns(
        0, None if request.column_config.tag_column is None else -1, tuple(feature_indices)
    )
    annotations = build_table_annotations(table, "jsonl", replace(request, column_config=column_config))
    remaining_records = iter(sentence_records)
    documents = []
    for document in annotations.documents:
        sentences = [attach_record(sentence, *next(remaining_records), request) for sentence in document.sentences]
        documents.append(replace(document, sentences=tuple(sentences)))
    description = f"tokens in {find_key(keys, get_token_column_names(request))!r}, tags in {table.names[-1]!r}"
    return replace(annotations, documents=documents, columns=description)


def _are_tags(items: Any) -> bool:
    """Return whether a value is a non-empty list or string of tags, as opposed to spans or nothing."""
    if isinstance(items, list | tuple):
        return any(isinstance(item, str | int | None) for item in items)
    return bool(items.strip()) if isinstance(items, str) else hasattr(items, "tolist")


def _read_objects(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        value = _convert_to_mapping(record)
        if len(value) == 1 and ERROR_KEY in value:
            log.warning("%s: the record is left out, because it holds only an error message.", record.location)
        else:
            yield record._replace(value=value)


def _convert_to_mapping(record: Record) -> Mapping[str, Any]:
    """Return a mapping for a mapping, (text, spans), (text, {"entities": spans}), (tokens, tags) or [(token, tag)]."""
    value = record.value
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        if isinstance(value, list) and all(isinstance(row, tuple) and len(row) == 2 for row in value):
            return {"tokens": [token for token, _ in value], "tags": [tag for _, tag in value]}
        if len(value) == 2 and isinstance(value[0], str):
            return {"text": value[0], **(value[1] if isinstance(value[1], Mapping) else {"label": value[1]})}
        if len(value) == 2:
            return {"tokens": value[0], "tags": value[1]}
    raise SeqtagError(f"{record.location}: {value!r:.60} is not a record. {RECORD_HINT}")


def _unwrap_records(objects: Sequence[Record], request: ReadRequest) -> list[Record] | None:
    """Return the records of a file that is one object with a list of them, as in `{"annotations": [...]}`, or None."""
    line, location, value = objects[0]
    input_names = (*get_token_column_names(request), "content")
    if len(objects) > 1 or find_key(value, input_names) is not None:
        return None

    def is_record(item: Any) -> bool:
        if isinstance(item, Mapping):
            return find_key(item, (*input_names, "data")) is not None
        return isinstance(item, list) and len(item) == 2 and isinstance(item[1], Mapping | list)

    keys = [key for key, items in value.items() if isinstance(items, list) and any(map(is_record, items))]
    if len(keys) > 1:
        raise SeqtagError(f"{location}: there are records under {' and '.join(keys)}. Save each list as its own file.")
    if not keys:
        return None
    # Annotation tools write null for a text that was skipped.
    items = enumerate(value[keys[0]], 1)
    return [Record(line, f"{location}, record {number}", item) for number, item in items if item is not None]

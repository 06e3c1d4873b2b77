"""The common record with spans: a text or tokens, and a list of spans of characters or of tokens."""

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import eq
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import check_sentence
from seqtag.core.records import Document, Mention, Sentence, TextSpan, Token, sort_mentions
from seqtag.core.schemes import OUTSIDE, read_mentions, split_tag
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.character_spans import (
    RawSpan,
    ToolRecord,
    build_span_annotations,
    summarize_unread,
    unify_span_labels,
)
from seqtag.data.formats.column_choice import get_tag_column_names, get_token_column_names
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.offset_conventions import (
    Convention,
    OffsetEvidence,
    choose_convention,
    count_confirmed_spans,
    normalize_span_text,
)
from seqtag.data.formats.prediction_records import CHECKSUM_KEY, REVIEW_KEYS, compute_checksum
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.record_fields import (
    RECORD_HINT,
    attach_record,
    describe_fields,
    find_key,
    find_text_key,
    read_input_columns,
    read_intent,
)
from seqtag.data.formats.span_keys import SPAN_KEYS, check_unread_spans
from seqtag.data.formats.span_labels import are_prefixed_labels, merge_prefixed_spans
from seqtag.data.formats.span_objects import list_span_fields, list_span_strings, read_spans

log = logging.getLogger(__name__)

TOOL_KEYS = {"text", "data", "tokens", "tags", "predictions", "completions", "answer", *SPAN_KEYS}
"""The keys that a reader interprets, and that therefore cannot be passed through as the other fields of a text."""


def read_span_records(
    records: Sequence[Record],
    span_keys: Sequence[str],
    source: str,
    request: ReadRequest,
    *,
    is_inclusive: bool = False,
) -> Annotations:
    """Read records with spans, whose offset convention is determined from all of them.

    Args:
        records: All records of one file. Each value is a mapping.
        span_keys: The keys that hold the spans.
        source: The file's name.
        request: The task and the column config.
        is_inclusive: Whether the file's format defines the end of a span as its last index.
    """
    if request.per_token:
        raise SeqtagError(f"{source} holds spans, but task={request.task_name} takes one label per token.")
    evidence = [_collect_evidence(record, span_keys, request) for record in records]
    convention = choose_convention(evidence, source, is_inclusive=is_inclusive)
    if convention.is_inclusive != is_inclusive:
        log.info("%s: the span ends are read as %s.", source, "inclusive" if convention.is_inclusive else "exclusive")
    _check_tags(records, evidence, convention, span_keys, request)
    record_spans = [
        [span._replace(end=span.end + 1) for span in item.spans] if convention.is_inclusive else list(item.spans)
        for item in evidence
    ]
    if convention.unit == "tokens":
        return _read_token_spans(records, unify_span_labels(record_spans, source, request), span_keys, source, request)
    tool_records = [
        build_tool_record(record, spans, span_keys, request)
        for record, spans in zip(records, record_spans, strict=True)
    ]
    return build_span_annotations(tool_records, source, "doccano", request)


def read_record_spans(record: Record, span_keys: Sequence[str], request: ReadRequest) -> list[RawSpan]:
    """Return the spans under `span_keys`. A record that has none must not seem to have any under another key.

    Args:
        record: A record whose value is a mapping.
        span_keys: The keys that hold the spans.
        request: The task and the column config.
    """
    spans = [span for key in span_keys for span in read_spans(record.value.get(key), record.location)]
    if not spans:
        other_fields = {key: item for key, item in record.value.items() if key not in span_keys}
        check_unread_spans(other_fields, record.location, request)
    return spans


def build_tool_record(
    record: Record, spans: list[RawSpan], span_keys: Sequence[str], request: ReadRequest
) -> ToolRecord:
    """Return a record's text with its character spans and its other fields.

    Args:
        record: A record whose value is a mapping.
        spans: Its spans, with exclusive ends.
        span_keys: The keys that held them.
        request: The task and the column config.
    """
    line, location, value = record
    if (text_key := find_text_key(value, request)) is None:
        raise SeqtagError(f"{location}: the record has no text. --token-column names another key.")
    intent = read_intent(value, location, request)
    read_keys = (text_key, *span_keys, "answer", CHECKSUM_KEY, INTENT_KEY if intent else text_key)
    other_fields = {key: item for key, item in value.items() if key not in read_keys}
    unread = [
        f"the fields: {key}"
        for key, item in other_fields.items()
        if key in TOOL_KEYS and item is not None and item != []
    ]
    unread += [name for key in span_keys for name in list_span_fields(value.get(key))]
    is_predicted = None
    if CHECKSUM_KEY in value:
        is_predicted = value[CHECKSUM_KEY] == compute_checksum(spans) and not value.keys() & REVIEW_KEYS
    fields = {key: item for key, item in other_fields.items() if key not in TOOL_KEYS}
    return ToolRecord(value[text_key], spans, line, location, fields, is_predicted, unread, intent)


def _collect_evidence(record: Record, span_keys: Sequence[str], request: ReadRequest) -> OffsetEvidence:
    value = record.value
    text_key = find_text_key(value, request)
    tokens = _get_tokens(value, text_key, request)
    if text_key is None and tokens is None:
        raise SeqtagError(f"{record.location}: the record has no text and no tokens. {RECORD_HINT}")
    spans = read_record_spans(record, span_keys, request)
    # A table gives null for a missing cell, and some tools write null for a text without spans.
    if not any(key in value and (text_key or value[key] is not None) for key in span_keys):
        raise SeqtagError(
            f"{record.location}: the record has no list of spans. If its text has none, give it an empty list."
        )
    strings = [string for key in span_keys for string in list_span_strings(value.get(key))]
    expected_texts = {*map(normalize_span_text, strings), *_list_tagged_texts(value, tokens, span_keys, request)}
    return OffsetEvidence(None if text_key is None else value[text_key], tokens, spans, expected_texts - {""})


def _get_tokens(value: Mapping[str, Any], text_key: str | None, request: ReadRequest) -> list[str] | None:
    key = find_key(value, get_token_column_names(request))
    if key is None or key == text_key:
        return None
    items = value[key].split() if isinstance(value[key], str) else value[key]
    if not hasattr(items, "__len__") or any(isinstance(item, Mapping) for item in items):
        return None
    return list(map(str, items))


def _list_tagged_texts(
    value: Mapping[str, Any], tokens: Sequence[str] | None, span_keys: Sequence[str], request: ReadRequest
) -> list[str]:
    """Return the text of each entity that the record's span tags mark, if it has any beside its spans."""
    if tokens is None:
        return []
    other_fields = {key: item for key, item in value.items() if key not in span_keys}
    tag_names = [name for name in get_tag_column_names(ReadRequest(request.task)) if not name.startswith("chunk")]
    tags = other_fields.get(find_key(other_fields, tag_names) or "")
    if not isinstance(tags, list) or len(tags) != len(tokens):
        return []
    pairs = [pair for tag in tags if (pair := split_tag(str(tag)))]
    mentions = read_mentions(pairs) if len(pairs) == len(tags) else ()
    return [normalize_span_text("".join(tokens[start:end])) for start, end, _ in mentions]


def _check_tags(
    records: Sequence[Record],
    evidence: Sequence[OffsetEvidence],
    convention: Convention,
    span_keys: Sequence[str],
    request: ReadRequest,
) -> None:
    """Refuse records whose tags mark other entities than their spans, unless the user chose between the two."""
    if isinstance(request.column_config.tag_column, str) or request.role == "predicted":
        return
    tagged_records = [
        (record.location, item._replace(expected_texts=set(texts)))
        for record, item in zip(records, evidence, strict=True)
        if (texts := _list_tagged_texts(record.value, item.tokens, span_keys, request))
    ]
    conflicts = [(location, item) for location, item in tagged_records if not count_confirmed_spans([item], convention)]
    # A span that splits a token differs from its tags, so a minority of conflicts is expected.
    if 2 * len(conflicts) <= len(tagged_records):
        conflicts = [(location, item) for location, item in conflicts if not item.spans]
    if conflicts:
        raise SeqtagError(
            f"{conflicts[0][0]}: the record's tags and its {span_keys[0]} mark different entities. "
            "Name the key to read with --tag-column."
        )


def _read_token_spans(
    records: Sequence[Record],
    record_spans: Sequence[list[RawSpan]],
    span_keys: Sequence[str],
    source: str,
    request: ReadRequest,
) -> Annotations:
    unknown_tag = request.column_config.unknown_tag or DEFAULT_UNKNOWN_TAG
    is_prefixed = are_prefixed_labels((span.label for spans in record_spans for span in spans), unknown_tag)
    sentences = []
    for record, spans in zip(records, record_spans, strict=True):
        sentence = _build_sentence(record, spans, request, unknown_tag, is_prefixed)
        sentences.append((record.value.get("document"), attach_record(sentence, record, span_keys, request)))
    documents = []
    for name, pairs in groupby((pair for pair in sentences if pair[1].tokens), key=lambda pair: pair[0]):
        document_sentences = [sentence for _, sentence in pairs]
        parts = [[sentence] for sentence in document_sentences] if name is None else [document_sentences]
        documents += [Document(tuple(part), source) for part in parts]
    if not documents:
        raise SeqtagError(f"{source} holds no sentences.")
    other_keys = (key for record in records for key in record.value if key not in span_keys)
    span_fields = (name for record in records for key in span_keys for name in list_span_fields(record.value.get(key)))
    unread = [*describe_fields(other_keys, request), *summarize_unread(span_fields)]
    return Annotations(
        source, "jsonl", "token spans", documents, unread=unread, ignored_options=frozenset(["tag_names"])
    )


def _build_sentence(
    record: Record, spans: Sequence[RawSpan], request: ReadRequest, unknown_tag: str, is_prefixed: bool
) -> Sentence:
    tokens, *features = read_input_columns(record, request)
    check_sentence(tokens, record.location)
    mentions = sort_mentions(_build_mention(span, tokens, record.location) for span in spans if span.label != OUTSIDE)
    if is_prefixed:
        merged_spans = merge_prefixed_spans((TextSpan(*mention) for mention in mentions), eq)
        mentions = sort_mentions(Mention(*span[:3]) for span in merged_spans)
    known_mentions = tuple(mention for mention in mentions if mention.label != unknown_tag)
    unknown_indices = {index for start, end, label in mentions if label == unknown_tag for index in range(start, end)}
    unknown_indices.difference_update(*(range(start, end) for start, end, _ in known_mentions if unknown_indices))
    words = tuple(map(Token.from_features, tokens, *features) if features else tokens)
    return Sentence(words, known_mentions, record.line, tuple(sorted(unknown_indices)))


def _build_mention(span: RawSpan, tokens: list[str], location: str) -> Mention:
    covered_text = normalize_span_text("".join(tokens[span.start : span.end]))
    matches_quote = span.quote is None or normalize_span_text(span.quote) == covered_text
    if not 0 <= span.start < span.end <= len(tokens) or not matches_quote:
        raise SeqtagError(
            f"{location}: the span [{span.start}, {span.end}) does not fit its {len(tokens)} tokens. "
            "start and end count tokens from 0, and end is one past the last."
        )
    return Mention(span.start, span.end, span.label)

"""Character spans from annotation tools: detecting the unit of their offsets, and aligning them with tokens."""

import logging
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import sqrt
from typing import Any, NamedTuple, TypeVar

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import check_sentence
from seqtag.core.records import AnnotatedText, Document, TextSpan
from seqtag.core.schemes import OUTSIDE
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.json_values import append_record_id
from seqtag.data.formats.prediction_records import build_prediction_error
from seqtag.data.formats.protocol import Annotations, ReadRequest, build_unpaired_error
from seqtag.data.formats.span_labels import are_prefixed_labels, choose_label_spellings, merge_prefixed_spans
from seqtag.text.alignment import fit_tokenizer_to_spans, split_annotated_text

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")
_MAX_ALIGNMENT_SCORE = 2
_OTHER_UNITS = {
    "UTF-16 units": (re.compile("[\U00010000-\U0010ffff]"), 1),
    "a CRLF as one character": (re.compile("\r\n"), -1),
}
"""For each unit, what it counts differently from code points, and how many more units it counts for that."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class RawSpan(NamedTuple):
    """A span as written in a record. `quote` is the text that the record says it covers."""

    start: int
    end: int
    label: str
    quote: str | None = None
    score: float | None = None


class ToolRecord(NamedTuple):
    """A text with character spans, which is what every format of raw text is converted to.

    Attributes:
        text: The raw text.
        spans: Its spans, with exclusive ends.
        line: The line number at which the record starts.
        location: The file and line, for messages.
        fields: The record's other fields.
        is_predicted: True for an unchanged prediction, False for one that was reviewed, and otherwise None.
        unread: Descriptions of the content that is in no other attribute, for `summarize_unread`.
        intent: The class of the text, if the task reads intents.
        is_partial: Whether the text outside the spans is unannotated, as opposed to outside any entity.
    """

    text: str
    spans: list[RawSpan]
    line: int
    location: str
    fields: Mapping[str, Any] | None = None
    is_predicted: bool | None = None
    unread: Sequence[str] = ()
    intent: str | None = None
    is_partial: bool = False


def build_span_annotations(
    records: Sequence[ToolRecord], source: str, format_name: str, request: ReadRequest, *, has_columns: bool = True
) -> Annotations:
    """Tokenize each record's text, and align its character spans with the tokens.

    Args:
        records: The texts with their spans.
        source: The name of the input, for messages.
        format_name: The format name to report.
        request: The task and the column config.
        has_columns: Whether the format has keys that the column options can name.
    """
    records = resolve_predictions(records, request)
    if request.is_paired:
        raise build_unpaired_error(source)
    if request.per_token:
        raise SeqtagError(f"{source} holds spans, but task={request.task_name} takes one label per token.")
    if request.column_config.feature_columns:
        raise SeqtagError(f"{source} holds raw text, which has no feature columns.")
    unknown_tag = request.column_config.unknown_tag or DEFAULT_UNKNOWN_TAG
    record_spans = unify_span_labels([record.spans for record in records], source, request)
    records = [record._replace(spans=spans) for record, spans in zip(records, record_spans, strict=True)]
    texts = _build_annotated_texts(records, source, unknown_tag)
    # An unknown span may cover several sentences, whose last words would be taken for abbreviations.
    word_tokenizer = request.word_tokenizer or fit_tokenizer_to_spans(
        replace(text, spans=tuple(span for span in text.spans if span.label != unknown_tag)) for text in texts
    )
    is_file = format_name == "brat"
    documents = []
    inexact = []
    for record, text in zip(records, texts, strict=True):
        location = "" if is_file else append_record_id(record.location, record.fields)
        sentences = split_annotated_text(
            text,
            word_tokenizer,
            unknown_tag,
            cut=request.split_at_span_boundaries,
            record_location=location,
            is_file=is_file,
        )
        for sentence in sentences:
            check_sentence(sentence.tokens, record.location)
            inexact += [
                (record.location, " ".join(sentence.tokens[start:end])) for start, end, _ in sentence.inexact_mentions
            ]
        if sentences or request.task is None:
            text_source = f"{record.location.removesuffix('.ann')}.txt" if is_file else source
            documents.append(Document(tuple(sentences), text_source, text))
    if not any(document.sentences for document in documents):
        raise SeqtagError(f"{source} holds no sentences.")
    if inexact:
        log.warning(
            "%d span(s) cut a token or cross a sentence end, first at %s: %r. "
            "A model learns them as whole tokens, and they count as misses.",
            *(len(inexact), inexact[0][0], inexact[0][1][:80]),
        )
    return Annotations(
        source,
        format_name,
        "character spans",
        documents,
        word_tokenizer=word_tokenizer,
        unread=summarize_unread(item for record in records for item in record.unread),
        ignored_options=frozenset(["tag_names", *(() if has_columns else ("token_column", "tag_column"))]),
    )


def unify_span_labels(
    record_spans: Sequence[list[RawSpan]], source: str, request: ReadRequest
) -> Sequence[list[RawSpan]]:
    """Return the spans with one spelling for labels that differ only in case.

    Args:
        record_spans: The spans of each record of one file.
        source: The file's name.
        request: Gives the known labels, whose spelling takes precedence.
    """
    counts = Counter(span.label for spans in record_spans for span in spans)
    spellings = choose_label_spellings(counts, set(request.labels), source)
    if all(label == spelling for label, spelling in spellings.items()):
        return record_spans
    return [[span._replace(label=spellings[span.label]) for span in spans] for spans in record_spans]


def resolve_predictions(records: Sequence[ToolRecord], request: ReadRequest) -> Sequence[ToolRecord]:
    """Mark all predictions as reviewed if any one is, since a reviewer leaves the correct ones unchanged.

    Args:
        records: All records of one file.
        request: If it needs gold annotations, unreviewed predictions are refused.
    """
    if any(record.is_predicted is False for record in records):
        return [record._replace(is_predicted=False) for record in records]
    if request.needs_gold and (predicted := next((record for record in records if record.is_predicted), None)):
        raise build_prediction_error(predicted.location)
    return records


def drop_skipped_records(results: Sequence[_Item | str], source: str) -> list[_Item]:
    """Return the records, and log the number that were skipped for each reason.

    Args:
        results: Each record or, for a skipped one, the end of the sentence "they ...".
        source: The name of the input, for messages.
    """
    for reason, count in Counter(result for result in results if isinstance(result, str)).items():
        log.warning("%s: %d record(s) are left out, because they %s.", source, count, reason)
    return [result for result in results if not isinstance(result, str)]


def summarize_unread(items: Iterable[str]) -> list[str]:
    """Return one phrase per kind of unread content, with its names or its count.

    Args:
        items: Descriptions of the form `kind: name` or `kind`.
    """
    names_by_kind: dict[str, list[str]] = {}
    for item, count in Counter(items).items():
        kind, separator, name = item.partition(": ")
        names_by_kind.setdefault(kind, []).append(name if separator else f"({count:,})")
    return [f"{kind} {', '.join(names)}" for kind, names in names_by_kind.items()]


def detect_offset_unit(records: Sequence[ToolRecord]) -> str:
    """Return the unit under which the spans align best with the words, or an empty string for code points.

    Browsers count UTF-16 code units, and some tools count CRLF as one character.

    Args:
        records: All records of one file.
    """
    gains = {"": 0} | {unit: _measure_alignment_gain(records, unit) for unit in _OTHER_UNITS}
    return max(gains, key=gains.__getitem__)


def _build_annotated_texts(records: Sequence[ToolRecord], source: str, unknown_tag: str) -> list[AnnotatedText]:
    """Convert the offsets to code points, and trim and sort the spans."""
    if best_unit := detect_offset_unit(records):
        log.info("%s: the offsets count %s, and are converted.", source, best_unit)
    is_prefixed = are_prefixed_labels((span.label for record in records for span in record.spans), unknown_tag)
    texts = []
    trimmed_locations = list[str]()
    for record in records:
        if _SURROGATE.search(record.text + "".join(span.label for span in record.spans)):
            raise SeqtagError(f"{record.location}: the record holds half of a surrogate pair, which is not text.")
        spans = set()
        for candidates in zip(
            *(_convert_offsets(record, unit) for unit in (best_unit, "", *_OTHER_UNITS)), strict=True
        ):
            span = _select_valid_span(record, candidates)
            quote = record.text[span.start : span.end]
            start = span.end - len(quote.lstrip())
            end = span.start + len(quote.rstrip())
            if (start, end) != span[:2]:
                trimmed_locations.append(record.location)
            if start < end and span.label != OUTSIDE:
                spans.add(TextSpan(start, end, span.label, span.score))
        texts.append(_build_annotated_text(record, spans, unknown_tag, is_prefixed))
    if trimmed_locations:
        log.warning(
            "Leading or trailing whitespace is removed from %d span(s), first at %s.",
            len(trimmed_locations),
            trimmed_locations[0],
        )
    return texts


def _build_annotated_text(
    record: ToolRecord, spans: Iterable[TextSpan], unknown_tag: str, is_prefixed: bool
) -> AnnotatedText:
    text = record.text
    sorted_spans = sorted(spans, key=lambda span: (span.start, -span.end, span.label))
    if is_prefixed:
        sorted_spans = merge_prefixed_spans(
            sorted_spans, lambda end, start: end <= start and not text[end:start].strip()
        )
    if record.is_partial:
        sorted_spans.insert(0, TextSpan(len(text) - len(text.lstrip()), len(text.rstrip()), unknown_tag))
    return AnnotatedText(
        text, tuple(sorted_spans), record.line, record.fields, bool(record.is_predicted), record.intent
    )


def _convert_offsets(record: ToolRecord, unit: str) -> list[RawSpan]:
    """Return the spans in code points, assuming that their offsets count `unit`."""
    if not unit:
        return record.spans
    pattern, extra_units = _OTHER_UNITS[unit]
    match_offsets = [match.start() + extra_units * count for count, match in enumerate(pattern.finditer(record.text))]
    if not match_offsets:
        return record.spans
    return [
        span._replace(
            start=span.start - extra_units * bisect_left(match_offsets, span.start),
            end=span.end - extra_units * bisect_left(match_offsets, span.end),
        )
        for span in record.spans
    ]


def _measure_alignment_gain(records: Sequence[ToolRecord], unit: str) -> int:
    """Return how much better the spans align if they count `unit`, or 0 if the gain may be chance."""
    score_pairs = [
        (_score_alignment(record.text, original), _score_alignment(record.text, converted))
        for record in records
        for original, converted in zip(record.spans, _convert_offsets(record, unit), strict=True)
        if original != converted
    ]
    gain = sum(converted - original for original, converted in score_pairs)
    is_exact = all(converted == _MAX_ALIGNMENT_SCORE for _, converted in score_pairs)
    # Under a wrong unit, the differences are noise with a standard deviation of about 1 per span.
    return gain if is_exact or gain > 2 * sqrt(len(score_pairs)) else 0


def _score_alignment(text: str, span: RawSpan) -> int:
    """Score how well a span aligns with the text: by its quote if it has one, and otherwise by word boundaries."""
    if not 0 <= span.start < span.end <= len(text):
        return -_MAX_ALIGNMENT_SCORE
    if span.quote is not None:
        return _MAX_ALIGNMENT_SCORE if _matches_quote(text, span) else -_MAX_ALIGNMENT_SCORE
    inner = text[span.start], text[span.end - 1]
    outer = text[span.start - 1 : span.start], text[span.end : span.end + 1]
    return sum(
        not inner_character.isspace() and not (inner_character.isalnum() and outer_character.isalnum())
        for inner_character, outer_character in zip(inner, outer, strict=True)
    )


def _matches_quote(text: str, span: RawSpan) -> bool:
    # Label Studio writes a newline in a quote as a backslash and an n.
    covered_text = text[span.start : span.end]
    return span.quote is None or span.quote.split() in (covered_text.split(), covered_text.replace("\n", "\\n").split())


def _select_valid_span(record: ToolRecord, candidates: Sequence[RawSpan]) -> RawSpan:
    """Return the span in the file's offset unit, unless its quote matches only in another unit."""
    text = record.text
    for span in candidates if candidates[0].quote is not None else candidates[:1]:
        if 0 <= span.start < span.end <= len(text) and _matches_quote(text, span):
            return span
    start, end, _, quote, _ = candidates[1]
    cause = f"does not fit its text of {len(text)} characters"
    if 0 <= start < end <= len(text):
        cause = f"covers {text[start:end][:60]!r}, but quotes {str(quote)[:60]!r}"
    raise SeqtagError(
        f"{record.location}: the span [{start}, {end}) {cause}. start and end count characters from 0, and end is one "
        "past the last. Was the text changed after it was annotated?"
    )

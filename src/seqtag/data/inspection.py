"""Corpus statistics and checks for likely annotation errors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import median
from typing import Any

from seqtag.core.records import Document, Sentence, flatten_sentences, has_overlap
from seqtag.core.schemes import OUTSIDE
from seqtag.data.duplicates import get_sentence_key
from seqtag.data.formats.protocol import Annotations
from seqtag.data.intents import count_intents

_MAX_DISPLAYED_FINDINGS = 10
_MAX_INCONSISTENT_STRINGS = 100

TokenSequence = tuple[str, ...]


def inspect_splits(splits: Mapping[str, Annotations]) -> dict[str, Any]:
    """Return the total and per-split statistics, and the results of comparing the splits, as JSON values.

    Args:
        splits: The annotations of each split, by name.
    """
    split_statistics = {name: _compute_statistics([annotations]) for name, annotations in splits.items()}
    total_statistics = (
        _compute_statistics(list(splits.values())) if len(splits) > 1 else next(iter(split_statistics.values()))
    )
    missing_labels = [
        label
        for label in total_statistics["spans"]
        if "train" in split_statistics and label not in split_statistics["train"]["spans"]
    ]
    tokens_by_key = {
        name: {get_sentence_key(sentence): sentence.tokens for sentence in flatten_sentences(annotations.documents)}
        for name, annotations in splits.items()
        if len(splits) > 1
    }
    overlaps = [
        {
            "splits": [first, second],
            "sentences": len(shared_tokens),
            "example": " ".join(max(shared_tokens, key=lambda tokens: (len(tokens), tokens))),
        }
        for first, second in combinations(tokens_by_key, 2)
        if (shared_tokens := [tokens for key, tokens in tokens_by_key[first].items() if key in tokens_by_key[second]])
    ]
    inconsistent = _find_inconsistent_strings(
        [document for annotations in splits.values() for document in annotations.documents]
    )
    return {
        **total_statistics,
        "splits": split_statistics,
        "types_missing_from_train": missing_labels,
        "shared_sentences": overlaps,
        "inconsistent_strings": len(inconsistent),
        "inconsistent": inconsistent[:_MAX_INCONSISTENT_STRINGS],
    }


def _compute_statistics(parts: Sequence[Annotations]) -> dict[str, Any]:
    documents = [document for part in parts for document in part.documents]
    sentences = flatten_sentences(documents)
    label_counts = Counter(mention.label for sentence in sentences for mention in _list_original_spans(sentence))
    return {
        "format": ", ".join(dict.fromkeys(part.format for part in parts)),
        "scheme": ", ".join(dict.fromkeys(part.scheme for part in parts)),
        "columns": "; ".join(dict.fromkeys(part.columns for part in parts if part.columns)),
        "documents": len(documents),
        "sentences": len(sentences),
        "tokens": sum(len(sentence.tokens) for sentence in sentences),
        "spans": dict(label_counts.most_common()),
        "intents": dict(count_intents(documents).most_common()),
        "sentence_lengths": _summarize_lengths([len(sentence.tokens) for sentence in sentences]),
        "span_lengths": _summarize_lengths(
            [end - start for sentence in sentences for start, end, _ in sentence.mentions]
        ),
        "duplicate_sentences": sum(map(_count_duplicates, parts)),
        "unknown_tokens": sum(len(sentence.unknown_indices) for sentence in sentences),
        "inexact_spans": sum(len(sentence.inexact_mentions) for sentence in sentences),
        "sentences_with_overlaps": sum(has_overlap(sentence.mentions) for sentence in sentences),
        "broken": [{"file": part.source, "line": line} for part in parts for line in part.violation_lines],
    }


def _count_duplicates(annotations: Annotations) -> int:
    """Count the sentences that repeat an earlier one of the same split."""
    sentences = flatten_sentences(annotations.documents)
    return len(sentences) - len(set(map(get_sentence_key, sentences)))


def _list_original_spans(sentence: Sentence) -> Iterable[Any]:
    """Return one mention per annotated span. Two character spans inside one token share one mention."""
    return (
        [*set(sentence.mentions).difference(sentence.inexact_mentions), *sentence.inexact_mentions]
        if sentence.inexact_mentions
        else sentence.mentions
    )


def _summarize_lengths(lengths: list[int]) -> dict[str, float]:
    return {"min": min(lengths), "median": median(lengths), "max": max(lengths)} if lengths else {}


def _find_inconsistent_strings(documents: list[Document]) -> list[dict[str, Any]]:
    """Return the strings that have several labels, including O, with the most evenly split first."""
    label_counts: defaultdict[TokenSequence, Counter[str]] = defaultdict(Counter)
    first_locations: dict[tuple[TokenSequence, str], str] = {}

    def record_occurrence(words: TokenSequence, label: str, document: Document, sentence: Sentence) -> None:
        if not label_counts[words][label]:
            first_locations[words, label] = f"{document.source}:{sentence.line}"
        label_counts[words][label] += 1

    document_sentences = [(document, sentence) for document in documents for sentence in document.sentences]
    for document, sentence in document_sentences:
        for start, end, label in sentence.mentions:
            record_occurrence(sentence.tokens[start:end], label, document, sentence)
    widths: defaultdict[str, set[int]] = defaultdict(set)
    for words in label_counts:
        widths[words[0]].add(len(words))
    for document, sentence in document_sentences:
        for words in _find_unlabelled_ranges(sentence, widths):
            if words in label_counts:
                record_occurrence(words, OUTSIDE, document, sentence)
    inconsistent = [(words, counts) for words, counts in label_counts.items() if len(counts) > 1]
    inconsistent.sort(key=lambda item: max(item[1].values()) - item[1].total())
    return [
        {
            "text": " ".join(words),
            "labels": dict(counts.most_common()),
            "first": {label: first_locations[words, label] for label in counts},
        }
        for words, counts in inconsistent
    ]


def _find_unlabelled_ranges(sentence: Sentence, widths: Mapping[str, set[int]]) -> Iterator[TokenSequence]:
    tokens = sentence.tokens
    covered_indices = {index for start, end, _ in sentence.mentions for index in range(start, end)}.union(
        sentence.unknown_indices
    )
    for start in [index for index, token in enumerate(tokens) if token in widths and index not in covered_indices]:
        for width in widths[tokens[start]]:
            if start + width <= len(tokens) and covered_indices.isdisjoint(range(start, start + width)):
                yield tokens[start : start + width]


def format_inspection(inspection: dict[str, Any]) -> str:
    """Return the statistics as a text table, followed by the findings.

    Args:
        inspection: A result of `inspect_splits`.
    """
    splits = inspection["splits"].values()
    rows = [["", *inspection["splits"]]]
    rows += [[key, *(f"{part[key]:,}" for part in splits)] for key in ("documents", "sentences", "tokens")]
    for title, key in (("sentence length", "sentence_lengths"), ("span length", "span_lengths")):
        rows.append(
            [
                f"{title}: min, median, max",
                *(", ".join(f"{length:,.0f}" for length in part[key].values()) for part in splits),
            ]
        )
    for key in ("duplicate_sentences", "unknown_tokens", "inexact_spans", "sentences_with_overlaps"):
        if inspection[key]:
            rows.append([key.replace("_", " "), *(f"{part[key]:,}" for part in splits)])
    rows.append(["spans", *(f"{sum(part['spans'].values()):,}" for part in splits)])
    rows += [[f"  {label}", *(f"{part['spans'].get(label, 0):,}" for part in splits)] for label in inspection["spans"]]
    if inspection["intents"]:
        rows.append(["intents", *(f"{sum(part['intents'].values()):,}" for part in splits)])
        rows += [
            [f"  {name}", *(f"{part['intents'].get(name, 0):,}" for part in splits)] for name in inspection["intents"]
        ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    sections = [
        f"format: {inspection['format']}; scheme: {inspection['scheme']}\n{inspection['columns']}".strip(),
        "\n".join(table),
        *_format_findings(inspection),
    ]
    return "\n\n".join(sections)


def _format_findings(inspection: dict[str, Any]) -> Iterator[str]:
    def format_inconsistency(entry: dict[str, Any]) -> str:
        rarest_label = list(entry["labels"])[-1]
        counts = ", ".join(f"{label} {count}" for label, count in entry["labels"].items())
        return f"{entry['text'][:60]!r}: {counts}; {rarest_label} first at {entry['first'][rarest_label]}"

    overlap_lines = [
        f"{' and '.join(overlap['splits'])}: {overlap['sentences']:,}, as {overlap['example'][:60]!r}"
        for overlap in inspection["shared_sentences"]
    ]
    findings = {
        "Broken tag sequences": [f"{violation['file']}:{violation['line']}" for violation in inspection["broken"]],
        "Types missing from train": inspection["types_missing_from_train"],
        "Sentences shared between splits": overlap_lines,
        f"Strings labelled in different ways ({inspection['inconsistent_strings']:,})": list(
            map(format_inconsistency, inspection["inconsistent"])
        ),
    }
    for title, lines in findings.items():
        if lines:
            displayed_lines = [f"{title}:", *lines[:_MAX_DISPLAYED_FINDINGS]]
            if len(lines) > _MAX_DISPLAYED_FINDINGS:
                displayed_lines.append("... (--json has more)")
            yield "\n  ".join(displayed_lines)

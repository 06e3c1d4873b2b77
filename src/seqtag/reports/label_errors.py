"""Finding likely annotation errors, by comparing a sentence's mentions with out-of-fold span probabilities."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from seqtag.core.records import Document, Mention, Sentence
from seqtag.inference.span_predictor import ScoredMentions
from seqtag.models.config import ArchitectureConfig
from seqtag.models.span_limits import select_learnable_mentions

MIN_PROBABILITY = 1e-4
"""The smallest span probability that the ranking distinguishes from 0."""

FixKind = Literal["missing", "spurious", "mistyped", "boundary"]

# How likely an annotator is to make each error. A span can be omitted in one way, and invented in very many.
_ERROR_WEIGHTS: dict[FixKind, float] = {"missing": 1.5, "mistyped": 0.4, "boundary": 0.3, "spurious": 0.004}
_RELABELLING_WEIGHT = 0.02
"""A further factor for a boundary error whose label is wrong too."""
_SPURIOUS_EXPONENT = 1.5
"""Applies to the probability of the annotation. It is far lower for an invented span than for one the model misses."""
_PRIOR_ERROR_COUNT = 5
_ESTIMATION_ROUNDS = 5


class Fix(NamedTuple):
    """One change to a sentence's annotation.

    Attributes:
        odds: The ratio of the probabilities of the suggestion and the annotation, times the weight of the error.
        kind: The error that the change corrects.
        annotated: The mention to remove, or None for a missing one.
        suggested: The mention to add, or None for a spurious one.
        probability: The model's probability of `suggested`, or else of no span there.
    """

    odds: float
    kind: FixKind
    annotated: Mention | None
    suggested: Mention | None
    probability: float


class RankedRecord(NamedTuple):
    """A raw text or a tokenized sentence, with its likely errors.

    Attributes:
        document: The record's sentences, and its raw text if it has one.
        score: From 0 to 1. Above 0.5, the evidence favours a fix over the annotation.
        fixes: The best fix, then any other likely ones. Their mentions index the tokens of the whole record.
    """

    document: Document
    score: float
    fixes: list[Fix]

    @property
    def location(self) -> str:
        """The file and the line at which the record starts."""
        sentence = self.document.sentences[0]
        return sentence.record_location or f"{self.document.source}:{sentence.line}"


def rank_records(
    documents: Sequence[Document], predictions: Iterable[tuple[Sentence, ScoredMentions]], model: ArchitectureConfig
) -> list[RankedRecord]:
    """Return every record, the one most likely to be mislabelled first.

    Args:
        documents: The annotated documents. One without a raw text is a record per sentence.
        predictions: Each of their `Sentence` objects, in any order, with its alternatives for `find_fixes`.
        model: The architecture that made the predictions.
    """
    fixes_by_id = {
        id(sentence): find_fixes(sentence, alternatives, select_learnable_mentions(sentence.mentions, model))
        for sentence, alternatives in predictions
    }
    factors = _estimate_error_factors(list(fixes_by_id.values()))
    records = []
    for document in _split_into_records(documents):
        fixes = []
        offset = 0
        for sentence in document.sentences:
            fixes += [_shift_fix(fix, offset) for fix in fixes_by_id[id(sentence)]]
            offset += len(sentence.tokens)
        fixes = [fix._replace(odds=fix.odds * factors[fix.kind]) for fix in fixes]
        fixes.sort(key=lambda fix: -fix.odds)
        score = fixes[0].odds / (1 + fixes[0].odds) if fixes else 0.0
        likely_fixes = [fix for fix in fixes[1:] if fix.odds > 1 and fix.probability > 0.5]
        records.append(RankedRecord(document, score, fixes[:1] + likely_fixes))
    return sorted(records, key=lambda record: -record.score)


def _estimate_error_factors(fixes_by_sentence: list[list[Fix]]) -> dict[FixKind, float]:
    """Return how frequent each kind of error is in this file relative to the mean, by expectation maximization."""
    odds = np.array(
        [
            [max((fix.odds for fix in fixes if fix.kind == kind), default=0.0) for kind in _ERROR_WEIGHTS]
            for fixes in fixes_by_sentence
        ]
    ).reshape(-1, len(_ERROR_WEIGHTS))
    factors = np.ones(len(_ERROR_WEIGHTS))
    for _ in range(_ESTIMATION_ROUNDS):
        weighted = odds * factors
        counts = (weighted / (1 + weighted.sum(1, keepdims=True))).sum(0) + _PRIOR_ERROR_COUNT
        factors = counts / counts.mean()
    return dict(zip(_ERROR_WEIGHTS, factors.tolist(), strict=True))


def _split_into_records(documents: Iterable[Document]) -> Iterator[Document]:
    for document in documents:
        if document.original_text is None:
            yield from (Document((sentence,), document.source) for sentence in document.sentences)
        else:
            yield document


def _shift_fix(fix: Fix, offset: int) -> Fix:
    annotated, suggested = (
        mention and Mention(mention.start + offset, mention.end + offset, mention.label)
        for mention in (fix.annotated, fix.suggested)
    )
    return fix._replace(annotated=annotated, suggested=suggested)


def find_fixes(sentence: Sentence, alternatives: ScoredMentions, learnable: Sequence[Mention]) -> list[Fix]:
    """Return the best replacement of each mention, and each span that may be missing, in no particular order.

    Args:
        sentence: An annotated sentence.
        alternatives: Its spans whose probability reaches `MIN_PROBABILITY`, from a model that was not trained on it.
        learnable: The mentions that the model can learn. It is no evidence against the others that it misses them.
    """
    probabilities = dict(alternatives)
    annotated = set(sentence.mentions)
    audited = set(learnable)
    unknown_indices = set(sentence.unknown_indices)
    mentions_by_token = defaultdict(list)
    for mention in annotated:
        for index in range(mention.start, mention.end):
            mentions_by_token[index].append(mention)
    coverage = [0.0] * len(sentence.tokens)  # The probability that a span other than the audited ones has the token.
    rivals: dict[Mention, list[Mention]] = defaultdict(list)
    additions = []
    for span, probability in alternatives:
        indices = range(span.start, span.end)
        for index in () if span in audited else indices:
            coverage[index] += probability
        if span in annotated:
            continue
        # Two spans whose probabilities sum to more than 1 can occur together, as nested spans do.
        conflicts = {
            mention
            for index in indices
            for mention in mentions_by_token.get(index, ())
            if probabilities.get(mention, 0) + probability <= 1.01
        }
        for mention in conflicts:
            rivals[mention].append(span)
        if not conflicts and unknown_indices.isdisjoint(indices):
            additions.append(span)

    def get_probability(mention: Mention | None, other: Mention | None) -> float:
        """Return the probability of `mention`, or if it is None, that neither `other` nor a new span is there."""
        if mention is not None:
            return probabilities.get(mention, MIN_PROBABILITY)
        assert other is not None
        own_probability = probabilities.get(other, 0) if other in audited else 0
        return max(1 - own_probability - max(coverage[other.start : other.end]), MIN_PROBABILITY)

    def build_fix(old: Mention | None, new: Mention | None) -> Fix:
        kind, weight = _classify_error(old, new)
        probability = get_probability(new, old)
        old_probability = get_probability(old, new) ** (_SPURIOUS_EXPONENT if kind == "spurious" else 1)
        return Fix(weight * probability / old_probability, kind, old, new, probability)

    fixes = [
        max((build_fix(mention, span) for span in (None, *rivals[mention])), key=lambda fix: fix.odds)
        for mention in learnable
    ]
    used_indices = set[int]()
    for span in sorted(additions, key=lambda span: -probabilities[span]):
        if used_indices.isdisjoint(range(span.start, span.end)):
            used_indices.update(range(span.start, span.end))
            fixes.append(build_fix(None, span))
    return fixes


def _classify_error(annotated: Mention | None, suggested: Mention | None) -> tuple[FixKind, float]:
    """Return the kind and the weight of the error that turns `suggested` into `annotated`."""
    kind: FixKind
    if annotated is None or suggested is None:
        kind = "missing" if annotated is None else "spurious"
    elif annotated[:2] == suggested[:2]:
        kind = "mistyped"
    elif annotated.label == suggested.label:
        kind = "boundary"
    else:
        return "boundary", _RELABELLING_WEIGHT * _ERROR_WEIGHTS["boundary"]
    return kind, _ERROR_WEIGHTS[kind]

"""Selecting the texts to annotate next: those with the most uncertainty per token that no other selected text has.

A text's uncertainty is divided among the words of its uncertain spans and their neighbours. Selecting a text discounts
those words in all other texts. That objective is submodular, so a lazy greedy search suits it.
"""

import heapq
import math
import re
from collections.abc import Container, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from seqtag.core.prediction import Prediction
from seqtag.core.records import Sentence
from seqtag.data.duplicates import get_sentence_key

_Record = TypeVar("_Record")

_OVERHEAD_TOKENS = 10
"""The cost of opening a text, in tokens. Without it, the selection would be of texts of one or two words."""
_CONTEXT_SHARE = 0.25
_DISCOUNT = 0.3
_MIN_WEIGHT = 0.003
"""Without this limit on the discount, each selection would update the gain of every near-duplicate."""
_SHORTLIST_FACTOR = 5
_MIN_SHORTLIST_SIZE = 500
_DIGITS = re.compile(r"\d+")

_Feature = tuple[str, str]
"""A position relative to a span, or `intent`, and the word there."""


class _Candidate(NamedTuple, Generic[_Record]):
    record: _Record
    key: str
    uncertainty_per_token: dict[_Feature, float]


def select_texts(
    predictions: Iterable[tuple[_Record, Prediction]], count: int, excluded_keys: Container[str] = ()
) -> list[_Record]:
    """Return the records to annotate, most useful first. Memory depends on `count`, and not on the size of the input.

    Args:
        predictions: Each record with its prediction at the lowest threshold, so that it includes improbable spans.
        count: The number of records to return. There are fewer only if the input has fewer distinct texts.
        excluded_keys: The `get_text_key` of each text that must not be selected.
    """
    shortlist_size = max(_SHORTLIST_FACTOR * count, _MIN_SHORTLIST_SIZE)
    candidates: dict[str, _Candidate[_Record]] = {}
    for record, prediction in predictions:
        key = get_text_key(prediction.tokens)
        if key and key not in candidates and key not in excluded_keys:
            candidates[key] = _Candidate(record, key, _measure_uncertainty(prediction))
        # The shortlist is itself a varied selection, so that many near-duplicates cannot displace everything else.
        if len(candidates) >= 4 * shortlist_size:
            candidates = {kept.key: kept for kept in _select_greedily(list(candidates.values()), shortlist_size)}
    return [candidate.record for candidate in _select_greedily(list(candidates.values()), count)]


def get_text_key(tokens: Iterable[str]) -> str:
    """Return a key that is equal for copies of a text, whatever their case, spacing or tokenization.

    Args:
        tokens: All tokens of the text.
    """
    return get_sentence_key(Sentence(tuple(tokens)))


def _measure_uncertainty(prediction: Prediction) -> dict[_Feature, float]:
    """Divide the entropy of each span and of the intent among their features, per token of annotation cost."""
    words = ["", *(_DIGITS.sub("0", token.casefold()) for token in prediction.tokens), ""]
    cost = len(prediction.tokens) + _OVERHEAD_TOKENS
    uncertainties: dict[_Feature, float] = {}
    for span in prediction.spans:
        entropy = _compute_entropy(span.score)
        inside_share = (1 - 2 * _CONTEXT_SHARE) / (span.end - span.start)
        shares = {("inside", word): inside_share for word in words[span.start + 1 : span.end + 1]}
        shares["before", words[span.start]] = _CONTEXT_SHARE
        shares["after", words[span.end + 1]] = _CONTEXT_SHARE
        for feature, share in shares.items():
            uncertainties[feature] = max(uncertainties.get(feature, 0), share * entropy / cost)
    if prediction.intent_score is not None:
        value = _compute_entropy(prediction.intent_score) / len(prediction.tokens) / cost
        uncertainties |= {("intent", word): value for word in words[1:-1]}
    return uncertainties


def _compute_entropy(probability: float) -> float:
    return -sum(value * math.log(value) for value in (probability, 1 - probability) if value > 0)


def _select_greedily(candidates: Sequence[_Candidate[_Record]], count: int) -> list[_Candidate[_Record]]:
    weights: dict[_Feature, float] = {}

    def compute_priority(index: int) -> tuple[float, int]:
        uncertainties = candidates[index].uncertainty_per_token.items()
        return -sum(value * weights.get(feature, 1) for feature, value in uncertainties), index

    heap = sorted(map(compute_priority, range(len(candidates))))
    selected: list[_Candidate[_Record]] = []
    while heap and len(selected) < count:
        # A gain only decreases, so a candidate that is still first after its update is the best one.
        priority = compute_priority(heapq.heappop(heap)[1])
        if heap and priority > heap[0]:
            heapq.heappush(heap, priority)
        else:
            selected.append(candidates[priority[1]])
            for feature in selected[-1].uncertainty_per_token:
                weights[feature] = max(_DISCOUNT * weights.get(feature, 1), _MIN_WEIGHT)
    return selected

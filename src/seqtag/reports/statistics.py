"""The statistics of a report, other than precision, recall and F1."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from seqtag.core.records import Document, Mention, Sentence, flatten_sentences
from seqtag.inference.evaluation import Evaluation
from seqtag.metrics.scores import compute_rates

_MAX_BLOCKS = 1000
MAX_UNIT_LENGTH = 100
_BIN_COUNT = 10
_MAX_CONFUSION_LABELS = 20
COUNTS_FILE = "block_counts.json"
_GOLD, _PREDICTED, _CORRECT = range(3)


class ConfidenceBin(NamedTuple):
    """One point of a reliability diagram: the mean confidence and the fraction correct of `span_count` spans."""

    span_count: int
    confidence: float
    accuracy: float


def iterate_outcomes(evaluation: Evaluation) -> Iterator[tuple[int, Sentence, Mention, int]]:
    """Yield (unit index, sentence, mention, role) for each gold, predicted and correct mention.

    A unit is a sentence, or `MAX_UNIT_LENGTH` tokens of a longer one. The role is 0, 1 or 2, in that order.

    Args:
        evaluation: The gold sentences and the model's predictions.
    """
    first_units = _compute_first_units(evaluation)[:-1]
    for first_unit, sentence, predicted in zip(first_units, evaluation.sentences, evaluation.predicted, strict=True):
        exact = set(sentence.mentions).difference(sentence.inexact_mentions)
        for role, mentions in enumerate(
            ([*exact, *sentence.inexact_mentions], predicted, exact.intersection(predicted))
        ):
            yield from (
                (first_unit + mention.start // MAX_UNIT_LENGTH, sentence, mention, role) for mention in mentions
            )


def _compute_first_units(evaluation: Evaluation) -> list[int]:
    """Return the index of each sentence's first unit, followed by the number of units."""
    return [0, *accumulate(-(-len(sentence.tokens) // MAX_UNIT_LENGTH) for sentence in evaluation.sentences)]


def count_by_block(evaluation: Evaluation) -> list[list[int]]:
    """Return the gold, predicted and correct counts of each block of consecutive sentences, shape (3, block_count).

    An intent counts as one more mention, as in `joint_f1`.

    Args:
        evaluation: The gold sentences and the model's predictions.
    """
    first_units = _compute_first_units(evaluation)
    outcomes = [(unit, role) for unit, _, _, role in iterate_outcomes(evaluation)]
    for unit, sentence, (intent, _) in zip(first_units, evaluation.sentences, evaluation.scored_intents, strict=False):
        if sentence.intent is not None:
            roles = (_GOLD, _PREDICTED, _CORRECT) if intent == sentence.intent else (_GOLD, _PREDICTED)
            outcomes += [(unit, role) for role in roles]
    block_count = min(first_units[-1], _MAX_BLOCKS)
    counts = [[0] * block_count for _ in range(3)]
    for unit, role in outcomes:
        counts[role][unit * block_count // first_units[-1]] += 1
    return counts


def compute_confusion_matrix(evaluation: Evaluation) -> tuple[list[str | None], list[list[int]]]:
    """Return the most frequent labels followed by None (no span), and the counts by gold and predicted label.

    Args:
        evaluation: The gold sentences and the model's predictions.
    """
    pairs: Counter[tuple[str | None, str | None]] = Counter()
    for sentence, predicted in zip(evaluation.sentences, evaluation.predicted, strict=True):
        gold = {mention[:2]: mention.label for mention in sentence.mentions if mention not in sentence.inexact_mentions}
        predicted_labels = {mention[:2]: mention.label for mention in predicted}
        pairs.update((gold.get(boundaries), predicted_labels.get(boundaries)) for boundaries in gold | predicted_labels)
        pairs.update((mention.label, None) for mention in sentence.inexact_mentions)
    frequent_labels = (evaluation.counts.gold + evaluation.counts.predicted).most_common(_MAX_CONFUSION_LABELS)
    labels = [*sorted(label for label, _ in frequent_labels), None]
    return labels, [[pairs[gold, predicted] for predicted in labels] for gold in labels]


def collect_span_texts(documents: Sequence[Document]) -> list[str]:
    """Return the distinct case-folded texts of the annotated spans, sorted.

    Args:
        documents: Annotated documents.
    """
    return sorted(
        {
            _get_span_text(sentence, mention)
            for sentence in flatten_sentences(documents)
            for mention in sentence.mentions
        }
    )


def score_seen_and_unseen(evaluation: Evaluation, training_spans: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return the scores of the spans whose text occurs in training (`seen`), and of the others (`unseen`).

    Args:
        evaluation: The gold sentences and the model's predictions.
        training_spans: The result of `collect_span_texts` on the training data.
    """
    counts = Counter(
        (_get_span_text(sentence, mention) in training_spans, role)
        for _, sentence, mention, role in iterate_outcomes(evaluation)
    )
    return {
        name: compute_rates(*(counts[is_seen, role] for role in (_CORRECT, _PREDICTED, _GOLD)))
        for name, is_seen in (("seen", True), ("unseen", False))
    }


def _get_span_text(sentence: Sentence, mention: Mention) -> str:
    return " ".join(sentence.tokens[mention.start : mention.end]).casefold()


def compute_reliability(evaluation: Evaluation) -> tuple[list[ConfidenceBin], float]:
    """Return the non-empty confidence bins, and the expected calibration error.

    Args:
        evaluation: The gold sentences and the model's predictions.
    """
    confidences, is_correct = (np.array(values, np.float64) for values in evaluation.outcomes)
    bin_indices = np.minimum(confidences * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    masks = [bin_indices == index for index in np.unique(bin_indices)]
    bins = [
        ConfidenceBin(int(mask.sum()), float(confidences[mask].mean()), float(is_correct[mask].mean()))
        for mask in masks
    ]
    return bins, sum(entry.span_count * abs(entry.confidence - entry.accuracy) for entry in bins) / max(
        len(is_correct), 1
    )

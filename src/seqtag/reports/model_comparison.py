"""The comparison of two models on one test set: a paired test of F1, and the errors that only one of them makes.

The models may tokenize raw text differently, so spans are aligned by their offsets in the concatenated tokens.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention, TextSpan
from seqtag.inference.evaluation import Evaluation
from seqtag.metrics.scores import compute_rates
from seqtag.metrics.significance import compute_interval, compute_p_value, resample_f1_differences
from seqtag.reports.error_analysis import PredictionError, find_prediction_errors
from seqtag.reports.statistics import MAX_UNIT_LENGTH, iterate_outcomes

SIGNIFICANCE_LEVEL = 0.05

# Errors in neighbouring sentences are correlated, so the bootstrap draws long blocks of whole documents.
MAX_BLOCKS = 100
_MIN_DOCUMENTS = 10


@dataclass(frozen=True)
class _AlignedEvaluation:
    """An evaluation, with the character offset of each token boundary by the `id` of its sentence."""

    evaluation: Evaluation
    boundaries: dict[int, list[int]]

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation) -> "_AlignedEvaluation":
        boundaries = {}
        offset = 0
        for sentence in evaluation.sentences:
            boundaries[id(sentence)] = list(accumulate(map(len, sentence.tokens), initial=offset))
            offset = boundaries[id(sentence)][-1]
        return cls(evaluation, boundaries)

    def get_unit_starts(self) -> list[int]:
        """Return the offset of each document, or if there are too few to resample, of each sentence or part of one."""
        boundaries = list(self.boundaries.values())
        if len(self.evaluation.document_starts) >= _MIN_DOCUMENTS:
            return [boundaries[index][0] for index in self.evaluation.document_starts]
        return [start for offsets in boundaries for start in offsets[:-1:MAX_UNIT_LENGTH]]

    def count_by_block(self, unit_starts: Sequence[int], labels: Sequence[str]) -> NDArray[np.float64]:
        """Return the gold, predicted and correct counts, shape (3, label_count + 1, block_count), with totals last."""
        label_indices = {label: index for index, label in enumerate(labels)}
        counts = np.zeros((3, len(labels) + 1, min(len(unit_starts), MAX_BLOCKS)))
        for _, sentence, mention, role in iterate_outcomes(self.evaluation):
            unit = bisect_right(unit_starts, self.boundaries[id(sentence)][mention.start]) - 1
            counts[role, label_indices[mention.label], unit * counts.shape[2] // len(unit_starts)] += 1
        counts[:, -1] = counts.sum(1)
        return counts

    def index_errors(self) -> dict[tuple[bool, TextSpan], PredictionError]:
        """Return each error by whether it is spurious, and by its predicted span if so, or else its gold span."""
        errors = {}
        for error in find_prediction_errors(self.evaluation):
            start, end, label = _get_mention(error)
            boundaries = self.boundaries[id(error.sentence)]
            errors[error.gold is None, TextSpan(boundaries[start], boundaries[end], label)] = error
        return errors


def compare_evaluations(old: Evaluation, new: Evaluation) -> dict[str, Any]:
    """Return the comparison that `seqtag compare --json` prints.

    Args:
        old: The results of the baseline model.
        new: The results of the other model, on the same text and annotations.
    """
    _check_same_annotations(old, new)
    aligned = [_AlignedEvaluation.from_evaluation(evaluation) for evaluation in (old, new)]
    labels = sorted(old.counts.gold | old.counts.predicted | new.counts.predicted)
    unit_starts = aligned[0].get_unit_starts()
    old_counts, new_counts = (side.count_by_block(unit_starts, labels) for side in aligned)
    *type_rows, overall = compare_counts(old_counts, new_counts)
    old_errors, new_errors = (side.index_errors() for side in aligned)
    changes = {
        "fixed": [error for key, error in old_errors.items() if key not in new_errors],
        "broken": [error for key, error in new_errors.items() if key not in old_errors],
    }
    overall["intents"] = _compare_intents(old, new)
    types = dict(zip(labels, type_rows, strict=True))
    for name, errors in changes.items():
        label_counts = Counter(_get_mention(error).label for error in errors)
        overall[f"{name}_count"] = len(errors)
        for label, row in types.items():
            row[f"{name}_count"] = label_counts[label]
    return {**overall, "types": types, **{name: list(map(_describe_error, errors)) for name, errors in changes.items()}}


def compare_counts(old: NDArray[np.float64], new: NDArray[np.float64]) -> Iterator[dict[str, Any]]:
    """Yield both F1 scores of each row, and their difference with its interval, p-value and verdict.

    The bootstrap gets two more blocks, each with one span that only one model gets right. Without them it would
    call four changed spans significant, which an exact test does not.

    Args:
        old: Shape (3, row_count, block_count): the baseline's gold, predicted and correct counts.
        new: The same for the other model.
    """
    prior_blocks = np.broadcast_to(np.array([[1, 1], [1, 1], [1, 0]])[:, None], (*old.shape[:2], 2))
    resampled = resample_f1_differences(
        {"": np.concatenate([old, prior_blocks], 2)}, {"": np.concatenate([new, prior_blocks[..., ::-1]], 2)}
    )
    for row_index, differences in enumerate(resampled):
        old_scores, new_scores = (
            compute_rates(*side[::-1, row_index].sum(1).astype(int).tolist()) for side in (old, new)
        )
        difference = new_scores["f1"] - old_scores["f1"]
        low, high = compute_interval(differences, SIGNIFICANCE_LEVEL)
        yield {
            "old_f1": old_scores["f1"],
            "new_f1": new_scores["f1"],
            "difference": difference,
            "interval": [min(low, difference), max(high, difference)],
            "p_value": compute_p_value(differences),
            "verdict": "worse" if high < 0 else "better" if low > 0 else "inconclusive",
            "support": old_scores["support"],
        }


def _compare_intents(old: Evaluation, new: Evaluation) -> dict[str, Any] | None:
    """Compare the intent accuracies, or return None if none is scored. A model without intents gets all wrong."""
    outcomes = np.array(list(zip_longest(old.intent_outcomes[1], new.intent_outcomes[1], fillvalue=False)), np.float64)
    if not len(outcomes):
        return None
    # With one gold and one predicted item per utterance, F1 is accuracy.
    blocks = np.array_split(outcomes, min(len(outcomes), MAX_BLOCKS))
    counts = np.array([[(len(block), len(block), correct) for correct in block.sum(0)] for block in blocks])
    [row] = compare_counts(*counts.transpose(1, 2, 0)[:, :, None])
    changes = outcomes[:, 1] - outcomes[:, 0]
    return {
        **{key.replace("f1", "accuracy"): value for key, value in row.items()},
        "fixed_count": int((changes > 0).sum()),
        "broken_count": int((changes < 0).sum()),
    }


def _check_same_annotations(old: Evaluation, new: Evaluation) -> None:
    old_text, new_text = ("".join("".join(sentence.tokens) for sentence in side.sentences) for side in (old, new))
    if old_text != new_text or old.counts.gold != new.counts.gold:
        raise SeqtagError(
            "The models read different tokens or gold tags from the test set, because their tasks or training columns "
            "differ. Set --token-column and --tag-column."
        )


def _get_mention(error: PredictionError) -> Mention:
    mention = error.gold or error.predicted
    assert mention is not None
    return mention


def _describe_error(error: PredictionError) -> dict[str, Any]:
    gold, predicted = (
        None if mention is None else {"text": error.get_context(mention)[1], "label": mention.label}
        for mention in (error.gold, error.predicted)
    )
    context = error.get_context(None)[0]
    return {"location": error.location, "kind": error.kind, "gold": gold, "predicted": predicted, "context": context}

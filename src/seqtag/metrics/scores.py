"""Precision, recall, F1, accuracy and error rates, from counts that can be summed over batches and devices."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import eq
from typing import Any

from seqtag.core.records import UNKNOWN_FORM, Mention
from seqtag.metrics.intents import IntentCounts, format_intent_scores
from seqtag.text.marks import MARKS

_OPTIONAL_RATES = {
    "error_rate": "error rate",
    "slot_error_rate": "slot error rate",
    "concept_error_rate": "concept error rate",
    "casing_f1": "casing F1",
}
_Z_95 = 1.959964


def compute_rates(correct: int, predicted: int, gold: int) -> dict[str, Any]:
    """Return precision, recall, F1 and support. A rate with a zero denominator is 0.

    Args:
        correct: The number of predicted spans that equal a gold span.
        predicted: The number of predicted spans.
        gold: The number of gold spans.
    """
    return {
        "precision": correct / predicted if predicted else 0.0,
        "recall": correct / gold if gold else 0.0,
        "f1": 2 * correct / (predicted + gold) if correct else 0.0,
        "support": gold,
    }


def compute_wilson_interval(proportion: float, sample_size: float) -> list[float]:
    """Return the bounds of the 95% Wilson score interval, which has a positive width even at 0 and 1.

    Args:
        proportion: The observed proportion.
        sample_size: The number of observations. With 0, the interval is [0, 1].
    """
    if not sample_size:
        return [0.0, 1.0]
    correction = _Z_95**2 / sample_size
    center = proportion + correction / 2
    radius = math.sqrt(correction * (proportion * (1 - proportion) + correction / 4))
    low = 0.0 if proportion == 0 else (center - radius) / (1 + correction)
    high = 1.0 if proportion == 1 else (center + radius) / (1 + correction)
    return [low, high]


def compute_scores(correct: int, predicted: int, gold: int) -> dict[str, Any]:
    """Return precision, recall, F1, support and `f1_interval`, the 95% interval of F1.

    F1 is the proportion of correct spans among `(predicted + gold) / 2`. That sample size is exact when each error
    is both a false positive and a false negative, as a type or boundary error is, and conservative otherwise.

    Args:
        correct: The number of predicted spans that equal a gold span.
        predicted: The number of predicted spans.
        gold: The number of gold spans.
    """
    scores = compute_rates(correct, predicted, gold)
    return {**scores, "f1_interval": compute_wilson_interval(scores["f1"], (predicted + gold) / 2)}


def format_interval(interval: Sequence[float]) -> str:
    """Format an interval in percent, rounded outward so that its bounds never coincide.

    Args:
        interval: The lower and upper bound, as fractions.
    """
    low, high = interval
    return f"{math.floor(1000 * low) / 10:.1f} to {math.ceil(1000 * high) / 10:.1f}"


@dataclass
class MetricCounts:
    """The counts of one split. A mention is correct if its range and label are, and a token if its tag is.

    Attributes:
        mode: The name of the scoring rules: `conlleval`, `strict`, `span sets` or `per-token`.
        correct: The number of correct predicted mentions, by label.
        predicted: The number of predicted mentions, by label.
        gold: The number of gold mentions, by label.
        token_count: The number of scored tokens.
        correct_token_count: The number of those with the correct tag.
        concept_error_count: The sum of edit distances between label sequences, or None if the task does not report it.
        intents: The counts of the utterances with a gold intent, if the model predicts intents.
        casing: The numbers of `correct`, `predicted` and `gold` forms with a capital, or None if casing is not scored.
    """

    mode: str
    correct: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    gold: Counter[str] = field(default_factory=Counter)
    token_count: int = 0
    correct_token_count: int = 0
    concept_error_count: int | None = None
    intents: IntentCounts = field(default_factory=IntentCounts)
    casing: Counter[str] | None = None

    def add_mentions(
        self, gold: Iterable[Mention], predicted: Iterable[Mention], unmatchable: Sequence[Mention] = ()
    ) -> None:
        """Count the mentions of one sentence.

        Args:
            gold: The gold mentions.
            predicted: The predicted mentions.
            unmatchable: The gold mentions that only approximate their character span. They are always false negatives.
        """
        gold_set = set(gold).difference(unmatchable)
        predicted_set = set(predicted)
        for counter, mentions in (
            (self.gold, [*gold_set, *unmatchable]),
            (self.predicted, predicted_set),
            (self.correct, gold_set & predicted_set),
        ):
            for mention in mentions:
                counter[mention.label] += 1

    def add_tags(self, gold: Sequence[str], predicted: Sequence[str], skipped_indices: Collection[int] = ()) -> None:
        """Count the tags of one sentence.

        Args:
            gold: One gold tag per token.
            predicted: One predicted tag per token.
            skipped_indices: The indices of tokens that were not annotated.
        """
        if skipped_indices:
            gold = [tag for index, tag in enumerate(gold) if index not in skipped_indices]
            predicted = [tag for index, tag in enumerate(predicted) if index not in skipped_indices]
        self.token_count += len(gold)
        self.correct_token_count += sum(map(eq, gold, predicted))

    def add_concepts(self, gold: Iterable[Mention], predicted: Iterable[Mention]) -> None:
        """Add the edit distance between one sentence's gold and predicted label sequences.

        Args:
            gold: The gold mentions, in text order.
            predicted: The predicted mentions, in text order.
        """
        labels = ([mention.label for mention in mentions] for mentions in (gold, predicted))
        self.concept_error_count = (self.concept_error_count or 0) + compute_edit_distance(*labels)

    def add_forms(self, gold: Sequence[str], predicted: Sequence[str]) -> None:
        """Count the tokens with a capital in one sentence. A predicted one is correct if all its letters are.

        Args:
            gold: The written form of each token, or `UNKNOWN_FORM` for one that is not scored.
            predicted: The restored form of each token.
        """
        self.casing = self.casing or Counter()
        for gold_form, predicted_form in zip(gold, predicted, strict=True):
            if gold_form != UNKNOWN_FORM:
                has_capital = gold_form != gold_form.lower()
                self.casing["gold"] += has_capital
                self.casing["predicted"] += predicted_form != predicted_form.lower()
                self.casing["correct"] += has_capital and predicted_form == gold_form

    def compute_split_scores(self) -> dict[str, Any]:
        """Return all scores, with the keys of one split of `metrics.json`."""
        labels = sorted(self.gold | self.predicted)
        error_count = self.token_count - self.correct_token_count
        gold_count = self.gold.total()
        error_rates = {}
        if self.mode == "per-token" and labels and set(labels) <= set(MARKS):
            error_rates = {
                "error_rate": error_count / self.token_count,
                "slot_error_rate": error_count / max(gold_count, 1),
            }
        if self.concept_error_count is not None:
            error_rates = {"concept_error_rate": self.concept_error_count / max(gold_count, 1)}
        casing_scores = {}
        if self.casing is not None:
            rates = compute_rates(self.casing["correct"], self.casing["predicted"], self.casing["gold"])
            casing_scores = {f"casing_{name}": value for name, value in rates.items()}
        mention_counts = self.correct.total(), self.predicted.total(), gold_count
        return {
            **compute_scores(*mention_counts),
            "accuracy": self.correct_token_count / self.token_count if self.token_count else 0.0,
            **error_rates,
            **self.intents.compute_scores(mention_counts),
            **casing_scores,
            "tokens": self.token_count,
            "mode": self.mode,
            "types": {
                label: compute_scores(self.correct[label], self.predicted[label], self.gold[label]) for label in labels
            },
        }


def compute_edit_distance(source: Sequence[str], target: Sequence[str]) -> int:
    """Return the Levenshtein distance: the minimum number of insertions, deletions and substitutions.

    Args:
        source: A sequence of labels.
        target: The sequence to transform it into.
    """
    if source == target:
        return 0
    row = list(range(len(target) + 1))
    for source_item in source:
        diagonal = row[0]
        row[0] += 1
        for index, target_item in enumerate(target, 1):
            distance = min(row[index] + 1, row[index - 1] + 1, diagonal + (source_item != target_item))
            diagonal = row[index]
            row[index] = distance
    return row[-1]


def get_ranking_score(metrics: dict[str, Any]) -> float:
    """Return the score by which a sweep ranks a run: its F1 on dev, or its `joint_f1` if dev has intents.

    Args:
        metrics: The content of a run's `metrics.json`.
    """
    scores = metrics[list_scored_splits(metrics)[0]]
    return float(scores.get("joint_f1", scores["f1"]))


def list_scored_splits(metrics: dict[str, Any]) -> list[str]:
    """Return the names of a run's scored splits. The first is dev, or the split that takes its place.

    Args:
        metrics: The content of `metrics.json`.
    """
    return [split for split, scores in metrics.items() if isinstance(scores, dict) and "f1" in scores]


def format_scores(scores: dict[str, Any]) -> str:
    """Return a table with one row per label, in percent.

    Args:
        scores: The scores of one split.
    """
    intent_lines = format_intent_scores(scores)
    if intent_lines and not scores["types"]:  # The data has no slots.
        return "\n".join(intent_lines)
    rows = [*scores["types"].items(), ("overall", scores)]
    width = max(len(name) for name, _ in rows)
    lines = [f"{'':{width}}  precision  recall      F1  support  F1 95% interval"]
    lines += [
        f"{name:{width}}  {100 * row['precision']:9.2f}  {100 * row['recall']:6.2f}  "
        f"{100 * row['f1']:6.2f}  {row['support']:7d}  {format_interval(row['f1_interval']):>15}"
        for name, row in rows
    ]
    errors = "".join(f"{title} {100 * scores[key]:.2f}; " for key, title in _OPTIONAL_RATES.items() if key in scores)
    accuracy = f"accuracy {100 * scores['accuracy']:.2f} on {scores['tokens']:,} tokens"
    return "\n".join([*lines, f"{accuracy}; {errors}scoring: {scores['mode']}", *intent_lines])

"""Intent accuracy, frame accuracy and intent confusions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_MAX_PRINTED_CONFUSIONS = 10


@dataclass
class IntentCounts:
    """The counts of the utterances that have a gold intent.

    Attributes:
        pairs: The number of utterances with each gold and predicted intent.
        correct_frame_count: The number of utterances whose intent and slots are all correct.
    """

    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    correct_frame_count: int = 0

    @property
    def correct_count(self) -> int:
        """The number of utterances whose intent is correct."""
        return sum(count for (gold, predicted), count in self.pairs.items() if gold == predicted)

    def add_utterance(self, gold: str, predicted: str, *, has_correct_slots: bool) -> None:
        """Count one utterance.

        Args:
            gold: The annotated intent.
            predicted: The predicted intent.
            has_correct_slots: Whether the predicted slots are exactly the gold ones.
        """
        self.pairs[gold, predicted] += 1
        self.correct_frame_count += has_correct_slots and gold == predicted

    def compute_scores(self, mention_counts: Sequence[int]) -> dict[str, Any]:
        """Return the intent keys of one split of `metrics.json`, or nothing if no utterance was counted.

        Args:
            mention_counts: The numbers of correct, predicted and gold spans.
        """
        if not (utterance_count := self.pairs.total()):
            return {}
        confusions = sorted((-count, *pair) for pair, count in self.pairs.items() if pair[0] != pair[1])
        return {
            "intent_accuracy": self.correct_count / utterance_count,
            "frame_accuracy": self.correct_frame_count / utterance_count,
            "joint_f1": compute_joint_f1(mention_counts, self.correct_count, utterance_count),
            "intent_support": utterance_count,
            "intent_confusions": [
                {"gold": gold, "predicted": predicted, "count": -count} for count, gold, predicted in confusions
            ],
        }


def compute_joint_f1(mention_counts: Sequence[int], correct_intent_count: int, utterance_count: int) -> float:
    """Return the F1 in which each intent counts as one more span. It also ranks models on data with few slots or none.

    Args:
        mention_counts: The numbers of correct, predicted and gold spans.
        correct_intent_count: The number of utterances whose intent is correct.
        utterance_count: The number of utterances with a gold intent, at least 1.
    """
    correct, predicted, gold = mention_counts
    return 2 * (correct + correct_intent_count) / (predicted + gold + 2 * utterance_count)


def format_intent_scores(scores: dict[str, Any]) -> list[str]:
    """Return the lines with the accuracies and the most frequent confusions. A split without intents has none.

    Args:
        scores: The scores of one split.
    """
    if "intent_accuracy" not in scores:
        return []
    lines = [
        f"intent accuracy {100 * scores['intent_accuracy']:.2f}; frame accuracy {100 * scores['frame_accuracy']:.2f}; "
        f"on {scores['intent_support']:,} utterances"
    ]
    if confusions := scores["intent_confusions"][:_MAX_PRINTED_CONFUSIONS]:
        lines.append("intents most often confused (gold -> predicted)")
        lines += [f"{row['count']:7d}  {row['gold']} -> {row['predicted']}" for row in confusions]
    return lines

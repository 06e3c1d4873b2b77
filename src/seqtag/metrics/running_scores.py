"""Scores that accumulate over the batches of a validation or test epoch."""

import torch
from torch import Tensor
from torchmetrics import Metric
from typing_extensions import override

from seqtag.metrics.intents import compute_joint_f1
from seqtag.metrics.scores import MetricCounts, compute_rates


class RunningScores(Metric):
    """Sums `MetricCounts` over batches and devices, and computes precision, recall, F1 and accuracy from the sums."""

    counts: Tensor
    """Shape (5,): correct, predicted and gold mentions, then correct tokens and all tokens."""
    intent_counts: Tensor
    """Shape (3,): correct intents, correct frames, and utterances with a gold intent."""

    def __init__(self) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(5, dtype=torch.int64), dist_reduce_fx="sum")
        self.add_state("intent_counts", torch.zeros(3, dtype=torch.int64), dist_reduce_fx="sum")

    @override
    def update(self, batch_counts: MetricCounts) -> None:
        counters = (batch_counts.correct, batch_counts.predicted, batch_counts.gold)
        mention_counts = [counter.total() for counter in counters]
        self.counts += self.counts.new_tensor(
            [*mention_counts, batch_counts.correct_token_count, batch_counts.token_count]
        )
        intents = batch_counts.intents
        self.intent_counts += self.counts.new_tensor(
            [intents.correct_count, intents.correct_frame_count, intents.pairs.total()]
        )

    @override
    def compute(self) -> dict[str, float]:
        correct, predicted, gold, correct_token_count, token_count = self.counts.tolist()
        scores = compute_rates(correct, predicted, gold)
        del scores["support"]
        correct_intent_count, correct_frame_count, utterance_count = self.intent_counts.tolist()
        if utterance_count:
            scores["intent_accuracy"] = correct_intent_count / utterance_count
            scores["frame_accuracy"] = correct_frame_count / utterance_count
            scores["joint_f1"] = compute_joint_f1((correct, predicted, gold), correct_intent_count, utterance_count)
        return {**scores, "accuracy": correct_token_count / max(token_count, 1)}

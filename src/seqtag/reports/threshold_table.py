"""Precision and recall by label and threshold, from which a threshold for each label can be chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqtag.decoders.confidence import apply_thresholds
from seqtag.decoders.custom import ScoredMentions
from seqtag.decoders.protocol import DecodedSpans
from seqtag.decoders.thresholds import MIN_THRESHOLD
from seqtag.inference.evaluation import Evaluation
from seqtag.metrics.scores import compute_rates

THRESHOLDS = (MIN_THRESHOLD, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def compute_threshold_table(
    evaluation: Evaluation, labels: Sequence[str], *, nested: bool
) -> dict[str, dict[float, dict[str, Any]]]:
    """Return the scores that `threshold={label: value}` gives each label with gold spans, for each of `THRESHOLDS`.

    Args:
        evaluation: The result of `evaluate_documents`. Without its `candidates`, the table is empty.
        labels: The labels that the model predicts.
        nested: Whether the decoder returns nested spans.
    """
    if evaluation.candidates is None:
        return {}
    label_ids = {label: index for index, label in enumerate(labels)}
    selected = _pack_mentions(evaluation.scored_mentions, label_ids)
    probable = _pack_mentions(evaluation.candidates, label_ids)
    lengths = np.array([len(sentence.tokens) for sentence in evaluation.sentences], np.int64)
    expected = {
        (index, start, end, label_ids.get(label))
        for index, sentence in enumerate(evaluation.sentences)
        for start, end, label in set(sentence.mentions).difference(sentence.inexact_mentions)
    }
    table: dict[str, dict[float, dict[str, Any]]] = {}
    for label in sorted(evaluation.counts.gold.keys() & label_ids):
        label_id = label_ids[label]
        label_probable = probable.select_rows(np.flatnonzero(probable.spans[:, 3] == label_id))
        is_relevant = (selected.spans[:, 3] == label_id) | np.isin(selected.spans[:, 0], label_probable.spans[:, 0])
        label_selected = selected.select_rows(np.flatnonzero(is_relevant))
        thresholds = np.full(len(labels) + 1, np.nan)
        table[label] = {}
        for threshold in THRESHOLDS:
            thresholds[label_id] = threshold
            spans = apply_thresholds(label_selected, label_probable, thresholds, lengths, nested=nested).spans
            predicted = set(map(tuple, spans[spans[:, 3] == label_id].tolist()))
            rates = compute_rates(len(predicted & expected), len(predicted), evaluation.counts.gold[label])
            table[label][threshold] = rates | {"predicted": len(predicted)}
    return table


def _pack_mentions(scored_mentions: list[ScoredMentions], label_ids: dict[str, int]) -> DecodedSpans:
    """Convert mentions to arrays. A label that only rules have gets the id after the model's last."""
    rows = [
        (index, start, end, label_ids.get(label, len(label_ids)))
        for index, mentions in enumerate(scored_mentions)
        for (start, end, label), _ in mentions
    ]
    scores = [score for mentions in scored_mentions for _, score in mentions]
    return DecodedSpans(np.array(rows, np.int64).reshape(-1, 4), np.array(scores, np.float64))

"""Decoding the intent of a text from the intent head's output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqtag.core.records import Passage
from seqtag.models.outputs import INTENT_SCORES, SentencePrediction

if TYPE_CHECKING:
    from seqtag.models.config import ModelConfig


class ScoredIntent(NamedTuple):
    """A predicted intent, and the calibrated probability that it is correct."""

    intent: str
    score: float


def decode_intents(
    texts: Sequence[Passage], results: Sequence[SentencePrediction], model_config: ModelConfig
) -> list[ScoredIntent]:
    """Return the most probable intent of each text that has a sentence, or nothing if the model has no intents.

    The logits of a text's sentences are averaged, weighted by length.

    Args:
        texts: The tokens of each sentence of each text.
        results: The prediction for each of those sentences.
        model_config: The model's config.
    """
    if not (model_config.intents and results):
        return []
    lengths = np.array([[len(sentence)] for text in texts for sentence in text], np.float64)
    first_rows = np.cumsum([0, *(len(text) for text in texts if text)])[:-1]
    logits = np.add.reduceat(lengths * [result.outputs[INTENT_SCORES] for result in results], first_rows)
    logits /= np.add.reduceat(lengths, first_rows)
    probabilities = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
    confidences = model_config.intent_calibration.compute_confidences(probabilities).tolist()
    return [
        ScoredIntent(model_config.intents[index], score)
        for index, score in zip(logits.argmax(1).tolist(), confidences, strict=True)
    ]

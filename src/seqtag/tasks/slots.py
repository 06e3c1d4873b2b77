"""Slot filling: span labelling that also reports the concept error rate, and predicts intents if the data has them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from typing_extensions import override

from seqtag.core.records import Mention
from seqtag.metrics.scores import MetricCounts
from seqtag.tasks.base import Task
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.tokenization import TokenizedText

if TYPE_CHECKING:
    from seqtag.models.config import ModelConfig


@dataclass(frozen=True)
class SlotTask(Task):
    """Labels the slots of an utterance, and its intent."""

    has_intents: bool = True
    has_concept_error_rate = True

    @override
    def update_task_counts(self, counts: MetricCounts, gold: Sequence[Mention], predicted: Sequence[Mention]) -> None:
        counts.add_concepts(gold, predicted)

    @override
    def _tokenize_text(self, text: str, model_config: ModelConfig, words: TokenizedText | None) -> TokenizedInput:
        """A model with intents reads a text as one sentence, as in training, so that its intent sees every word."""
        tokenized = super()._tokenize_text(text, model_config, words)
        if model_config.intents and len(tokenized.sentences) > 1:
            return tokenized._replace(sentences=[list(chain.from_iterable(tokenized.sentences))])
        return tokenized

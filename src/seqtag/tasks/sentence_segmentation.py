"""Sentence segmentation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from typing_extensions import override

from seqtag.core.prediction import Prediction
from seqtag.core.schemes import OUTSIDE
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.tasks.word_stream import NO_MARK, ScoredMark, WordMarks, WordStreamTask, build_sentence_spans
from seqtag.text.marks import PERIOD, SENTENCE_ENDS

if TYPE_CHECKING:
    from seqtag.models.config import ModelConfig

_MAX_MEAN_SENTENCE_LENGTH = 50
"""A text whose own marks give shorter sentences than this, on average, is treated as fully punctuated."""


@dataclass(frozen=True)
class SentenceSegmentationTask(WordStreamTask):
    """Finds where sentences end, and returns each sentence as a span."""

    mark_labels: tuple[tuple[str, str], ...] = tuple((mark, PERIOD) for mark in SENTENCE_ENDS)

    output = "sentences"

    @override
    def _merge_marks(self, existing_marks: list[str], predicted_marks: list[ScoredMark]) -> list[ScoredMark]:
        existing_end_count = sum(mark in SENTENCE_ENDS for mark in existing_marks[:-1])
        if _MAX_MEAN_SENTENCE_LENGTH * existing_end_count > len(existing_marks):
            predicted_marks = [NO_MARK] * len(existing_marks)
        marks = []
        for existing, predicted in zip(existing_marks, predicted_marks, strict=True):
            mark, score = predicted if existing == OUTSIDE else (existing, 1.0)
            marks.append((PERIOD if mark in SENTENCE_ENDS else OUTSIDE, score))
        if marks[-1][0] == OUTSIDE:
            marks[-1] = (PERIOD, 1.0)
        return marks

    @override
    def _build_stream_prediction(
        self, tokenized: TokenizedInput, word_marks: WordMarks, model_config: ModelConfig
    ) -> Prediction:
        spans = list(build_sentence_spans(tokenized.text, word_marks))
        return Prediction(tokenized.text, tokenized.tokens, word_marks.marks, spans, sentences=spans)

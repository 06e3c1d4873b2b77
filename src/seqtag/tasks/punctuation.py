"""Punctuation restoration."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.prediction import Prediction, Span
from seqtag.core.schemes import OUTSIDE
from seqtag.tasks.base import MentionPredictor
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.tasks.word_stream import ScoredMark, WordMarks, WordStreamTask, build_sentence_spans
from seqtag.text.casing import find_all_capitals_runs
from seqtag.text.marks import PERIOD, find_gaps, find_words, insert_punctuation, precedes_capital, split_clitics

if TYPE_CHECKING:
    from seqtag.models.config import ModelConfig

LIVE_LOOKAHEAD = 32
"""The default lookahead on an open stream, in words."""

BULK_LOOKAHEAD = 20_000
"""The default lookahead on input that is available at once. It only bounds the memory."""

_CHUNK_CHARACTERS = 100_000
_CONTEXT_WORDS = 64


@dataclass(frozen=True)
class PunctuationTask(WordStreamTask):
    """Inserts punctuation marks into a transcript, and restores its capitals."""

    output = "punctuation"
    restores_text = True

    @override
    def _merge_marks(self, existing_marks: list[str], predicted_marks: list[ScoredMark]) -> list[ScoredMark]:
        labels = dict(self.mark_labels)
        marks = [
            predicted if existing == OUTSIDE else (labels.get(existing, existing), 1.0)
            for existing, predicted in zip(existing_marks, predicted_marks, strict=True)
        ]
        if existing_marks[-1] == OUTSIDE and not precedes_capital(marks[-1][0]):
            marks[-1] = (PERIOD, 1.0)
        return marks

    @override
    def _build_stream_prediction(
        self, tokenized: TokenizedInput, word_marks: WordMarks, model_config: ModelConfig
    ) -> Prediction:
        spans = [
            Span(mark, tokenized.tokens[index], word_marks.scores[index], index, index + 1, *tokenized.offsets[index])
            for index, mark in enumerate(word_marks.marks)
            if mark != OUTSIDE
        ]
        text = _restore_casing(tokenized.text, word_marks, model_config)
        punctuated = insert_punctuation(text, word_marks.offsets, word_marks.marks, model_config.language)
        sentences = list(build_sentence_spans(tokenized.text, word_marks))
        return Prediction(tokenized.text, tokenized.tokens, word_marks.marks, spans, punctuated, sentences=sentences)

    @override
    def restore_punctuation(
        self, chunks: Iterable[str], lookahead: int, predictor: MentionPredictor, model_config: ModelConfig
    ) -> Iterator[str]:
        # The last words have too little right context, so they are held back and predicted again.
        held_count = min((lookahead + 1) // 2, _CONTEXT_WORDS)
        buffer = ""
        pending_start = 0  # The buffer before this offset was already yielded, and is the left context.
        max_pending_count = 0  # A word that spans two chunks is counted twice.
        starts_sentence = True
        for chunk in chain(_split_chunks(chunks), [None]):
            if chunk is not None:
                buffer += chunk
                max_pending_count += sum(1 for _ in find_words(chunk))
                if max_pending_count <= lookahead:
                    continue
            tokenized = self.parse_text(buffer, model_config)
            word_count = len(tokenized.tokens)
            first = bisect_left(tokenized.offsets, (pending_start, 0))
            max_pending_count = word_count - first
            if chunk is not None and max_pending_count <= lookahead:
                continue
            [word_marks] = self._predict_marks([tokenized], predictor, model_config)
            end = word_count if chunk is None else word_count - held_count
            end_char = len(buffer) if chunk is None else word_marks.offsets[end][0]
            text = _restore_casing(buffer, word_marks, model_config)[pending_start:end_char]
            offsets = [(start - pending_start, stop - pending_start) for start, stop in word_marks.offsets[first:end]]
            marks = word_marks.marks[first:end]
            yield insert_punctuation(text, offsets, marks, model_config.language, starts_sentence=starts_sentence)
            if chunk is not None:
                starts_sentence = precedes_capital(marks[-1], text[offsets[-1][1] :])
                context_start = word_marks.offsets[max(end - _CONTEXT_WORDS, 0)][0]
                buffer = buffer[context_start:]
                pending_start = end_char - context_start
                max_pending_count = held_count


def _restore_casing(text: str, word_marks: WordMarks, model_config: ModelConfig) -> str:
    """Return `text` with the predicted casings. A word keeps its own capitals, unless its passage is all capitals."""
    if model_config.true_caser is None:
        return text
    words = [text[start:end] for start, end in word_marks.offsets]
    run_indices = find_all_capitals_runs(words)
    parts = [text[: word_marks.offsets[0][0]] if words else text]
    gaps = find_gaps(text, word_marks.offsets)
    for index, (word, casing, gap) in enumerate(zip(words, word_marks.casings, gaps, strict=True)):
        if word.islower() or index in run_indices:
            stem = split_clitics(word, model_config.word_tokenizer.clitics)[0]
            word = model_config.true_caser.recase_word(word, len(stem), casing)
        parts += word, gap
    return "".join(parts)


def _split_chunks(chunks: Iterable[str]) -> Iterator[str]:
    """Yield the text of `chunks` in strings of bounded length."""
    for chunk in chunks:
        if not isinstance(chunk, str):
            raise SeqtagError(f"Each part of a transcript must be a string, not {chunk!r:.80}.")
        for start in range(0, len(chunk), _CHUNK_CHARACTERS):
            yield chunk[start : start + _CHUNK_CHARACTERS]

"""The base of the tasks that label each word of an unsegmented stream with the punctuation mark that follows it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from typing_extensions import override

from seqtag.core.prediction import SENTENCE_LABEL, Prediction, Span
from seqtag.core.records import Token
from seqtag.core.schemes import OUTSIDE
from seqtag.models.outputs import CASING_SCORES
from seqtag.tasks.base import MentionPredictor, Task
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.casing import select_casings
from seqtag.text.marks import SENTENCE_ENDS, classify_gap, find_gaps, find_words, split_clitics
from seqtag.text.tokenization import TokenizedText
from seqtag.text.word_tokenizer import Offsets

if TYPE_CHECKING:
    from seqtag.models.config import ModelConfig

ScoredMark = tuple[str, float]
"""A mark's label and its confidence."""

NO_MARK = (OUTSIDE, 1.0)


@dataclass(frozen=True)
class WordMarks:
    """The punctuation of one text. Each list has one entry per word.

    Attributes:
        offsets: The character range of the word, without its surrounding punctuation.
        marks: The label of the mark after the word.
        scores: The confidence of that mark.
        casings: The predicted casing of the word. It is empty if the model has learned no casing.
    """

    offsets: list[Offsets]
    marks: list[str]
    scores: list[float]
    casings: list[int]


@dataclass(frozen=True)
class WordStreamTask(Task, ABC):
    """Predicts the mark after each word. Marks that the input already has are kept, with confidence 1."""

    uses_word_tokenizer = False

    @override
    def _tokenize_text(self, text: str, model_config: ModelConfig, words: TokenizedText | None) -> TokenizedInput:
        return TokenizedInput.from_offsets(text, list(find_words(text)))

    @override
    def should_filter_unseen_marks(self, seen_marks: frozenset[str]) -> bool:
        return False

    @override
    def predict_inputs(
        self, inputs: list[TokenizedInput], predictor: MentionPredictor, model_config: ModelConfig
    ) -> Iterator[Prediction]:
        for tokenized, word_marks in zip(inputs, self._predict_marks(inputs, predictor, model_config), strict=True):
            yield self._build_stream_prediction(tokenized, word_marks, model_config)

    @abstractmethod
    def _merge_marks(self, existing_marks: list[str], predicted_marks: list[ScoredMark]) -> list[ScoredMark]:
        """Return the final mark of each word of a non-empty text, from its existing and its predicted mark."""

    @abstractmethod
    def _build_stream_prediction(
        self, tokenized: TokenizedInput, word_marks: WordMarks, model_config: ModelConfig
    ) -> Prediction:
        """Return the prediction for one input, from the final mark of each word."""

    def _predict_marks(
        self, inputs: list[TokenizedInput], predictor: MentionPredictor, model_config: ModelConfig
    ) -> Iterator[WordMarks]:
        """Yield the marks of each input. A word takes the mark of its last model token, so none is put inside it."""
        word_offsets = [[_trim_punctuation(each.text, *offsets) for offsets in each.offsets] for each in inputs]
        model_tokens = [
            list(_split_words(tokenized, offsets, model_config.word_tokenizer.clitics))
            for tokenized, offsets in zip(inputs, word_offsets, strict=True)
        ]
        results = iter(
            predictor.predict_sentences([[list(chain.from_iterable(by_word))] for by_word in model_tokens if by_word])
        )
        for tokenized, offsets, tokens_by_word in zip(inputs, word_offsets, model_tokens, strict=True):
            if not offsets:
                yield WordMarks([], [], [], [])
                continue
            mentions, outputs = next(results)
            token_offsets = [0, *accumulate(map(len, tokens_by_word))]
            marks_by_end = {mention.end: (mention.label, score) for mention, score in mentions}
            predicted_marks = [marks_by_end.get(end, NO_MARK) for end in token_offsets[1:]]
            casings = select_casings(outputs[CASING_SCORES][token_offsets[:-1]]) if CASING_SCORES in outputs else []
            existing_marks = [classify_gap(gap) for gap in find_gaps(tokenized.text, offsets)]
            merged_marks = self._merge_marks(existing_marks, predicted_marks)
            yield WordMarks(offsets, [mark for mark, _ in merged_marks], [score for _, score in merged_marks], casings)


def build_sentence_spans(text: str, word_marks: WordMarks) -> Iterator[Span]:
    """Yield each sentence with its punctuation. A gap belongs to the earlier sentence up to its last whitespace.

    Args:
        text: The original text.
        word_marks: The final mark of each of its words.
    """
    start = 0
    start_char = len(text) - len(text.lstrip())
    for index, gap in enumerate(find_gaps(text, word_marks.offsets)):
        if word_marks.marks[index] not in SENTENCE_ENDS and index + 1 < len(word_marks.marks):
            continue
        space_indices = [offset for offset, character in enumerate(gap) if character.isspace()]
        suffix = gap[: space_indices[-1] + 1] if space_indices and index + 1 < len(word_marks.offsets) else gap
        word_end = word_marks.offsets[index][1]
        end_char = word_end + len(suffix.rstrip())
        score = word_marks.scores[index]
        yield Span(SENTENCE_LABEL, text[start_char:end_char], score, start, index + 1, start_char, end_char)
        start = index + 1
        start_char = word_end + len(suffix)


def _trim_punctuation(text: str, start: int, end: int) -> Offsets:
    """Return the range of the word in `text[start:end]`. A caller's token may have punctuation around its word."""
    words = [] if text[start:end].isalnum() else list(find_words(text[start:end]))
    return (start + words[0][0], start + words[-1][1]) if words else (start, end)


def _split_words(tokenized: TokenizedInput, offsets: list[Offsets], clitics: frozenset[str]) -> Iterator[list[str]]:
    """Yield the tokens that the model reads for each word, in lower case as in training."""
    for token, (start, end) in zip(chain.from_iterable(tokenized.sentences), offsets, strict=True):
        parts = split_clitics(tokenized.text[start:end].lower(), clitics)
        yield [Token.from_features(part, *token.features) for part in parts] if isinstance(token, Token) else parts

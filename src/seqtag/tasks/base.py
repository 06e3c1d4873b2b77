"""The base task, which labels the spans or the tokens of sentences. Other tasks override the methods that differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import numpy as np

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import MAX_TOKEN_CHARACTERS, check_sentence
from seqtag.core.prediction import Prediction, Span
from seqtag.core.records import Mention, Passage
from seqtag.core.schemes import BIO, PER_TOKEN, Scheme
from seqtag.data.config import TaskReadOptions
from seqtag.metrics.scores import MetricCounts
from seqtag.tasks.intents import decode_intents
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.tokenization import TokenizedText, tokenize_text

if TYPE_CHECKING:  # `seqtag score` needs a task, and must start without loading the model code.
    from seqtag.models.config import ModelConfig
    from seqtag.models.outputs import SentencePrediction


class MentionPredictor(Protocol):
    """Runs a model and its decoder."""

    def __call__(self, documents: Iterable[Passage]) -> list[list[tuple[Mention, float]]]:
        """Return the mentions of each sentence of `documents`, each with its confidence."""

    def predict_sentences(self, documents: Iterable[Passage]) -> list[SentencePrediction]:
        """Return the mentions and the auxiliary outputs of each sentence of `documents`."""


@dataclass(frozen=True)
class Task(TaskReadOptions):
    """A task's read options, tokenization, scoring and output.

    Attributes:
        output: What a prediction represents.
        has_concept_error_rate: Whether the scores include the concept error rate.
        restores_text: Whether the task implements `restore_punctuation`.
        uses_word_tokenizer: Whether raw text is split by the model's `WordTokenizer`.
    """

    output: ClassVar[Literal["spans", "punctuation", "sentences"]] = "spans"
    has_concept_error_rate: ClassVar[bool] = False
    restores_text: ClassVar[bool] = False
    uses_word_tokenizer: ClassVar[bool] = True

    @property
    def scheme(self) -> Scheme:
        """The tag scheme of predictions."""
        return PER_TOKEN if self.per_token else BIO

    def has_same_targets(self, other: Task) -> bool:
        """Return whether a model of this task can be the teacher of a model of `other`.

        Args:
            other: The student's task.
        """
        return (self.per_token, self.is_numeric, self.output) == (other.per_token, other.is_numeric, other.output)

    # Input

    def parse_text(self, text: str, model_config: ModelConfig, words: TokenizedText | None = None) -> TokenizedInput:
        """Tokenize and validate raw text.

        Args:
            text: Raw text of any length.
            model_config: The config of the model that will read it.
            words: The result of `tokenize_text`, if the caller has it and `uses_word_tokenizer` is true.
        """
        if model_config.features:
            raise build_missing_features_error(model_config, "raw text")
        tokenized = self._tokenize_text(text, model_config, words)
        self.validate_input(tokenized, model_config)
        return tokenized

    def _tokenize_text(self, text: str, model_config: ModelConfig, words: TokenizedText | None) -> TokenizedInput:
        words = words or tokenize_text(text, model_config.word_tokenizer)
        return TokenizedInput(text, words.tokens, words.offsets, words.split_sentences())

    def validate_input(self, tokenized: TokenizedInput, model_config: ModelConfig) -> None:
        """Raise `SeqtagError` if the model cannot read one of the tokens.

        Args:
            tokenized: One input.
            model_config: The config of the model that will read it.
        """
        if len(tokenized.text) > MAX_TOKEN_CHARACTERS:
            check_sentence([max(tokenized.tokens, key=len, default="")], "A text")

    def normalize_items(self, items: list[Any]) -> list[Any]:
        """Convert the items of a pre-tokenized input to Python strings and lists.

        Args:
            items: Tokens, feature rows or sentences, which may be NumPy values.
        """
        if set(map(type, items)) == {str}:
            return items
        return [item.tolist() if isinstance(item, np.ndarray | np.str_) else item for item in items]

    def convert_columns(self, columns: Sequence[Sequence[str]], model_config: ModelConfig) -> Sequence[Any]:
        """Convert one sentence of a column file to a tagger's input.

        Args:
            columns: Shape (column_count, token_count): the token column, then each feature column.
            model_config: The config of the model that will read it.
        """
        return list(zip(*columns, strict=True)) if len(columns) > 1 else columns[0]

    def has_plain_word_input(self, model_config: ModelConfig) -> bool:
        """Return whether each input token is a word, with no feature columns or numeric values.

        Args:
            model_config: The model's config.
        """
        return not model_config.features

    def get_placeholder_token(self, model_config: ModelConfig) -> str:
        """Return a token that the model accepts, for a warm-up call.

        Args:
            model_config: The model's config.
        """
        return "a"

    def should_filter_unseen_marks(self, seen_marks: frozenset[str]) -> bool:
        """Return whether punctuation that is absent from the training data is removed from the model's input.

        A per-token model that has learned a label for punctuation assigns it to unseen marks too.

        Args:
            seen_marks: The punctuation marks in the training data.
        """
        return not (self.per_token and seen_marks)

    # Scoring

    def create_counts(self, *, is_flat: bool) -> MetricCounts:
        """Return empty counts in this task's scoring mode.

        Args:
            is_flat: Whether no two gold spans and no two predicted spans overlap.
        """
        if self.per_token:
            return MetricCounts("per-token")
        return MetricCounts("conlleval" if is_flat else "span sets")

    def update_task_counts(self, counts: MetricCounts, gold: Sequence[Mention], predicted: Sequence[Mention]) -> None:
        """Add one sentence to the counts that are specific to this task. The base task has none.

        Args:
            counts: The counts to update in place.
            gold: The gold mentions, in text order.
            predicted: The predicted mentions, in text order.
        """

    # Output

    def predict_inputs(
        self, inputs: list[TokenizedInput], predictor: MentionPredictor, model_config: ModelConfig
    ) -> Iterator[Prediction]:
        """Yield one prediction for each input, in order.

        Args:
            inputs: The inputs of one batch.
            predictor: Runs the model and its decoder.
            model_config: The model's config.
        """
        passages = [tokenized.sentences for tokenized in inputs]
        results = predictor.predict_sentences(passages)
        scheme = self.scheme
        remaining_results = iter(results)
        intents = iter(decode_intents(passages, results, model_config))
        for text, tokens, offsets, sentences in inputs:
            spans = []
            sentence_ranges: list[int] = []
            shift = 0
            for sentence in sentences:
                for (start, end, label), score in next(remaining_results).mentions:
                    start_char = offsets[shift + start][0]
                    end_char = offsets[shift + end - 1][1]
                    span_text = text[start_char:end_char]
                    spans.append(Span(label, span_text, score, shift + start, shift + end, start_char, end_char))
                next_shift = shift + len(sentence)
                sentence_ranges += shift, next_shift, offsets[shift][0], offsets[next_shift - 1][1]
                shift = next_shift
            intent = next(intents) if sentences and model_config.intents else (None, None)
            yield Prediction.from_sentence_ranges(
                text, tokens, spans, scheme, tuple(sentence_ranges), model_config.labels, *intent
            )

    def restore_punctuation(
        self, chunks: Iterable[str], lookahead: int, predictor: MentionPredictor, model_config: ModelConfig
    ) -> Iterator[str]:
        """Yield the punctuated text of one transcript, or raise `SeqtagError` if `restores_text` is false.

        Args:
            chunks: Consecutive substrings of the transcript.
            lookahead: The maximum number of words that are read from `chunks` and not yet yielded.
            predictor: Runs the model and its decoder.
            model_config: The model's config.
        """
        raise SeqtagError(f"Only a model of task=punct restores punctuation, and this one has task={self.name}.")


def build_missing_features_error(model_config: ModelConfig, input_description: str) -> SeqtagError:
    """Return the error for an input that does not have the model's feature columns.

    Args:
        model_config: The config of a model with feature columns.
        input_description: How the message refers to the input.
    """
    columns = ", ".join(map(str, model_config.column_config.feature_columns))
    return SeqtagError(
        f"This model was trained with feature columns ({columns}), which are missing from {input_description}. "
        f"Pass each token as a row, (word{', feature' * len(model_config.features)}), or a file of such rows with "
        "--input-format conll. For raw text, train without data.feature_columns."
    )

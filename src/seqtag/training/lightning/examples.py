"""Training examples, and the tensors of a batch of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from random import Random

import numpy as np
import torch

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Sentence, flatten_sentences
from seqtag.data.duplicates import split_stream
from seqtag.features.batches import compute_offsets, group_consecutive_items
from seqtag.inference.model_directory import MODEL_FILE, serialize_model
from seqtag.models.batch_tensors import BatchTensors
from seqtag.models.heads.casing import build_casing_targets
from seqtag.models.heads.intent import UNKNOWN_INTENT_ID
from seqtag.models.model import Model
from seqtag.models.span_limits import select_learnable_mentions
from seqtag.tasks.task import get_task
from seqtag.training.lightning.augmentation import (
    augment_passages,
    join_sentences,
    join_transcripts,
    recase_sentence,
    regroup_passages,
)
from seqtag.training.lightning.word_noise import add_word_noise
from seqtag.training.lightning.word_prediction import WordPrediction
from seqtag.training.transfer.distillation import sample_mentions

MAX_EXAMPLE_LENGTH = 256
_MIN_WINDOW_COUNT = 256
_MIN_WINDOW_TOKENS = 32


def split_long_sentence(sentence: Sentence, max_length: int) -> Iterator[Sentence]:
    """Yield a sentence in parts of equal length. No mention is split, and no token is dropped.

    Args:
        sentence: A training sentence.
        max_length: The maximum token count of a part, which only a mention at its end can exceed.
    """
    token_count = len(sentence.tokens)
    mentions = sentence.mentions
    start = 0
    mention_index = 0
    while start < token_count:
        end = start + math.ceil((token_count - start) / math.ceil((token_count - start) / max_length))
        while mention_index < len(mentions) and mentions[mention_index].start < end:
            end = max(end, mentions[mention_index].end)
            mention_index += 1
        yield sentence.slice_tokens(start, end)
        start = end


class Examples:
    """The training set, as passages: the sentences that a model reads together.

    Args:
        documents: The annotated documents.
        model: Provides the config and the featurization. Its weights are not used.
        word_prediction: The auxiliary loss, whose targets are added to each batch.
        recasing: The probability that a sentence's case is changed.
        word_noise: The mean rate of simulated recognition errors in a word stream.
    """

    def __init__(
        self,
        documents: list[Document],
        model: Model,
        word_prediction: WordPrediction | None = None,
        recasing: float = 0.0,
        word_noise: float = 0.0,
    ) -> None:
        architecture = model.model_config.model
        self.model = model
        self.word_prediction = word_prediction
        self.recasing = recasing
        self.word_noise = word_noise
        self.label_ids = {label: index for index, label in enumerate(model.model_config.labels)}
        self.intent_ids: dict[str | None, int] = {name: index for index, name in enumerate(model.model_config.intents)}
        self.is_stream = get_task(model.model_config.task).is_stream
        max_length = architecture.window if self.is_stream else min(architecture.window, MAX_EXAMPLE_LENGTH)
        if get_task(model.model_config.task).is_numeric:
            max_length = max(len(sentence.tokens) for sentence in flatten_sentences(documents))
        # A short text gets shorter windows, so that an epoch still has some steps.
        token_count = sum(len(sentence.tokens) for sentence in flatten_sentences(documents))
        passage_tokens = (
            min(max_length, max(token_count // _MIN_WINDOW_COUNT, _MIN_WINDOW_TOKENS))
            if self.is_stream
            else architecture.context
        )
        self.passages: list[list[Sentence]] = []
        for document in documents:
            sentences: Sequence[Sentence] = document.sentences
            if self.is_stream:
                sentences = [sentence for stream in sentences for sentence in split_stream(stream)]
            elif not model.model_config.task.per_token:
                sentences = [
                    replace(sentence, mentions=select_learnable_mentions(sentence.mentions, architecture))
                    for sentence in sentences
                ]
            parts = [part for sentence in sentences for part in split_long_sentence(sentence, max_length)]
            sizes = (len(part.tokens) for part in parts)
            self.passages += group_consecutive_items(parts, sizes, passage_tokens)
        self.lengths = list(map(_count_passage_tokens, self.passages))
        self.is_augmented = False

    def augment_once(self) -> None:
        """Apply now whatever changes a passage's words, so that a frozen encoder's features can be cached."""
        self.passages = augment_passages(self.passages, self.recasing, self.word_noise, is_stream=self.is_stream)
        self.lengths = list(map(_count_passage_tokens, self.passages))
        self.is_augmented = True

    def check_model(self, model: Model, word_prediction: WordPrediction | None) -> None:
        """Raise unless the batches of these examples fit a module, such as one from `load_from_checkpoint`.

        Args:
            model: The module's model.
            word_prediction: The module's auxiliary loss.
        """
        if model is self.model:
            return
        has_targets = word_prediction is None or self.word_prediction is not None
        if not has_targets or _describe_inputs(model) != _describe_inputs(self.model):
            raise SeqtagError(
                "The module and the data module differ in their labels, vocabulary or input features. Build both "
                "from the same data and overrides, or train a saved model on new data with init_from=."
            )

    def collate_batch(self, indices: list[int], seed: int) -> BatchTensors:
        """Augment passages, and return the result of `collate_passages`.

        Args:
            indices: The passages of the batch.
            seed: Determines the augmentation.
        """
        generator = Random(seed)
        passages = [
            [self._sample_annotation(sentence, generator) for sentence in self.passages[index]] for index in indices
        ]
        if self.is_augmented:
            return self.collate_passages(join_sentences(passages, generator, is_stream=self.is_stream))
        if self.word_noise:
            passages = [add_word_noise(passage, self.word_noise, generator) for passage in passages]
        if self.is_stream:
            passages = join_transcripts(passages, generator)
        else:
            passages = regroup_passages(passages, generator, is_padded=not self.model.has_memory)
        if self.recasing:
            passages = [
                [recase_sentence(sentence, self.recasing, generator) for sentence in passage] for passage in passages
            ]
        return self.collate_passages(passages)

    def collate_passages(self, passages: Sequence[Sequence[Sentence]]) -> BatchTensors:
        """Return the input of `Model.compute_loss`.

        Beside the model's arrays it has `gold`, shape (mention_count, 4), with the sentence, start, end and label
        of each mention, and `unknown`, shape (unknown_count,), with the index of each unannotated token. For a
        model with intents it has `intents`, shape (sentence_count,).

        Args:
            passages: The annotated sentences of each passage.
        """
        sentences = list(chain.from_iterable(passages))
        tokens = [[sentence.tokens for sentence in passage] for passage in passages]
        arrays = self.model.build_input_arrays(tokens)
        if self.word_prediction is not None:
            arrays |= self.word_prediction.build_targets(tokens)
        if self.model.model_config.true_caser is not None:
            arrays |= build_casing_targets(sentences)
        gold = [
            (row, start, end, self.label_ids[label])
            for row, sentence in enumerate(sentences)
            for start, end, label in sentence.mentions
        ]
        offsets = zip(compute_offsets(arrays["lengths"]).tolist(), sentences, strict=True)
        arrays["gold"] = np.array(gold, np.int64).reshape(-1, 4)
        arrays["unknown"] = np.array(
            [offset + index for offset, sentence in offsets for index in sentence.unknown_indices], np.int64
        )
        if self.intent_ids:
            intent_ids = [self.intent_ids.get(sentence.intent, UNKNOWN_INTENT_ID) for sentence in sentences]
            arrays["intents"] = np.array(intent_ids, np.int64)
        return BatchTensors({name: torch.from_numpy(array) for name, array in arrays.items()})

    def _sample_annotation(self, sentence: Sentence, generator: Random) -> Sentence:
        if not sentence.soft_labels:
            return sentence
        return Sentence(
            sentence.tokens,
            select_learnable_mentions(sample_mentions(sentence.soft_labels, generator), self.model.model_config.model),
            intent=sentence.intent,
            written_forms=sentence.written_forms,
        )


def _count_passage_tokens(passage: Sequence[Sentence]) -> int:
    return sum(len(sentence.tokens) for sentence in passage)


def _describe_inputs(model: Model) -> tuple[object, ...]:
    """Return everything that determines the ids in a model's batches."""
    files = serialize_model(model)
    del files[MODEL_FILE]
    config = model.model_config
    return (
        files,
        config.labels,
        config.intents,
        config.features,
        config.model.context,
        config.model.word_boundaries,
        config.true_caser is None,
    )

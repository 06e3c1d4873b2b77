"""The interface of a teacher, and the cache of its predictions."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from tqdm import tqdm

from seqtag.core.files import open_file_atomically
from seqtag.core.records import Document, Mention, Passage, Token, count_tokens
from seqtag.features.batches import group_consecutive_items
from seqtag.features.saved_files import read_json
from seqtag.inference.span_predictor import GROUP_TOKENS, ScoredMentions
from seqtag.text.word_tokenizer import WordTokenizer

MIN_PROBABILITY = 0.01

TeacherPrediction = tuple[tuple[Mention, ...], ScoredMentions]
"""A sentence's predicted mentions, and all its mentions with at least `MIN_PROBABILITY`."""


class Teacher(ABC):
    """A model that labels text. Its weights are loaded on first use.

    Attributes:
        name: The value of `teacher` that selects the same model from any working directory, and at any later time.
        labels: The labels that it predicts, sorted.
        word_tokenizer: Splits raw text as its training data was split, if that is known.
    """

    name: str
    labels: list[str]
    word_tokenizer: WordTokenizer | None = None

    @abstractmethod
    def compute_fingerprint(self) -> str:
        """Return a string that changes when the model's files do."""

    @abstractmethod
    def load_weights(self) -> None:
        """Load the model, unless it is loaded."""

    @abstractmethod
    def predict_passages(self, passages: Sequence[Passage]) -> list[TeacherPrediction]:
        """Return the prediction for each sentence of each passage. `load_weights` must have been called.

        Args:
            passages: The tokens of consecutive sentences.
        """

    def predict_intents(self, passages: Sequence[Passage]) -> list[str]:
        """Return the intent of each sentence of each passage, or nothing if the model has no intents.

        Args:
            passages: The tokens of consecutive sentences.
        """
        return []


class LabelledText(msgspec.Struct):
    """The prediction for each sentence of a text, the time that the teacher took, and any intents."""

    predictions: list[TeacherPrediction]
    seconds: float
    intents: list[str] = []


def normalize_probabilities(scored_mentions: ScoredMentions) -> ScoredMentions:
    """Scale the probabilities of each token's labels to sum to 1, for a task in which every token has a label.

    Args:
        scored_mentions: The single-token mentions of one sentence.
    """
    totals: dict[int, float] = defaultdict(float)
    for mention, probability in scored_mentions:
        totals[mention.start] += probability
    return [(mention, probability / totals[mention.start]) for mention, probability in scored_mentions]


def group_passages(documents: Sequence[Document]) -> Iterator[list[Passage]]:
    """Yield the tokens of `documents` in groups of about `GROUP_TOKENS`. A longer document is several passages.

    Args:
        documents: The text.
    """
    texts = ([sentence.tokens for sentence in document.sentences] for document in documents)
    passages: list[Passage] = [
        passage for text in texts for passage in group_consecutive_items(text, map(len, text), GROUP_TOKENS)
    ]
    return group_consecutive_items(passages, map(count_tokens, passages), GROUP_TOKENS)


def label_text(teacher: Teacher, documents: Sequence[Document], cache_directory: Path | None) -> LabelledText:
    """Return the teacher's predictions. Each group is saved when it is done, so an interruption loses one at most.

    Args:
        teacher: The model.
        documents: The text.
        cache_directory: Holds one file per group, named by a digest of the teacher and the tokens. None saves nothing.
    """
    teacher_identity = [teacher.compute_fingerprint(), teacher.labels]
    groups = list(group_passages(documents))
    sizes = [sum(map(count_tokens, group)) for group in groups]
    result = LabelledText([], 0.0)
    with tqdm(total=sum(sizes), unit=" tokens", disable=None, leave=False) as progress_bar:
        for group, size in zip(groups, sizes, strict=True):
            features = [
                token.features for passage in group for tokens in passage for token in tokens if type(token) is Token
            ]
            digest = hashlib.sha256(ascii([teacher_identity, group, features]).encode()).hexdigest()
            labelled = _label_group(teacher, group, cache_directory and cache_directory / f"{digest[:32]}.json")
            result.predictions += labelled.predictions
            result.intents += labelled.intents
            result.seconds += labelled.seconds
            progress_bar.update(size)
    return result


def _label_group(teacher: Teacher, passages: list[Passage], cache_path: Path | None) -> LabelledText:
    if cache_path is not None and cache_path.is_file():
        return read_json(cache_path, LabelledText)
    teacher.load_weights()
    start_time = time.perf_counter()
    labelled = LabelledText(teacher.predict_passages(passages), time.perf_counter() - start_time)
    labelled.intents = teacher.predict_intents(passages)
    if cache_path is not None:
        with open_file_atomically(cache_path) as file:
            file.write(msgspec.json.encode(labelled))
    return labelled

"""Loading a corpus: reading its splits, and holding out dev data."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import MAX_LABELS
from seqtag.core.records import Document, Token, flatten_sentences
from seqtag.data.annotations import InMemoryRecords
from seqtag.data.config import DataConfig, TaskReadOptions
from seqtag.data.duplicates import count_distinct_spans
from seqtag.data.folds import hold_out_fold
from seqtag.data.formats.hub_datasets import is_dataset_dict
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.holdout import hold_out_dev
from seqtag.data.intents import check_intent_count, count_intents
from seqtag.data.numbers import generate_cumulative_sum_sample
from seqtag.data.splits import SplitSource, find_splits, fit_tokenizer, read_split
from seqtag.data.unlabelled import read_unlabelled
from seqtag.text.language import detect_language
from seqtag.text.word_tokenizer import WordTokenizer

log = logging.getLogger(__name__)

MIN_DEV_SPANS = 15
"""With fewer, one span moves F1 by over three points, and the best epoch is a matter of chance."""

_MAX_UNLABELLED_RATIO = 4
_MIN_COMPARED_TOKENS = 500
_MIN_SEEN_FRACTION = 0.2
SAMPLES_DIRECTORY = Path(__file__).parent / "samples"
_OPTION = re.compile(r"--(encoding|format|tag-names|token-column|tag-column)\b")

RecordsBySplit = Mapping[str, Iterable[Any]]
"""Records from Python, by split."""


@dataclass(frozen=True)
class Corpus:
    """The splits of a training run.

    Attributes:
        train: The annotated training documents.
        held_out: The documents of `dev` and of each test set, by name.
        labels: The labels that the model predicts.
        word_tokenizer: Splits raw text as the training data was split.
        unscored_labels: The labels that the model has and this corpus does not annotate.
        replay: Synthetic training text that limits forgetting.
        unlabelled: Text for a teacher model to label.
        dev_name: The name under which dev is reported. `agreement` is text that a teacher labelled. With
            `data.holdout=0`, it is `holdout` in the run that calibrates, and `train` in the run that fits on all data.
            For `agreement` and `train`, dev is empty until the run has prepared it.
        unsplit_fingerprint: With `data.fold`, a digest of the annotated data that is equal for all folds.
        teacher_metrics: The name, the speed and the scores of the teacher that has labelled the corpus.
    """

    train: list[Document]
    held_out: dict[str, list[Document]]
    labels: list[str]
    word_tokenizer: WordTokenizer
    unscored_labels: tuple[str, ...] = ()
    replay: Sequence[Document] = ()
    unlabelled: Sequence[Document] = ()
    dev_name: Literal["dev", "agreement", "holdout", "train"] = "dev"
    unsplit_fingerprint: str | None = None
    teacher_metrics: Mapping[str, Any] | None = None

    @cached_property
    def split_fingerprints(self) -> dict[str, str]:
        """A digest of the words, features and annotations of each kind of split, independent of file paths."""
        splits = {
            "train": {"train": self.train},
            "dev": {"dev": self.held_out["dev"]},
            "test": {name: documents for name, documents in self.held_out.items() if name != "dev"},
            "unlabelled": {"unlabelled": list(self.unlabelled)},
        }
        return {kind: _compute_digest(parts) for kind, parts in splits.items() if any(parts.values())}

    @cached_property
    def held_out_fingerprint(self) -> str:
        """A digest of the words and annotations of dev and the test sets."""
        return _compute_digest(self.held_out, with_features=False)

    @cached_property
    def dev_span_count(self) -> int:
        """The spans in dev, with each duplicated sentence counted once."""
        return count_distinct_spans(self.held_out["dev"])

    @property
    def can_rank_epochs(self) -> bool:
        """Whether dev chooses an epoch and can stop training early. It needs enough spans for that."""
        return self.dev_name in ("dev", "agreement") and self.dev_span_count >= MIN_DEV_SPANS

    @cached_property
    def language(self) -> str:
        """The detected language of the training text."""
        return detect_language(self.tokens)

    @cached_property
    def tokens(self) -> list[str]:
        """All tokens of the training and unlabelled documents."""
        return [token for sentence in flatten_sentences([*self.train, *self.unlabelled]) for token in sentence.tokens]

    def get_training_documents(self) -> list[Document]:
        """Return the documents of one epoch. Gold documents are oversampled if teacher-labelled text would dominate."""
        gold_token_count, unlabelled_token_count = (
            sum(len(sentence.tokens) for sentence in flatten_sentences(part)) for part in (self.train, self.unlabelled)
        )
        return [
            *self.train * max(unlabelled_token_count // (_MAX_UNLABELLED_RATIO * gold_token_count), 1),
            *self.replay,
            *self.unlabelled,
        ]


def _compute_digest(splits: Mapping[str, list[Document]], *, with_features: bool = True) -> str:
    digest = hashlib.sha256()
    for split, documents in splits.items():
        digest.update(f"{split} {[len(document.sentences) for document in documents]}".encode())
        for sentence in flatten_sentences(documents):
            features = [token.features for token in sentence.tokens if type(token) is Token] if with_features else []
            mentions = [
                [*chain(*mention_list)]
                for mention_list in (sentence.mentions, sentence.inexact_mentions, sentence.ill_formed_mentions)
            ]
            digest.update(ascii((sentence.tokens, mentions, sentence.unknown_indices, features)).encode())
            if sentence.intent is not None:
                digest.update(ascii(sentence.intent).encode())
            if with_features and sentence.written_forms:
                digest.update(ascii(sentence.written_forms).encode())
    return digest.hexdigest()


def load_corpus(
    task: TaskReadOptions,
    data_config: DataConfig,
    records_by_split: RecordsBySplit | None = None,
    word_tokenizer: WordTokenizer | None = None,
    teacher_labels: list[str] | None = None,
) -> Corpus:
    """Read every split, and hold out dev data if there is no dev split.

    Args:
        task: The task's read options.
        data_config: The `data` group.
        records_by_split: Records or DataFrames that replace the files of their splits.
        word_tokenizer: Splits raw text. By default it is fitted to the training data.
        teacher_labels: For a run with no annotated training data, the labels of its teacher. Train is then empty.
    """
    request = ReadRequest(task, data_config.column_config, word_tokenizer=word_tokenizer)
    try:
        if teacher_labels is not None:
            return _read_without_train(data_config, records_by_split or {}, replace(request, labels=teacher_labels))
        corpus = _read_splits(_collect_sources(task, data_config, records_by_split or {}), request, data_config)
        request = replace(request, word_tokenizer=corpus.word_tokenizer)
        return replace(corpus, unlabelled=_read_unlabelled_files(data_config, request))
    except SeqtagError as error:  # Readers name command-line options; training takes `data.` keys.
        raise SeqtagError(_OPTION.sub(lambda option: "data." + option[1].replace("-", "_"), str(error))) from None


def _collect_sources(
    task: TaskReadOptions, data_config: DataConfig, records_by_split: RecordsBySplit
) -> dict[str, SplitSource]:
    if data_config.uses_sample and not records_by_split:
        origin = "generated sums" if task.is_numeric else "a small bundled, model-labelled sample"
        log.warning(
            "No data was given, so this run trains on %s. For real data, add data.dir=DIRECTORY or data.train=FILE.",
            origin,
        )
        if not task.is_numeric:
            return find_splits(DataConfig(dir=str(SAMPLES_DIRECTORY / task.sample)))
        records_by_split = generate_cumulative_sum_sample()
    records_by_split = dict(records_by_split)
    dataset: Any = records_by_split.pop("train") if is_dataset_dict(records_by_split.get("train")) else None
    sources = _find_sources(data_config, records_by_split, dataset)
    if "train" not in sources:
        location = "the dataset" if dataset is not None else data_config.dir or data_config.dataset
        cause = "No training file was given" if location is None else f"No file in {location} has 'train' in its name"
        raise SeqtagError(f"{cause}. Name one: data.train=FILE.")
    return sources


def _find_sources(
    data_config: DataConfig, records_by_split: RecordsBySplit, dataset: Any = None
) -> dict[str, SplitSource]:
    return find_splits(data_config, dataset) | {
        split: InMemoryRecords(split, items) for split, items in records_by_split.items()
    }


def _read_unlabelled_files(data_config: DataConfig, request: ReadRequest) -> list[Document]:
    paths = [data_config.unlabelled] if isinstance(data_config.unlabelled, str) else data_config.unlabelled or []
    return [document for path in paths for document in read_unlabelled(path, request)]


def _read_without_train(data_config: DataConfig, records_by_split: RecordsBySplit, request: ReadRequest) -> Corpus:
    """Read the unlabelled text and any gold splits. Pre-tokenized gold data determines how the text is split."""
    sources = _find_sources(data_config, records_by_split)
    if data_config.fold is not None:
        raise SeqtagError(f"data.fold={data_config.fold} needs annotated data. Add data.train=FILE, or remove it.")
    if not data_config.holdout and "dev" not in sources:
        raise SeqtagError("data.holdout=0 leaves no text to calibrate on. Add data.dev=FILE, or remove it.")
    word_tokenizer = request.word_tokenizer
    request = replace(request, word_tokenizer=word_tokenizer or fit_tokenizer([]))
    held_out = {split: read_split(source, request).documents for split, source in sources.items()}
    tokenized = [document for document in chain(*held_out.values()) if not document.original_text]
    if word_tokenizer is None and tokenized:
        word_tokenizer = fit_tokenizer(tokenized)
        request = replace(request, word_tokenizer=word_tokenizer)
    unlabelled = _read_unlabelled_files(data_config, request)
    return Corpus(
        [],
        {"dev": [], **held_out},
        list(request.labels),
        word_tokenizer or fit_tokenizer(unlabelled),
        unlabelled=unlabelled,
        dev_name="dev" if "dev" in held_out else "agreement",
    )


def _read_splits(sources: dict[str, SplitSource], request: ReadRequest, data_config: DataConfig) -> Corpus:
    train_annotations = read_split(sources.pop("train"), request)
    train = train_annotations.documents
    labels = list_labels(train_annotations.documents)
    word_tokenizer = request.word_tokenizer or train_annotations.word_tokenizer or fit_tokenizer(train)
    request = replace(request, labels=labels, word_tokenizer=word_tokenizer)
    held_out = {split: read_split(source, request).documents for split, source in sources.items()}
    check_intent_count(train_annotations.source, train_annotations.documents)
    if not labels and not count_intents(train):
        raise SeqtagError(f"{train_annotations.source}: every training tag is O, so there is nothing to learn.")
    if len(labels) > MAX_LABELS:
        raise SeqtagError(
            f"{train_annotations.source} has {len(labels):,} different labels, such as "
            f"{labels[len(labels) // 2]!r}, and the limit is {MAX_LABELS:,}. "
            "If these are words, set data.token_column and data.tag_column."
        )
    is_stream = request.task is not None and request.task.is_stream
    return _hold_out_splits(Corpus(train, held_out, labels, word_tokenizer), data_config, is_stream=is_stream)


def _hold_out_splits(corpus: Corpus, data_config: DataConfig, *, is_stream: bool) -> Corpus:
    """Move `data.fold` from train to a test set, then hold out dev from the rest if there is no dev split."""
    test_sets = dict(corpus.held_out)
    dev = test_sets.pop("dev", None)
    train = corpus.train
    if data_config.fold is not None:
        corpus = replace(corpus, unsplit_fingerprint=_compute_digest({"train": train, **corpus.held_out}))
        train, fold = hold_out_fold(train, data_config.fold, data_config.fold_count, is_stream=is_stream)
        name = "test"
        while name in test_sets:
            name += "_fold"
        test_sets = {name: fold, **test_sets}
        log.info(
            "data.fold=%d: %d of %d folds train, and one is %s.",
            data_config.fold,
            data_config.fold_count - 1,
            data_config.fold_count,
            name,
        )
    if dev is None and not data_config.holdout:
        return replace(corpus, train=train, held_out={"dev": [], **test_sets}, dev_name="train")
    if dev is None:
        train, dev = hold_out_dev(train, data_config.holdout, is_stream=is_stream)
    return replace(corpus, train=train, held_out={"dev": dev, **test_sets})


def list_labels(documents: Sequence[Document]) -> list[str]:
    """Return the distinct mention labels, sorted.

    Args:
        documents: Annotated documents.
    """
    return sorted(count_labels(documents))


def report_unknown_labels(name: str, documents: Sequence[Document], labels: Sequence[str]) -> None:
    """Log a warning if a split has labels that the model cannot predict.

    Args:
        name: The name of the split.
        documents: Its documents.
        labels: The model's labels.
    """
    descriptions = [f"{label} ({count})" for label, count in count_labels(documents).items() if label not in labels]
    if descriptions:
        log.warning(
            "%s has labels that are missing from train, which count as misses: %s", name, ", ".join(descriptions)
        )


def report_low_token_coverage(corpus: Corpus) -> None:
    """Log a warning for each held-out split whose tokens rarely occur in train.

    Words in one file and characters in another give a score near zero, with no other symptom.

    Args:
        corpus: The loaded splits.
    """
    vocabulary = {token.lower() for token in set(corpus.tokens)}
    for name, documents in corpus.held_out.items():
        is_seen = [
            token.lower() in vocabulary for sentence in flatten_sentences(documents) for token in sentence.tokens
        ]
        if min(len(is_seen), len(corpus.tokens)) >= _MIN_COMPARED_TOKENS and sum(is_seen) < _MIN_SEEN_FRACTION * len(
            is_seen
        ):
            log.warning(
                "Only %.0f%% of the tokens in %s occur in train. Check that both are split into tokens the same way.",
                100 * sum(is_seen) / len(is_seen),
                name,
            )


def count_labels(documents: Sequence[Document]) -> Counter[str]:
    """Return the number of mentions of each label.

    Args:
        documents: Annotated documents.
    """
    return Counter(mention.label for sentence in flatten_sentences(documents) for mention in sentence.mentions)

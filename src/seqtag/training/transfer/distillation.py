"""Distillation: a student learns a teacher's probability for each span, on annotated and on unlabelled text.

Each time a sentence is used, its mentions are sampled again with those probabilities. In expectation the loss is the
cross-entropy against the teacher, so distillation needs no loss of its own, and works between any two heads.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Mention, Sentence, SoftLabel, flatten_sentences, has_overlap
from seqtag.data.corpus import Corpus, list_labels
from seqtag.data.duplicates import get_sentence_key
from seqtag.data.holdout import hold_out_dev
from seqtag.data.intents import count_intents
from seqtag.inference.evaluation import Evaluation, drop_unscored_mentions
from seqtag.inference.span_predictor import ScoredMentions
from seqtag.tasks.task import Task, get_task
from seqtag.training.config.schema import RunConfig
from seqtag.training.transfer.intents import fill_missing_intents
from seqtag.training.transfer.teacher_protocol import Teacher, TeacherPrediction, label_text
from seqtag.training.transfer.teachers import open_teacher

log = logging.getLogger(__name__)

_GOLD_WEIGHT = 0.5


def check_teacher(run_config: RunConfig, corpus: Corpus) -> None:
    """Raise SeqtagError if the teacher's task, feature columns or labels differ from the run's.

    Args:
        run_config: The run's config. Nothing is checked if its `teacher` is None.
        corpus: The run's data.
    """
    if run_config.teacher is None:
        return
    if unshared_labels := sorted({*open_teacher(run_config).labels} ^ {*corpus.labels}):
        raise SeqtagError(
            f"Only one of the teacher and the training data has {', '.join(unshared_labels[:10])}. "
            "Use a teacher with the same labels, or give data.unlabelled and no training data."
        )


def add_soft_labels(
    corpus: Corpus, run_config: RunConfig, cache_directory: Path | None, teacher_scores: Mapping[str, Any] | None
) -> Corpus:
    """Return `corpus` with the teacher's soft labels. On annotated text they are averaged with the gold labels.

    Args:
        corpus: The run's data. If it has no annotated training data, the labelled text becomes train.
        run_config: The run's config, which must have a `teacher`.
        cache_directory: Keeps the teacher's predictions for a resumed run. None keeps nothing.
        teacher_scores: The teacher's scores by split. If None, it is scored on each annotated held-out split.
    """
    check_teacher(run_config, corpus)
    teacher = open_teacher(run_config)
    task = get_task(run_config.task)
    held_out_keys = set(map(get_sentence_key, flatten_sentences(chain(*corpus.held_out.values()))))
    if corpus.unlabelled and held_out_keys.issuperset(map(get_sentence_key, flatten_sentences(corpus.unlabelled))):
        raise SeqtagError("Every sentence of data.unlabelled is in dev or in a test set. Give other text.")
    token_count = sum(len(sentence.tokens) for sentence in flatten_sentences([*corpus.train, *corpus.unlabelled]))
    log.info("The teacher labels %s tokens.", f"{token_count:,}")
    train_text, unlabelled_text = (
        label_text(teacher, documents, cache_directory) for documents in (corpus.train, corpus.unlabelled)
    )
    if teacher_scores is None:
        teacher_scores = {
            split: _score_teacher(teacher, documents, task, cache_directory)
            for split, documents in corpus.held_out.items()
            if documents
        }
    speed = token_count / (train_text.seconds + unlabelled_text.seconds)
    unlabelled = _label_documents(corpus.unlabelled, unlabelled_text.predictions, _assign_teacher_labels)
    unlabelled = fill_missing_intents(unlabelled, unlabelled_text.intents)
    corpus = replace(
        corpus,
        train=_label_documents(corpus.train, train_text.predictions, _mix_gold_and_soft_labels),
        unlabelled=_remove_sentences(unlabelled, held_out_keys),
        teacher_metrics={"name": teacher.name, **teacher_scores, "tokens_per_second": speed},
    )
    return corpus if corpus.train else _split_labelled_text(corpus, run_config.data.holdout, task)


def sample_mentions(soft_labels: Sequence[SoftLabel], generator: Random) -> list[Mention]:
    """Sample non-overlapping mentions, each with the marginal probability of its soft label.

    Args:
        soft_labels: The soft labels of one sentence, in text order.
        generator: The source of randomness.
    """
    inside_probabilities: Counter[int] = Counter()
    labels_by_start: dict[int, list[SoftLabel]] = defaultdict(list)
    for soft_label in soft_labels:
        labels_by_start[soft_label.mention.start].append(soft_label)
        inside_probabilities.update(
            dict.fromkeys(range(soft_label.mention.start + 1, soft_label.mention.end), soft_label.probability)
        )
    mentions: list[Mention] = []
    for start, candidates in labels_by_start.items():
        if not mentions or mentions[-1].end <= start:
            start_probability = sum(soft_label.probability for soft_label in candidates)
            # Condition on no earlier mention covering this token, which has probability 1 - inside_probabilities.
            remainder = generator.random() * max(1 - inside_probabilities[start], start_probability)
            for mention, probability in candidates:
                remainder -= probability
                if remainder < 0:
                    mentions.append(mention)
                    break
    return mentions


def _score_teacher(
    teacher: Teacher, documents: list[Document], task: Task, cache_directory: Path | None
) -> dict[str, Any]:
    predictions = label_text(teacher, documents, cache_directory).predictions
    scored_mentions = [[(mention, 1.0) for mention in mentions] for mentions, _ in predictions]
    sentences = flatten_sentences(documents)
    drop_unscored_mentions(sentences, scored_mentions, ())
    return Evaluation(task, sentences, scored_mentions, sources=[]).counts.compute_split_scores()


def _remove_sentences(documents: list[Document], held_out_keys: set[str]) -> list[Document]:
    """Remove the sentences that dev or a test set has, so that the student is scored on unseen text."""
    kept = [
        replace(document, sentences=sentences, original_text=None)
        for document in documents
        if (sentences := tuple(item for item in document.sentences if get_sentence_key(item) not in held_out_keys))
    ]
    if removed_count := len(flatten_sentences(documents)) - len(flatten_sentences(kept)):
        log.warning(
            "%d sentence(s) of data.unlabelled are in dev or in a test set, so they do not train.", removed_count
        )
    return kept


def _split_labelled_text(corpus: Corpus, dev_fraction: float, task: Task) -> Corpus:
    """Make the model-labelled text the training set, apart from the split on which agreement is measured."""
    train = list(corpus.unlabelled)
    if not list_labels(train) and not count_intents(train):
        raise SeqtagError("The teacher found no span in data.unlabelled, so there is nothing to learn. Add more text.")
    held_out = corpus.held_out
    if dev_fraction:
        train, dev = hold_out_dev(
            train,
            dev_fraction,
            is_stream=task.is_stream,
            message="{} are held out to measure agreement with the teacher",
        )
        held_out = held_out | {"dev" if corpus.dev_name == "agreement" else "agreement": dev}
    return replace(corpus, train=train, held_out=held_out, unlabelled=())


def _label_documents(
    documents: Sequence[Document],
    predictions: Iterable[TeacherPrediction],
    label_sentence: Callable[[Sentence, tuple[Mention, ...], ScoredMentions], Sentence],
) -> list[Document]:
    """Apply `label_sentence` to each sentence of `documents`, consuming one of `predictions` per sentence."""
    remaining = iter(predictions)
    labelled = []
    for document in documents:
        sentences = tuple(label_sentence(sentence, *next(remaining)) for sentence in document.sentences)
        labelled.append(replace(document, sentences=sentences))
    return labelled


def _assign_teacher_labels(
    sentence: Sentence, predicted: tuple[Mention, ...], alternatives: ScoredMentions
) -> Sentence:
    soft_labels = tuple(sorted(SoftLabel(*pair) for pair in alternatives))
    return replace(sentence, mentions=predicted, soft_labels=soft_labels)


def _mix_gold_and_soft_labels(sentence: Sentence, _: tuple[Mention, ...], alternatives: ScoredMentions) -> Sentence:
    if not alternatives or sentence.unknown_indices or has_overlap(sentence.mentions):
        return sentence
    probabilities = dict.fromkeys(sentence.mentions, _GOLD_WEIGHT)
    for mention, probability in alternatives:
        probabilities[mention] = probabilities.get(mention, 0) + (1 - _GOLD_WEIGHT) * probability
    return replace(sentence, soft_labels=tuple(sorted(SoftLabel(*pair) for pair in probabilities.items())))

"""Measuring what an `init_from` run forgot, and keeping each run's dev data for that."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from seqtag.core.files import write_file_atomically
from seqtag.core.records import Document, Mention, Sentence, Token, flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.config import ColumnConfig
from seqtag.data.corpus import Corpus
from seqtag.data.duplicates import measure_overlap
from seqtag.data.formats.protocol import ReadRequest
from seqtag.features.saved_files import read_json
from seqtag.inference.evaluation import evaluate_documents
from seqtag.inference.loading import load
from seqtag.inference.model_directory import find_model_directory
from seqtag.inference.tagger import Tagger
from seqtag.metrics.scores import compute_wilson_interval, format_interval
from seqtag.tasks.task import get_task

log = logging.getLogger(__name__)

_DEV_DATA_FILE = "dev_data.json"


class _SavedSentence(msgspec.Struct, omit_defaults=True):
    tokens: tuple[str, ...]
    features: tuple[tuple[str, ...], ...] = ()
    mentions: tuple[Mention, ...] = ()
    unknown: tuple[int, ...] = ()
    inexact: tuple[Mention, ...] = ()
    intent: str | None = None


class _SavedDev(msgspec.Struct):
    """Unlike the predictions file, this keeps document boundaries, features and unknown tokens."""

    documents: list[list[_SavedSentence]]
    unscored: tuple[str, ...]


def write_dev_data(corpus: Corpus, run_directory: Path) -> None:
    """Save the dev split. It stays out of the model directory, which is what users share.

    Args:
        corpus: The run's data.
        run_directory: Receives `dev_data.json`.
    """
    documents = [list(map(_encode_sentence, document.sentences)) for document in corpus.held_out["dev"]]
    write_file_atomically(
        run_directory / _DEV_DATA_FILE, msgspec.json.encode(_SavedDev(documents, corpus.unscored_labels)).decode()
    )


def measure_forgetting(tagger: Tagger, init_from: str, corpus: Corpus, device: str) -> dict[str, Any]:
    """Compare a model with the one that it started from.

    Args:
        tagger: The new model.
        init_from: The old model. If it is in its run directory, both are scored on that run's dev data.
            Otherwise, the result is the fraction of its spans in `corpus` that the new model still predicts.
        corpus: The new run's data.
        device: The device of the old model.
    """
    old_tagger = load(init_from, device=device)
    if old_tagger.rule_set is not None:
        log.warning("The new model does not have the rules of %s. Add them with seqtag save --rules.", init_from)
        old_tagger = Tagger(old_tagger.span_predictor.backend)
    documents, old_unscored = _read_old_dev(find_model_directory(init_from).resolve(), old_tagger)
    if not any(sentence.mentions or sentence.intent for sentence in flatten_sentences(documents)):
        return _measure_agreement(old_tagger, tagger, [*corpus.train, *chain(*corpus.held_out.values())])
    # The new labels are not annotated in the old data.
    unscored = set(tagger.labels).difference(old_tagger.labels).union(old_unscored)
    before, after = (
        evaluate_documents(model, documents, unscored).counts.compute_split_scores() for model in (old_tagger, tagger)
    )
    overlap = measure_overlap(corpus.train, {"dev": documents}, is_stream=get_task(tagger.model_config.task).is_stream)
    return {
        "method": "old_dev",
        "before": before,
        "after": after,
        "in_train": sum(entry["shared"] for entry in overlap),
    }


def format_forgetting(forgetting: Mapping[str, Any]) -> str:
    """Describe the result of `measure_forgetting`.

    Args:
        forgetting: That result.
    """
    if forgetting["method"] == "agreement":
        return (
            "forgetting: init_from has no run directory with dev spans, so this is agreement with the old model\n"
            f"The new model keeps {forgetting['kept']:,} of the {forgetting['support']:,} span(s) that the old one "
            f"predicts in the new data (95% interval {format_interval(forgetting['interval'])}%). Other text can "
            "lose more: run seqtag evaluate with both models on the old data."
        )
    before = forgetting["before"]
    after = forgetting["after"]
    rows = [(name, scores, after["types"][name]) for name, scores in before["types"].items() if scores["support"]]
    rows.append(("overall", before, after))
    width = max(len(name) for name, _, _ in rows)
    lines = [
        "forgetting, on the old run's dev data",
        f"{'':{width}}  F1 before  F1 after  change  support  95% interval after",
    ]
    lines += [
        f"{name:{width}}  {100 * old['f1']:9.2f}  {100 * new['f1']:8.2f}  {100 * (new['f1'] - old['f1']):+6.2f}  "
        f"{new['support']:7d}  {format_interval(new['f1_interval']):>18}"
        for name, old, new in rows
    ]
    if "intent_accuracy" in before:
        accuracies = (f"{100 * scores['intent_accuracy']:.2f}" for scores in (before, after))
        lines.append("intent accuracy {} before, and {} after".format(*accuracies))
    if forgetting["in_train"]:
        lines.append(f"overlap: {forgetting['in_train']:,} of those sentences are in this run's training data")
    return "\n".join(lines)


def _read_old_dev(model_directory: Path, old_tagger: Tagger) -> tuple[list[Document], tuple[str, ...]]:
    """Return the dev documents of the run that holds `model_directory`, if any, and its unscored labels."""
    if model_directory.name != "model":
        return [], ()
    if (path := model_directory.parent / _DEV_DATA_FILE).is_file():
        saved = read_json(path, _SavedDev)
        return [Document(tuple(map(_decode_sentence, sentences))) for sentences in saved.documents], saved.unscored
    # A run of version 0.2 has its dev sentences only here, without features or document boundaries.
    if (path := model_directory.parent / "dev_predictions.conll").is_file() and not old_tagger.model_config.features:
        request = ReadRequest(
            get_task(old_tagger.model_config.task), ColumnConfig(tag_column=1, format="conll"), old_tagger.labels
        )
        return read_annotations(path, request).documents, ()
    return [], ()


def _measure_agreement(old_tagger: Tagger, new_tagger: Tagger, documents: Sequence[Document]) -> dict[str, Any]:
    old_evaluation = evaluate_documents(old_tagger, documents)
    new_evaluation = evaluate_documents(new_tagger, documents)
    kept_count = 0
    support = 0
    for sentence, old_mentions, new_mentions in zip(
        old_evaluation.sentences, old_evaluation.predicted, new_evaluation.predicted, strict=True
    ):
        gold = set(sentence.mentions)
        annotated = {index for start, end, _ in gold for index in range(start, end)}
        # A span that contradicts the new annotation is excluded: dropping it is a correction.
        expected = {
            mention
            for mention in old_mentions
            if mention in gold or annotated.isdisjoint(range(mention.start, mention.end))
        }
        kept_count += len(expected.intersection(new_mentions))
        support += len(expected)
    interval = compute_wilson_interval(kept_count / max(support, 1), support)
    return {"method": "agreement", "kept": kept_count, "support": support, "interval": interval}


def _encode_sentence(sentence: Sentence) -> _SavedSentence:
    features = tuple(token.features for token in sentence.tokens if isinstance(token, Token))
    tokens = tuple(token.encode(errors="replace").decode() for token in sentence.tokens)  # JSON has no lone surrogates.
    return _SavedSentence(
        tokens, features, sentence.mentions, sentence.unknown_indices, sentence.inexact_mentions, sentence.intent
    )


def _decode_sentence(saved: _SavedSentence) -> Sentence:
    tokens = saved.tokens
    if saved.features:
        tokens = tuple(
            Token.from_features(word, *features) for word, features in zip(tokens, saved.features, strict=True)
        )
    return Sentence(
        tokens, saved.mentions, unknown_indices=saved.unknown, inexact_mentions=saved.inexact, intent=saved.intent
    )

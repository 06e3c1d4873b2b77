"""The stages before a run's own fit: training a teacher, labelling text, and calibrating for `data.holdout=0`.

A stage that trains is a complete run in a subdirectory, so it is resumed as any other run is.
"""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document
from seqtag.data.config import DEFAULT_HOLDOUT
from seqtag.data.corpus import Corpus
from seqtag.data.holdout import hold_out_dev
from seqtag.metrics.scores import list_scored_splits
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.tasks.task import get_task
from seqtag.training.config.composition import BUNDLED_SOURCE, check_config, compose_config
from seqtag.training.config.overrides import create_override
from seqtag.training.config.schema import RunConfig
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.resuming import write_config
from seqtag.training.run_directory import CONFIG_FILE
from seqtag.training.transfer.distillation import add_soft_labels

log = logging.getLogger(__name__)

HOLDOUT_DIRECTORY = "holdout"
_TEACHER_DIRECTORY = "teacher"
_LABELS_DIRECTORY = "teacher_labels"
_DEVICE_KEYS = ("accelerator", "devices", "precision", "checkpoint_seconds", "enable_progress_bar")

TrainFunction = Callable[[dict[str, Any], ResourceCache], dict[str, Any]]
"""Starts or resumes the run of a config, and returns its metrics."""


def check_single_stage(config: RunConfig, corpus: Corpus, context: str) -> None:
    """Raise SeqtagError if a run needs another run before it, which `context` cannot start.

    Args:
        config: The run's config.
        corpus: The run's data.
        context: Names the caller in the message.
    """
    if config.teacher is None and corpus.unlabelled:
        raise SeqtagError(f"{context} cannot train a teacher for data.unlabelled. Train one, and add teacher=RUN.")
    if corpus.dev_name == "train":
        raise SeqtagError(f"{context} needs dev data to calibrate on. Remove data.holdout=0, or add data.dev=FILE.")


def has_stages(config: RunConfig, corpus: Corpus) -> bool:
    """Return whether a run has a teacher, trains one, or needs a holdout run.

    Args:
        config: The run's config.
        corpus: The run's data.
    """
    return config.teacher is not None or bool(corpus.unlabelled) or corpus.dev_name == "train"


def run_stages(
    raw_config: dict[str, Any],
    config: RunConfig,
    resources: ResourceCache,
    run_directory: Path,
    train_run: TrainFunction,
) -> Corpus:
    """Start or resume the stages of a run, and return the data to fit on.

    Args:
        raw_config: The run's config, in plain types. It is written first, so that the stages can be resumed.
        config: The same config as typed objects.
        resources: Caches the corpus.
        run_directory: The run's locked directory.
        train_run: Trains a stage.
    """
    if not (run_directory / CONFIG_FILE).is_file():
        write_config(raw_config, run_directory)
    try:
        corpus = distil_corpus(raw_config, config, resources, run_directory, train_run, is_sweep=False)
        if corpus.dev_name != "train":
            return corpus
        dev = _train_holdout_run(raw_config, config, resources, run_directory, train_run)
    except SeqtagError:
        if not any(path.is_dir() for path in run_directory.iterdir()):
            (run_directory / CONFIG_FILE).unlink()  # There is nothing to resume, so the directory stays usable.
        raise
    return replace(corpus, held_out=corpus.held_out | {"dev": dev})


def distil_corpus(
    raw_config: dict[str, Any],
    config: RunConfig,
    resources: ResourceCache,
    directory: Path,
    train_run: TrainFunction,
    *,
    is_sweep: bool,
) -> Corpus:
    """Return a run's data, labelled by its teacher. With `data.unlabelled` and no `teacher`, train one first.

    Args:
        raw_config: The run's config, in plain types.
        config: The same config as typed objects.
        resources: Caches the result, so that the points of a sweep share it.
        directory: Receives the teacher's run and its labels.
        train_run: Trains the teacher.
        is_sweep: Whether `directory` holds the teachers of several points.
    """
    corpus = resources.get_corpus(config)
    labels_directory = directory / _LABELS_DIRECTORY
    if config.teacher is not None or not corpus.unlabelled:
        return resources.get_distilled_corpus(config, labels_directory)
    teacher_config = build_teacher_config(raw_config, config, has_lists=bool(resources.records_by_split))
    teacher_corpus = replace(corpus, unlabelled=())
    digest = _compute_training_digest(teacher_config, teacher_corpus)

    def label_with_new_teacher() -> Corpus:
        log.info("data.unlabelled needs a teacher, so one is trained on the annotated data first.")
        run_directory = str(directory / (f"{_TEACHER_DIRECTORY}_{digest}" if is_sweep else _TEACHER_DIRECTORY))
        metrics = train_run(
            teacher_config | {"run_dir": run_directory},
            resources.copy_with_corpus(check_config(teacher_config), teacher_corpus),
        )
        scores = {split: metrics[split] for split in list_scored_splits(metrics)}
        return add_soft_labels(corpus, structs.replace(config, teacher=run_directory), labels_directory, scores)

    return resources.get_or_load((digest, config.data), label_with_new_teacher)


def build_teacher_config(raw_config: dict[str, Any], config: RunConfig, *, has_lists: bool) -> dict[str, Any]:
    """Return the config of the teacher that a run trains for itself.

    A student that reads word vectors gets `recipe=accurate`, under its own model and decoder, because the teacher's
    speed does not affect the student's. Any other student is its own teacher, which is self-training.

    Args:
        raw_config: The student's config, in plain types.
        config: The same config as typed objects.
        has_lists: Whether data is passed from Python.
    """
    teacher_config: dict[str, Any] = {**raw_config, "callbacks": {}}
    if get_embedder_traits(config.embedder).reads_words:
        choices = {
            "recipe": "accurate",
            "task": config.task.name,
            "model": config.model.name,
            "decoder": config.decoder.name,
        }
        bundled = {group: name for group, name in choices.items() if BUNDLED_SOURCE.find_file(f"{group}/{name}")}
        if "model" not in bundled:
            bundled.pop("decoder", None)
        has_data = has_lists or not config.data.uses_sample
        defaults = compose_config([create_override(*choice) for choice in bundled.items()], has_lists=has_data)
        devices = {key: raw_config["trainer"][key] for key in _DEVICE_KEYS if key in raw_config["trainer"]}
        teacher_config = defaults | {"seed": config.seed, "task": raw_config["task"]}
        teacher_config["trainer"] |= devices
    return teacher_config | {"data": raw_config["data"] | {"unlabelled": None}, "logger": {"kind": None}}


def _train_holdout_run(
    raw_config: dict[str, Any],
    config: RunConfig,
    resources: ResourceCache,
    run_directory: Path,
    train_run: TrainFunction,
) -> list[Document]:
    """Train the run that calibrates a run with `data.holdout=0`, and return the documents that it held out.

    Both runs have the same settings and keep their last epoch, so the confidences of both need the same correction.
    """
    corpus = resources.get_corpus(config)
    log.info("data.holdout=0: a first run with a holdout calibrates the confidences, then a second fits on all data.")
    is_stream = get_task(config.task).is_stream
    train, dev = hold_out_dev(corpus.train, DEFAULT_HOLDOUT, is_stream=is_stream, message="The first run holds out {}")
    corpus = replace(corpus, train=train, held_out={"dev": dev}, dev_name="holdout")
    holdout_config = raw_config | {
        "run_dir": str(run_directory / HOLDOUT_DIRECTORY),
        "data": raw_config["data"] | {"holdout": DEFAULT_HOLDOUT},
    }
    train_run(holdout_config, resources.copy_with_corpus(check_config(holdout_config), corpus))
    return dev


def _compute_training_digest(raw_config: dict[str, Any], corpus: Corpus) -> str:
    """Return a digest of what a run learns, which does not depend on its paths or its devices."""
    trainer = {key: value for key, value in raw_config["trainer"].items() if key not in _DEVICE_KEYS}
    identity = raw_config | {"run_dir": None, "trainer": trainer, "data": corpus.split_fingerprints}
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]

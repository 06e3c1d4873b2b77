"""The end of a run: calibrating and saving its best model, and scoring what was saved."""

import logging
from pathlib import Path

import msgspec

from seqtag.data.corpus import Corpus
from seqtag.data.duplicates import measure_overlap
from seqtag.inference.evaluation import Evaluation, evaluate_documents
from seqtag.inference.loading import load
from seqtag.inference.model_directory import load_model, save_model
from seqtag.inference.tagger import Tagger
from seqtag.inference.torch_backend import create_backend
from seqtag.models.model import Model
from seqtag.tasks.task import get_task
from seqtag.training.calibration import build_calibrated_tagger
from seqtag.training.config.schema import RunConfig
from seqtag.training.diagnostics import describe_failed_training, describe_small_dev
from seqtag.training.lightning import devices
from seqtag.training.lightning.fit import load_best_weights, read_training_statistics
from seqtag.training.results import write_results
from seqtag.training.stages import HOLDOUT_DIRECTORY
from seqtag.training.transfer.forgetting import measure_forgetting
from seqtag.training.transfer.teacher_report import measure_student_speed

log = logging.getLogger(__name__)


def save_best_model(model: Model, corpus: Corpus, config: RunConfig, run_directory: Path) -> Evaluation:
    """Calibrate the kept weights, write the model directory, and return the model's results on dev.

    Args:
        model: Receives the kept weights.
        corpus: The run's data.
        config: The run's config.
        run_directory: A run whose training has ended.
    """
    load_best_weights(model, run_directory)
    model.to(devices.get_inference_device(config.trainer)).eval()
    if corpus.dev_name == "train":  # This model has seen dev, and the model of the holdout run has not.
        tagger = load(run_directory / HOLDOUT_DIRECTORY, device=devices.get_inference_device(config.trainer))
    else:
        tagger = build_calibrated_tagger(model, corpus.held_out["dev"], corpus.unscored_labels, cache_outputs=True)
    model.model_config = msgspec.structs.replace(
        model.model_config,
        calibration=tagger.model_config.calibration,
        intent_calibration=tagger.model_config.intent_calibration,
    )
    dev_evaluation = evaluate_documents(tagger, corpus.held_out["dev"], corpus.unscored_labels, with_candidates=True)
    card_scores = dev_evaluation.counts.compute_split_scores() if corpus.dev_name == "dev" else None
    save_model(model, run_directory / "model", card_scores)
    return dev_evaluation


def score_run(
    dev_evaluation: Evaluation, corpus: Corpus, config: RunConfig, run_directory: Path, feature_directory: str
) -> None:
    """Score the saved model, so that the results are those that its users get, and write them.

    Args:
        dev_evaluation: The result of `save_best_model`.
        corpus: The run's data.
        config: The run's config.
        run_directory: Holds the model, and receives the results.
        feature_directory: The argument of `Embedder.enable_feature_cache`.
    """
    device = devices.get_inference_device(config.trainer)
    model = load_model(run_directory / "model").to(device)
    model.embedder.enable_feature_cache(feature_directory)
    tagger = Tagger(create_backend(model))
    dev_name = "holdout" if corpus.dev_name == "train" else corpus.dev_name
    evaluations: dict[str, Evaluation] = {dev_name: dev_evaluation}
    for split, documents in corpus.held_out.items():
        if split != "dev":
            evaluations[split] = evaluate_documents(tagger, documents, corpus.unscored_labels)
    statistics = read_training_statistics(run_directory)
    if failure := describe_failed_training(tagger, corpus, dev_evaluation, statistics["epochs"]):
        log.warning("%s", failure)
    statistics["warnings"] = [warning for warning in (describe_small_dev(corpus), failure) if warning]
    unseen_splits = {split: corpus.held_out[split] for split in evaluations if split in corpus.held_out}
    statistics["overlap"] = measure_overlap(corpus.train, unseen_splits, is_stream=get_task(config.task).is_stream)
    if corpus.teacher_metrics is not None:
        speed = measure_student_speed(load(run_directory / "model", device=device), corpus)
        statistics |= {"tokens_per_second": speed, "teacher": corpus.teacher_metrics}
    if config.init_from is not None:
        statistics["forgetting"] = measure_forgetting(tagger, config.init_from, corpus, device)
    write_results(tagger, evaluations, statistics, corpus, run_directory)

"""One training run, from overrides to a directory of results."""

import gc
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import torch
from pytorch_lightning import Callback
from safetensors import SafetensorError

from seqtag.core.errors import SeqtagError
from seqtag.data.corpus import Corpus
from seqtag.inference.evaluation import Evaluation
from seqtag.inference.torch_state import preserve_torch_state
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.model import Model
from seqtag.training.config.callbacks import instantiate_callbacks
from seqtag.training.config.composition import BUNDLED_SOURCE, ConfigSource, check_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.config.schema import RunConfig
from seqtag.training.config.trainer_options import parse_trainer_options
from seqtag.training.diagnostics import describe_small_dev
from seqtag.training.finalization import save_best_model, score_run
from seqtag.training.fingerprints import check_fingerprints, compute_fingerprints, write_fingerprints
from seqtag.training.lightning import devices
from seqtag.training.lightning.checkpoints import BEST_FILE, LAST_FILE, is_trained
from seqtag.training.lightning.cuda_graphs import check_graph_support
from seqtag.training.lightning.factory import assemble_modules, prepare_run
from seqtag.training.lightning.fit import build_trainer, fit_model
from seqtag.training.lightning.loggers import get_logger_class
from seqtag.training.lightning.loss_tracker import DivergenceError
from seqtag.training.lightning.schedule import build_schedule, has_batch_limits
from seqtag.training.lightning.workers import fit_in_workers
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.results import REPORT_FILE
from seqtag.training.resuming import copy_run, resolve_run_config, write_config
from seqtag.training.run_directory import (
    METRICS_FILE,
    check_directory_unused,
    create_run_directory,
    lock_directory,
)
from seqtag.training.stages import check_single_stage, has_stages, run_stages
from seqtag.training.transfer.distillation import check_teacher
from seqtag.training.transfer.teachers import open_teacher

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        run_dir: The run directory.
        metrics: The content of `metrics.json`. Under torchrun it is empty except on rank 0.
        report: The tables of scores by type, as in `report.txt`. Under torchrun it is empty except on rank 0.
    """

    run_dir: Path
    metrics: dict[str, Any] = field(repr=False)
    report: str = field(repr=False)

    @property
    def model_dir(self) -> Path:
        """The model directory, which `seqtag.load` opens."""
        return self.run_dir / "model"


def train(
    *overrides: str,
    train: Iterable[Any] | None = None,
    dev: Iterable[Any] | None = None,
    test: Iterable[Any] | None = None,
    callbacks: Iterable[Callback] | Callback | None = None,
    source: ConfigSource = BUNDLED_SOURCE,
) -> Run:
    """Train a model, score it, and write a run directory.

    Args:
        overrides: The settings of the command, such as `"task=ner"` and `"data.dir=corpus"`.
        train: Records instead of a file: (tokens, tags) pairs, (text, spans) pairs, dictionaries or a DataFrame.
        dev: The same for the dev set.
        test: The same for the test set.
        callbacks: Lightning callbacks, which are added to the run's own and to those of the config. With several
            devices, each worker process runs a copy.
        source: The values of the command's `--config-dir`, `--config-path` and `--config-name`.

    Raises:
        SeqtagError: A setting or the data is invalid, or the training diverged.
    """
    user_callbacks = _check_callbacks(callbacks)
    resources = ResourceCache.from_records(train=train, dev=dev, test=test)
    parsed_overrides = [parse_override(text) for text in overrides]
    raw_config, resumed_directory = resolve_run_config(
        parsed_overrides, has_lists=bool(resources.records_by_split), source=source
    )
    if resumed_directory is not None and devices.is_first_rank():
        copy_run(resumed_directory, Path(str(check_run(raw_config).run_dir)).expanduser())
    return train_from_config(
        raw_config, resources, allow_resume=resumed_directory is not None, callbacks=user_callbacks
    )


def check_run(raw_config: dict[str, Any]) -> RunConfig:
    """Run the checks that need no data, and return the typed config.

    Args:
        raw_config: The composed config, in plain types.
    """
    config = check_config(raw_config)
    get_logger_class(config.logger)
    with preserve_torch_state():
        build_trainer(config.trainer, instantiate_callbacks(config))
    if devices.is_distributed_process() and config.run_dir is None:
        raise SeqtagError("Under torchrun, all ranks must use the same run directory. Add run_dir=DIRECTORY.")
    return config


def train_from_config(
    raw_config: dict[str, Any],
    resources: ResourceCache,
    *,
    allow_resume: bool,
    callbacks: Sequence[Callback] = (),
    is_stage: bool = False,
) -> Run:
    """Train, score and report one run.

    Args:
        raw_config: The composed config, in plain types.
        resources: Caches the corpus and the vectors.
        allow_resume: Whether a run that is already in `run_dir` is resumed. Otherwise it is an error.
        callbacks: The caller's Lightning callbacks.
        is_stage: Whether the run is a stage of another run or of a sweep, which then says how to resume.
    """
    config = check_run(raw_config)
    run_directory = None if config.run_dir is None else Path(config.run_dir).expanduser().absolute()
    if run_directory is not None and allow_resume:
        check_fingerprints(run_directory, config, resources)
        if (run_directory / METRICS_FILE).is_file():
            return _read_finished_run(run_directory)
    if run_directory is not None and not allow_resume and devices.is_first_rank():
        check_directory_unused(run_directory)
    with ExitStack() as stack:
        cuda_devices = devices.get_device_indices(config.trainer) if devices.uses_gpu(config.trainer) else []
        stack.enter_context(preserve_torch_state(cuda_devices))
        corpus = resources.get_corpus(config)
        if devices.is_distributed_process():
            check_single_stage(config, corpus, "A run under torchrun")
        directory_context = _open_run_directory(run_directory, config, resources, allow_resume, is_stage)
        if has_stages(config, corpus) and devices.is_first_rank():
            # The stages write to the run directory, so the inputs are checked first.
            check_teacher(config, corpus)
            compute_fingerprints(config, resources)
            run_directory = stack.enter_context(directory_context)
            if config.teacher is not None:
                raw_config = raw_config | {"teacher": open_teacher(config).name}
            corpus = run_stages(raw_config, config, resources, run_directory, train_stage)
            model, corpus = prepare_run(config, resources, corpus)
            _check_trainer(model, corpus, config)
        else:
            model, corpus = prepare_run(config, resources)
            _check_trainer(model, corpus, config)
            if run_directory is not None and not devices.is_first_rank():
                _fit_on_secondary_rank(model, corpus, config, run_directory, callbacks)
                return Run(run_directory, {}, "")
            run_directory = stack.enter_context(directory_context)
        write_config(_pin_embedder(raw_config, model), run_directory)
        write_fingerprints(run_directory, config, resources)
        log.info("%s %s", "Resuming in" if (run_directory / LAST_FILE).is_file() else "Training into", run_directory)
        log.info("%s", devices.describe_devices(config.trainer))
        if warning := describe_small_dev(corpus):
            log.warning("%s", warning)
        dev_evaluation = _fit_and_save_model(model, corpus, config, run_directory, callbacks)
        feature_directory = resources.feature_directory
        del model, resources
        gc.collect()  # Lightning's objects hold the model, and its vectors, in reference cycles.
        score_run(dev_evaluation, corpus, config, run_directory, feature_directory)
    return _read_finished_run(run_directory)


def train_stage(raw_config: dict[str, Any], resources: ResourceCache) -> dict[str, Any]:
    """Start or resume a run that another run or a sweep needs, and return its metrics.

    Args:
        raw_config: The stage's config, with its `run_dir`.
        resources: Holds the stage's corpus.
    """
    return train_from_config(raw_config, resources, allow_resume=True, is_stage=True).metrics


@contextmanager
def _open_run_directory(
    run_directory: Path | None, config: RunConfig, resources: ResourceCache, allow_resume: bool, is_stage: bool
) -> Iterator[Path]:
    """Create and lock the run directory, and check its content again under the lock."""
    run_directory = run_directory or create_run_directory(f"{config.task.name}_{config.model.name}").absolute()
    with lock_directory(run_directory):
        if allow_resume:
            check_fingerprints(run_directory, config, resources)
        else:
            check_directory_unused(run_directory)
        del resources  # The caller frees the cache before it scores the model.
        with nullcontext() if is_stage else _suggest_resume(run_directory):
            yield run_directory


def _check_callbacks(callbacks: Iterable[Callback] | Callback | None) -> list[Callback]:
    if callbacks is None:
        return []
    instances = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for callback in instances:
        if not isinstance(callback, Callback):
            raise SeqtagError(f"callbacks must hold instances of pytorch_lightning.Callback, not {callback!r:.80}.")
    return instances


def _check_trainer(model: Model, corpus: Corpus, config: RunConfig) -> None:
    """Reject a `trainer` setting that does not fit the model or the batches, before the run directory exists."""
    if config.trainer.cuda_graphs:
        is_single_gpu = devices.uses_gpu(config.trainer) and len(devices.get_device_indices(config.trainer)) == 1
        check_graph_support(model, is_single_gpu=is_single_gpu, precision=devices.get_precision(config.trainer))
    if has_batch_limits(parse_trainer_options(config.trainer)):
        with torch.random.fork_rng(devices=[]):
            build_schedule(assemble_modules(model, corpus, config)[1], corpus, config.trainer)


def _pin_embedder(raw_config: dict[str, Any], model: Model) -> dict[str, Any]:
    """Return a copy for `config.yaml`, with the resolved name and revision of a hub model."""
    if "embedder.name" not in get_embedder_traits(model.model_config.embedder).input_paths:
        return raw_config
    return {**raw_config, "embedder": msgspec.to_builtins(model.model_config.embedder)}


def _fit_and_save_model(
    model: Model, corpus: Corpus, config: RunConfig, run_directory: Path, callbacks: Sequence[Callback]
) -> Evaluation:
    """Fit, save the model of the best dev epoch, and return its results on dev."""
    needs_workers = len(devices.get_device_indices(config.trainer)) > 1 and not devices.is_distributed_process()
    try:
        if not is_trained(run_directory):
            (fit_in_workers if needs_workers else fit_model)(model, corpus, config, run_directory, callbacks)
    except DivergenceError as error:
        if not (run_directory / BEST_FILE).is_file():
            raise
        save_best_model(model, corpus, config, run_directory)
        raise SeqtagError(f"{error} The best model until then is in {run_directory / 'model'}.") from None
    return save_best_model(model, corpus, config, run_directory)


def _fit_on_secondary_rank(
    model: Model, corpus: Corpus, config: RunConfig, run_directory: Path, callbacks: Sequence[Callback]
) -> None:
    try:
        if not is_trained(run_directory):
            fit_model(model, corpus, config, run_directory, callbacks)
    except DivergenceError as error:
        # If this rank failed, torchrun would kill rank 0 before it had saved the best model.
        log.error("%s", error)


@contextmanager
def _suggest_resume(run_directory: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SeqtagError(
            f"Cannot write to run_dir={run_directory}: {cause}. Fix it, then rerun with resume={run_directory}"
        ) from None
    except (KeyboardInterrupt, SystemExit):
        log.warning("Stopped. Continue with resume=%s", run_directory)
        raise


def _read_finished_run(run_directory: Path) -> Run:
    report = (run_directory / REPORT_FILE).read_text(encoding="utf-8").removesuffix("\n")
    return Run(run_directory, json.loads((run_directory / METRICS_FILE).read_text(encoding="utf-8")), report)

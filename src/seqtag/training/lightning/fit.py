"""Fitting a run's model with Lightning's Trainer, in this process."""

import logging
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.profilers import SimpleProfiler
from pytorch_lightning.utilities.model_summary.model_summary import summarize

from seqtag.core.errors import SeqtagError
from seqtag.data.corpus import Corpus
from seqtag.models.model import Model
from seqtag.training.config.callbacks import instantiate_callbacks
from seqtag.training.config.schema import RunConfig, TrainerConfig
from seqtag.training.config.trainer_options import parse_trainer_options
from seqtag.training.lightning.checkpoint_io import AtomicCheckpointIO, read_checkpoint
from seqtag.training.lightning.checkpoints import BEST_FILE, LAST_FILE, BestCheckpoint, LastCheckpoint
from seqtag.training.lightning.data_module import TaggingDataModule
from seqtag.training.lightning.devices import get_device_arguments
from seqtag.training.lightning.factory import assemble_modules
from seqtag.training.lightning.loggers import ResumableCSVLogger, build_logger
from seqtag.training.lightning.module import TaggingModule
from seqtag.training.lightning.progress import EpochReporter, StandardErrorProgressBar
from seqtag.training.lightning.schedule import Schedule, build_schedule
from seqtag.training.lightning.stopping import EpochEarlyStopping, ValidationTrigger

log = logging.getLogger(__name__)

# The last is cuDNN's, on the recurrent weights that `Recurrent` derives in each step.
_IGNORED_WARNINGS = (
    ".*(LeafSpec|ended before the epoch ended|broadcast_buffers|exists and is not empty|single contiguous chunk).*"
)


def fit_model(
    model: Model, corpus: Corpus, config: RunConfig, run_directory: Path, callbacks: Sequence[Callback] = ()
) -> None:
    """Train a model and write its checkpoints. Resume from the last checkpoint, if there is one.

    Args:
        model: The initial model.
        corpus: The run's data.
        config: The run's config.
        run_directory: Receives `checkpoints/` and `logs/`.
        callbacks: The caller's callbacks, which are added to those of `config`.
    """
    module, data_module = assemble_modules(model, corpus, config)
    schedule = build_schedule(data_module, corpus, config.trainer)
    module.total_steps = schedule.total_steps
    csv_logger = ResumableCSVLogger(run_directory)
    last_path = run_directory / LAST_FILE
    with _silence_lightning():
        configured_logger = build_logger(config.logger, run_directory)
        trainer = build_trainer(
            config.trainer,
            [
                EpochReporter(is_visible=schedule.options.enable_progress_bar, dev_name=corpus.dev_name),
                *_build_callbacks(config, schedule, run_directory, [*instantiate_callbacks(config), *callbacks]),
                LastCheckpoint(last_path, config.trainer.checkpoint_seconds, csv_logger),
            ],
            max_epochs=schedule.max_epochs,
            default_root_dir=run_directory,
            logger=[csv_logger] if configured_logger is None else [configured_logger, csv_logger],
            profiler=SimpleProfiler(run_directory / "logs", "profile") if schedule.options.profiler else None,
        )
        if schedule.options.enable_model_summary and trainer.is_global_zero:
            log.info("%s", summarize(module, max_depth=2))
        with _propagate_signals(trainer):
            trainer.fit(module, datamodule=data_module, ckpt_path=last_path if last_path.is_file() else None)


def fit_steps(module: TaggingModule, data_module: TaggingDataModule, config: TrainerConfig, step_count: int) -> None:
    """Train for a fixed number of steps, with no validation, checkpoints or logs.

    Args:
        module: Holds the model, which keeps its final weights.
        data_module: The training batches.
        config: The `trainer` section of a run's config.
        step_count: The number of optimizer steps, which is also the length of the learning rate schedule.
    """
    module.total_steps = step_count
    trainer = build_trainer(
        config, max_epochs=-1, max_steps=step_count, limit_val_batches=0, enable_checkpointing=False
    )
    with _silence_lightning(), _propagate_signals(trainer):
        trainer.fit(module, datamodule=data_module)


def load_best_weights(model: Model, run_directory: Path) -> None:
    """Load the weights of a run's best checkpoint, or of its last one if it stopped before any was ranked.

    Args:
        model: Receives the weights.
        run_directory: The run.
    """
    weights = _read_best_checkpoint(run_directory)["state_dict"]
    model.load_state_dict({name.removeprefix("model."): weights[name] for name in weights if name.startswith("model.")})


def read_training_statistics(run_directory: Path) -> dict[str, Any]:
    """Return the epoch count, the best epoch, the time and the speed of a run, under their `metrics.json` keys.

    Args:
        run_directory: A run whose training has ended.
    """
    statistics = read_checkpoint(run_directory / LAST_FILE)["callbacks"][EpochReporter.__qualname__]["statistics"]
    best = _read_best_checkpoint(run_directory)
    return {**statistics, "best_epoch": best["epoch"] + 1, "best_step": best["global_step"]}


def _read_best_checkpoint(run_directory: Path) -> dict[str, Any]:
    return read_checkpoint(run_directory / (BEST_FILE if (run_directory / BEST_FILE).is_file() else LAST_FILE))


def build_trainer(config: TrainerConfig, callbacks: Sequence[Callback] = (), **arguments: Any) -> Trainer:
    """Return the Trainer of a run.

    Args:
        config: The `trainer` section of a run's config.
        callbacks: All of its callbacks. It has a progress bar only if one is among them.
        arguments: Further arguments of `Trainer`.
    """
    defaults = {
        "logger": False,
        "enable_model_summary": False,
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        **parse_trainer_options(config).get_lightning_arguments(),
    }
    try:
        with _silence_lightning():
            device_arguments = get_device_arguments(config)
            device_arguments["plugins"].append(AtomicCheckpointIO())
            return Trainer(callbacks=list(callbacks), **{**defaults, **arguments, **device_arguments})
    except (MisconfigurationException, RuntimeError, ValueError, TypeError) as error:
        raise SeqtagError(f"Lightning refuses a setting under trainer or callbacks: {error}") from None


def _build_callbacks(
    config: RunConfig, schedule: Schedule, run_directory: Path, user_callbacks: list[Callback]
) -> list[Callback]:
    is_visible = schedule.options.enable_progress_bar
    early_stopping = EpochEarlyStopping(schedule)
    callbacks = [ValidationTrigger(schedule, early_stopping), early_stopping]
    if is_visible and sys.stderr.isatty() and not any(isinstance(callback, ProgressBar) for callback in user_callbacks):
        callbacks.append(StandardErrorProgressBar())
    best_path = run_directory / BEST_FILE
    callbacks += [*user_callbacks, BestCheckpoint(best_path.parent, best_path.stem, 1, schedule)]
    if config.trainer.keep_best > 1:
        callbacks.append(BestCheckpoint(best_path.parent, "{epoch}", config.trainer.keep_best, schedule))
    return callbacks


@contextmanager
def _propagate_signals(trainer: Trainer) -> Iterator[None]:
    """Lightning turns Ctrl-C into an exit and ignores later ones, and reports SIGTERM as success. Undo that."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        if trainer.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM) from None
        if trainer.interrupted:
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _silence_lightning() -> Iterator[None]:
    """Hide Lightning's tips and its advice on workers, directories and resuming, none of which applies to a run."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric"))}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", message=_IGNORED_WARNINGS)
        try:
            for logger in levels:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)

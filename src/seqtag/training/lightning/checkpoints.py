"""The callbacks that write a run's checkpoints: the best weights, and the state that resuming needs."""

import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelCheckpoint
from torch import Tensor
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.training.lightning.checkpoint_io import FILES_KEY, read_checkpoint
from seqtag.training.lightning.loggers import ResumableCSVLogger
from seqtag.training.lightning.schedule import Schedule, is_validation_pending

BEST_FILE = "checkpoints/best.ckpt"
LAST_FILE = "checkpoints/last.ckpt"

# A small dev set reaches its best F1 before the model has converged, and keeps it when the model has overfitted.
# So a tie goes to the validation nearest this many epochs after the first one with that score.
_TIE_EPOCH_OFFSET = 4
_MAX_TIE_PENALTY = 1e-9  # Less than the spacing of float32 scores above 0.01.


def is_trained(run_directory: Path) -> bool:
    """Return whether a run's training has ended, so that only saving and scoring remain.

    Args:
        run_directory: The run.
    """
    if not (run_directory / LAST_FILE).is_file():
        return False
    checkpoint = read_checkpoint(run_directory / LAST_FILE)
    if FILES_KEY not in checkpoint:
        raise SeqtagError(
            f"{run_directory / LAST_FILE} was written by seqtag 0.2 or earlier. Finish the run with that version, "
            "or start a new run in another run_dir."
        )
    return bool(checkpoint["is_finished"])


class BestCheckpoint(ModelCheckpoint):
    """`ModelCheckpoint` with a tie rule, one file per name, and best scores that survive a move of the directory.

    Args:
        directory: Receives the checkpoints.
        filename: `best`, or `{epoch}` for several.
        save_top_k: The number of checkpoints to keep.
        schedule: The run's schedule. If dev cannot rank epochs, the latest weights are the best.
    """

    def __init__(self, directory: Path, filename: str, save_top_k: int, schedule: Schedule) -> None:
        super().__init__(
            directory,
            filename,
            monitor=schedule.monitor if schedule.selects_epoch else "step",
            mode="max",
            save_top_k=save_top_k,
            save_weights_only=True,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )
        self.score_name = schedule.monitor
        self.tie_step_offset = _TIE_EPOCH_OFFSET * schedule.epoch_steps
        self.first_step_by_score: dict[float, int] = {}

    @property
    @override
    def state_key(self) -> str:
        return self._generate_state_key(filename=self.filename)

    @override
    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "first_step_by_score": self.first_step_by_score}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        def relocate_path(path: str) -> str:
            return path and str(Path(str(self.dirpath), Path(path).name))

        self.first_step_by_score = state_dict["first_step_by_score"]
        scores = {relocate_path(path): score for path, score in state_dict["best_k_models"].items()}
        paths = {key: relocate_path(state_dict[key]) for key in ("best_model_path", "kth_best_model_path")}
        super().load_state_dict({**state_dict, **paths, "best_k_models": scores, "dirpath": self.dirpath})

    @override
    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        path = self.format_checkpoint_name({"epoch": torch.tensor(trainer.current_epoch)})
        if current is None or path not in self.best_k_models:
            return super().check_monitor_top_k(trainer, current)
        # A second validation with the same file name competes with that file alone.
        is_better = bool(current > self.best_k_models[path])
        if is_better:
            del self.best_k_models[path]
        return is_better

    @override
    def _monitor_candidates(self, trainer: Trainer) -> dict[str, Tensor]:
        score = float(trainer.callback_metrics[self.score_name])
        first_step = self.first_step_by_score.setdefault(score, trainer.global_step)
        distance = abs(first_step + self.tie_step_offset - trainer.global_step)
        penalty = _MAX_TIE_PENALTY * distance / (distance + self.tie_step_offset)
        adjusted_score = torch.tensor(score - penalty, dtype=torch.float64)
        return {**super()._monitor_candidates(trainer), self.score_name: adjusted_score}


class LastCheckpoint(Checkpoint):
    """Saves the resumable state after each epoch, at intervals within one, and on SIGTERM.

    `ModelCheckpoint` cannot combine those triggers, and would save before a validation that resuming then skips.
    This must be the last callback, so that a kill between two writes only repeats some steps.

    Args:
        path: The checkpoint file.
        interval_seconds: The time between checkpoints within an epoch.
        csv_logger: Its rows are saved too, so that resuming discards those logged after the checkpoint.
    """

    def __init__(self, path: Path, interval_seconds: float, csv_logger: ResumableCSVLogger) -> None:
        self.path = path
        self.interval_seconds = interval_seconds
        self.csv_logger = csv_logger
        self.save_time = time.monotonic()
        self.is_finished = False

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.csv_logger.rows}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.csv_logger.rows = state_dict["rows"]

    @override
    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["is_finished"] = self.is_finished

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning's Timer stops a run that resumes past max_time. It takes one more step, so that dev is scored.
        trainer.should_stop = False

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        is_epoch_end = batch_idx + 1 == trainer.num_training_batches
        if is_validation_pending(trainer) or is_epoch_end or (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        is_due = trainer.received_sigterm or time.monotonic() - self.save_time >= self.interval_seconds
        if trainer.strategy.reduce_boolean_decision(is_due, all=False):
            self._save_checkpoint(trainer)

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.is_finished = trainer.should_stop
        self._save_checkpoint(trainer)

    def _save_checkpoint(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
        self.save_time = time.monotonic()

"""A run's progress on standard error, and its measured training time and speed."""

import sys
import time
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks.progress.tqdm_progress import Tqdm, TQDMProgressBar
from typing_extensions import override

from seqtag.training.lightning.module import MONITOR


class StandardErrorProgressBar(TQDMProgressBar):
    """Lightning's training bar on standard error, since standard output holds only results."""

    @override
    def init_train_tqdm(self) -> Tqdm:
        total = self.total_train_batches
        return Tqdm(total=total, disable=self.is_disabled, leave=False, dynamic_ncols=True, file=sys.stderr)

    @override
    def init_sanity_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)

    @override
    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)

    @override
    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        return {}  # The epoch line has them.

    @override
    def on_train_epoch_start(self, trainer: Trainer, *arguments: Any) -> None:
        self.train_progress_bar.reset(self.total_train_batches)  # Lightning's own label counts epochs from 0.
        self.train_progress_bar.set_description(f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}")


class EpochReporter(Callback):
    """Measures the training speed, and writes one line per epoch to standard error.

    The speed covers the training steps and the collation of their batches, but not the scoring of dev.

    Args:
        is_visible: Whether the lines are written.
        dev_name: The `Corpus.dev_name` of the validation data.
    """

    def __init__(self, *, is_visible: bool, dev_name: str = "dev") -> None:
        self.is_visible = is_visible
        self.score_name = dev_name if dev_name == "agreement" else f"{dev_name} F1"
        self.token_count = 0
        self.step_seconds = 0.0
        self.epoch_count = 0
        self.scored_epoch_count = 0
        self.fit_start_time = time.perf_counter()
        self.step_start_time = self.fit_start_time

    @property
    def tokens_per_second(self) -> float:
        """The mean speed of all steps so far."""
        return self.token_count / self.step_seconds if self.token_count else 0.0

    def get_statistics(self) -> dict[str, Any]:
        """Return the entries of `metrics.json` that describe the training."""
        return {
            "epochs": self.epoch_count,
            "train_seconds": time.perf_counter() - self.fit_start_time,
            "train_tokens_per_second": self.tokens_per_second,
        }

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"token_count": self.token_count, "step_seconds": self.step_seconds, "statistics": self.get_statistics()}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.token_count = state_dict["token_count"]
        self.step_seconds = state_dict["step_seconds"]
        self.epoch_count = state_dict["statistics"]["epochs"]
        self.fit_start_time -= state_dict["statistics"]["train_seconds"]

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.step_start_time = time.perf_counter()

    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.step_start_time = time.perf_counter()

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        end_time = time.perf_counter()
        self.epoch_count = trainer.current_epoch + 1
        self.token_count += batch.token_count
        self.step_seconds += end_time - self.step_start_time
        self.step_start_time = end_time

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            self.step_start_time = time.perf_counter()
            self.scored_epoch_count = self.epoch_count

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (self.is_visible and trainer.is_global_zero):
            return
        fields = [f"epoch {self.epoch_count}/{trainer.max_epochs}"]
        if self.scored_epoch_count == self.epoch_count:
            metrics = trainer.callback_metrics
            fields += [f"loss {metrics['train_loss']:.4f}", f"{self.score_name} {100 * metrics[MONITOR]:.2f}"]
            if "dev_intent_accuracy" in metrics:
                fields.append(f"intent accuracy {100 * metrics['dev_intent_accuracy']:.2f}")
        Tqdm.write("  ".join([*fields, f"{self.tokens_per_second:,.0f} tokens/s"]), file=sys.stderr)

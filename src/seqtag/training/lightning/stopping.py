"""The callbacks that apply a run's `Schedule`: when dev is scored, and when training stops."""

import sys
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping
from typing_extensions import override

from seqtag.training.lightning.schedule import Schedule


class EpochEarlyStopping(EarlyStopping):
    """`EarlyStopping` whose patience counts epochs, however often dev is scored.

    Args:
        schedule: The run's schedule.
    """

    def __init__(self, schedule: Schedule) -> None:
        super().__init__(schedule.monitor, mode="max", patience=schedule.patience, check_on_train_epoch_end=False)
        self.schedule = schedule
        self.best_epoch: int | None = None

    def is_stop_due(self, epoch: int) -> bool:
        """Return whether training stops at the end of `epoch`, unless dev F1 improves before then.

        Args:
            epoch: The epoch index, from 0.
        """
        return self.best_epoch is not None and self.schedule.should_stop_early(epoch, self.best_epoch)

    @override
    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "best_epoch": self.best_epoch}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.best_epoch = state_dict["best_epoch"]

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking and (score := trainer.callback_metrics[self.monitor].cpu()) > self.best_score:
            self.best_score = score.clone()
            self.best_epoch = trainer.current_epoch

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.is_stop_due(trainer.current_epoch):
            trainer.should_stop = True
            self.stopped_epoch = trainer.current_epoch


class ValidationTrigger(Callback):
    """Ends training at the schedule's last step, and scores dev when it is due and before every stop.

    Args:
        schedule: The run's schedule.
        early_stopping: Tells whether the epoch that ends is the last.
    """

    def __init__(self, schedule: Schedule, early_stopping: EpochEarlyStopping) -> None:
        self.schedule = schedule
        self.early_stopping = early_stopping

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        is_epoch_end = batch_idx + 1 == self.schedule.batch_count
        is_due = self.schedule.is_validation_due(trainer.current_epoch, batch_idx + 1) or (
            is_epoch_end and self.early_stopping.is_stop_due(trainer.current_epoch)
        )
        # Lightning validates after a batch that sets should_stop, or whose number is a multiple of val_check_batch.
        trainer.should_stop |= trainer.global_step >= self.schedule.total_steps
        trainer.val_check_batch = 1 if is_due else sys.maxsize

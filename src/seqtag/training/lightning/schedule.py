"""How long a run trains, when it scores dev, and when it stops early.

Lightning's own limits are not used. They leave the last steps unscored, and `max_steps` changes how it resumes.
"""

import math
from dataclasses import dataclass

from pytorch_lightning import Trainer

from seqtag.core.errors import SeqtagError
from seqtag.data.corpus import Corpus
from seqtag.data.intents import count_intents
from seqtag.training.config.schema import TrainerConfig
from seqtag.training.config.trainer_options import TrainerOptions, parse_trainer_options
from seqtag.training.lightning.data_module import TaggingDataModule
from seqtag.training.lightning.module import MONITOR

_JOINT_MONITOR = "dev_joint_f1"
_MIN_EPOCHS = 3
_MAX_RAISED_EPOCH_LIMIT = 40
_MIN_PATIENCE = 5
_MIN_FROZEN_DEV_SPANS = 300
_DISTILLATION_BUDGET_FACTOR = 3


@dataclass(frozen=True)
class Schedule:
    """`batch_count` and `epoch_steps` are per epoch. Without `selects_epoch`, the final weights are kept.

    `monitor` is the logged score that ranks the epochs.
    """

    options: TrainerOptions
    max_epochs: int
    batch_count: int
    epoch_steps: int
    patience: int
    selects_epoch: bool
    monitor: str = MONITOR

    @property
    def total_steps(self) -> int:
        """The optimizer steps of a run that does not stop early."""
        steps = self.max_epochs * self.epoch_steps
        return min(steps, self.options.max_steps or steps)

    def is_validation_due(self, epoch: int, batch_number: int) -> bool:
        """Return whether the options ask for a dev score after a batch.

        Args:
            epoch: The epoch index, from 0.
            batch_number: The number of batches that the epoch has completed.
        """
        interval = self.options.val_check_interval
        epoch_interval = self.options.check_val_every_n_epoch
        if epoch_interval is None:
            return (epoch * self.batch_count + batch_number) % interval == 0
        if (epoch + 1) % epoch_interval:
            return False
        batch_interval = interval if isinstance(interval, int) else max(int(interval * self.batch_count), 1)
        return batch_number % batch_interval == 0 or batch_number == self.batch_count

    def should_stop_early(self, epoch: int, best_epoch: int) -> bool:
        """Return whether training stops at the end of `epoch`.

        Args:
            epoch: The epoch index, from 0.
            best_epoch: The index of the first epoch with the best dev F1.
        """
        return (
            self.selects_epoch
            and epoch - best_epoch >= self.patience
            and epoch + 1 >= self.options.min_epochs
            and (epoch + 1) * self.epoch_steps >= self.options.min_steps
        )


def build_schedule(data_module: TaggingDataModule, corpus: Corpus, config: TrainerConfig) -> Schedule:
    """Resolve the `trainer` config against the size of the data.

    Args:
        data_module: The training batches.
        corpus: The corpus that `data_module` was built from.
        config: The `trainer` section of a run's config.

    Raises:
        SeqtagError: A setting does not fit the number of batches. The message names it.
    """
    options = parse_trainer_options(config)
    available_count = len(data_module.sampler)
    limit = options.limit_train_batches
    batch_count = min(limit, available_count) if isinstance(limit, int) else int(limit * available_count)
    if not batch_count:
        raise SeqtagError(
            f"trainer.limit_train_batches={limit} leaves none of the {available_count} batches of an epoch. Raise it."
        )
    if options.check_val_every_n_epoch is not None and options.val_check_interval > batch_count:
        raise SeqtagError(
            f"trainer.val_check_interval={options.val_check_interval} exceeds the {batch_count} batches of an epoch. "
            "Lower it, or add trainer.check_val_every_n_epoch=null to count batches across epochs."
        )
    epoch_steps = math.ceil(batch_count / options.accumulate_grad_batches)
    min_epochs = max(options.min_epochs, math.ceil(options.min_steps / epoch_steps))
    budget = config.token_budget * (_DISTILLATION_BUDGET_FACTOR if corpus.unlabelled else 1)
    epoch_limit = max(config.epoch_limit, min(config.min_tokens // data_module.token_count, _MAX_RAISED_EPOCH_LIMIT))
    budget_epochs = min(max(round(budget / data_module.token_count), _MIN_EPOCHS), epoch_limit)
    max_epochs = config.max_epochs or max(budget_epochs, min_epochs)
    if min_epochs > max_epochs:
        raise SeqtagError(
            f"trainer.min_steps={options.min_steps} exceeds the {max_epochs * epoch_steps} steps of "
            f"trainer.max_epochs={max_epochs}."
        )
    # The learning rate decays to the last epoch, so an early plateau is no reason to stop.
    patience = config.patience or max(max_epochs // 2, _MIN_PATIENCE)
    scores_intents = data_module.examples.intent_ids and count_intents(corpus.held_out["dev"])
    monitor = _JOINT_MONITOR if scores_intents else MONITOR
    # Over a frozen encoder the default schedule improves to its end, by less than the noise of a small dev set.
    has_frozen_encoder = data_module.examples.model.model_config.embedder.traits.has_frozen_encoder
    is_default = config.max_epochs is None and config.patience is None and config.keep_best == 1
    keeps_last = has_frozen_encoder and is_default and corpus.dev_span_count < _MIN_FROZEN_DEV_SPANS
    selects_epoch = corpus.can_rank_epochs and not keeps_last
    return Schedule(options, max_epochs, batch_count, epoch_steps, patience, selects_epoch, monitor)


def has_batch_limits(options: TrainerOptions) -> bool:
    """Return whether `build_schedule` can reject `options`, depending on the data.

    Args:
        options: The validated Trainer arguments.
    """
    return options.limit_train_batches < 1 or options.val_check_interval > 1 or options.min_steps > 0


def is_validation_pending(trainer: Trainer) -> bool:
    """Return whether dev is scored after the current batch.

    Args:
        trainer: A run's Trainer, whose `ValidationTrigger` has seen the end of that batch.
    """
    return trainer.should_stop or trainer.val_check_batch == 1

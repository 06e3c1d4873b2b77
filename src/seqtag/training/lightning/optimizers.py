"""The optimizer and its learning rate schedule."""

import logging
import math
from collections.abc import Callable
from typing import Any

from pytorch_lightning import Trainer
from torch import optim

from seqtag.training.config.schema import OptimizerConfig

log = logging.getLogger(__name__)

_LIGHTNING_DEFAULT_EPOCHS = 1000  # Lightning's max_epochs for a Trainer with no limit.
_OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adamw": optim.AdamW,
    "adam": optim.Adam,
    "sgd": optim.SGD,
    "adagrad": optim.Adagrad,
    "rmsprop": optim.RMSprop,
    "adadelta": optim.Adadelta,
}


def build_optimizer(groups: list[dict[str, Any]], config: OptimizerConfig, *, fused: bool) -> optim.Optimizer:
    """Return the optimizer that `config` names.

    Args:
        groups: The parameter groups. A group's own `lr` replaces that of `config`.
        config: The `optimizer` section of a run's config.
        fused: Whether Adam and AdamW use their fused kernels.
    """
    options: dict[str, Any] = {"weight_decay": config.weight_decay}
    if config.name in ("adamw", "adam"):
        options["fused"] = fused
    elif config.name in ("sgd", "rmsprop"):
        options["momentum"] = config.momentum
    return _OPTIMIZERS[config.name](groups, lr=config.lr, **options)


def build_lr_schedule(trainer: Trainer, config: OptimizerConfig, total_steps: int | None) -> Callable[[int], float]:
    """Return the function from an optimizer step index to the fraction of the peak learning rate.

    Args:
        trainer: The Trainer that is fitting.
        config: The `optimizer` section of a run's config.
        total_steps: The length of the schedule, or None to derive it from the limits of `trainer`.
    """
    trainer.fit_loop.setup_data()  # Sets num_training_batches.
    epoch_steps = max(math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches), 1)
    if total_steps is None and trainer.max_steps == -1 and trainer.max_epochs in (-1, _LIGHTNING_DEFAULT_EPOCHS):
        if config.decay == "linear" and trainer.is_global_zero:
            log.warning(
                "The Trainer has no max_epochs or max_steps to decay to, so the learning rate stays at "
                "optimizer.lr=%s after the first epoch. Set one of them for the best F1.",
                config.lr,
            )
        return lambda step: compute_unbounded_lr_factor(config, step, epoch_steps)
    step_count = max(total_steps or trainer.estimated_stepping_batches, 1)
    return lambda step: compute_lr_factor(config, step, step_count, math.ceil(step_count / epoch_steps))


def compute_lr_factor(config: OptimizerConfig, step: int, step_count: float, epoch_count: int) -> float:
    """Return the fraction of the peak learning rate at a step: a linear warm-up, then the decay to `min_lr`.

    Args:
        config: The `optimizer` section of a run's config.
        step: The optimizer step index, from 0.
        step_count: The total number of optimizer steps.
        epoch_count: The number of epochs that those steps take.
    """
    warmup_steps = max(config.warmup * step_count, 1)
    linear_factor = (step_count - step) / max(step_count - warmup_steps, 1)
    return _combine_factors(config, (step + 1) / warmup_steps, linear_factor, int(step * epoch_count / step_count))


def compute_unbounded_lr_factor(config: OptimizerConfig, step: int, epoch_steps: int) -> float:
    """Return the same fraction when the last step is unknown: a warm-up of one epoch, and no linear decay.

    Args:
        config: The `optimizer` section of a run's config.
        step: The optimizer step index, from 0.
        epoch_steps: The number of optimizer steps per epoch.
    """
    return _combine_factors(config, (step + 1) / epoch_steps if config.warmup else 1.0, 1.0, step // epoch_steps)


def _combine_factors(config: OptimizerConfig, warmup_factor: float, linear_factor: float, epoch: int) -> float:
    decay_factor = {
        "linear": linear_factor,
        "inverse_time": 1 / (1 + config.decay_rate * epoch),
        "exponential": (1 - config.decay_rate) ** epoch,
        "none": 1.0,
    }[config.decay]
    return min(warmup_factor, max(decay_factor, config.min_lr / config.lr), 1)

"""The arguments of Lightning's Trainer that a run accepts. Each has an effect; any other is rejected."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.data.config import ConfigSection, Count, Positive
from seqtag.training.config.schema import TrainerConfig
from seqtag.training.lightning.devices import uses_gpu

_Fraction = Annotated[float, msgspec.Meta(gt=0, le=1)]
_NonNegative = Annotated[float, msgspec.Meta(ge=0)]
_Duration = dict[Literal["days", "hours", "minutes", "seconds"], Annotated[float, msgspec.Meta(ge=0, le=1e8)]]

_NO_EFFECT_REASONS = {
    "limit_test_batches": "every test set is scored in full",
    "limit_predict_batches": "a run has no prediction loop",
    "log_every_n_steps": "metrics are logged when dev is scored; see trainer.val_check_interval",
    "sync_batchnorm": "no model has batch normalization",
    "reload_dataloaders_every_n_epochs": "every epoch already draws new batches",
    "enable_autolog_hparams": "the hyperparameters are recorded in config.yaml",
}
_PASSED_TO_LIGHTNING = (
    "accumulate_grad_batches",
    "benchmark",
    "detect_anomaly",
    "deterministic",
    "inference_mode",
    "limit_train_batches",
    "max_time",
    "num_sanity_val_steps",
)


class TrainerOptions(ConfigSection, frozen=True):
    """`TrainerConfig.lightning`, validated. An integer counts batches, and a float is a fraction of an epoch."""

    accelerator: str = "auto"
    accumulate_grad_batches: Positive = 1
    benchmark: bool | None = None
    check_val_every_n_epoch: Positive | None = 1
    detect_anomaly: bool = False
    deterministic: bool | Literal["warn"] | None = None
    enable_model_summary: bool = False
    enable_progress_bar: bool = True
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    gradient_clip_val: _NonNegative | None = None
    inference_mode: bool = True
    limit_train_batches: Positive | _Fraction = 1.0
    max_steps: Positive | None = None
    max_time: str | _Duration | None = None
    min_epochs: Count = 0
    min_steps: Count = 0
    num_sanity_val_steps: Annotated[int, msgspec.Meta(ge=-1)] = 0
    profiler: Literal["simple"] | None = None
    val_check_interval: Positive | _Fraction = 1.0

    def get_lightning_arguments(self) -> dict[str, Any]:
        """Return the options that Lightning applies. The others are applied by the module and the `Schedule`."""
        return {name: getattr(self, name) for name in _PASSED_TO_LIGHTNING}


def parse_trainer_options(config: TrainerConfig) -> TrainerOptions:
    """Validate the Trainer arguments, as far as that needs no data.

    Args:
        config: The `trainer` section of a run's config.

    Raises:
        SeqtagError: An argument is invalid or would have no effect. The message names it.
    """
    # As in Lightning, null means the default, and max_steps=-1 means no limit.
    values = {
        name: value
        for name, value in config.lightning.items()
        if (value is not None or name == "check_val_every_n_epoch") and (name, value) != ("max_steps", -1)
    }
    for name, value in values.items():
        if name not in TrainerOptions.__struct_fields__:
            reason = _NO_EFFECT_REASONS.get(name, "a run does not use it")
            raise SeqtagError(f"trainer.{name} has no effect: {reason}. Remove it.")
        try:
            msgspec.convert({name: value}, TrainerOptions)
        except msgspec.ValidationError as error:
            cause = str(error).partition(" - at `")[0]
            hint = ' Choose "simple".' if name == "profiler" else ""
            raise SeqtagError(f"trainer.{name} has a wrong value, {value!r}. {cause}.{hint}") from None
    options = msgspec.convert(values, TrainerOptions)
    _check_combinations(options, config)
    return options


def _check_combinations(options: TrainerOptions, config: TrainerConfig) -> None:
    if options.max_time is not None and not _is_positive_duration(options.max_time):
        raise SeqtagError(f"trainer.max_time={options.max_time} must be a positive duration, written DD:HH:MM:SS.")
    if options.gradient_clip_algorithm is not None and not options.gradient_clip_val:
        raise SeqtagError("trainer.gradient_clip_algorithm has no effect without a positive trainer.gradient_clip_val.")
    if options.benchmark and not uses_gpu(config):
        raise SeqtagError("trainer.benchmark tunes cuDNN, and has no effect without a CUDA device. Remove it.")
    if config.max_epochs is not None and options.min_epochs > config.max_epochs:
        raise SeqtagError(f"trainer.min_epochs={options.min_epochs} exceeds trainer.max_epochs={config.max_epochs}.")
    if options.max_steps is not None and options.min_steps > options.max_steps:
        raise SeqtagError(f"trainer.min_steps={options.min_steps} exceeds trainer.max_steps={options.max_steps}.")
    if options.check_val_every_n_epoch is None and isinstance(options.val_check_interval, float):
        raise SeqtagError("trainer.check_val_every_n_epoch=null needs a batch count as trainer.val_check_interval.")


def _is_positive_duration(duration: str | _Duration) -> bool:
    if isinstance(duration, str):
        return bool(re.fullmatch(r"[0-9]{1,6}(:[0-9]{2}){3}", duration) and duration.strip("0:"))
    return timedelta(**{str(unit): value for unit, value in duration.items()}) > timedelta()

"""The typed, validated config of a run."""

from typing import Annotated, Any, Literal

import msgspec

from seqtag.data.config import ConfigSection, Count, DataConfig, Positive, Rate, TaskConfig
from seqtag.models.config import DEFAULT_ENCODER, ArchitectureConfig, ComponentConfig, DecoderConfig
from seqtag.models.embedders.config import EmbedderConfig

_NonNegative = Annotated[float, msgspec.Meta(ge=0)]


class OptimizerConfig(ConfigSection, frozen=True):
    """The optimizer and its learning rate schedule."""

    name: Literal["adamw", "adam", "sgd", "adagrad", "rmsprop", "adadelta"]
    lr: Annotated[float, msgspec.Meta(gt=0)]
    weight_decay: _NonNegative
    momentum: Rate
    warmup: Rate
    decay: Literal["linear", "inverse_time", "exponential", "none"]
    decay_rate: Rate
    min_lr: _NonNegative


class TrainerConfig(ConfigSection, frozen=True):
    """`lightning` has the other keys under `trainer`, which are arguments of Lightning's Trainer."""

    max_epochs: Positive | None
    token_budget: Positive
    epoch_limit: Positive
    min_tokens: Count
    batch_tokens: Positive
    min_batches: Positive
    batch_sentences: Positive | None
    patience: Positive | None
    keep_best: Positive
    checkpoint_seconds: _NonNegative
    word_prediction: _NonNegative
    recasing: Rate
    devices: Positive | Annotated[list[Count], msgspec.Meta(min_length=1)] | Literal["auto"]
    precision: Literal[32, "32-true", "bf16-mixed", "16-mixed"] | None
    lightning: dict[str, Any]
    word_noise: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.0
    cuda_graphs: bool = False


class RecipeConfig(ConfigSection, frozen=True):
    """What a recipe sets outside the other sections.

    Attributes:
        embedder: What `embedder=auto` selects on any data.
        pretrained_embedder: What it selects otherwise, except on a bundled sample.
        transformer_lr: The default of `embedder.lr`.
    """

    name: str
    embedder: str | None
    pretrained_embedder: str
    transformer_lr: float


class RunConfig(ConfigSection, frozen=True):
    """The resolved config of one run.

    Attributes:
        encoder: The registered name of the encoder, with its constructor options.
        head: A user's head, with its constructor options. None selects the built-in `model.head`.
        callbacks: For each callback name, its class as `_target_` and its constructor arguments.
    """

    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    run_dir: str | None
    init_from: str | None
    teacher: str | None
    task: TaskConfig
    recipe: RecipeConfig
    data: DataConfig
    model: ArchitectureConfig
    embedder: EmbedderConfig
    decoder: DecoderConfig
    optimizer: OptimizerConfig
    trainer: TrainerConfig
    logger: dict[str, Any]
    encoder: ComponentConfig = DEFAULT_ENCODER
    head: ComponentConfig | None = None
    callbacks: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)

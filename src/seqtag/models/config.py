"""The validated config of the architecture and the decoder, and the `ModelConfig` from which a model is built."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.data.config import ColumnConfig, ConfigSection, Count, Positive, Rate, TaskConfig
from seqtag.decoders.confidence import Calibration
from seqtag.decoders.thresholds import MIN_THRESHOLD
from seqtag.features.windows import MAX_WINDOW_SIZE, WINDOW_MARGIN
from seqtag.models.embedders.config import EmbedderConfig
from seqtag.models.registry import get_component, is_built_in
from seqtag.text.casing import TrueCaser
from seqtag.text.word_tokenizer import WordTokenizer

MAX_SPAN_WIDTH = WINDOW_MARGIN
"""A span that starts in the kept part of a window must end inside the window."""


@dataclass(frozen=True)
class HeadTraits:
    """What code that does not import torch needs to know about a built-in head.

    Attributes:
        structure: What the scores describe: tags in a linear chain, filtered spans, or semi-Markov segments.
        decoders: The built-in decoders that apply, with the default first.
        learns_overlaps: Whether the loss accepts overlapping mentions.
    """

    structure: Literal["chain", "filtered", "semi_markov"]
    decoders: tuple[str, ...]
    learns_overlaps: bool = False


HEAD_TRAITS = {
    "crf": HeadTraits("chain", ("viterbi", "argmax")),
    "span": HeadTraits("filtered", ("greedy", "global", "global_mean", "nested"), learns_overlaps=True),
    "gss": HeadTraits("filtered", ("global",)),
    "fsemicrf": HeadTraits("filtered", ("global",)),
    "semicrf": HeadTraits("semi_markov", ("viterbi", "global")),
}
DECODERS_BY_HEAD = {head: traits.decoders for head, traits in HEAD_TRAITS.items()}


class ArchitectureConfig(ConfigSection, frozen=True):
    """The `model` section. A default here applies to saved models without the field; new runs use `conf/`."""

    name: str
    head: str
    word_dim: Count
    word_dropout: Rate
    chars: Literal["cnn", "rnn", "none"]
    char_dim: Positive
    char_filters: Positive
    char_width: Positive
    layers: Count
    hidden_size: Positive
    dropout: Rate
    context: Annotated[int, msgspec.Meta(ge=0, le=MAX_WINDOW_SIZE)]
    char_vectors: str | None = None
    shapes: bool = True
    word_boundaries: bool = False
    feature_dim: Positive = 32
    highway: Count = 0
    streams: bool = False
    cell: Literal["lstm", "gru"] = "lstm"
    stacking: Literal["joined", "separate", "dense"] = "joined"
    inner_size: Positive | None = None
    residual: bool = False
    layer_norm: bool = False
    input_dropout: Rate | None = None
    recurrent_dropout: Rate = 0.0
    attention: Literal["none", "self", "additive", "multiplicative", "late_fusion"] = "none"
    attention_dim: Positive = 64
    attention_heads: Positive = 8
    window: Annotated[int, msgspec.Meta(gt=2 * WINDOW_MARGIN)] = MAX_WINDOW_SIZE
    # Only for token models.
    output: Literal["crf", "softmax"] = "crf"
    scheme: Literal["bioes", "bio"] = "bioes"
    # Only for span models.
    max_width: Annotated[int, msgspec.Meta(ge=1, le=MAX_SPAN_WIDTH)] | None = None
    representation: Literal["endpoints", "markers", "sum", "mean", "max", "conv", "shared_conv", "query", "mlp"] = (
        "endpoints"
    )
    span_dim: Positive = 1
    null_weight: Annotated[float, msgspec.Meta(gt=0)] = 1.0

    def __post_init__(self) -> None:
        if self.head not in HEAD_TRAITS:
            raise ValueError(f"model.head must be one of {', '.join(HEAD_TRAITS)}; head=NAME selects a registered head")
        if self.attention == "self" and self.attention_dim % self.attention_heads:
            raise ValueError("model.attention_dim must be a multiple of model.attention_heads")
        if self.char_vectors is not None and self.chars == "none":
            raise ValueError("model.char_vectors needs model.chars=cnn or model.chars=rnn")

    @property
    def head_traits(self) -> HeadTraits:
        """The traits of the built-in head that `head` names."""
        return HEAD_TRAITS[self.head]

    @property
    def margin(self) -> int:
        """The number of tokens at each inner edge of a window whose scores are not used."""
        return max(self.window // 8, self.max_width or 0)


class ComponentConfig(ConfigSection, frozen=True):
    """A registered component's name, and the keyword arguments of its constructor."""

    name: str
    options: dict[str, Any] = msgspec.field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.name)  # `options` is a dict, so only equality tests it.


DEFAULT_ENCODER = ComponentConfig("recurrent")


class DecoderConfig(ConfigSection, frozen=True):
    """The `decoder` section. `options` has the constructor keywords of a user's registered decoder."""

    name: str
    threshold: Annotated[float, msgspec.Meta(ge=MIN_THRESHOLD, le=1)] | None
    options: dict[str, Any] = msgspec.field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.name, self.threshold))


def check_decoder(model: ArchitectureConfig, decoder: str) -> None:
    """Raise if a decoder is not registered, or does not apply to a model. A user's decoder applies to every model.

    Args:
        model: The `model` section.
        decoder: The decoder's registered name.
    """
    if not is_built_in("decoder", decoder):
        get_component("decoder", decoder)
    elif decoder not in model.head_traits.decoders:
        choices = ", ".join(model.head_traits.decoders)
        raise SeqtagError(f"The model {model.name} has no decoder {decoder!r}. Choose from: {choices}.")


class ModelConfig(ConfigSection, frozen=True):
    """The complete definition of a model, apart from its vocabulary and weights.

    Attributes:
        outside: Whether any training token had no label. A model that saw none never predicts O.
        features: The values of each feature column that occurred at least twice in training.
        legacy_subwords: Set in models of formats 1 and 2, whose weights were trained on the subword ids of those.
        head: A user's registered head, or None for the built-in one that `model.head` names.
        decoder_options: The constructor keywords of `decoder`, if that is a user's registered decoder.
        true_caser: Set in a punctuation model that also restores the capitals inside sentences.
        intents: The intents that the model predicts. Without any, it has no intent head.
        intent_calibration: Maps the probability of the predicted intent to its confidence.
    """

    task: TaskConfig
    column_config: ColumnConfig
    model: ArchitectureConfig
    embedder: EmbedderConfig
    decoder: str
    labels: list[str]
    outside: bool
    word_tokenizer: WordTokenizer
    calibration: Calibration
    threshold: float | dict[str, float] | None = None
    language: str = ""
    features: tuple[tuple[str, ...], ...] = ()
    legacy_subwords: bool = True
    encoder: ComponentConfig = DEFAULT_ENCODER
    head: ComponentConfig | None = None
    decoder_options: dict[str, Any] = msgspec.field(default_factory=dict)
    true_caser: TrueCaser | None = None
    intents: tuple[str, ...] = ()
    intent_calibration: Calibration = msgspec.field(default_factory=Calibration)

"""The `numbers` embedder: each step of a sequence is a vector of real numbers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from typing_extensions import override

from seqtag.data.numbers import parse_steps
from seqtag.features.number_features import NumberFeatures
from seqtag.features.static_vectors import StaticVectors
from seqtag.models.config import ArchitectureConfig
from seqtag.models.embedders.config import NumbersConfig
from seqtag.models.embedders.protocol import Embedder
from seqtag.nn.packed_sequences import get_row_indices


class NumberEmbedder(Embedder):
    """Standardizes each input column by its mean and standard deviation in the training data.

    Args:
        dim: The number of values in a step.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.features = NumberFeatures(dim)
        self.output_dim = dim
        self.register_buffer("mean", torch.zeros(dim, dtype=torch.float64))
        self.register_buffer("deviation", torch.ones(dim, dtype=torch.float64))

    @classmethod
    @override
    def build_for_training(
        cls, config: NumbersConfig, architecture: ArchitectureConfig, tokens: list[str], vectors: StaticVectors | None
    ) -> Self:
        embedder = cls(config.dim)
        deviation, mean = torch.std_mean(torch.from_numpy(parse_steps(tokens, config.dim)), dim=0, correction=0)
        embedder.mean = mean
        embedder.deviation = deviation.where(deviation > 0, 1)
        return embedder

    @classmethod
    @override
    def build_from_directory(
        cls, config: NumbersConfig, architecture: ArchitectureConfig, features: NumberFeatures, directory: Path
    ) -> Self:
        return cls(features.dim)

    @override
    def forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        values = batch["values"]
        return ((values - self.mean) / self.deviation).float(), get_row_indices(values)

"""The interface between a model and its embedder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from seqtag.features.static_vectors import StaticVectors
from seqtag.models.config import ArchitectureConfig


class Embedder(nn.Module, ABC):
    """Turns the arrays of its `features` into one vector per token.

    Attributes:
        features: Converts passages to arrays, without torch. One of `seqtag.models.features.Features`.
        output_dim: The size of a vector.
        spelling_columns: The columns of a vector that come from characters, if any.
        frozen_dim: The number of final columns that depend on no parameter, and so need no gradient.
    """

    features: Any
    output_dim: int
    spelling_columns: slice | None = None
    frozen_dim: int = 0

    @classmethod
    @abstractmethod
    def build_for_training(
        cls, config: Any, architecture: ArchitectureConfig, tokens: list[str], vectors: StaticVectors | None
    ) -> Self:
        """Return a new embedder for a training set.

        Args:
            config: The `embedder` section.
            architecture: The `model` section, which has the sizes of word and character vectors.
            tokens: All training tokens.
            vectors: The pretrained vectors that `config` names, if any.
        """

    @classmethod
    @abstractmethod
    def build_from_directory(
        cls, config: Any, architecture: ArchitectureConfig, features: Any, directory: Path
    ) -> Self:
        """Return the embedder of a saved model, before its weights are loaded.

        Args:
            config: The `embedder` section.
            architecture: The `model` section.
            features: The result of `load_features`.
            directory: The model directory.
        """

    @abstractmethod
    def forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return a table of shape (rows, output_dim), and each token's row in it, shape (tokens,).

        Args:
            batch: The arrays of `features`, as tensors.
        """

    def save_files(self, directory: Path) -> None:
        """Write what `build_from_directory` reads. The weights are saved separately.

        Args:
            directory: The model directory.
        """

    def select_runtime(self) -> None:
        """Make `features` compute on the device of the parameters, if they run a network of their own."""

    def enable_feature_cache(self, directory: str = "") -> None:
        """Make `features` keep what is expensive to compute, because training reads the same passages repeatedly.

        Args:
            directory: Where several processes share the cache. If empty, the cache is private and temporary.
        """

    def expand_vocabulary(self, architecture: ArchitectureConfig, tokens: list[str]) -> Self:
        """Return an embedder whose vocabulary also covers new tokens. The caller copies the weights.

        Args:
            architecture: The `model` section of the new run.
            tokens: The training tokens of the new run.
        """
        return self

    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        """Return what each index stands for, for each axis of a weight whose size can depend on the vocabulary.

        Args:
            weight_key: A key of `state_dict()`.
        """
        return []

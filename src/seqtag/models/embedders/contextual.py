"""The `contextual` embedder: a projection of a frozen transformer's states, beside the word-level vectors."""

from collections.abc import Mapping

import torch
from torch import Tensor
from typing_extensions import override

from seqtag.features.contextual.features import ContextualFeatures
from seqtag.features.static_vectors import StaticVectors
from seqtag.features.word_features import Vocabulary
from seqtag.models.config import ArchitectureConfig
from seqtag.models.embedders.config import ContextualConfig, EmbedderConfig
from seqtag.models.embedders.encoder_loading import load_frozen_encoder
from seqtag.models.embedders.word import CompositeWordEmbedder
from seqtag.nn.dense import Dense
from seqtag.nn.dropout import LockedDropout
from seqtag.nn.frozen_encoder import TorchRuntime
from seqtag.nn.packed_sequences import get_row_indices


class ContextualEmbedder(CompositeWordEmbedder):
    """The transformer is part of the features, so it has no parameters here and is not part of an ONNX graph."""

    features: ContextualFeatures

    def __init__(
        self, features: ContextualFeatures, config: ContextualConfig, architecture: ArchitectureConfig
    ) -> None:
        super().__init__(features, config, architecture)
        self.has_word_vectors = self.output_dim > 0
        self.dropout = LockedDropout(config.dropout)
        self.projection = Dense(features.encoder.shape.hidden_size, config.width)
        self.output_dim += config.width

    @classmethod
    @override
    def _build_features(
        cls, config: EmbedderConfig, vocabulary: Vocabulary, vectors: StaticVectors | None
    ) -> ContextualFeatures:
        assert isinstance(config, ContextualConfig) and config.name is not None and config.layers is not None
        return ContextualFeatures(vocabulary, load_frozen_encoder(config.name, config.revision, config.layers))

    @override
    def enable_feature_cache(self, directory: str = "") -> None:
        self.features.cache_directory = directory

    @override
    def forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        table = self.projection(self.dropout(batch["states"].float(), batch["lengths"]))
        if self.has_word_vectors:
            table = torch.cat([self.embed_words(batch).index_select(0, batch["words"]).to(table.dtype), table], dim=1)
        return table, get_row_indices(table)

    @override
    def select_runtime(self) -> None:
        encoder = self.features.encoder
        device = self.projection.weight.device
        if device.type == "cpu":
            encoder.device_runtime = None
        elif getattr(encoder.device_runtime, "device", None) != device:
            encoder.device_runtime = TorchRuntime(encoder.weights, encoder.shape, device)

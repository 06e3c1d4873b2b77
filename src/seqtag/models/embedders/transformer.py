"""The `transformer` embedder: any Hugging Face encoder, with its subwords pooled to words."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.features.saved_files import read_json
from seqtag.features.static_vectors import StaticVectors
from seqtag.features.subword_features import SubwordFeatures
from seqtag.models.config import ArchitectureConfig
from seqtag.models.embedders.config import TransformerConfig
from seqtag.models.embedders.pretrained_encoder import get_encoder_class, import_transformers, load_pretrained_encoder
from seqtag.models.embedders.protocol import Embedder
from seqtag.nn.dense import Dense
from seqtag.nn.packed_sequences import get_row_indices, get_segment_starts
from seqtag.nn.pooling import pool_segments

_CONFIG_FILE = "transformer.json"


class TransformerEmbedder(Embedder):
    """Runs a transformer over each passage, and pools the states of each word's subwords.

    Args:
        features: The subword tokenizer and the special tokens.
        transformer: The Hugging Face model.
        config: The `embedder` section.
    """

    features: SubwordFeatures

    def __init__(self, features: SubwordFeatures, transformer: Any, config: TransformerConfig) -> None:
        super().__init__()
        self.features = features
        self.transformer = transformer
        self.config = config
        self.output_dim = transformer.config.hidden_size
        input_table = transformer.get_input_embeddings()
        features.subwords.check_vocabulary_size(len(input_table.weight))
        transformer.requires_grad_(not config.frozen)
        # The input table is a third of the weights, and a corpus uses few of its rows.
        input_table.requires_grad_(False)
        for layer in transformer.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = Dense
        self.default_attention = transformer.config._attn_implementation
        self.current_attention = self.default_attention
        self.train()

    @classmethod
    def load_pretrained(cls, config: TransformerConfig) -> Self:
        """Return an embedder with the pretrained weights and tokenizer of `config.name`.

        Args:
            config: The `embedder` section, with `name` and `revision` resolved.
        """
        transformer, subwords, special_tokens = load_pretrained_encoder(config)
        return cls(SubwordFeatures(subwords, special_tokens, recase=config.recase), transformer, config)

    @classmethod
    @override
    def build_for_training(
        cls,
        config: TransformerConfig,
        architecture: ArchitectureConfig,
        tokens: list[str],
        vectors: StaticVectors | None,
    ) -> Self:
        return cls.load_pretrained(config)

    @classmethod
    @override
    def build_from_directory(
        cls, config: TransformerConfig, architecture: ArchitectureConfig, features: SubwordFeatures, directory: Path
    ) -> Self:
        library = import_transformers()
        saved = read_json(directory / _CONFIG_FILE, dict[str, Any])
        # These keys can name code for the library to fetch and run.
        safe = {key: value for key, value in saved.items() if "implementation" not in key and key != "auto_map"}
        try:
            encoder_config = library.AutoConfig.for_model(**safe)
            transformer = get_encoder_class(encoder_config).from_config(encoder_config, trust_remote_code=False).float()
        except Exception as error:
            raise SeqtagError(f"{directory / _CONFIG_FILE} is not readable: {str(error)[:200]}") from None
        return cls(features, transformer, config)

    @override
    def save_files(self, directory: Path) -> None:
        self.features.save_files(directory)
        fields = json.loads(self.transformer.config.to_json_string(use_diff=False))
        public_fields = {key: value for key, value in fields.items() if not key.startswith("_")}
        (directory / _CONFIG_FILE).write_text(json.dumps(public_fields))

    @override
    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.transformer.train(mode and not self.config.frozen)
        return self

    @override
    def forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        # On a CPU, the backward pass of fused attention in bf16 takes twice as long as that of eager attention.
        uses_eager = self.transformer.training and torch.is_autocast_enabled("cpu")
        if (attention := "eager" if uses_eager else self.default_attention) != self.current_attention:
            self.transformer.set_attn_implementation(attention)
            self.current_attention = attention
        output = self.transformer(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
        states: Tensor = output.last_hidden_state.flatten(0, 1).float()
        subword_rows = batch["subwords"]
        subword_counts = batch["subword_counts"]
        if self.config.pooling == "mean":
            return pool_segments(states, subword_rows, subword_counts, "mean"), get_row_indices(subword_counts)
        return states, subword_rows[get_segment_starts(subword_counts)]

"""The common architectures on the CPU kernels, for tagging without torch. The tests compare this with `Model`."""

import numpy as np

from seqtag.core.errors import SeqtagError
from seqtag.features.batches import Arrays, compute_offsets
from seqtag.features.contextual.features import ContextualFeatures
from seqtag.features.token_features import TokenFeatures
from seqtag.features.word_features import SHAPE_COUNT, WordFeatures
from seqtag.kernels.heads import add_memory, score_endpoints
from seqtag.kernels.jit import Floats, Ints
from seqtag.kernels.lstm import RESET_INPUT_COUNT, LstmKernel
from seqtag.kernels.products import PackedMatrix
from seqtag.kernels.word_vectors import average_vectors, convolve_characters
from seqtag.models.config import DEFAULT_ENCODER, ModelConfig
from seqtag.models.decoding import build_chain_tags
from seqtag.models.embedders.config import SHAPE_DIM, VECTOR_SCALE, ContextualConfig
from seqtag.models.outputs import CASING_SCORES, INTENT_SCORES, SCORES
from seqtag.models.registry import is_built_in
from seqtag.text.casing import CASINGS


def has_kernel_model(model_config: ModelConfig) -> bool:
    """Return whether `KernelModel` supports a model: built-in word features, plain LSTM layers and a linear head.

    Args:
        model_config: The model's config.
    """
    architecture = model_config.model
    embedder = model_config.embedder
    return (
        is_built_in("embedder", embedder.component_name)
        and embedder.traits.has_word_features
        and model_config.encoder == DEFAULT_ENCODER
        and model_config.head is None
        and architecture.chars != "rnn"
        and architecture.layers > 0
        and (architecture.cell, architecture.stacking, architecture.attention) == ("lstm", "joined", "none")
        and not (architecture.highway or architecture.streams or architecture.residual or architecture.layer_norm)
        and (architecture.head_traits.structure == "chain" or architecture.representation == "endpoints")
    )


class _WeightReader:
    """Validates the shape of each weight, because the kernels check no bounds."""

    def __init__(self, weights: Arrays) -> None:
        self.unread = dict(weights)

    def read_array(self, key: str, *shape: int) -> Floats:
        array = self.unread.pop(key, None)
        if array is None or array.shape != shape:
            raise SeqtagError(f"{key} must have the shape {shape}, not {getattr(array, 'shape', None)}")
        return array.astype(np.float32, order="C")

    def read_linear(self, prefix: str, input_dim: int, output_dim: int) -> tuple[Floats, Floats]:
        return self.read_array(f"{prefix}.weight", output_dim, input_dim), self.read_array(f"{prefix}.bias", output_dim)

    def read_lstm(self, prefix: str, input_dim: int, size: int) -> LstmKernel:
        shapes = {"weight_ih": [input_dim + RESET_INPUT_COUNT], "weight_hh": [size], "bias_ih": [], "bias_hh": []}
        return LstmKernel(
            [
                [self.read_array(f"{prefix}.{direction}.{name}_l0", 4 * size, *shape) for name, shape in shapes.items()]
                for direction in ("forward_rnn", "backward_rnn")
            ]
        )


class _WordEmbedder:
    """The counterpart of `CompositeWordEmbedder`."""

    def __init__(self, model_config: ModelConfig, features: WordFeatures, weights: _WeightReader) -> None:
        architecture = model_config.model
        word_count = len(features.vocabulary.words) + 1
        self.embeddings: list[tuple[str, slice, Floats]] = []
        self.output_dim = 0
        if architecture.shapes:
            self._append_embedding("shapes", weights.read_array("embedder.shapes.weight", SHAPE_COUNT, SHAPE_DIM))
        if architecture.word_dim:
            table = weights.read_array("embedder.words.weight", word_count, architecture.word_dim)
            self._append_embedding("word_ids", table)
        self.character_column = self.output_dim
        self.responses = None
        if architecture.chars == "cnn":
            dim = architecture.char_dim
            alphabet_size = len(features.vocabulary.characters) + 2
            table = weights.read_array("embedder.characters.embedding.weight", alphabet_size, dim)
            filters, bias = weights.read_linear(
                "embedder.characters.filters", architecture.char_width * dim, architecture.char_filters
            )
            self.responses = np.einsum("ad,fwd->waf", table, filters.reshape(len(bias), -1, dim), order="C")
            self.responses[0] += bias
            self.output_dim += len(bias)
        self.vectors = None if features.vectors is None else features.vectors.table.view(np.int16)
        if self.vectors is not None:
            dim = self.vectors.shape[1]
            if model_config.embedder.traits.learns_vector_offsets:
                self._append_embedding("word_ids", weights.read_array("embedder.offsets.weight", word_count, dim))
            else:
                self.output_dim += dim

    def _append_embedding(self, input_name: str, table: Floats) -> None:
        self.embeddings.append((input_name, slice(self.output_dim, self.output_dim + table.shape[1]), table))
        self.output_dim += table.shape[1]

    def __call__(self, arrays: Arrays) -> Floats:
        out = np.zeros((len(arrays["shapes"]), self.output_dim), np.float32)
        for input_name, columns, table in self.embeddings:
            out[:, columns] = table[arrays[input_name]]
        if self.responses is not None:
            characters = arrays["characters"]
            convolve_characters(out, self.character_column, self.responses, characters, arrays["character_counts"])
        if self.vectors is not None:
            scale = VECTOR_SCALE * self.vectors.shape[1] ** 0.5
            average_vectors(out, self.vectors, arrays["vector_rows"], arrays["vector_counts"], scale)
        return out


class _Head:
    """The counterpart of `ChainHead`, and of a `SpanHead` with `EndpointRepresentation`."""

    def __init__(self, model_config: ModelConfig, state_dim: int, weights: _WeightReader) -> None:
        architecture = model_config.model
        input_dim = 2 * state_dim if architecture.context else state_dim
        self.span_layers = None
        if architecture.head_traits.structure == "chain":
            tag_count = len(build_chain_tags(model_config).names)
            weight, bias = weights.read_linear("head.projection", input_dim, tag_count)
            shapes = {"transitions": [tag_count, tag_count], "start": [tag_count], "end": [tag_count]}
            self.decoder_parameters = {name: weights.read_array(f"head.crf.{name}", *shapes[name]) for name in shapes}
            weights.unread.pop("head.crf.allowed", None)  # The decoder derives it from the tags.
        else:
            dim = architecture.span_dim
            label_count = len(model_config.labels)
            global_count = {"gss": 1, "fsemicrf": label_count}.get(architecture.head, 0)
            weight, bias = weights.read_linear("head.spans.ends", input_dim, 2 * dim)
            output = PackedMatrix.from_weights(*weights.read_linear("head.output", dim, 1 + label_count + global_count))
            self.span_layers = weights.read_array("head.spans.widths", architecture.max_width or 0, dim), *output
            transitions: Floats = np.zeros((label_count, label_count))
            if state_count := {"fsemicrf": label_count, "semicrf": label_count + 1}.get(architecture.head):
                transitions = weights.read_array("head.transitions", state_count, state_count)
            self.decoder_parameters = {"transitions": transitions.astype(np.float64)}
        self.memory = None
        if architecture.context:
            # A word that is not repeated is its own memory, so only the others need a second product.
            self.memory = PackedMatrix.from_weights(weight[:, state_dim:])
            weight = weight[:, :state_dim] + weight[:, state_dim:]
        self.projection = PackedMatrix.from_weights(weight, bias)

    def __call__(self, states: Floats, keys: Ints, passage_sizes: Ints) -> Floats:
        scores = self.projection.multiply_rows(states)
        if self.memory is not None:
            add_memory(scores, states, keys, passage_sizes, self.memory.panels, self.memory.column_values)
        return scores if self.span_layers is None else score_endpoints(scores, *self.span_layers)


class KernelModel:
    """Computes what `Model` computes in evaluation mode, to about four digits. Several threads may call it at once.

    Args:
        model_config: A config for which `has_kernel_model` is true.
        features: The model's features.
        weights: The arrays of the model's state dict. `SeqtagError` is raised if they do not fit the config.
    """

    def __init__(self, model_config: ModelConfig, features: WordFeatures, weights: Arrays) -> None:
        architecture = model_config.model
        reader = _WeightReader(weights)
        self.embedder = _WordEmbedder(model_config, features, reader)
        dim = self.embedder.output_dim
        self.state_projection = None
        if isinstance(model_config.embedder, ContextualConfig) and isinstance(features, ContextualFeatures):
            sizes = features.encoder.shape.hidden_size, model_config.embedder.width
            self.state_projection = PackedMatrix.from_weights(*reader.read_linear("embedder.projection", *sizes))
            dim += model_config.embedder.width
        self.token_features = TokenFeatures(model_config.features, word_boundaries=architecture.word_boundaries)
        self.feature_vectors = [
            reader.read_array(f"feature_vectors.{index}.weight", value_count, architecture.feature_dim)
            for index, value_count in enumerate(self.token_features.sizes)
        ]
        dim += len(self.feature_vectors) * architecture.feature_dim
        self.layers = []
        inner_sizes = [architecture.inner_size or architecture.hidden_size] * (architecture.layers - 1)
        for depth, size in enumerate([*inner_sizes, architecture.hidden_size]):
            self.layers.append(reader.read_lstm(f"encoder.layers.{depth}", dim, size))
            dim = 2 * size
        self.head = _Head(model_config, dim, reader)
        output_counts = {INTENT_SCORES: len(model_config.intents)}
        output_counts[CASING_SCORES] = 0 if model_config.true_caser is None else len(CASINGS)
        self.auxiliary_heads = {
            name: PackedMatrix.from_weights(*reader.read_linear(f"auxiliary_heads.{name}.projection", dim, count))
            for name, count in output_counts.items()
            if count
        }
        if reader.unread:
            raise SeqtagError(f"{min(reader.unread)} is not a weight of this model")

    def embed_tokens(self, arrays: Arrays) -> Floats:
        """Return each token's vector, shape (tokens, dim).

        Args:
            arrays: The result of the model's features, and of `token_features`.
        """
        parts = [self.embedder(arrays)[arrays["words"]]]
        if self.state_projection is not None:
            parts.append(self.state_projection.multiply_rows(arrays["states"].astype(np.float32)))
        parts += [table[arrays["features"][index]] for index, table in enumerate(self.feature_vectors)]
        return np.concatenate(parts, axis=1)

    def compute_outputs(self, gates: Floats, rows: Ints, lengths: Ints, keys: Ints, passage_sizes: Ints) -> Arrays:
        """Return the named outputs of `Model.forward`.

        Args:
            gates: The input projection of the first of `layers`, for each distinct vector.
            rows: Shape (tokens,): each token's row in `gates`.
            lengths: Shape (sentences,).
            keys: Shape (tokens,): a small id that is equal for all occurrences of a word in a passage.
            passage_sizes: Shape (passages,): the number of tokens in each passage.
        """
        states = self.layers[0].compute_states(gates, rows, lengths)
        for layer in self.layers[1:]:
            states = layer.compute_states(layer.input_projection.multiply_rows(states), np.arange(len(rows)), lengths)
        outputs = {SCORES: self.head(states, keys, passage_sizes)}
        for name, projection in self.auxiliary_heads.items():
            inputs = np.maximum.reduceat(states, compute_offsets(lengths)) if name == INTENT_SCORES else states
            outputs[name] = projection.multiply_rows(inputs)
        return outputs

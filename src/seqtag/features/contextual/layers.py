"""The forward pass of a BERT-style encoder, written once over the operations that a runtime provides."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.data.config import Positive

Value = TypeVar("Value")


class EncoderShape(msgspec.Struct, frozen=True):
    """The sizes of an encoder. The field names are keys in `encoder.json`."""

    layer_count: Positive
    hidden_size: Positive
    head_count: Positive
    epsilon: float

    @property
    def output_depths(self) -> range:
        """The layers whose outputs are averaged, counted from 1: the upper half, and all after the third."""
        return range(min(self.layer_count // 2, 3) + 1, self.layer_count + 1)


class Operations(Protocol[Value]):
    """The operations of one runtime, on packed values of shape (subword_count, size). `name` is a weight prefix."""

    def apply_linear(self, inputs: Value, name: str) -> Value:
        """Return the product with a weight matrix, without the bias."""
        ...

    def apply_attention(self, projections: Value, name: str) -> Value:
        """Add the bias to the concatenated queries, keys and values, and attend within each sequence."""
        ...

    def apply_gelu(self, inputs: Value, name: str) -> Value:
        """Add the bias, and apply GELU."""
        ...

    def apply_layer_norm(self, inputs: Value, name: str, residual: Value | None = None) -> Value:
        """Normalize `inputs`, after adding the bias and `residual` if that is given."""
        ...


def check_weight_shapes(weights: Mapping[str, Any], shape: EncoderShape) -> None:
    """Raise `SeqtagError` if a weight does not fit the encoder's sizes, because the CPU kernels check no bounds.

    Args:
        weights: The quantized weights.
        shape: The encoder's sizes.
    """
    size = shape.hidden_size
    if size % shape.head_count:
        raise SeqtagError(f"The encoder's hidden_size, {size}, is not a multiple of its head_count.")

    def check_shape(key: str, *expected: int) -> None:
        if (actual := getattr(weights.get(key), "shape", None)) != expected:
            raise SeqtagError(f"The encoder's {key} must have the shape {expected}, not {actual}.")

    check_shape("subwords.weight", len(weights.get("subwords.scale", ())), size)
    check_shape("positions", len(weights.get("positions", ())), size)
    norm_names = ["embeddings"]
    for index in range(shape.layer_count):
        norm_names += [f"{index}.mixing", f"{index}.contraction"]
        inner_size = len(weights.get(f"{index}.expansion.bias", ()))
        sizes = {"attention": (size, 3 * size), "mixing": (size, size)}
        sizes |= {"expansion": (size, inner_size), "contraction": (inner_size, size)}
        for name, (input_size, output_size) in sizes.items():
            check_shape(f"{index}.{name}.weight", input_size, output_size)
            for kind in ("bias", "scale"):
                check_shape(f"{index}.{name}.{kind}", output_size)
            for key in weights.keys() & {f"{index}.{name}.input_gain", f"{index}.{name}.input_shift"}:
                check_shape(key, input_size)
    for name in norm_names:
        for kind in ("gain", "shift"):
            check_shape(f"{name}.{kind}", size)


def embed_subwords(weights: Mapping[str, Any], ids: Any, positions: Any) -> Any:
    """Return the sum of each subword's input and position vectors. It takes arrays or tensors.

    Args:
        weights: The quantized weights.
        ids: Shape (subword_count,).
        positions: Shape (subword_count,): each subword's index in its sequence.
    """
    return weights["subwords.weight"][ids] * weights["subwords.scale"][ids, None] + weights["positions"][positions]


def average_outputs(weights: Mapping[str, Any], outputs: Sequence[Any], shape: EncoderShape) -> Any:
    """Return the mean of some layers' outputs, each standardized per channel. It takes arrays or tensors.

    Args:
        weights: The quantized weights.
        outputs: The output of each layer in `shape.output_depths`.
        shape: The encoder's sizes.
    """
    layers = zip(outputs, shape.output_depths, strict=True)
    total = sum(
        (states - weights["outputs.mean"][depth]) / weights["outputs.deviation"][depth] for states, depth in layers
    )
    return total / len(outputs)


def run_encoder(operations: Operations[Value], embeddings: Value, shape: EncoderShape) -> list[Value]:
    """Return the normalized embeddings, followed by the output of each layer.

    Args:
        operations: The runtime.
        embeddings: The sum of each subword's input and position vectors.
        shape: The encoder's sizes.
    """
    outputs = [operations.apply_layer_norm(embeddings, "embeddings")]
    for index in range(shape.layer_count):
        states = outputs[-1]
        projections = operations.apply_linear(states, f"{index}.attention")
        attended = operations.apply_attention(projections, f"{index}.attention")
        attended = operations.apply_linear(attended, f"{index}.mixing")
        states = operations.apply_layer_norm(attended, f"{index}.mixing", states)
        expanded = operations.apply_linear(states, f"{index}.expansion")
        expanded = operations.apply_gelu(expanded, f"{index}.expansion")
        contracted = operations.apply_linear(expanded, f"{index}.contraction")
        outputs.append(operations.apply_layer_norm(contracted, f"{index}.contraction", states))
    return outputs

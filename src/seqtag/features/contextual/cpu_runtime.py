"""The encoder on a CPU, with int8 matrix products.

Sequences are packed without padding, and each subword has its own activation scale. The integer products are exact,
so the result for a sequence does not depend on the other sequences of its batch.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from seqtag.features.batches import Arrays
from seqtag.features.contextual.layers import EncoderShape, Operations, average_outputs, embed_subwords, run_encoder
from seqtag.kernels import transformer
from seqtag.kernels.int8_products import BLOCK_SIZE, Int8Product, compute_norm_limit, quantize_rows
from seqtag.kernels.jit import Floats
from seqtag.kernels.simd import CPU_FEATURES
from seqtag.kernels.tiles import HAS_INTEGER_TILES

USES_OWN_PRODUCT = HAS_INTEGER_TILES and {"+avx512vnni", "+avxvnni"}.isdisjoint(CPU_FEATURES)
_SIGNED_ZERO_POINT = 128
_GELU_ZERO_POINT = 16  # GELU is at least -0.17, so almost all of the range goes to its positive outputs.


class CpuRuntime:
    """Runs an encoder on the calling thread. Several threads may call it at once.

    Args:
        weights: The quantized weights.
        shape: The encoder's sizes.
    """

    name = "int8"
    batch_size = 192  # Larger activations exceed the CPU cache.
    is_parallel = False

    def __init__(self, weights: Arrays, shape: EncoderShape) -> None:
        self.weights = weights
        self.shape = shape
        names = [key.removesuffix(".weight") for key in weights if key.endswith(".weight")]
        self.layers = {name: _Int8Linear(weights, name) for name in names if name != "subwords"}

    def __call__(self, ids: NDArray[np.int64], positions: NDArray[np.int64], lengths: NDArray[np.int64]) -> Any:
        operations = _KernelOperations(self.weights, self.layers, self.shape, lengths)
        outputs = run_encoder(operations, embed_subwords(self.weights, ids, positions), self.shape)
        return average_outputs(self.weights, outputs[self.shape.output_depths[0] :], self.shape)


class _Int8Linear:
    """Quantizes each input row, and multiplies it with one of the encoder's matrices."""

    def __init__(self, weights: Arrays, name: str) -> None:
        weight = weights[f"{name}.weight"]
        self.gain = weights.get(f"{name}.input_gain", np.ones(len(weight), np.float32))
        self.shift = weights.get(f"{name}.input_shift", np.zeros(len(weight), np.float32))
        self.zero_point = _GELU_ZERO_POINT if name.endswith(".contraction") else _SIGNED_ZERO_POINT
        weight = np.pad(weight, [(0, -len(weight) % BLOCK_SIZE), (0, 0)])
        # The limit applies with either product, so that every CPU computes the same states.
        self.norm_limit = compute_norm_limit(weight)
        self.product: Callable[[NDArray[np.uint8], Floats], Floats]
        if USES_OWN_PRODUCT:
            self.product = Int8Product(weight, weights[f"{name}.scale"], self.zero_point)
        else:
            from seqtag.features.contextual.onnx_product import OnnxProduct

            self.product = OnnxProduct(weight, weights[f"{name}.scale"], self.zero_point)

    def __call__(self, inputs: Floats) -> Floats:
        return self.product(*quantize_rows(inputs, self.gain, self.shift, self.zero_point, self.norm_limit))


class _KernelOperations(Operations[Floats]):
    """Computes on one batch. An operation other than `apply_linear` overwrites its input."""

    def __init__(
        self, weights: Arrays, layers: Mapping[str, _Int8Linear], shape: EncoderShape, lengths: NDArray[np.int64]
    ) -> None:
        self.weights = weights
        self.layers = layers
        self.shape = shape
        self.lengths = lengths

    @override
    def apply_linear(self, inputs: Floats, name: str) -> Floats:
        return self.layers[name](inputs)

    @override
    def apply_attention(self, projections: Floats, name: str) -> Floats:
        bias = self.weights[f"{name}.bias"]
        return transformer.compute_attention(projections, bias, self.lengths, self.shape.head_count)

    @override
    def apply_gelu(self, inputs: Floats, name: str) -> Floats:
        transformer.apply_gelu(inputs, self.weights[f"{name}.bias"])
        return inputs

    @override
    def apply_layer_norm(self, inputs: Floats, name: str, residual: Floats | None = None) -> Floats:
        gain = self.weights[f"{name}.gain"]
        bias = np.zeros_like(gain) if residual is None else self.weights[f"{name}.bias"]
        residual = np.zeros_like(inputs) if residual is None else residual
        transformer.apply_layer_norm(inputs, bias, residual, gain, self.weights[f"{name}.shift"], self.shape.epsilon)
        return inputs

"""The frozen encoder's operations in torch, for a GPU and for calibrating its quantization."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from seqtag.features.batches import Arrays
from seqtag.features.contextual.layers import EncoderShape, Operations, average_outputs, embed_subwords, run_encoder


class TorchRuntime:
    """Runs an encoder in float32, with the weights that the int8 values stand for.

    Args:
        weights: The quantized weights.
        shape: The encoder's sizes.
        device: The device to compute on.
    """

    name = "float32"
    batch_size = 16_384
    is_parallel = True

    def __init__(self, weights: Arrays, shape: EncoderShape, device: torch.device) -> None:
        self.shape = shape
        self.device = device
        self.weights = {key: torch.from_numpy(array).to(device) for key, array in weights.items()}
        for key in weights:
            if key.endswith(".weight") and key != "subwords.weight":
                self.weights[key] = self.weights[key] * self.weights[key.replace(".weight", ".scale")]

    def __call__(self, ids: NDArray[np.int64], positions: NDArray[np.int64], lengths: NDArray[np.int64]) -> Any:
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            embeddings = embed_subwords(self.weights, *torch.from_numpy(np.stack([ids, positions])).to(self.device))
            operations = TorchOperations(self.weights, self.shape, torch.from_numpy(lengths))
            outputs = run_encoder(operations, embeddings, self.shape)
            return average_outputs(self.weights, outputs[self.shape.output_depths[0] :], self.shape).numpy(force=True)


class TorchOperations(Operations[Tensor]):
    """Computes in floating point on one batch of packed sequences.

    Args:
        weights: The encoder's weights, of which each matrix has shape (inputs, outputs) and is dequantized.
        shape: The encoder's sizes.
        lengths: Shape (sequence_count,), on the CPU.
    """

    def __init__(self, weights: Mapping[str, Tensor], shape: EncoderShape, lengths: Tensor) -> None:
        self.weights = weights
        self.shape = shape
        device = weights["embeddings.gain"].device
        is_subword = torch.arange(int(lengths.max())) < lengths[:, None]
        self.padded_rows = is_subword.flatten().nonzero()[:, 0].to(device)
        self.is_subword = is_subword.to(device)

    @override
    def apply_linear(self, inputs: Tensor, name: str) -> Tensor:
        if f"{name}.input_gain" in self.weights:
            inputs = torch.addcmul(self.weights[f"{name}.input_shift"], inputs, self.weights[f"{name}.input_gain"])
        return inputs @ self.weights[f"{name}.weight"]

    @override
    def apply_attention(self, projections: Tensor, name: str) -> Tensor:
        padded = projections.new_zeros(self.is_subword.numel(), projections.shape[1])
        padded.index_copy_(0, self.padded_rows, projections + self.weights[f"{name}.bias"])
        queries, keys, values = padded.view(*self.is_subword.shape, 3, self.shape.head_count, -1).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, self.is_subword[:, None, None])
        return attended.transpose(1, 2).reshape(len(padded), -1).index_select(0, self.padded_rows)

    @override
    def apply_gelu(self, inputs: Tensor, name: str) -> Tensor:
        return functional.gelu(inputs + self.weights[f"{name}.bias"])

    @override
    def apply_layer_norm(self, inputs: Tensor, name: str, residual: Tensor | None = None) -> Tensor:
        if residual is not None:
            inputs = inputs + self.weights[f"{name}.bias"] + residual
        gain = self.weights[f"{name}.gain"]
        return functional.layer_norm(inputs, gain.shape, gain, self.weights[f"{name}.shift"], self.shape.epsilon)

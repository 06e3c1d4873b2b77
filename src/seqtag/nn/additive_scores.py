"""The scores of additive attention: `weights @ tanh(query + key)` for each query and key.

In torch, that allocates a (queries, keys, dim) tensor and keeps it for the backward pass. The CPU kernel allocates
nothing of that size, and evaluates no tanh, because tanh(q + k) = 1 - 2 / (1 + exp(2q) exp(2k)).
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from seqtag.core.threads import run_jobs
from seqtag.kernels.jit import Floats, compile_kernel
from seqtag.kernels.simd import VECTOR_BYTES, broadcast_scalar, load_vector, reduce_sum, store_vector
from seqtag.nn.packed_sequences import is_exporting
from seqtag.structs.ops import convert_to_array

_LANE_COUNT = VECTOR_BYTES // 4
_MAX_INPUT = 20.0  # keeps exp(2q) exp(2k) within float32
_MIN_TERMS_FOR_THREADS = 4_000_000


def compute_additive_scores(queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
    """Return the score of each query and key, shape (batch, time, time).

    Args:
        queries: Shape (batch, time, dim).
        keys: Shape (batch, time, dim).
        weights: Shape (dim,).
    """
    queries, keys = (part.float().clamp(-_MAX_INPUT, _MAX_INPUT) for part in (queries, keys))
    if not queries.is_cpu or is_exporting():
        return (queries[:, :, None] + keys[:, None]).tanh() @ weights
    padded = (functional.pad(part, (0, -len(weights) % _LANE_COUNT)) for part in (queries, keys, weights))
    scores: Tensor = _AdditiveScores.apply(*padded)
    return scores


class _AdditiveScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
        inputs = (2 * queries).exp(), (2 * keys).exp(), weights.expand(len(queries), 1, -1)
        ctx.save_for_backward(*inputs)
        scores = queries.new_empty(*queries.shape[:2], keys.shape[1])
        _run_on_halves(_fill_scores, *inputs, scores)
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, weights = (torch.zeros(part.shape) for part in ctx.saved_tensors)
        _run_on_halves(_add_gradients, *ctx.saved_tensors, output_gradient, queries, keys, weights)
        scale = 4 * ctx.saved_tensors[2]
        return queries * scale, keys * scale, weights.sum((0, 1))


def _run_on_halves(function: Any, *tensors: Tensor) -> None:
    arrays = [convert_to_array(tensor, torch.float32) for tensor in tensors]
    (batch, time, dim) = tensors[0].shape
    halves = slice(batch // 2), slice(batch // 2, None)
    jobs = [partial(function, *(array[half] for array in arrays)) for half in halves]
    run_jobs(jobs, use_threads=batch * time * time * dim > _MIN_TERMS_FOR_THREADS)


@compile_kernel
def _fill_scores(queries: Floats, keys: Floats, weights: Floats, scores: Floats) -> None:
    one = broadcast_scalar(np.float32(1))
    for sentence in range(len(queries)):
        query = queries[sentence]
        key = keys[sentence]
        weight = weights[sentence]
        for i in range(len(query)):
            for j in range(len(key)):
                score = one - one
                for column in range(0, query.shape[1], _LANE_COUNT):
                    sigmoid = one / (one + load_vector(query, i, column) * load_vector(key, j, column))
                    score = score + load_vector(weight, 0, column) * (one - sigmoid - sigmoid)
                scores[sentence, i, j] = reduce_sum(score)


@compile_kernel
def _add_gradients(
    queries: Floats,
    keys: Floats,
    weights: Floats,
    output_gradient: Floats,
    query_gradient: Floats,
    key_gradient: Floats,
    weight_gradient: Floats,
) -> None:
    """Accumulate the gradients. The caller must multiply those of the queries and keys by `4 * weights`."""
    one = broadcast_scalar(np.float32(1))
    for sentence in range(len(queries)):
        query = queries[sentence]
        key = keys[sentence]
        key_sums = key_gradient[sentence]
        weight_sums = weight_gradient[sentence]
        for i in range(len(query)):
            for column in range(0, query.shape[1], _LANE_COUNT):
                query_sum = one - one
                weight_sum = query_sum
                for j in range(len(key)):
                    sigmoid = one / (one + load_vector(query, i, column) * load_vector(key, j, column))
                    scale = broadcast_scalar(output_gradient[sentence, i, j])
                    slope = scale * sigmoid * (one - sigmoid)
                    query_sum = query_sum + slope
                    weight_sum = weight_sum + scale * (one - sigmoid - sigmoid)
                    store_vector(key_sums, j, column, load_vector(key_sums, j, column) + slope)
                store_vector(query_gradient[sentence], i, column, query_sum)
                store_vector(weight_sums, 0, column, load_vector(weight_sums, 0, column) + weight_sum)

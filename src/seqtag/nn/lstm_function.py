"""The autograd function that trains an LSTM layer on the CPU kernels, with each direction on its own thread."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqtag.core.threads import run_jobs
from seqtag.kernels.jit import Floats
from seqtag.kernels.lstm_training import run_backward_pass, run_forward_pass
from seqtag.kernels.products import MIN_WORK_PER_THREAD

_TENSORS_PER_DIRECTION = 4


class LstmFunction(torch.autograd.Function):
    """`apply(lengths, frozen_dim, *tensors)` returns the states of concatenated sentences, shape (tokens, output_dim).

    `tensors` has, for the forward and then for any backward direction, the last four arguments of `run_forward_pass`.
    The last `frozen_dim` columns of the inputs get a gradient of zero.
    """

    @staticmethod
    def forward(context: Any, lengths: Tensor, frozen_dim: int, *tensors: Tensor) -> Tensor:
        """Return the states of both directions."""
        context.save_for_backward(lengths, *tensors)
        context.frozen_dim = frozen_dim
        jobs = [
            partial(run_forward_pass, direction, lengths.numpy(), *arrays)
            for direction, arrays in enumerate(_group_arrays(tensors))
        ]
        context.results = _run_directions(jobs, tensors)
        return torch.cat([torch.from_numpy(results.states) for results in context.results], dim=1)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient of each argument."""
        lengths, *tensors = context.saved_tensors
        parts = [part.contiguous().numpy() for part in gradient.chunk(len(context.results), dim=1)]
        directions = zip(_group_arrays(tensors), context.results, parts, strict=True)
        jobs = [
            partial(
                run_backward_pass,
                direction,
                lengths.numpy(),
                inputs,
                weights,
                recurrent_weights,
                results,
                part,
                context.frozen_dim,
            )
            for direction, ((inputs, weights, recurrent_weights, _), results, part) in enumerate(directions)
        ]
        return None, None, *map(torch.from_numpy, chain.from_iterable(_run_directions(jobs, tensors)))


def _group_arrays(tensors: Sequence[Tensor]) -> list[list[Floats]]:
    arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
    return [arrays[start : start + _TENSORS_PER_DIRECTION] for start in range(0, len(arrays), _TENSORS_PER_DIRECTION)]


def _run_directions(jobs: Sequence[Callable[[], Any]], tensors: Sequence[Tensor]) -> list[Any]:
    inputs, input_weights, recurrent_weights = tensors[:3]
    work = len(inputs) * (input_weights.numel() + recurrent_weights.numel())
    return run_jobs(jobs, use_threads=work > MIN_WORK_PER_THREAD)

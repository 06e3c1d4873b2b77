"""Span representations, which map (tokens, input_dim) to (tokens, max_width, dim), indexed by first token and width
- 1.

Each one projects every word once and then combines the projections per span. The value of a span that extends past
its sentence is never read.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor, nn
from typing_extensions import override

from seqtag.nn.dense import Dense
from seqtag.nn.packed_sequences import get_row_indices


def _gather_windows(words: Tensor, width: int) -> Tensor:
    """Map (tokens, dim) to (tokens, width, dim), with word `t + k` at index [t, k]."""
    token_count = words.shape[0]
    index = get_row_indices(words)[:, None] + torch.arange(width, device=words.device)
    return words.index_select(0, index.flatten().clamp(max=token_count - 1)).view(token_count, width, -1)


def _accumulate_widths(words: Tensor) -> Tensor:
    """Return `words.cumsum(1)`. On CUDA, deterministic mode rejects that call for floating-point values."""
    if words.is_cpu:
        return words.cumsum(1)
    return words.new_ones(words.shape[1], words.shape[1]).tril() @ words


class EndpointRepresentation(nn.Module):
    """The sum of projections of the first and last words, and a width embedding.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
    """

    def __init__(self, input_dim: int, dim: int, max_width: int) -> None:
        super().__init__()
        self.ends = Dense(input_dim, 2 * dim)
        self.widths = nn.Parameter(torch.zeros(max_width, dim))

    @override
    def forward(self, states: Tensor) -> Tensor:
        first, last = self.ends(states).chunk(2, dim=1)
        return _gather_windows(last, len(self.widths)).add_(first[:, None]).add_(self.widths.to(first.dtype))


class MarkerRepresentation(nn.Module):
    """The sum of two feed-forward networks, one applied to the first word and one to the last.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
    """

    def __init__(self, input_dim: int, dim: int, max_width: int) -> None:
        super().__init__()
        self.max_width = max_width
        self.first = nn.Sequential(Dense(input_dim, dim), nn.ReLU(), Dense(dim, dim))
        self.last = nn.Sequential(Dense(input_dim, dim), nn.ReLU(), Dense(dim, dim))

    @override
    def forward(self, states: Tensor) -> Tensor:
        return _gather_windows(self.last(states), self.max_width).add_(self.first(states)[:, None])


class PooledRepresentation(nn.Module):
    """The sum, mean or maximum of the span's words.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
        mode: "sum", "mean" or "max".
    """

    def __init__(self, input_dim: int, dim: int, max_width: int, *, mode: str) -> None:
        super().__init__()
        self.max_width = max_width
        self.mode = mode
        self.projection = Dense(input_dim, dim)

    @override
    def forward(self, states: Tensor) -> Tensor:
        words = _gather_windows(self.projection(states), self.max_width)
        if self.mode == "max":
            return torch.stack(list(accumulate(words.unbind(1), torch.maximum)), 1)
        widths = torch.arange(1, self.max_width + 1, device=states.device)[:, None]
        sums = _accumulate_widths(words)
        return sums / widths if self.mode == "mean" else sums


class ConvolutionRepresentation(nn.Module):
    """A separate convolution for each width.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
    """

    def __init__(self, input_dim: int, dim: int, max_width: int) -> None:
        super().__init__()
        self.projection = Dense(input_dim, dim)
        self.filters = nn.ModuleList(Dense(width * dim, dim) for width in range(1, max_width + 1))

    @override
    def forward(self, states: Tensor) -> Tensor:
        words = _gather_windows(self.projection(states), len(self.filters))
        return torch.stack([filters(words[:, : k + 1].flatten(1)) for k, filters in enumerate(self.filters)], 1)


class SharedConvolutionRepresentation(nn.Module):
    """One convolution, of which a span uses as many kernel positions as it has words.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
    """

    def __init__(self, input_dim: int, dim: int, max_width: int) -> None:
        super().__init__()
        self.projection = Dense(input_dim, dim)
        self.filters = nn.Parameter(torch.randn(max_width, dim, dim) / dim**0.5)

    @override
    def forward(self, states: Tensor) -> Tensor:
        words = _gather_windows(self.projection(states), len(self.filters))
        return _accumulate_widths(torch.einsum("twi,wio->two", words, self.filters))


class QueryRepresentation(nn.Module):
    """The first word, gated by a learned query for each width.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
    """

    def __init__(self, input_dim: int, dim: int, max_width: int) -> None:
        super().__init__()
        self.projection = Dense(input_dim, dim)
        self.queries = nn.Parameter(torch.randn(max_width, dim))

    @override
    def forward(self, states: Tensor) -> Tensor:
        first: Tensor = self.projection(states)
        return first[:, None] * self.queries.to(first.dtype)


class FirstWordRepresentation(nn.Module):
    """A separate linear layer for each width, applied to the first word only.

    Args:
        input_dim: The size of each input vector.
        dim: The size of each span vector.
        max_width: The maximum span width, in tokens.
    """

    def __init__(self, input_dim: int, dim: int, max_width: int) -> None:
        super().__init__()
        self.dim = dim
        self.layers = Dense(input_dim, max_width * dim)

    @override
    def forward(self, states: Tensor) -> Tensor:
        spans: Tensor = self.layers(states).view(states.shape[0], -1, self.dim)
        return spans


REPRESENTATIONS: dict[str, Callable[[int, int, int], nn.Module]] = {
    "endpoints": EndpointRepresentation,
    "markers": MarkerRepresentation,
    "sum": partial(PooledRepresentation, mode="sum"),
    "mean": partial(PooledRepresentation, mode="mean"),
    "max": partial(PooledRepresentation, mode="max"),
    "conv": ConvolutionRepresentation,
    "shared_conv": SharedConvolutionRepresentation,
    "query": QueryRepresentation,
    "mlp": FirstWordRepresentation,
}

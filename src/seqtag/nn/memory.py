"""The document memory, which shares information among the occurrences of a word in a document."""

import torch
from torch import Tensor

from seqtag.nn.dense import Dense, apply_linear
from seqtag.nn.packed_sequences import is_exporting


def average_repeated_words(states: Tensor, group_ids: Tensor) -> Tensor:
    """Return, for each token, the mean of the states that have its group id, shape (tokens, input_dim).

    Args:
        states: Shape (tokens, input_dim).
        group_ids: Shape (tokens,). Equal for the occurrences of one word. The ids are consecutive from 0.
    """
    if group_ids.is_cpu and not is_exporting() and int(group_ids.max()) + 1 == len(group_ids):
        return states
    counts = torch.zeros_like(group_ids).scatter_add_(0, group_ids, torch.ones_like(group_ids)).clamp_(min=1)
    if is_exporting():
        sums = torch.zeros_like(states).scatter_add(0, group_ids[:, None].expand_as(states), states)
    else:
        sums = torch.zeros_like(states).index_add_(0, group_ids, states)
    return (sums / counts[:, None]).index_select(0, group_ids)


def project_with_memory(layer: Dense, states: Tensor, group_ids: Tensor) -> Tensor:
    """Apply `layer` to each state concatenated with its group's mean, and return shape (tokens, layer.out_features).

    Projecting before averaging gives the same result with smaller vectors and no concatenation.

    Args:
        layer: A linear layer with 2 * input_dim inputs.
        states: Shape (tokens, input_dim).
        group_ids: Shape (tokens,). Equal for the occurrences of one word. The ids are consecutive from 0.
    """
    token_scores, memory_scores = apply_linear(states, torch.cat(layer.weight.chunk(2, dim=1)), None).split(
        layer.out_features, dim=1
    )
    scores: Tensor = token_scores + average_repeated_words(memory_scores.contiguous(), group_ids) + layer.bias
    return scores

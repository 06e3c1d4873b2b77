"""The paired bootstrap test of a difference in F1."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

_RESAMPLE_COUNT = 2000

CountsBySeed = Mapping[str, NDArray[np.float64]]
"""For each seed, the gold, predicted and correct mention counts per block of text. Shape (3, ..., block_count)."""


def resample_f1_differences(first: CountsBySeed, second: CountsBySeed) -> NDArray[np.float64]:
    """Return the mean F1 of `second` minus that of `first` in each resample, shape (..., resample_count).

    Each resample uses the same blocks for both sides, and the same seeds if both sides have the same seeds.

    Args:
        first: The counts of one setting, each of shape (3, ..., block_count).
        second: The counts of the other setting, on the same blocks.
    """
    generator = np.random.default_rng(0)

    def sample_weights(size: int) -> NDArray[np.float64]:
        return generator.multinomial(size, [1 / size] * size, _RESAMPLE_COUNT) / size

    block_weights = sample_weights(next(iter(first.values())).shape[-1])
    seed_weights = sample_weights(len(first))
    means = []
    for side in (first, second):
        gold, predicted, correct = np.stack([side[seed] @ block_weights.T for seed in sorted(side)], axis=-1)
        f1 = 2 * correct / np.maximum(gold + predicted, 1e-12)
        means.append((f1 * (seed_weights if side.keys() == first.keys() else sample_weights(len(side)))).sum(-1))
    differences: NDArray[np.float64] = means[1] - means[0]
    return differences


def compute_p_value(differences: NDArray[np.float64]) -> float:
    """Return the two-sided p-value of the hypothesis that the true difference is 0.

    Args:
        differences: Shape (resample_count,), from `resample_f1_differences`.
    """
    tail_count = min(int((differences <= 0).sum()), int((differences >= 0).sum()))
    return min(2 * (tail_count + 1) / (len(differences) + 1), 1.0)


def compute_interval(differences: NDArray[np.float64], significance_level: float) -> list[float]:
    """Return the percentile interval that excludes 0 exactly when `compute_p_value` is below `significance_level`.

    Args:
        differences: Shape (resample_count,), from `resample_f1_differences`.
        significance_level: One minus the confidence level.
    """
    rank = int(significance_level * (len(differences) + 1) / 2) - 1
    bounds: list[float] = np.sort(differences)[[rank, -1 - rank]].tolist()
    return bounds


def compute_paired_p_value(first: CountsBySeed, second: CountsBySeed) -> float:
    """Return the two-sided p-value of the difference in mean F1, by a bootstrap over blocks of text and seeds.

    Args:
        first: The counts of one setting, each of shape (3, block_count).
        second: The counts of the other setting, on the same blocks.
    """
    return compute_p_value(resample_f1_differences(first, second))

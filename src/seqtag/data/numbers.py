"""Sequences of numeric vectors. Each step is stored as a token of comma-separated numbers."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtag.core.errors import SeqtagError

_SAMPLE_SIZES = {"train": 4000, "dev": 300, "test": 300}
_SAMPLE_LENGTHS = (4, 100)


def format_steps(values: Any) -> list[str]:
    """Return one token of comma-separated numbers per step.

    Args:
        values: Array-like, of shape (step_count,) or (step_count, dim).
    """
    try:
        rows = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        rows = np.zeros(())
    if rows.ndim not in (1, 2):
        raise SeqtagError(f"A sequence must be numbers, or rows of numbers of one length, not {values!r:.80}.")
    return [",".join(map(repr, row)) for row in (rows[:, None] if rows.ndim == 1 else rows).tolist()]


def parse_steps(steps: Sequence[str], dim: int) -> NDArray[np.float64]:
    """Return the steps as an array of shape (step_count, dim).

    Args:
        steps: One token of comma-separated finite numbers per step.
        dim: The expected number of values per step.
    """
    try:
        values = np.array([step.split(",") for step in steps], np.float64)
        if values.shape[1:] == (dim,) and np.isfinite(values).all():
            return values
    except ValueError:
        pass
    if len(steps) > 1:
        return np.concatenate([parse_steps([step], dim) for step in steps])
    raise SeqtagError(f"Each step must be {dim} finite number(s), separated by commas, not {steps[0][:80]!r}.")


def generate_cumulative_sum_sample() -> dict[str, list[tuple[list[float], list[int]]]]:
    """Generate the splits of the toy task: the label is 1 once the cumulative sum exceeds a quarter of the length."""
    generator = random.Random(0)
    return {split: list(_generate_sequences(generator, size)) for split, size in _SAMPLE_SIZES.items()}


def _generate_sequences(generator: random.Random, sequence_count: int) -> Iterator[tuple[list[float], list[int]]]:
    for _ in range(sequence_count):
        values = [round(generator.random(), 4) for _ in range(generator.randint(*_SAMPLE_LENGTHS))]
        yield values, [int(total > len(values) / 4) for total in accumulate(values)]

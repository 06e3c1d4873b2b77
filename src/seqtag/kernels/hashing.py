"""A 64-bit hash of a sequence of integers, for the kernels' hash tables. No saved file depends on its values."""

import numpy as np

from seqtag.kernels.jit import compile_inline

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@compile_inline
def update_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    """Return the hash of a sequence with one more value.

    Args:
        state: The hash of the sequence.
        value: The value to append.
    """
    state = (state ^ value) * HASH_MULTIPLIER
    return state ^ (state >> np.uint64(29))

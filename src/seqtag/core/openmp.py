"""Keeping torch's threads from spinning on cores that other programs use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_SPIN_VARIABLE = "GOMP_SPINCOUNT"
_SPIN_COUNT = "200"


@contextmanager
def limit_spin_wait() -> Iterator[None]:
    """Shorten GNU OpenMP's spin wait, if torch is first imported inside the block and the user has not set it.

    By default a thread spins for milliseconds at each barrier. Beside another program, it then occupies the core
    that the thread it waits for needs, and training is several times slower than with one thread.
    """
    if _SPIN_VARIABLE in os.environ or "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.environ[_SPIN_VARIABLE] = _SPIN_COUNT
    try:
        yield
    finally:
        os.environ.pop(_SPIN_VARIABLE, None)

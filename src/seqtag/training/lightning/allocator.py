"""Retaining freed memory for the next training step."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameter numbers of mallopt.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MMAP_MAX = -4

_RETAINING_OPTIONS = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 1 << 30}
# The values that glibc's dynamic tuning converges to.
_DEFAULT_OPTIONS = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}
_TUNING_VARIABLES = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "MALLOC_TOP_PAD_")


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Stop glibc from returning freed memory to the system, since paging it in again can take a quarter of a step.

    glibc cannot report its settings, so they could not be restored: an allocator that the user tuned is not changed.
    """
    if platform.libc_ver()[0] != "glibc" or _is_tuned_by_environment():
        yield
        return
    libc = ctypes.CDLL(None)
    for option in _RETAINING_OPTIONS.items():
        libc.mallopt(*option)
    try:
        yield
    finally:
        for option in _DEFAULT_OPTIONS.items():
            libc.mallopt(*option)
        libc.malloc_trim(0)


def _is_tuned_by_environment() -> bool:
    return any(name in os.environ for name in _TUNING_VARIABLES) or "glibc.malloc." in os.environ.get(
        "GLIBC_TUNABLES", ""
    )

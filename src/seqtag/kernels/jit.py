"""The decorators that compile numba kernels, and the array types that kernels take."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.kernel_cache import KernelCache

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Allow fused multiply-adds, but do not assume that scores are finite.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_SUBROUTINE_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = {**_SUBROUTINE_OPTIONS, "forceinline": True, "_nrt": False}
_REDUCTION_OPTIONS: dict[str, Any] = {**_INLINE_OPTIONS, "fastmath": {"contract", "reassoc", "nsz"}}


def compile_kernel(function: _Function) -> _Function:
    """Compile a function on its first call, and cache the machine code on disk.

    Kernels do not use numba's thread pool, because starting it resets torch's thread count.

    Args:
        function: The Python function to compile.
    """
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache directory is writable, as on a read-only installation.
        dispatcher._cache = KernelCache(function)
    return cast(_Function, dispatcher)


def compile_subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call. It has no Python wrapper, because a wrapper is slow to compile.

    Args:
        function: The Python function to compile.
    """
    return cast(_Function, numba.njit(**_SUBROUTINE_OPTIONS)(function))


def compile_inline(function: _Function) -> _Function:
    """Compile a function that is inlined into a kernel's inner loops.

    It must not allocate: it has no reference counting.

    Args:
        function: The Python function to compile.
    """
    return cast(_Function, numba.njit(**_INLINE_OPTIONS)(function))


def compile_reduction(function: _Function) -> _Function:
    """Compile a function like `compile_inline`, and let LLVM reorder its sums in order to vectorize them.

    Args:
        function: The Python function to compile.
    """
    return cast(_Function, numba.njit(**_REDUCTION_OPTIONS)(function))

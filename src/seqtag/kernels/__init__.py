"""The tools for numba kernels, and the kernels that run a network on a CPU. This package imports no torch."""

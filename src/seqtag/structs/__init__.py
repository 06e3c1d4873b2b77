"""Dynamic-programming algorithms: numba kernels, and the torch layers that call them."""

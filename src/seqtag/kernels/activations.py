"""Float32 activation functions without library calls, so that LLVM vectorizes the loops around them."""

import numpy as np

from seqtag.kernels.jit import compile_inline

_MAX_EXPONENT = np.float32(18)
_TAYLOR_COEFFICIENTS = tuple(np.float32(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))
# A minimax fit of tanh(x) / x as a ratio of polynomials in x * x, with the constant terms first.
_TANH_NUMERATOR = tuple(map(np.float32, (0.999952509, 0.1134456, 0.00143284886)))
_TANH_DENOMINATOR = tuple(map(np.float32, (1, 0.446635094, 0.0171080676, 5.13321378e-05)))
_MAX_TANH_INPUT = np.float32(6.5)
# A fit of u(x) / x as a polynomial in x * x, where the normal distribution function is (1 + tanh(u)) / 2.
_GELU_COEFFICIENTS = tuple(map(np.float32, (0.797507884, 0.037005646, -0.000351517)))
_MAX_GELU_INPUT = np.float32(7)


@compile_inline
def _clip_magnitude(x: np.float32, limit: np.float32) -> np.float32:
    x = limit if x > limit else x
    return -limit if x < -limit else x


@compile_inline
def compute_exponential(x: np.float32) -> np.float32:
    """Return exp(x) as the 32nd power of a short Taylor series.

    Args:
        x: It is clipped to the range from -18 to 18. NaN stays NaN.
    """
    reduced = _clip_magnitude(x, _MAX_EXPONENT) * np.float32(1 / 32)
    power = np.float32(1 / 720)
    for coefficient in _TAYLOR_COEFFICIENTS:
        power = power * reduced + coefficient
    for _ in range(5):
        power = power * power
    return power


@compile_inline
def compute_tanh(x: np.float32) -> np.float32:
    """Return the hyperbolic tangent, with a maximum error of 0.00002.

    Args:
        x: Any value. NaN stays NaN.
    """
    x = _clip_magnitude(x, _MAX_TANH_INPUT)
    square = x * x
    p0, p1, p2 = _TANH_NUMERATOR
    q0, q1, q2, q3 = _TANH_DENOMINATOR
    return x * ((p2 * square + p1) * square + p0) / (((q3 * square + q2) * square + q1) * square + q0)


@compile_inline
def compute_gelu(x: np.float32) -> np.float32:
    """Return the GELU to four digits.

    Args:
        x: Any value. NaN stays NaN.
    """
    clipped = _clip_magnitude(x, _MAX_GELU_INPUT)
    square = clipped * clipped
    c0, c1, c2 = _GELU_COEFFICIENTS
    half = np.float32(0.5) * (x if x > 0 else clipped)
    return half + half * compute_tanh(clipped * ((c2 * square + c1) * square + c0))

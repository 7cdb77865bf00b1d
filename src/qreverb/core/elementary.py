"""Elementary functions without branches or library calls, so that loops over them vectorize.

Each is a Taylor series after range reduction, accurate to a few units in the last place.
"""

import math

import numpy as np

from qreverb.core.compiled import inline

# The first part ends in zero bits, so that its whole multiples are exact.
_LN2_HEAD, _LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10
_LN2 = math.log(2)
_EXPM1 = tuple(1 / math.factorial(n + 1) for n in range(16))
_ATANH = tuple(1 / (2 * n + 1) for n in range(16))
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8))
_TANH = [
    1.0
]  # Its odd terms follow from tanh' = 1 - tanh², and those of log cosh(x / 2) from them.
for _n in range(1, 16):
    _TANH.append(-math.fsum(np.multiply(_TANH, _TANH[::-1])) / (2 * _n + 1))
_LOG_COSH = tuple(term / (2 * n + 2) / 4 ** (n + 1) for n, term in enumerate(_TANH))
_ONE_BITS = 1023 << 52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Adding this rounds a small number to a whole one and leaves it in the low bits.
_ROUNDER = 1.5 * 2.0**52


@inline
def _octic(x: float, c: tuple[float, ...]) -> float:
    """Sum c[n] xⁿ for n < 8 by Estrin's scheme, whose terms do not wait for one another."""
    square = x * x
    low = (c[0] + c[1] * x) + square * (c[2] + c[3] * x)
    high = (c[4] + c[5] * x) + square * (c[6] + c[7] * x)
    return low + (square * square) * high


@inline
def _series(x: float, c: tuple[float, ...]) -> float:
    """Sum c[n] xⁿ for n < 16."""
    fourth = (x * x) * (x * x)
    return _octic(x, c[:8]) + (fourth * fourth) * _octic(x, c[8:])


@inline
def _split_exp(x: float) -> tuple[float, float]:
    """Return (2ᵏ, m) with exp(x) = 2ᵏ (1 + m), for x ≤ 0."""
    x = -708.0 if x < -708.0 else x
    rounded = x * (1 / _LN2) + _ROUNDER
    k = rounded - _ROUNDER
    rest = (x - k * _LN2_HEAD) - k * _LN2_TAIL
    power = np.int64((np.float64(rounded).view(np.int64) << 52) + _ONE_BITS).view(np.float64)
    return power, rest * _series(rest, _EXPM1)


@inline
def _log_ratio(s: float) -> float:
    """Return log((1 + s) / (1 - s)) for |s| ≤ 1/3."""
    return 2 * s * _series(s * s, _ATANH)


@inline
def softplus(x: float) -> float:
    """Return log(1 + exp(x))."""
    power, rest = _split_exp(-abs(x))
    small = power + power * rest
    return (x if x > 0 else 0.0) + _log_ratio(small / (2 + small))


@inline
def small_softplus(x: float) -> float:
    """Return the same for |x| ≤ 1, in a third of the time: log 2 + x / 2 + log cosh(x / 2)."""
    return _LN2 + x * (0.5 + x * _series(x * x, _LOG_COSH))


@inline
def tanh(x: float) -> float:
    """Return the hyperbolic tangent."""
    power, rest = _split_exp(-2 * abs(x))
    expm1 = (power - 1) + power * rest
    return math.copysign(expm1 / (2 + expm1), x)


@inline
def log(x: float) -> float:
    """Return the natural logarithm of a positive, normal number."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    return np.int32(exponent) * _LN2 + _log_ratio((mantissa - 1) / (mantissa + 1))


@inline
def sine(x: float) -> float:
    """Return sin(x) for |x| ≤ π/4."""
    return x * _octic(x * x, _SINE)

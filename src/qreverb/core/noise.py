"""Random numbers found by position: the n-th number of a key is a hash of the two.

So any chunk of a series finds its own noise with no generator to carry along, and whole rows of
numbers are drawn at once. The hash is SplitMix64 (Steele, Lea and Flood, 2014).
"""

import math

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel
from qreverb.core.elementary import log, sine

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def random_bits(key: int, position: int) -> int:
    """Return 64 random bits. They serve as the key of a further stream, too."""
    bits = np.uint64(key) + np.uint64(np.int64(position + 1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inline
def uniform_of(bits: int) -> float:
    """Map the low 52 bits into the open interval (0, 1)."""
    return np.int64((bits & (2**52 - 1)) | (1023 << 52)).view(np.float64) - (1 - 2.0**-53)


@inline
def normal_pair(key: int, position: int) -> tuple[float, float]:
    """Return two independent standard normals, by the Box-Muller transform."""
    radius = math.sqrt(-2 * log(uniform_of(random_bits(key, 2 * position))))
    bits = random_bits(key, 2 * position + 1)
    # Double an angle within ±π/4, and let a spare bit choose the half plane.
    half = sine((uniform_of(bits) - 0.5) * (math.pi / 2))
    radius = -radius if bits < 0 else radius
    return radius * (1 - 2 * half * half), radius * 2 * half * math.sqrt(1 - half * half)


@kernel
def fill_normal(key: int, start: int, first: Array, second: Array) -> None:
    """Fill two rows with the standard normals from position ``start`` on."""
    for t in range(len(first)):
        first[t], second[t] = normal_pair(key, start + t)


@kernel
def normal_to_chi(key: int, start: int, degrees: float, row: Array) -> None:
    """Turn standard normals into the roots of chi-squared draws, exactly.

    This is the rejection method of Marsaglia and Tsang (2000). It needs a gamma shape of at
    least 1, and one degree of freedom is just a normal's magnitude.
    """
    if degrees == 1:
        for t in range(len(row)):
            row[t] = abs(row[t])
        return
    shape = degrees / 2 - 1 / 3
    slope = 1 / math.sqrt(9 * shape)
    for t in range(len(row)):
        retries = random_bits(key, start + t)
        uniform, attempt = uniform_of(retries), 0
        while not _accepted(row[t], uniform, shape, slope):
            row[t] = normal_pair(retries, attempt)[0]
            uniform = uniform_of(random_bits(retries, -2 - attempt))
            attempt += 1
    for t in range(len(row)):
        root = 1 + slope * row[t]
        row[t] = math.sqrt(2 * shape * root * root * root)


@inline
def _accepted(normal: float, uniform: float, shape: float, slope: float) -> bool:
    step = slope * normal
    # The test below fails with a chance under 3 shape step⁴ here, so most draws skip its logs.
    if step > -0.5 and uniform < 1 - 3 * shape * (step * step) * (step * step):
        return True
    excess = 3 * math.log1p(step) - step * (3 + step * (3 + step))
    return step > -1 and math.log(uniform) < normal * normal / 2 + shape * excess

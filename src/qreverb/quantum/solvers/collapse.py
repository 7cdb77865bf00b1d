"""What one reset or one weak reading does to single copies. Kets are rows, changed in place."""

import math

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import inline, kernel
from qreverb.core.noise import normal_pair, random_bits, uniform_of
from qreverb.quantum.solvers.bands import Complex, Indices


@kernel
def replace(kets: Complex, places: Indices, roots: Complex, key: int, counts: Array) -> None:
    """Measure the sites and count the outcomes. Then put in one of the ``roots``, by its weight."""
    chances, weights = np.empty(places.shape[1]), np.zeros(len(roots))
    for root in range(len(roots)):
        for state in range(len(chances)):
            weights[root] += _squared(roots[root, state])
    for copy in range(len(kets)):
        chances[:] = 0.0
        for other in range(len(places)):
            for state in range(len(chances)):
                chances[state] += _squared(kets[copy, places[other, state]])
        outcome = _draw(chances, random_bits(key, 2 * copy))
        root = _draw(weights, random_bits(key, 2 * copy + 1))
        counts[outcome] += 1
        scale = 1 / math.sqrt(chances[outcome] * weights[root])
        for other in range(len(places)):
            amplitude = scale * kets[copy, places[other, outcome]]
            for state in range(len(chances)):
                kets[copy, places[other, state]] = amplitude * roots[root, state]


@kernel
def read_weakly(kets: Complex, strength: float, pairs: Indices, key: int, out: Array) -> None:
    """Draw V / g for every qubit, and add the copies' mean of its products to ``out``.

    The last row of ``pairs`` is a second qubit, or −1 for none. V follows a mixture of normal
    laws, one for each basis state, so a state is drawn first and then forgotten.
    """
    size = kets.shape[1]
    n_qubits = round(math.log2(size))
    chances, factors, values = np.empty(size), np.empty(size), np.ones(n_qubits + 1)
    for copy in range(len(kets)):
        for state in range(size):
            chances[state] = _squared(kets[copy, state])
        own = random_bits(key, copy)
        drawn, factors[0] = _draw(chances, random_bits(own, -2)), 1.0
        for bit in range(n_qubits):
            sign = -1.0 if drawn >> bit & 1 else 1.0
            outcome = strength * sign + normal_pair(own, bit)[0]
            values[n_qubits - 1 - bit] = outcome / strength
            disfavored = math.exp(-strength * abs(outcome))
            up, down = (1.0, disfavored) if outcome > 0 else (disfavored, 1.0)
            for state in range(1 << bit):
                factors[state + (1 << bit)] = down * factors[state]
                factors[state] *= up
        norm = 0.0
        for state in range(size):
            norm += chances[state] * factors[state] ** 2
        scale = 1 / math.sqrt(norm)
        for state in range(size):
            kets[copy, state] *= scale * factors[state]
        for mean in range(len(out)):
            out[mean] += values[pairs[0, mean]] * values[pairs[1, mean]] / len(kets)


@inline
def _squared(amplitude: complex) -> float:
    return amplitude.real * amplitude.real + amplitude.imag * amplitude.imag


@inline
def _draw(weights: Array, bits: int) -> int:
    """Return an index with a chance in proportion to its weight."""
    total = 0.0
    for weight in weights:
        total += weight
    threshold, index, so_far = uniform_of(bits) * total, 0, weights[0]
    while so_far < threshold and index < len(weights) - 1:
        index += 1
        so_far += weights[index]
    return index

"""Long runs of one or two qubits, whose one input is a number.

The propagator is a smooth function of that number. So it is found at a few Chebyshev nodes and
interpolated, to rounding. It acts on density matrices that are packed as in ``kraus``.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.linalg import expm

from qreverb.core import Array
from qreverb.core.compiled import kernel
from qreverb.core.progress import counted
from qreverb.core.threads import one_thread
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.kraus import pack, unpack

MAX_STATES, MIN_STEPS = 4, 64
"""With more states a propagator has too many elements, and with fewer steps no table pays."""

_MAX_RADIANS = 1e3  # in a hold. The rounding of ``expm`` grows with them.
_MAX_NODES, _ROUNDING = 100, 1e-15
_FLOATS_AT_ONCE = 2**17  # so that the propagators stay in the processor's cache


class Tabulated:
    """An equation with one drive, and its readout. Both are as ``Lindblad`` takes them."""

    def __init__(self, terms: Terms, readout: Operator) -> None:
        self.size = size = terms.hamiltonian.shape[0]
        basis = np.array([unpack(each) for each in np.eye(size**2).reshape(-1, size, size)])
        drifts = (each.toarray() for each in terms.drifts())
        free, driven = (each @ basis + basis @ each.conj().T for each in drifts)
        free += sum(each @ basis @ each.conj().T for each in (c.toarray() for c in terms.jumps))
        self.free, self.driven = (pack(each).reshape(size**2, -1).T for each in (free, driven))
        self.readout = (readout @ basis.reshape(size**2, -1).T).real.T
        self.spread = np.ptp(np.linalg.eigvalsh(terms.drives[0].toarray()))

    def n_nodes(self, holds: Holds) -> int | None:
        """Return how many nodes these inputs need, or None if a table would not pay.

        A derivative by the input is at most the drive's spread times the window, to its order.
        """
        inputs, duration, samples = holds
        rate = np.abs(self.free).sum(axis=0).max() + self.spread * np.abs(inputs).max()
        if duration * rate > _MAX_RADIANS:
            return None
        radians, error = duration / samples * self.spread * np.ptp(inputs) / 2, 2.0
        for count in range(1, min(len(inputs) // self.size, _MAX_NODES) + 1):
            if (error := error * radians / 2 / count) < _ROUNDING:
                return count
        return None

    @one_thread()
    def run(self, density: Complex, holds: Holds, n_nodes: int) -> tuple[Array, Complex]:
        """Return the means, of shape (T, samples, n_means), and the last density matrix."""
        inputs, duration, samples = holds
        middle, half = (inputs.max() + inputs.min()) / 2, np.ptp(inputs) / 2
        nodes, area = chebpts1(n_nodes), self.size**2
        generators = self.free + np.multiply.outer(middle + half * nodes, self.driven)
        known = expm(duration / samples * generators).reshape(n_nodes, -1)
        coefficients: Any = np.linalg.solve(chebvander(nodes, n_nodes - 1), known)
        places = (inputs[:, 0] - middle) / (half or math.inf)

        state = pack(density).flatten()
        means = np.empty((len(inputs), samples, self.readout.shape[1]))
        at_once = max(_FLOATS_AT_ONCE // (area * max(area, samples)), 1)
        for first in counted("Lindblad equation", range(0, len(inputs), at_once)):
            propagators = chebvander(places[first : first + at_once], n_nodes - 1) @ coefficients
            states = np.empty((len(propagators), samples, area))
            _follow(propagators.reshape(-1, area, area), self.size, state, states)
            means[first : first + at_once] = states @ self.readout
        return means, unpack(state.reshape(self.size, self.size))


@kernel
def _follow(propagators: Array, size: int, state: Array, states: Array) -> None:
    """Advance ``state``. Nothing damps an error of the trace, so that is kept at 1."""
    for step in range(len(states)):
        for after in states[step]:
            for i in range(len(state)):
                total = 0.0
                for j in range(len(state)):
                    total += propagators[step, i, j] * state[j]
                after[i] = total
            trace = 0.0
            for i in range(0, len(state), size + 1):
                trace += after[i]
            for i in range(len(state)):
                state[i] = after[i] / trace

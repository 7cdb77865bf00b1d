"""How long an open system remembers: the inverse of its slowest decay rate."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigs

from qreverb.core import Array
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.solvers import kraus
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.lindblad import Lindblad

# Up to this dimension, all of the Liouvillian's eigenvalues take less time than a few by Arnoldi.
_SMALL = 20
_TINY = 8  # The same, for a channel that must be run on every basis matrix.
_FORGOTTEN = 1e-12  # A smaller eigenvalue is rounding.


def slowest_time(eigenvalues: NDArray[Any]) -> float:
    """Return the longest decay time, which is infinite if a rate is zero to rounding."""
    rate = -eigenvalues.real.max()
    return float(1 / rate) if rate > 1e-13 * np.abs(eigenvalues).max() else math.inf


def memory_time(hamiltonian: Operator, jumps: Sequence[Operator]) -> float:
    """Return the time in which the slowest difference between two states falls by 1/e."""
    if not any(jump.count_nonzero() for jump in jumps):
        return math.inf
    if hamiltonian.shape[0] > _SMALL:
        return _by_arnoldi(hamiltonian, jumps)
    drift = Terms(hamiltonian, [], list(jumps)).drifts()[0].toarray()
    identity = np.eye(len(drift))
    liouvillian = np.kron(drift, identity) + np.kron(identity, drift.conj())
    liouvillian += sum(np.kron(jump.toarray(), jump.toarray().conj()) for jump in jumps)
    eigenvalues = np.linalg.eigvals(liouvillian)
    return slowest_time(np.delete(eigenvalues, np.abs(eigenvalues).argmin()))


def repeated_memory(step: Callable[[Complex], Complex], size: int, time: float) -> float:
    """Return the same for a channel on density matrices that acts again after every ``time``."""
    propagate = functools.partial(_on_traceless, step, size)
    if size <= _TINY:
        eigenvalues = np.linalg.eigvals([propagate(each) for each in np.eye(size**2)])
    else:
        operator = LinearOperator((size**2, size**2), propagate, dtype=float)
        start = _no_pattern(size)
        eigenvalues = eigs(operator, 3, v0=start, ncv=30, tol=1e-10, return_eigenvectors=False)
    if (left := np.abs(eigenvalues).max()) > 1 - 1e-7:
        return math.inf
    return -time / math.log(left) if left > _FORGOTTEN else 0.0


def _by_arnoldi(hamiltonian: Operator, jumps: Sequence[Operator]) -> float:
    size = hamiltonian.shape[0]
    equation = Lindblad(Terms(hamiltonian, [], list(jumps)), sparse.csr_array((0, size**2)))
    if not (time := 1 / (equation.decay or math.inf)):
        return math.inf

    def step(density: Complex) -> Complex:
        return equation.run(density, Holds(np.empty((1, 0)), time, 1))[2]

    # Over a time in which most has decayed, the few slow modes stand out.
    vector = _no_pattern(size)
    for _ in range(12):
        left = np.linalg.norm(later := _on_traceless(step, size, vector))
        vector = later / left
        if left < 0.2:
            break
        time *= 2
    return repeated_memory(step, size, time)


def _on_traceless(step: Callable[[Complex], Complex], size: int, vector: Array) -> Array:
    """Apply a channel to the difference of two states, packed as a real vector."""
    matrix = vector.reshape(size, size)
    return kraus.pack(step(kraus.unpack(matrix - np.trace(matrix) / size * np.eye(size)))).ravel()


def _no_pattern(size: int) -> Array:
    vector = np.cos(np.arange(size**2) ** 2.0)
    return vector / np.linalg.norm(vector)

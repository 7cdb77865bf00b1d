"""How long an open system remembers: the inverse of its slowest decay rate."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigs

from qreverb.core import Array
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.lindblad import Lindblad

# Up to this dimension, all of the Liouvillian's eigenvalues take less time than a few by Arnoldi.
_SMALL = 20


def slowest_time(eigenvalues: Complex) -> float:
    """Return the longest decay time, which is infinite if a rate is zero to rounding."""
    rate = -eigenvalues.real.max()
    return float(1 / rate) if rate > 1e-13 * np.abs(eigenvalues).max() else math.inf


def memory_time(hamiltonian: Operator, jumps: Sequence[Operator]) -> float:
    """Return the time in which the slowest difference between two states falls by 1/e."""
    if not any(jump.count_nonzero() for jump in jumps):
        return math.inf
    if hamiltonian.shape[0] > _SMALL:
        return _by_arnoldi(hamiltonian, jumps)
    drift = (-1j * hamiltonian - sum(jump.conj().T @ jump for jump in jumps) / 2).toarray()
    identity = np.eye(len(drift))
    liouvillian = np.kron(drift, identity) + np.kron(identity, drift.conj())
    liouvillian += sum(np.kron(jump.toarray(), jump.toarray().conj()) for jump in jumps)
    eigenvalues = np.linalg.eigvals(liouvillian)
    return slowest_time(np.delete(eigenvalues, np.abs(eigenvalues).argmin()))


def _by_arnoldi(hamiltonian: Operator, jumps: Sequence[Operator]) -> float:
    """Find the largest eigenvalue of the propagator on traceless Hermitian matrices."""
    size = hamiltonian.shape[0]
    equation = Lindblad(Terms(hamiltonian, [], list(jumps)), sparse.csr_array((0, size**2)))

    def propagate(vector: Array, time: float) -> Array:
        """A Hermitian matrix is known by the sum of its real and imaginary parts."""
        matrix = vector.reshape(size, size)
        matrix = matrix - np.trace(matrix) / size * np.eye(size)
        density = (matrix + matrix.T) / 2 + 0.5j * (matrix - matrix.T)
        density = equation.evolve(density, Holds(np.empty((1, 0)), time, 1))[2]
        return (density.real + density.imag).ravel()

    # Over a time in which most has decayed, the few slow modes stand out.
    vector = np.cos(np.arange(size**2) ** 2.0)
    vector /= np.linalg.norm(vector)
    time = 1 / (equation.decay or math.inf)
    if not time:
        return math.inf
    for _ in range(12):
        kept = np.linalg.norm(later := propagate(vector, time))
        vector = later / kept
        if kept < 0.2:
            break
        time *= 2
    step = LinearOperator((size**2, size**2), lambda vector: propagate(vector, time), dtype=float)
    kept = np.abs(eigs(step, 3, v0=vector, ncv=30, tol=1e-8, return_eigenvectors=False)).max()
    return -time / math.log(kept) if kept < 1 - 1e-7 else math.inf

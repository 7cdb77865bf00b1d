"""The propagators of a constant Hamiltonian, which never leave its sectors."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from qreverb.quantum.solvers import lindblad
from qreverb.quantum.solvers.bands import Complex, Operator


class Sectors:
    """The sets of basis states that a Hamiltonian links, such as those of one parity.

    Attributes:
        size: The number of all the states.
        labels: Each state's sector.
        members: Each sector's states.
    """

    def __init__(self, hamiltonian: Operator) -> None:
        self.size = hamiltonian.shape[0]
        links = np.ones(hamiltonian.nnz), hamiltonian.indices, hamiltonian.indptr
        graph = sparse.csr_array(links, shape=hamiltonian.shape)
        count, self.labels = csgraph.connected_components(graph, connection="strong")
        self.members = [np.flatnonzero(self.labels == label) for label in range(count)]
        dense = hamiltonian.toarray()
        dense = dense if dense.imag.any() else dense.real
        self._spectra = [np.linalg.eigh(dense[np.ix_(each, each)]) for each in self.members]
        self._fastest = max(np.abs(energies).max() for energies, _ in self._spectra)

    def propagators(self, time: float) -> list[Complex]:
        """Return exp(−i H t) within each sector."""
        lindblad.check_radians(time * self._fastest)
        steps = []
        for energies, vectors in self._spectra:
            right = (vectors.conj() * np.exp(-1j * time * energies)).T.copy()
            # Real vectors act on the real and imaginary parts alike, at half the cost.
            steps.append(vectors.dot(right.view(vectors.dtype)).view(complex))
        return steps

    def propagator(self, time: float) -> Complex:
        """Return exp(−i H t)."""
        whole = np.zeros((self.size, self.size), complex)
        for members, part in zip(self.members, self.propagators(time), strict=True):
            whole[np.ix_(members, members)] = part
        return whole

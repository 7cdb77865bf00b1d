"""A system with no drives and no jumps, whose only inputs are the states of replaced sites."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from qreverb.core import Array, checks
from qreverb.core.threads import one_thread
from qreverb.quantum.evolution import Holds, QuantumState
from qreverb.quantum.sites import Replacement
from qreverb.quantum.solvers import kraus, lindblad
from qreverb.quantum.solvers.bands import Complex, Indices, Operator
from qreverb.quantum.solvers.interrupted import Interrupted

_SMALL = 128  # Up to so many states, BLAS threads cost more than they give.
_BATCH, _MOST_STEPS = 2**23, 256  # elements times steps, and steps, in one call of the kernel
_MAX_TABLE = 2**26  # floats of evolved observables


class Spectrum:
    """A Hamiltonian's eigenvectors in each of its *sectors*, the sets of states that it links."""

    def __init__(self, hamiltonian: Operator) -> None:
        self.size = hamiltonian.shape[0]
        count, self.labels = csgraph.connected_components(abs(hamiltonian), directed=False)
        self.sectors = [np.flatnonzero(self.labels == label) for label in range(count)]
        dense = hamiltonian.toarray()
        dense = dense if dense.imag.any() else dense.real
        self.pairs = [linalg.eigh(dense[np.ix_(s, s)], driver="evd") for s in self.sectors]

    def by_sector(self, time: float) -> list[Complex]:
        """Return exp(−i H t) within each sector."""
        lindblad.check_radians(time * max(np.abs(energies).max() for energies, _ in self.pairs))
        return [(v * np.exp(-1j * time * energies)) @ v.conj().T for energies, v in self.pairs]

    def propagator(self, time: float) -> Complex:
        """Return exp(−i H t)."""
        whole = np.zeros((self.size, self.size), complex)
        for sector, part in zip(self.sectors, self.by_sector(time), strict=True):
            whole[np.ix_(sector, sector)] = part
        return whole


@dataclass(frozen=True, eq=False)
class Closed(Interrupted):
    """Its propagators are the same for every input, so they are found once.

    A short run evolves the state to each sample. A long one evolves the observables in its place,
    and reads all samples of many steps by one matrix product.
    """

    replacement: Replacement

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        with one_thread(self.free.terms.hamiltonian.shape[0] <= _SMALL):
            if not len(holds.inputs) or (self.strength and holds.samples > 1):
                return super().advance(holds, state)
            roots, density = (
                self.replacement.split(holds.inputs)[1],
                self.density_matrix(state, None),
            )
            means, before = self._steps(holds, roots, kraus.pack(self.replacement.others(density)))
            density = self._after(holds.duration, roots[-1], kraus.unpack(before))
        return np.clip(means, *self.free.bounds, out=means), QuantumState(density)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.free.terms.hamiltonian)

    def _steps(self, holds: Holds, roots: Complex, packed: Array) -> tuple[Array, Array]:
        """Return the means, and the packed state of the other sites before the last step."""
        _, duration, samples = holds
        means = np.zeros((len(roots), samples, self.n_means))
        uses_table, places = self._table_pays(len(roots), samples), self.replacement.places
        blocks = self._prepared(Closed._blocks, duration, 1 if uses_table else samples, True)
        elements = self._prepared(Closed._elements, True, not uses_table)
        kept = self._coherence[np.ix_(places[:, 0], places[:, 0])]
        batch = min(len(roots), _MOST_STEPS, max(1, _BATCH // places.size**2))
        states = np.empty((batch + 1, *packed.shape))
        for first in range(0, len(roots), batch):
            part, out, states[0] = (
                roots[first : first + batch],
                means[first : first + batch],
                packed,
            )
            read = np.empty((len(part), 1, 0)) if uses_table else out
            kraus.advance(blocks, part, kept, elements, states, read)
            if uses_table:
                table, indices = self._prepared(Closed._table, duration, samples)
                joint = np.empty((len(part), len(table)))
                kraus.joint_elements(part.swapaxes(1, 2) @ part.conj(), states, indices, joint)
                np.dot(joint, table, out.reshape(len(part), -1))
            packed = states[len(part)]
        return means, states[len(part) - 1]

    def _after(self, duration: float, roots: Complex, others: Complex) -> Complex:
        """Return the whole density matrix after a step."""
        (blocks,) = self._prepared(Closed._blocks, duration, 1, True)
        isometries = np.tensordot(roots, blocks, 1)[:, np.argsort(self.replacement.places, None)]
        density = sum(each @ others @ each.conj().T for each in isometries)
        return density * self._coherence if self.strength else density

    def _hold(self, hold: Holds, density: Complex, out: Array) -> Complex:
        """Between weak readings the whole state is needed: each is a step that replaces nothing."""
        blocks = self._prepared(Closed._blocks, hold.duration / hold.samples, 1, False)
        elements = self._prepared(Closed._elements, False, True)
        states = np.empty((hold.samples + 1, *density.shape))
        states[0], out[:], roots = kraus.pack(density), 0, np.ones((hold.samples, 1, 1), complex)
        kraus.advance(
            blocks, roots, self._coherence, elements, states, out.reshape(len(out), 1, -1)
        )
        return kraus.unpack(states[-1])

    def _table_pays(self, steps: int, samples: int) -> bool:
        """Compare the multiplications of the two ways."""
        sizes = np.bincount(self.spectrum.labels)[self._touched].astype(float)
        n_features, n_elements = samples * self.n_means, sizes.prod(axis=0).sum()
        set_up = 4 * n_features * (sizes[0] ** 2 * sizes[1]).sum()
        a_sample = 4 * self.spectrum.size * len(self.replacement.places) ** 2
        saved = (samples - 1) * a_sample - n_features * n_elements
        return n_features * n_elements <= _MAX_TABLE and steps * saved > set_up

    @cached_property
    def _touched(self) -> Indices:
        """The pairs of sectors that the observables connect, as two rows."""
        labels, count = self.spectrum.labels, len(self.spectrum.sectors)
        columns, rows = np.divmod(self.free.operators.indices, self.spectrum.size)
        return np.array(np.divmod(np.unique(labels[rows] * count + labels[columns]), count))

    def _prepared(self, method: Any, *arguments: Any) -> Any:
        """Return what a method gives, which is computed only once."""
        known = vars(self).setdefault("_known", {})
        if (key := (method.__name__, arguments)) not in known:
            known[key] = method(self, *arguments)
        return known[key]

    def _places(self, replaces: bool) -> Indices:
        return self.replacement.places if replaces else np.arange(self.spectrum.size)[:, None]

    def _blocks(self, duration: float, samples: int, replaces: bool) -> Complex:
        size, places = self.spectrum.size, self._places(replaces)
        checks.memory("The propagators", 2 * (samples + 6) * size**2, "Take fewer samples")
        blocks = np.empty((samples, places.shape[1], size, len(places)), complex)
        for sample in range(samples):
            time = duration * (sample + 1) / samples
            blocks[sample] = kraus.blocks_of(self.spectrum.propagator(time), places)
        return blocks

    def _elements(self, replaces: bool, reads: bool) -> kraus.Elements:
        readout = self.free.operators if reads else sparse.coo_array((0, self.spectrum.size**2))
        return kraus.elements_of(readout, self._places(replaces).ravel())

    def _table(self, duration: float, samples: int) -> tuple[Array, Indices]:
        """Return the packed U† O U, a column a feature, and the places for ``joint_elements``."""
        spectrum, size = self.spectrum, self.spectrum.size
        pairs = [(a, spectrum.sectors[a], b, spectrum.sectors[b]) for a, b in self._touched.T]
        rows = np.concatenate([np.repeat(left, len(right)) for _, left, _, right in pairs])
        columns = np.concatenate([np.tile(right, len(left)) for _, left, _, right in pairs])
        ends = np.cumsum([0] + [len(left) * len(right) for _, left, _, right in pairs])
        # A row of the readout is the transposed observable, which is its conjugate.
        stack = self.free.operators.conj().reshape((-1, size)).tocsr()
        offsets = size * np.arange(self.n_means)[:, None]
        parts = [stack[(offsets + left).ravel()][:, right] for _, left, _, right in pairs]
        table = np.empty((samples, self.n_means, len(rows)))
        for sample in range(samples):
            steps = spectrum.by_sector(duration * (sample + 1) / samples)
            for (a, left, b, _), part, span in zip(
                pairs, parts, itertools.pairwise(ends), strict=True
            ):
                halfway = (part @ steps[b]).reshape(self.n_means, len(left), -1)
                evolved = kraus.pack(steps[a].conj().T @ halfway)
                table[sample, :, slice(*span)] = evolved.reshape(self.n_means, -1)
        n_others, n_states = self.replacement.places.shape
        place = np.argsort(self.replacement.places, None)
        (i, own_i), (j, own_j) = (
            np.divmod(place[rows], n_states),
            np.divmod(place[columns], n_states),
        )
        indices = np.array([own_i * n_states + own_j, i * n_others + j, j * n_others + i])
        return table.reshape(-1, len(rows)).T, indices

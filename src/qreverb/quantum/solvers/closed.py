"""A system with no drives and no jumps, whose only inputs are the states of replaced sites."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from qreverb.core import Array, checks
from qreverb.core.progress import counted
from qreverb.core.threads import one_thread
from qreverb.quantum.evolution import Holds, QuantumState
from qreverb.quantum.sites import Replacement
from qreverb.quantum.solvers import heisenberg, kraus
from qreverb.quantum.solvers.bands import Complex, Indices
from qreverb.quantum.solvers.interrupted import Interrupted
from qreverb.quantum.solvers.sectors import Sectors

_SMALL = 128  # Up to so many states, BLAS threads cost more than they give.
_BATCH, _MOST_STEPS = 2**23, 256  # elements times steps, and steps, in one call of the kernel


def _once(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a method's results with its object, and no longer."""

    @functools.wraps(method)
    def remembered(self: Any, *arguments: Any) -> Any:
        known = vars(self).setdefault("_known", {})
        if (key := (method.__name__, arguments)) not in known:
            known[key] = method(self, *arguments)
        return known[key]

    return remembered


@dataclass(frozen=True, eq=False)
class Closed(Interrupted):
    """Its propagators are the same for every input, so they are found once.

    A short run evolves the state to each sample, and a long one the observables in its place.
    """

    replacement: Replacement

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        with one_thread(self.free.dimension <= _SMALL):
            if not len(holds.inputs) or (self.strength and holds.samples > 1):
                return super().advance(holds, state)
            roots = self.replacement.split(holds.inputs)[1]
            others = self.replacement.others(self.density_matrix(state, None))
            means, before = self._steps(holds, roots, kraus.pack(others))
            density = self._after(holds.duration, roots[-1], kraus.unpack(before))
        return np.clip(means, *self.free.bounds, out=means), QuantumState(density)

    @functools.cached_property
    def sectors(self) -> Sectors:
        return Sectors(self.free.terms.hamiltonian)

    def _steps(self, holds: Holds, roots: Complex, packed: Array) -> tuple[Array, Array]:
        """Return the means, and the packed state of the other sites before the last step."""
        _, duration, samples = holds
        table, places = None, self.replacement.places
        if heisenberg.pays(self.sectors, self.free.operators, len(places), samples, len(roots)):
            table = self._table(duration, samples, not roots.imag.any())
        blocks = self._blocks(duration, 1 if table else samples, True)
        means = np.zeros((len(roots), samples, self.n_means))
        elements = self._elements(not table, True)
        batch = min(len(roots), _MOST_STEPS, max(1, _BATCH // places.size**2))
        states = np.empty((batch + 1, *packed.shape))
        for first in counted("Spins", range(0, len(roots), batch)):
            part, out = roots[first : first + batch], means[first : first + batch]
            states[0] = packed
            kraus.advance(blocks, part, self._kept, elements, states, out)
            if table:
                table.read(part, states, out)
            packed = states[len(part)]
        return means, states[len(part) - 1]

    def _after(self, duration: float, roots: Complex, others: Complex) -> Complex:
        """Return the whole density matrix after a step."""
        (blocks,) = self._blocks(duration, 1, True)
        isometries = np.tensordot(roots, blocks, 1)[:, np.argsort(self.replacement.places, None)]
        density = (isometries @ others @ isometries.conj().swapaxes(1, 2)).sum(axis=0)
        return density * self._coherence if self.strength else density

    def _hold(self, hold: Holds, density: Complex, out: Array) -> Complex:
        """Between weak readings the whole state is needed: each is a step that replaces nothing."""
        blocks = self._blocks(hold.duration / hold.samples, 1, False)
        states = np.empty((hold.samples + 1, *density.shape))
        states[0], out[:], roots = kraus.pack(density), 0, np.ones((hold.samples, 1, 1), complex)
        elements, rows = self._elements(True, False), out.reshape(len(out), 1, -1)
        kraus.advance(blocks, roots, self._coherence, elements, states, rows)
        return kraus.unpack(states[-1])

    @functools.cached_property
    def _kept(self) -> Array:
        """What a weak reading leaves of the other sites' coherences."""
        others = self.replacement.places[:, 0]
        return self._coherence[np.ix_(others, others)]

    def _places(self, replaces: bool) -> Indices:
        return self.replacement.places if replaces else np.arange(self.free.dimension)[:, None]

    @_once
    def _blocks(self, duration: float, samples: int, replaces: bool) -> Complex:
        size, places = self.free.dimension, self._places(replaces)
        checks.memory("The propagators", 2 * (samples + 6) * size**2, "Take fewer samples")
        blocks = np.empty((samples, places.shape[1], size, len(places)), complex)
        for sample, time in enumerate(_times(duration, samples)):
            blocks[sample] = kraus.blocks_of(self.sectors.propagator(time), places)
        return blocks

    @_once
    def _elements(self, reads: bool, replaces: bool) -> kraus.Elements:
        readout = self.free.operators if reads else sparse.coo_array((0, self.free.dimension**2))
        return kraus.elements_of(readout, self._places(replaces).ravel())

    @_once
    def _table(self, duration: float, samples: int, is_real: bool) -> heisenberg.Table:
        times, places = _times(duration, samples), self.replacement.places
        return heisenberg.Table(self.sectors, self.free.operators, places, times, is_real)


def _times(duration: float, samples: int) -> Array:
    return duration * (np.arange(1, samples + 1) / samples)

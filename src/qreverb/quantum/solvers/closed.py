"""A system with no drives and no jumps, whose only inputs are the states of replaced sites."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from qreverb.core import Array, checks
from qreverb.core.description import parameters
from qreverb.core.progress import counted
from qreverb.core.threads import one_thread
from qreverb.quantum.evolution import Holds, QuantumState
from qreverb.quantum.sites import Replacement
from qreverb.quantum.solvers import devices, heisenberg, kraus, products
from qreverb.quantum.solvers.bands import Complex, Indices
from qreverb.quantum.solvers.devices import OnDevice
from qreverb.quantum.solvers.interrupted import Interrupted
from qreverb.quantum.solvers.sectors import Sectors

_SMALL = 128  # Up to so many states, BLAS threads cost more than they give.
_BATCH, _MOST_STEPS = 2**23, 256  # elements times steps, and steps, in one batch
_BATCH_FLOATS = 10 * _BATCH  # the most that the work on one takes

type Advance = Callable[[Complex, OnDevice, Array], None]
"""``kraus.advance``, less its first three arguments."""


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
    """Its propagators are the same for every input, so they are found once, on its ``device``.

    A short run evolves the state to each sample. A long one on the CPU evolves the observables in
    its place.
    """

    replacement: Replacement
    device: str = "cpu"

    def __getstate__(self) -> dict[str, Any]:
        """What was computed is large, and may be on a card that the next process does not have."""
        return parameters(self)

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        with one_thread(self.free.dimension <= _SMALL):
            if not len(holds.inputs) or (self.strength and holds.samples > 1):
                return super().advance(holds, state)
            roots = self.replacement.split(holds.inputs)[1]
            table = self._table_if_it_pays(holds, roots)
            samples = 1 if table else holds.samples
            advance = self._prepared(holds.duration, samples, True, not table)
            others = self.replacement.others(self.density_matrix(state, None))
            means = np.zeros((len(roots), holds.samples, self.n_means))
            before, _ = self._in_batches(advance, table, roots, others, means)
            blocks = self._blocks(holds.duration, samples, True)
            density = self._whole(blocks[-1], roots[-1], before)
        return np.clip(means, *self.free.bounds, out=means), QuantumState(density)

    @functools.cached_property
    def sectors(self) -> Sectors:
        return Sectors(self.free.terms.hamiltonian, self._device)

    def _hold(self, hold: Holds, density: Complex, out: Array) -> Complex:
        """Between weak readings the whole state is needed: each is a step that replaces nothing."""
        advance = self._prepared(hold.duration / hold.samples, 1, False, True)
        out[:], roots = 0, np.ones((hold.samples, 1, 1), complex)
        _, after = self._in_batches(advance, None, roots, density, out.reshape(len(out), 1, -1))
        return self._device.fetch(kraus.unpack(after))

    def _in_batches(
        self,
        advance: Advance,
        table: heisenberg.Table | None,
        roots: Complex,
        others: Complex,
        means: Array,
    ) -> OnDevice:
        """Add to the means. Return the other sites' packed state before and after the last step."""
        arrays = self._device.arrays
        batch = min(len(roots), _MOST_STEPS, max(1, _BATCH // self.free.dimension**2))
        if self.device == "cpu" and self.free.dimension >= products.LARGE and not table:
            batch = 1  # The arrays of more steps would leave the CPU's cache.
        states = arrays.empty((batch + 1, *others.shape))
        packed = arrays.asarray(kraus.pack(others))
        for first in counted("Spins", range(0, len(roots), batch)):
            part, out = roots[first : first + batch], means[first : first + batch]
            states[0] = packed
            advance(part, states, out)
            if table:
                table.read(part, states, out)
            packed = states[len(part)]
        return states[len(part) - 1], packed

    def _whole(self, blocks: OnDevice, roots: Complex, packed: OnDevice) -> Complex:
        """Return the whole density matrix after a step that began with the others so ``packed``."""
        arrays, order = self._device.arrays, np.argsort(self.replacement.places, None)
        isometries = arrays.tensordot(arrays.asarray(roots), blocks, 1)[:, order]
        parts = isometries @ kraus.unpack(packed) @ isometries.conj().swapaxes(1, 2)
        density = self._device.fetch(parts.sum(axis=0))
        return density * self._coherence if self.strength else density

    @functools.cached_property
    def _device(self) -> devices.Device:
        return devices.named(self.device)

    def _places(self, replaces: bool) -> Indices:
        return self.replacement.places if replaces else np.arange(self.free.dimension)[:, None]

    @_once
    def _prepared(self, duration: float, samples: int, replaces: bool, reads: bool) -> Advance:
        """Return what takes steps of this kind: products of whole arrays, or else the kernel."""
        size, places, device = self.free.dimension, self._places(replaces), self._device
        blocks = self._blocks(duration, samples, replaces)
        operators = self.free.operators if reads else sparse.coo_array((0, size**2))
        elements, others = kraus.elements_of(operators, places.ravel()), places[:, 0]
        kept = self._coherence[np.ix_(others, others)] if self.strength else np.empty((0, 0))
        if self.device == "cpu" and not (reads and products.pays(elements, size)):
            return functools.partial(kraus.advance, blocks, kept, elements)
        kept, readout = device.arrays.asarray(kept), products.Readout.of(elements, size, device)
        return functools.partial(products.advance, device, blocks, kept, readout)

    @_once
    def _blocks(self, duration: float, samples: int, replaces: bool) -> OnDevice:
        """Return each sample's W for each basis state of the sites, rows in the places' order."""
        size, places = self.free.dimension, self._places(replaces)
        n_floats = 2 * (samples + 6) * size**2
        checks.memory("The propagators", n_floats, "Take fewer samples")
        self._device.check_room(n_floats + _BATCH_FLOATS)
        blocks = self._device.arrays.empty((samples, places.shape[1], size, len(places)), complex)
        for sample, time in enumerate(_times(duration, samples)):
            blocks[sample] = self.sectors.propagator(time)[places.reshape(-1, 1), places.T[:, None]]
        return blocks

    def _table_if_it_pays(self, holds: Holds, roots: Complex) -> heisenberg.Table | None:
        sizes = len(self.replacement.places), holds.samples, len(roots)
        if self.device == "cpu" and heisenberg.pays(self.sectors, self.free.operators, *sizes):
            return self._table(holds.duration, holds.samples, not roots.imag.any())
        return None

    @_once
    def _table(self, duration: float, samples: int, is_real: bool) -> heisenberg.Table:
        times, places = _times(duration, samples), self.replacement.places
        return heisenberg.Table(self.sectors, self.free.operators, places, times, is_real)


def _times(duration: float, samples: int) -> Array:
    return duration * (np.arange(1, samples + 1) / samples)

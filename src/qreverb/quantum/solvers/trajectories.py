"""Single copies of an open system, each with its own record and its own ket.

Kets suffice, because the jumps that no detector sees are drawn too, and then forgotten.
"""

import inspect
import math
from functools import cached_property

import numpy as np
from scipy import sparse

from qreverb.core import Array, DivergenceError
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import bands, faber, lindblad, unraveling
from qreverb.quantum.solvers.bands import Complex, Indices, Operator
from qreverb.quantum.solvers.ket_lanes import SPAN
from qreverb.quantum.solvers.tiles import WIDTH
from qreverb.quantum.solvers.unraveling import Channels, Plan, Room

_BATCH = 2**16  # amplitudes times holds between returns to Python, so that Ctrl-C gets through
_LEAST_RADIANS = 1e-6  # An ellipse must have some size.
# A state that a jump operator barely touches is gauged against this share of its largest effect.
_LEAST_EFFECT = 0.1


class Trajectories:
    """An equation and its monitor, prepared once. Threads may share it.

    Args:
        terms: H, the H_j and the C.
        ports: What is recorded, if anything.
        edges: A row of weights on the basis states for each population that is to be watched.
    """

    def __init__(self, terms: Terms, ports: Ports | None, edges: Array | None = None) -> None:
        self.ports, self.size = ports, terms.hamiltonian.shape[0]
        self.edges = np.empty((0, self.size)) if edges is None else edges
        jumps, self.channels = _channels(terms.jumps, ports, self.size)
        energies = [terms.hamiltonian, *terms.drives]
        loss = sum((jump.conj().T @ jump for jump in jumps), 0 * terms.hamiltonian)
        drifts = [-1j * energies[0] - loss / 2, *(-1j * drive for drive in terms.drives)]
        self.diagonals = np.array([drift.diagonal() for drift in drifts])
        self.drift = bands.pack_rows([one - sparse.diags_array(one.diagonal()) for one in drifts])
        # By Gershgorin's theorem, these bound the spectra.
        self.radii = np.array([abs(one).sum(axis=1) - abs(one.diagonal()) for one in energies])
        self.most_decay = abs(loss).sum(axis=1).max() / 2
        self._drifts, self._jumps = drifts, jumps

    def evolve(
        self, kets: Complex, holds: Holds, keys: Indices, limit: float = math.inf
    ) -> tuple[Array, Array, Complex]:
        """Run kets, one a row, through inputs of shape (T, n_drives), with a key for each hold.

        Returns the mean record, shape (T, samples, n_ports), each edge's peak and the last kets.
        As in ``Lindblad.evolve``, a hold in which an edge passes ``limit`` ends the run.
        """
        inputs, duration, samples = holds
        records = np.zeros((len(inputs), samples, self.ports.n_means if self.ports else 0))
        room, edges, window = self._room(), np.zeros(len(self.edges)), duration / samples
        both, batch = np.stack([kets, kets]), max(1, _BATCH // (max(len(kets), WIDTH) * self.size))
        for first in range(0, len(inputs), batch):
            part = slice(first, first + batch)
            plan = self._plan(holds._replace(inputs=inputs[part]), keys[part])
            done = unraveling.follow(self.channels, plan, room, both, limit, records[part], edges)
            both[0] = both[done % 2]
            if not np.isfinite(both[0]).all():
                raise DivergenceError(f"A trajectory overflowed. {lindblad.UNITS_HINT}")
            if done < len(plan.keys):
                records = records[: first + done]
                break
        unit = 1 if self.ports and self.ports.counts else window
        return records / (len(kets) * unit), edges, both[0].copy()

    @cached_property
    def _rates(self) -> tuple[Array, Array]:
        """The flux and the curvatures. They would overflow in a system that ``_plan`` refuses."""
        return sum(map(_flux, self._jumps), np.zeros(self.size)), _curvatures(
            self._drifts, self._jumps
        )

    def _plan(self, holds: Holds, keys: Indices) -> Plan:
        inputs, window = holds.inputs, holds.duration / holds.samples
        factors = np.column_stack([np.ones(len(inputs)), inputs])
        diagonal, sizes = factors @ self.diagonals, np.abs(factors)
        radii = sizes @ self.radii
        low, high = (diagonal.imag - radii).min(axis=1), (diagonal.imag + radii).max(axis=1)
        half_width, half_height = self.most_decay / 2, (high - low) / 2 + _LEAST_RADIANS / window
        # Of the ellipses through the corners of that rectangle, this has the least a + b.
        powers = half_width ** (2 / 3), half_height ** (2 / 3)
        decay, oscillation = (power * np.sqrt(sum(powers)) for power in powers)
        lindblad.check_radians(holds.duration * max(decay.max(), oscillation.max()))
        scale, (fluxes, curvatures) = 2 / (decay + oscillation)[:, None], self._rates
        gauges = np.empty((len(inputs), 2 + len(self.edges), self.size))
        gauges[:, 0], gauges[:, 2:] = fluxes**2, self.edges
        gauges[:, 1] = np.einsum("tj,tk,jki->ti", sizes, sizes, curvatures)
        return Plan(
            drift=self.drift._replace(weights=scale * (factors @ self.drift.weights)),
            diagonal=scale * (diagonal + (half_width - 0.5j * (low + high))[:, None]),
            axes=np.column_stack([decay, oscillation, decay - half_width]),
            gauges=gauges,
            keys=keys,
            window=window,
        )

    def _room(self) -> Room:
        rows = lindblad.aligned_zeros((3 * self.size + unraveling.N_SPARE) * SPAN)
        kets, first, second = rows[: 3 * self.size * SPAN].reshape(3, -1)
        gauged, peaks = np.zeros((2, 2 + len(self.edges), WIDTH))
        return Room(
            kets=kets,
            first=first,
            second=second,
            spare=rows[3 * self.size * SPAN :],
            keys=np.zeros(WIDTH, np.int64),
            records=np.zeros((len(self.channels.counts), WIDTH)),
            gauged=gauged,
            peaks=peaks,
            coefficients=np.zeros(inspect.unwrap(faber.max_terms)(unraveling.MAX_RADIANS + 1)),
        )


def _channels(
    jumps: list[Operator], ports: Ports | None, size: int
) -> tuple[list[Operator], Channels]:
    """Return the ports' operators and then the unseen ones, which are drawn as currents."""
    ports = ports or Ports((), (), (), False, 0.0)
    unseen = [c for at, c in enumerate(jumps) if at not in ports.channels and c.count_nonzero()]
    operators, padding = ports.operators(jumps) + unseen, [0] * len(unseen)
    packed = bands.pack_rows([sparse.vstack(operators or [sparse.csr_array((1, size))])])
    return operators, Channels(
        packed._replace(weights=packed.weights[0]),
        np.array([ports.counts] * ports.n_means + padding, np.int64),
        np.array([*ports.efficiency, *padding], float),
    )


def _flux(jump: Operator) -> Array:
    """Return how fast C acts on each basis state: by jumps from it or into it, and by dephasing."""
    jumps = np.maximum(_column_norms(jump), _column_norms(jump.T)) ** 2
    return jumps + np.abs((jump @ jump).diagonal())


def _curvatures(drifts: list[Operator], jumps: list[Operator]) -> Array:
    """Return how sharply any C bends in time, in each basis state, for each pair of layers of A.

    The error of a step is set by [A, [A, C]]. Relative to C itself that is a squared frequency.
    """
    curvatures = np.zeros((len(drifts), len(drifts), drifts[0].shape[0]))
    for jump in (one for one in jumps if one.count_nonzero()):
        effects = np.hypot(_column_norms(jump), _column_norms(jump.T))
        effects = np.maximum(effects, _LEAST_EFFECT * effects.max())
        for inner, drift in enumerate(drifts):
            slope = drift @ jump - jump @ drift
            for outer, other in enumerate(drifts):
                bend = _column_norms(other @ slope - slope @ other) / effects
                curvatures[outer, inner] = np.maximum(curvatures[outer, inner], bend)
    return curvatures


def _column_norms(operator: Operator) -> Array:
    entries = sparse.csr_array(operator)
    return np.sqrt(np.bincount(entries.indices, np.abs(entries.data) ** 2, entries.shape[1]))

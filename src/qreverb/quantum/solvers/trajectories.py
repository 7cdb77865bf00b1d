"""Single copies of an open system, each with its own record and its own ket.

Kets suffice, because the jumps that no detector sees are drawn too, and then forgotten.
"""

import inspect
import math
from functools import cached_property

import numpy as np
from scipy import sparse

from qreverb.core import Array, DivergenceError, SizeError
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import bands, drift, faber, lindblad, outcomes, unraveling
from qreverb.quantum.solvers.bands import Complex, Indices, Operator
from qreverb.quantum.solvers.ket_lanes import SPAN, from_lanes, to_lanes
from qreverb.quantum.solvers.outcomes import Channels, Lanes
from qreverb.quantum.solvers.shells import Shells
from qreverb.quantum.solvers.tiles import WIDTH
from qreverb.quantum.solvers.unraveling import Gauges, Plan, Room

MAX_STATES = 100_000  # Then the most copies that are followed fill the memory limit.
_BATCH = 2**19  # amplitudes times holds between returns to Python, so that Ctrl-C gets through
_LEAST_RADIANS = 1e-6  # An ellipse must have some size.
# A state that a jump operator barely touches is gauged against this share of its largest effect.
_LEAST_EFFECT = 0.1
# Against a decay that is read as a current, these give dephasing and clicks about the same bias.
_DEPHASING_WEIGHT, _CLICK_WEIGHT = 1.5, 0.3
# What the drift's errors may add up to, over a hold or the slowest decay, whichever is longer.
_DRIFT_ERROR = 1e-3


def check_dimension(size: float, hint: str = "") -> None:
    """Refuse a space that is too large for kets."""
    if size > MAX_STATES:
        raise SizeError(
            f"Single records would need {size:.4g} basis states, and the limit is "
            f"{MAX_STATES:,}. {hint}"
        )


class Trajectories:
    """An equation and its monitor, prepared once. Threads may share it.

    Args:
        terms: H, the H_j and the C.
        ports: What is recorded, if anything.
        edges: A row of weights on the basis states for each population that is to be watched.
    """

    def __init__(self, terms: Terms, ports: Ports | None, edges: Array | None = None) -> None:
        self.terms, self.ports, self.size = terms, ports, terms.hamiltonian.shape[0]
        self.edges = np.empty((0, self.size)) if edges is None else edges
        self.jumps, counts, efficiency = _channels(terms.jumps, ports)
        energies = [terms.hamiltonian, *terms.drives]
        loss = sum((jump.conj().T @ jump for jump in self.jumps), 0 * terms.hamiltonian)
        self.drifts = [-1j * energies[0] - loss / 2, *(-1j * drive for drive in terms.drives)]
        self.shells = shells = Shells(self.drifts, self.jumps)
        # By Gershgorin's theorem, these bound the spectra.
        centers = np.array([-one.diagonal().real for one in energies])
        radii = np.array([abs(one).sum(axis=1) for one in energies]) - np.abs(centers)
        self.low, self.high = -shells.most(radii - centers), shells.most(radii + centers)
        self.most_decay = shells.most(abs(loss).sum(axis=1) / 2).copy()
        self.least_decay = np.sort(shells.leaps.sum(axis=0))[:2].max()  # One may be the ground.
        diagonals = np.array([one.diagonal()[shells.order] for one in self.drifts], complex)
        self.bands = self._packed(
            [[one - sparse.diags_array(one.diagonal())] for one in self.drifts]
        )
        self.layers = np.hstack([self.bands.weights, diagonals.view(float)])
        stacked = self._packed([self.jumps or [loss]])
        self.channels = Channels(stacked._replace(weights=stacked.weights[0]), counts, efficiency)

    def evolve(
        self, kets: Complex, holds: Holds, keys: Indices, limit: float = math.inf
    ) -> tuple[Array, Array, Complex]:
        """Run kets, one a row, through inputs of shape (T, n_drives), with a key for each hold.

        Returns the mean record, shape (T, samples, n_ports), each edge's peak and the last kets.
        As in ``Lindblad.evolve``, a hold in which an edge passes ``limit`` ends the run.
        """
        inputs, duration, samples = holds
        records = np.zeros((len(inputs), samples, self.ports.n_means if self.ports else 0))
        both, edges = (
            np.stack([to_lanes(kets[:, self.shells.order])] * 2),
            np.zeros(len(self.edges)),
        )
        batch = max(1, _BATCH // both[0].size)
        for first in range(0, len(inputs), batch):
            part = slice(first, first + batch)
            plan = self._plan(holds._replace(inputs=inputs[part]), keys[part])
            room = self._room(duration)
            done = unraveling.follow(plan, room, both, len(kets), limit, records[part], edges)
            both[0] = both[done % 2]
            if not np.isfinite(both[0]).all():
                raise DivergenceError(f"A trajectory overflowed. {lindblad.UNITS_HINT}")
            if done < len(plan.keys):
                records = records[: first + done]
                break
        unit = 1 if self.ports and self.ports.counts else duration / samples
        after = from_lanes(both[0])[: len(kets), np.argsort(self.shells.order)]
        return records / (len(kets) * unit), edges, np.ascontiguousarray(after)

    def _packed(self, layers: list[list[Operator]]) -> bands.Bands:
        """Lay out each layer's operators one below the other, in the order of the shells."""
        order = self.shells.order
        return bands.pack_rows(
            [sparse.vstack([one.tocsr()[order][:, order] for one in layer]) for layer in layers]
        )

    @cached_property
    def _rates(self) -> tuple[Array, Array]:
        """The gauges' layers and weights. They overflow in a system that ``_plan`` refuses."""
        frequencies = _curvatures(self.drifts, self.jumps).reshape(-1, self.size)
        fluxes = np.zeros_like(frequencies)
        fluxes[0] = _flux(self.terms.jumps, self.ports) ** 2
        rates, leaps = fluxes + frequencies, self.shells.leaps
        layers = np.stack([fluxes, frequencies, rates @ leaps - rates * leaps.sum(axis=0)], axis=1)
        weights, order = np.vstack([layers[0], self.edges]), self.shells.order
        return layers.take(order, 2).reshape(len(layers), -1), weights.take(order, 1)

    def _plan(self, holds: Holds, keys: Indices) -> Plan:
        factors = np.column_stack([np.ones(len(keys)), holds.inputs])
        sizes, window = np.abs(factors), holds.duration / holds.samples
        middle = factors @ (self.high + self.low) / 2
        reach = sizes @ (self.high - self.low) / 2 + _LEAST_RADIANS / window
        lindblad.check_radians(holds.duration * max(reach.max(), self.most_decay[-1]))
        return Plan(
            factors=factors,
            products=(sizes[:, :, None] * sizes[:, None]).reshape(len(sizes), -1),
            low=middle - reach,
            high=middle + reach,
            keys=keys,
            most_decay=self.most_decay,
            spread=self.shells.spread(sizes, window),
            window=window,
        )

    def _room(self, duration: float) -> Room:
        (layers, weights), (present, scaled) = self._rates, np.zeros((2, self.layers.shape[1]))
        coefficients = np.zeros(inspect.unwrap(faber.max_terms)(2 * drift.MAX_RADIANS))
        tolerance = _DRIFT_ERROR * min(self.least_decay, 1 / duration)
        readings, peaks = np.zeros((2, len(weights), WIDTH))
        kets, first, second = lindblad.aligned_zeros(3 * self.size * SPAN).reshape(3, -1)
        spare = lindblad.aligned_zeros(outcomes.N_SPARE * SPAN)
        records = np.zeros((len(self.jumps), WIDTH))
        return Room(
            self.channels,
            drift.Drift(
                self.layers, present, self.bands._replace(weights=scaled), coefficients, tolerance
            ),
            Gauges(
                layers, weights.copy(), readings, peaks, np.zeros((len(self.most_decay), WIDTH))
            ),
            Lanes(kets, first, second, spare, np.zeros(WIDTH, np.int64), records),
        )


def _channels(jumps: list[Operator], ports: Ports | None) -> tuple[list[Operator], Indices, Array]:
    """Return the ports' operators and then the unseen ones, which are drawn as currents.

    With them come whether each one clicks, and its efficiency.
    """
    ports = ports or Ports((), (), (), False, 0.0)
    unseen = [c for at, c in enumerate(jumps) if at not in ports.channels and c.count_nonzero()]
    padding = [0] * len(unseen)
    counts = np.array([ports.counts] * ports.n_means + padding, np.int64)
    return ports.operators(jumps) + unseen, counts, np.array([*ports.efficiency, *padding], float)


def _flux(jumps: list[Operator], ports: Ports | None) -> Array:
    """Return how fast the C act on each basis state: by jumps from it or into it, and by dephasing.

    Only the fastest jump counts, since the others act on other sites or add to the curvatures.
    """
    fastest, dephasing = np.zeros((2, 1))
    for channel, jump in enumerate(jumps):
        weight = _CLICK_WEIGHT if ports and ports.counts and channel in ports.channels else 1
        fastest = np.maximum(fastest, weight * np.maximum(*map(_column_norms, (jump, jump.T))) ** 2)
        dephasing = dephasing + weight * np.abs((jump @ jump).diagonal())
    return fastest + _DEPHASING_WEIGHT * dephasing


def _curvatures(drifts: list[Operator], jumps: list[Operator]) -> Array:
    """Return how sharply any C bends in time, in each basis state, for each pair of layers of A.

    The error of a step is set by [A, [A, C]]. Relative to C itself that is a squared frequency.
    """
    curvatures = np.zeros((len(drifts), len(drifts), drifts[0].shape[0]))
    for jump in (one for one in jumps if one.count_nonzero()):
        effects = np.hypot(_column_norms(jump), _column_norms(jump.T))
        effects = np.maximum(effects, _LEAST_EFFECT * effects.max())
        for inner, layer in enumerate(drifts):
            slope = layer @ jump - jump @ layer
            for outer, other in enumerate(drifts):
                bend = _column_norms(other @ slope - slope @ other) / effects
                curvatures[outer, inner] = np.maximum(curvatures[outer, inner], bend)
    return curvatures


def _column_norms(operator: Operator) -> Array:
    entries = sparse.csr_array(operator)
    return np.sqrt(np.bincount(entries.indices, np.abs(entries.data) ** 2, entries.shape[1]))

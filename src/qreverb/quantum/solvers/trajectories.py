"""Single copies of an open system, each with its own record and its own ket.

Kets suffice, because the jumps that no detector sees are drawn too, and then forgotten.
"""

import inspect
import math
from functools import cached_property

import numpy as np
from scipy import sparse

from qreverb.core import Array, DivergenceError, SizeError
from qreverb.core.progress import Progress
from qreverb.core.tiles import WIDTH, aligned_zeros
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import drift, faber, lindblad, pace, unraveling
from qreverb.quantum.solvers.arrangement import Arrangement, suits_single
from qreverb.quantum.solvers.bands import Bands, Complex, Indices, Operator
from qreverb.quantum.solvers.ket_lanes import N_SPARE, Lanes
from qreverb.quantum.solvers.outcomes import Channels
from qreverb.quantum.solvers.shells import Shells
from qreverb.quantum.solvers.unraveling import Plan, Room

MAX_STATES = 100_000  # Then the most copies that are followed fill the memory limit.
_BATCH = 2**20  # floats times holds between returns to Python, so that Ctrl-C gets through
_FIRST_BATCH = 64
_LEAST_RADIANS = 1e-6  # An ellipse must have some size.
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
        n_copies: How many kets are run together.
        edges: A row of weights on the basis states for each population that is to be watched.
    """

    def __init__(
        self, terms: Terms, ports: Ports | None, n_copies: int, edges: Array | None = None
    ) -> None:
        self.terms, self.ports = terms, ports
        self.edges = np.empty((0, terms.hamiltonian.shape[0])) if edges is None else edges
        jumps, counts, efficiency = _channels(terms.jumps, ports)
        energies = [terms.hamiltonian, *terms.drives]
        loss, self.drifts = terms.loss(), terms.drifts()
        self.shells = shells = Shells(self.drifts, jumps)
        # By Gershgorin's theorem, these bound the spectra.
        centers = np.array([-one.diagonal().real for one in energies])
        radii = np.array([abs(one).sum(axis=1) for one in energies]) - np.abs(centers)
        self.low, self.high = -shells.most(radii - centers), shells.most(radii + centers)
        self.most_decay = shells.most(abs(loss).sum(axis=1) / 2).copy()
        self.least_decay = np.sort(shells.leaps.sum(axis=0))[:2].max()  # One may be the ground.
        self.is_single = suits_single(shells, n_copies)
        self.arrangement = Arrangement(shells, self.is_single)
        stacked = self.arrangement.bands([jumps or [loss]])
        self.channels = Channels(stacked._replace(weights=stacked.weights[0]), counts, efficiency)

    def evolve(
        self,
        kets: Complex,
        holds: Holds,
        keys: Indices,
        progress: Progress,
        first: int = 0,
        limit: float = math.inf,
    ) -> tuple[Array, Array, Complex]:
        """Run kets, one a row, through the holds from ``first`` on, with a key for each.

        Returns the mean record, shape (T, samples, n_ports), each edge's peak and the last kets.
        As in ``Lindblad.evolve``, a hold in which an edge passes ``limit`` ends the run.
        """
        inputs, duration, samples = holds
        records = np.zeros((len(inputs), samples, self.ports.n_means if self.ports else 0))
        both, edges = np.stack([self.arrangement.to_lanes(kets)] * 2), np.zeros(len(self.edges))
        start, room, most = first, None, max(1, _BATCH // both[0].size)
        while first < len(records):
            # Batches double, since a space that is too small shows it early.
            part = slice(first, first + min(most, first - start + _FIRST_BATCH))
            plan = self._plan(holds._replace(inputs=inputs[part]), keys[part])
            room = room or self._room(duration)
            done = unraveling.follow(plan, room, both, len(kets), limit, records[part], edges)
            both[0], first = both[done % 2], first + done
            if not np.isfinite(both[0]).all():
                raise DivergenceError(f"A trajectory overflowed. {lindblad.UNITS_HINT}")
            if done < len(plan.keys):
                records = records[:first]
            progress.reach(first)
        records = records[start:]
        records /= len(kets) * (1 if self.ports and self.ports.counts else duration / samples)
        return records, edges, self.arrangement.from_lanes(both[0])[: len(kets)]

    @cached_property
    def _bands(self) -> Bands:
        """The drift's, as ``Drift`` has them."""
        diagonals = self.arrangement.weights(np.array([one.diagonal() for one in self.drifts]))
        rest = self.arrangement.bands(
            [[one - sparse.diags_array(one.diagonal())] for one in self.drifts]
        )
        return rest._replace(weights=np.hstack([rest.weights, diagonals.real, diagonals.imag]))

    @cached_property
    def _rates(self) -> Array:
        """They overflow in a system that ``_plan`` refuses, and so are found after it."""
        rates = pace.rates(self.drifts, self.terms.jumps, self.ports, self.shells.leaps)
        return self.arrangement.weights(rates)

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
            spread=self.shells.spread(self.arrangement.ends, factors, window),
            window=window,
        )

    def _room(self, duration: float) -> Room:
        ends, n_channels = self.arrangement.ends, len(self.channels.counts)
        present, scaled = (aligned_zeros(self._bands.weights.shape[1]) for _ in range(2))
        coefficients = np.zeros(inspect.unwrap(faber.max_terms)(2 * drift.MAX_RADIANS))
        tolerance = _DRIFT_ERROR * min(self.least_decay, 1 / duration)
        weights = np.vstack([self._rates[0], self.arrangement.weights(self.edges)])
        readings, peaks = np.zeros((2, len(weights), WIDTH))
        layers = self._rates.reshape(len(self._rates), -1)
        populations = np.zeros((len(ends), WIDTH))
        kets, first, second, spare = (_planes((n + 2) * WIDTH) for n in [ends[-1]] * 3 + [N_SPARE])
        keys, records = np.zeros(WIDTH), np.zeros((n_channels, WIDTH))
        stride = pace.CLICKS_PACE if self.channels.counts.all() else pace.PACE
        return Room(
            self.channels,
            drift.Drift(self._bands, present, scaled, coefficients, tolerance),
            pace.Gauges(stride, layers, weights, readings, peaks, populations),
            Lanes(kets, first, second, spare, keys, records, self.is_single),
        )


def _planes(size: int) -> Array:
    return aligned_zeros(2 * size).reshape(2, size)


def _channels(jumps: list[Operator], ports: Ports | None) -> tuple[list[Operator], Indices, Array]:
    """Return the ports' operators and then the unseen ones, which are drawn as currents.

    With them come whether each one clicks, and its efficiency.
    """
    ports = ports or Ports((), (), (), False, 0.0)
    unseen = [c for at, c in enumerate(jumps) if at not in ports.channels and c.count_nonzero()]
    padding = [0] * len(unseen)
    counts = np.array([ports.counts] * ports.n_means + padding, np.int64)
    return ports.operators(jumps) + unseen, counts, np.array([*ports.efficiency, *padding], float)

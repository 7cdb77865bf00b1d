"""The automatic cutoff: a Fock space that grows with the photons, in the cheaper of two frames.

A hold that lacks room is taken back and run again in a larger space. The fixed frame and the
``moving_frame`` each keep the cutoffs that they need, so that their costs can be compared. Only
speed depends on that choice. All decisions rest on the state and one input alone, so chunks equal a
whole run.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.progress import Progress
from qreverb.quantum import displaced, fock
from qreverb.quantum.evolution import Holds
from qreverb.quantum.fock import Cutoffs, Detector, FockSpace, dimension
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import coherent, edges, lindblad, moving_frame, occupation
from qreverb.quantum.solvers.bands import Complex

_MOVING_COST = 2.0  # A moving space takes as long as a fixed one that is so many times larger.
_SMALL = 200  # A fixed space of so few states is quick, and never given up for the moving frame.
_COST_POWER = 2.5  # of the states: the elements, and the range of energies
_LATEST_SHARE = 0.1  # of the load, which is the last hold's
_MOVING_GROWTH = 1.5  # Its empty shells cost next to nothing.
_ROUNDING = 1e-12  # in the trace of a displaced density matrix
# Fluctuations that fill n shells reach this much times √n beyond the mean field's amplitude.
_REACH = 0.6
# Kerr terms above this share of the decay rate spread a state as widely as its amplitude does.
# Where there is next to no decay, the rate of one in so many holds stands in for it.
_WEAK_KERR, _LONG_MEMORY = 0.2, 10

_moving_equation = functools.lru_cache(maxsize=16)(moving_frame.MovingFrame)


class Placed(NamedTuple):
    """A density matrix, and where it lies.

    Attributes:
        density: A smaller one than its space is the top left corner.
        cutoffs: Of its space.
        center: The mean field in the moving frame. Empty in the fixed one.
        rival: The cutoffs that the other frame is thought to need. Empty at rest.
        load: How many states the moving frame has lately worked on.
        push: The strongest drive that the inputs so far lead one to expect.
    """

    density: Complex
    cutoffs: Cutoffs
    center: Complex = np.empty(0, complex)
    rival: Cutoffs = ()
    load: float = 0.0
    push: float = 0.0

    @property
    def space(self) -> FockSpace:
        return (moving_frame.space_of if self.center.size else fock.space)(self.cutoffs)

    def fixed_cutoffs(self, photons: Array, tail: float) -> Cutoffs:
        """Estimate what holds all but ``tail`` of it, about a center with these photons."""
        spread = _REACH * math.sqrt(self.space.photons[len(self.density) - 1].sum())
        levels = np.maximum(coherent.levels_needed(photons, tail), (np.sqrt(photons) + spread) ** 2)
        return tuple(map(math.ceil, levels))


@functools.lru_cache(maxsize=32)
def may_move(modes: Modes, detector: Detector | Ports, duration: float) -> bool:
    """Tell whether the moving frame can be of use. In it, dephasing would depend on the time."""
    if detector.measure in ("records", "distribution") or any(modes.dephasing):
        return False
    decay = max(modes.slowest_decay(), 1 / (_LONG_MEMORY * duration))
    return bool(np.abs(modes.interactions()).max() <= _WEAK_KERR * decay)


class Growth:
    """One run through some holds. ``placed`` is the state after those that are ``done``."""

    def __init__(
        self,
        modes: Modes,
        detector: Detector | Ports,
        holds: Holds,
        placed: Placed,
        progress: Progress,
    ) -> None:
        self.modes, self.detector, self.holds, self.progress = modes, detector, holds, progress
        self.placed, self.load, self.done = placed, placed.load, 0
        self.may_move = may_move(modes, detector, holds.duration)
        self.pushes = edges.pushes(modes, holds.inputs, placed.push)
        self.values: list[Array] = []
        needs = placed.cutoffs, placed.rival or (moving_frame.FIRST_CUTOFF,) * len(placed.cutoffs)
        self.fixed_need, self.moving_need = needs[::-1] if placed.center.size else needs

    def finish(self, hint: str) -> tuple[Array, Placed]:
        """Return what is read, and the last state. ``hint`` goes with a space that is too large."""
        self.hint = hint
        moves = self.may_move and bool(self.placed.center.size) and self._has_paid()
        if self.may_move and self.placed.density.size == 1:
            # It pays to begin there: later, the fixed frame's error would fill many shells.
            moves = self._is_moving_cheaper(self._expected_need())
        attempt = self._in_moving_frame if moves else self._in_fixed_frame
        while self.done < len(self.holds.inputs):
            attempt = attempt()
        rival = self.fixed_need if self.placed.center.size else self.moving_need
        placed = self.placed._replace(rival=rival, load=self.load, push=self.pushes[-1])
        return np.concatenate(self.values), placed

    def _expected_need(self) -> Cutoffs:
        """Return the fixed space that the linear modes would fill at an input of 1."""
        steady = Holds(np.ones((_LONG_MEMORY, 1)), self.holds.duration, 1)
        photons = occupation.linear_peak(self.modes, steady)
        levels = coherent.levels_needed(np.append(photons, photons.sum()), edges.PROBABILITY_LIMIT)
        return tuple(map(int, levels))

    def _is_moving_cheaper(self, fixed: Cutoffs) -> bool:
        size = dimension(self.moving_need)
        return max(_MOVING_COST * size, _SMALL) < dimension(fixed) and moving_frame.fits(size)

    def _has_paid(self) -> bool:
        """Tell whether the last holds were cheaper than the fixed frame would be."""
        fixed_size = dimension(self.fixed_need)
        return _MOVING_COST * self.load < max(fixed_size, _SMALL) or not lindblad.fits(fixed_size)

    def _in_fixed_frame(self) -> Any:
        """Run until an edge passes its limit. Return the attempt to make next."""
        modes, cutoffs, placed, inputs = self.modes, self.fixed_need, self.placed, self.holds.inputs
        lindblad.check_dimension(dimension(cutoffs), self.hint)
        limits = edges.limits(modes, self.detector, cutoffs, self.pushes)
        space = fock.space(cutoffs)
        density, peaks = placed.density, np.zeros(len(cutoffs))
        if placed.center.size:
            density = displaced.moved(density, placed.space, placed.center, space)
            peaks = edges.of(modes, space) @ density.diagonal().real
            peaks = np.maximum(peaks, 1 - density.trace().real - _ROUNDING)
        elif cutoffs != placed.cutoffs:
            density = space.embed(density, placed.space)
        if self.detector.measure == "distribution":
            n_values = len(inputs) * self.holds.samples * space.size
            checks.memory("The photon numbers' chances", 4 * n_values, "Run in chunks")
        if peaks.max() <= limits[self.done]:
            equation = edges.watching(modes, self.detector, cutoffs, inputs.shape[1])
            values, peaks, density = equation.evolve(
                density, self.holds, limits, self.progress, self.done
            )
            if len(values):
                self._keep(values, Placed(density, cutoffs))
        if self.done == len(inputs):
            return None
        self.fixed_need = edges.grown(cutoffs, peaks / limits[self.done])
        moves = self.may_move and self._is_moving_cheaper(self.fixed_need)
        return self._in_moving_frame if moves else self._in_fixed_frame

    def _in_moving_frame(self) -> Any:
        """Run until the space is full or the fixed frame looks cheaper, and return the same."""
        cutoffs, density, center = self.moving_need, self.placed.density, self.placed.center
        if not center.size:
            source, space = self.placed.space, moving_frame.space_of(cutoffs)
            center = displaced.moments(density, source).means[0]
            density = displaced.moved(density, source, -center, space)
        if density.trace().real > 1 - moving_frame.POPULATION_LIMIT:
            equation = _moving_equation(self.modes, self.detector, cutoffs)
            for moved in equation.evolve(density, center, self.holds, self.progress, self.done):
                placed = Placed(moved.density, cutoffs, moved.center)
                needed = placed.fixed_cutoffs(moved.photons, edges.PROBABILITY_LIMIT)
                self.fixed_need = tuple(map(max, self.fixed_need, needed, strict=True))
                if moved.values is None:
                    break
                self._keep(moved.values[None], placed)
                cost = self.load**_COST_POWER
                cost += _LATEST_SHARE * (moved.size**_COST_POWER - cost)
                self.load = cost ** (1 / _COST_POWER)
                if self.done == len(self.holds.inputs) or not self._has_paid():
                    return self._in_fixed_frame
        wanted = range(math.ceil(cutoffs[-1] * _MOVING_GROWTH), cutoffs[-1], -1)
        larger = [(each,) * len(cutoffs) for each in wanted]
        self.moving_need = next((c for c in larger if moving_frame.fits(dimension(c))), larger[-1])
        is_smaller = dimension(cutoffs) < max(dimension(self.fixed_need), _SMALL)
        stays = is_smaller and moving_frame.fits(dimension(self.moving_need))
        return self._in_moving_frame if stays else self._in_fixed_frame

    def _keep(self, values: Array, placed: Placed) -> None:
        if self.values and self.values[0].shape[-1] < values.shape[-1]:  # a distribution
            self.values = [placed.space.embed_rows(np.concatenate(self.values), self.placed.space)]
        self.values.append(values)
        self.done, self.placed = self.done + len(values), placed

"""Nonlinear modes in a Fock space that is fixed, or grows with the photons."""

import math
from dataclasses import dataclass

import numpy as np

from qreverb.core import Array, checks
from qreverb.core.progress import Progress
from qreverb.errors import AccuracyWarning
from qreverb.quantum import displaced, fock
from qreverb.quantum.evolution import REST, Evolution, Holds, QuantumState, check_state
from qreverb.quantum.fock import Cutoffs, Detector, FockSpace
from qreverb.quantum.modes import Modes
from qreverb.quantum.monitors import Ports
from qreverb.quantum.solvers import edges, growth, lindblad, occupation, relaxation
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.fixed_space import FixedSpace
from qreverb.quantum.solvers.growth import Placed

ACCURACY = 1e-6
"""What is promised of the features."""

_FIRST_CUTOFF = 3
_SETTLING_TIMES = 5  # After so many decay times, a state needs as much room as it ever will.
# Of the population: what any space must have room for, and what a returned density matrix has.
_TAIL, _DENSITY_TAIL = 1e-7, 1e-12


@dataclass(frozen=True)
class Truncated(Evolution):
    """The modes' state is a density matrix on ``cutoff`` levels, or on all that it needs."""

    modes: Modes
    detector: Detector | Ports
    cutoff: Cutoffs | None = None

    @property
    def n_means(self) -> int:
        return self.detector.n_means

    def advance(self, holds: Holds, state: QuantumState) -> tuple[Array, QuantumState]:
        placed = self._placed(state)
        if not len(holds.inputs):
            return np.empty((0, holds.samples, self.n_means)), state
        may_move = not self.cutoff and growth.may_move(self.modes, self.detector, holds.duration)
        hint = occupation.check_room(
            self.modes, self.cutoff, holds, _TAIL, lindblad.check_dimension, may_move
        )
        if self.cutoff:
            means, after = self._in_fixed_space(holds, placed)
        else:
            with Progress("Oscillators", len(holds.inputs)) as progress:
                run = growth.Growth(self.modes, self.detector, holds, placed, progress)
                means, after = run.finish(hint)
        if isinstance(self.detector, Ports):
            signed = not self.detector.counts
        else:
            signed = self.detector.measure in ("quadratures", "moments")
        frame = tuple(map(np.asarray, after[2:])) if after.rival else ()
        state = QuantumState(after.density, after.cutoffs, frame=frame)
        return means if signed else np.maximum(means, 0), state

    @property
    def first_cutoffs(self) -> Cutoffs:
        """The space that a run from rest begins in."""
        return fock.box(self.cutoff) if self.cutoff else (_FIRST_CUTOFF,) * (self.modes.n_modes + 1)

    def check_cutoffs(self, cutoffs: Cutoffs) -> None:
        """Refuse the space of another system's state."""
        first = self.first_cutoffs
        check_state(cutoffs == first if self.cutoff else len(cutoffs) == len(first))

    def density_matrix(self, state: QuantumState, cutoff: Cutoffs | None) -> Complex:
        placed = self._placed(state)
        if not placed.center.size:
            sizes = cutoff or self.cutoff or (max(placed.cutoffs[:-1]),) * self.modes.n_modes
            return placed.space.in_box(placed.density, sizes)
        needed = placed.fixed_cutoffs(np.abs(placed.center) ** 2, _DENSITY_TAIL)
        fock.check_box(sizes := cutoff or (max(needed),) * self.modes.n_modes)
        box = FockSpace(fock.box(sizes))
        return displaced.moved(placed.density, placed.space, placed.center, box)

    def count_populated(self, holds: Holds, threshold: float) -> int:
        return FixedSpace(self.modes.terms(self._reached(holds))).count_populated(holds, threshold)

    def memory_time(self, bias: Holds) -> float:
        modes = self.modes
        time = relaxation.slowest_time(np.linalg.eigvals(modes.squeezed_drift()))
        dephases = any(modes.dephasing)
        if self.cutoff or modes.has_kerr or (dephases and modes.has_squeezing and time < math.inf):
            return FixedSpace(modes.terms(self._settled(bias))).memory_time(bias)
        if not dephases or modes.has_squeezing:
            return time
        # The moments obey closed equations that neither the drive nor the bath's heat alters.
        cold = modes._replace(thermal=(0.0,) * modes.n_modes)
        one_photon = fock.space((2,) * (modes.n_modes + 1))
        return FixedSpace(cold.terms(one_photon)).memory_time(bias._replace(inputs=0 * bias.inputs))

    def warn_if_cut_off(self, edge: float, accuracy: float) -> None:
        """A probability is off by about the edge's population, and a moment by cutoff times it."""
        if not self.cutoff:
            return
        scale = 1 if self.detector.measure == "probabilities" else max(self.cutoff)
        if (error := scale * min(edge, 1.0)) > accuracy:
            given = self.cutoff if len(set(self.cutoff)) > 1 else self.cutoff[0]
            # One digit, so that Python shows the warning of a stream once and not at each step.
            checks.warn(
                f"cutoff={given} gives an estimated error of {error:.0e} in the features, "
                f"because the top level holds up to {edge:.0e} of the population. "
                "Raise it, or use cutoff='auto'",
                AccuracyWarning,
            )

    def _in_fixed_space(self, holds: Holds, placed: Placed) -> tuple[Array, Placed]:
        equation = edges.watching(self.modes, self.detector, placed.cutoffs, holds.inputs.shape[1])
        means, peaks, density = equation.run(placed.density, holds)
        self.warn_if_cut_off(peaks.max(), ACCURACY)
        return means, placed._replace(density=density)

    def _settled(self, bias: Holds) -> FockSpace:
        """Return the space that a constant input fills."""
        time = relaxation.slowest_time(np.linalg.eigvals(self.modes.drift()))
        settling = bias.duration if math.isinf(time) else _SETTLING_TIMES * time
        return self._reached(Holds(bias.inputs, settling, 1))

    def _reached(self, holds: Holds) -> FockSpace:
        """Return the space that a run from rest ends in."""
        # Only the fixed frame can read a distribution, so the run stays there.
        detector = fock.counter(self.modes.n_modes)._replace(measure="distribution")
        counted = self.replace(detector=detector)
        return fock.space(self._placed(counted.advance(holds, REST)[1]).cutoffs)

    def _placed(self, state: QuantumState) -> Placed:
        """At rest, the density matrix lacks its last rows and columns of zeros."""
        if not state.values.size:
            return Placed(np.ones((1, 1), complex), self.first_cutoffs)
        self.check_cutoffs(state.cutoffs)
        size = min(len(state.values), fock.space(state.cutoffs).size)
        check_state(state.values.shape == (size, size) and state.values.dtype == complex)
        if not state.frame:
            return Placed(state.values, state.cutoffs)
        center, rival, *numbers = state.frame
        check_state(rival.shape == (len(state.cutoffs),) and not self.cutoff)
        check_state(center.shape in ((0,), (self.modes.n_modes,)))
        check_state(len(numbers) <= 2 and not any(map(np.ndim, numbers)))
        needed = tuple(rival.tolist())
        return Placed(state.values, state.cutoffs, center, needed, *map(float, numbers))

"""The Lindblad equation for the departure b = a − α of modes from their mean field α(t).

Bright light with a weak Kerr term is close to a coherent state, so b holds few photons however
many a does. The drive and the losses' linear parts cancel against dα/dt. What is left is the
undriven equation for b and, each with its conjugate, the terms

    U_jk [α_j b_j† b_k† b_k + (α_j α_k b_j† b_k† + α_j α_k* b_j† b_k + |α_k|² b_j† b_j) / 2].

Nothing is approximated. But the terms change within a hold, so this takes Runge-Kutta steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array, checks
from qreverb.core.progress import Progress
from qreverb.core.tiles import WIDTH
from qreverb.quantum import displaced, fock
from qreverb.quantum.evolution import Holds
from qreverb.quantum.fock import Cutoffs, Detector, FockSpace
from qreverb.quantum.modes import Modes
from qreverb.quantum.solvers import bands, lindblad, mean_field, moving_steps, runge_kutta
from qreverb.quantum.solvers.bands import Complex, Indices, Operator
from qreverb.quantum.solvers.moving_steps import CONJUGATE, ONE, PLAIN
from qreverb.quantum.solvers.runge_kutta import Stepper

FIRST_CUTOFF = 8
"""That of the smallest space."""
POPULATION_LIMIT = 3e-10
"""What a shell may hold and count as empty. A moment errs by up to a thousand times that."""

# Probabilities err by a tenth of a shell's coherence with the lowest states, which is far larger.
_PROBABILITY_LIMITS = 1e-8, 1e-6
_TOLERANCE = 5e-9  # of a step
_FIRST_RADIANS = 4.0  # of the linear terms' fastest motion in a hold's first step, which is stable
_FLOATS_AN_ELEMENT = 2 * (runge_kutta.N_ROWS + 3)


def fits(dimension: float) -> bool:
    """Tell whether the stages of a space fit in memory."""
    return 8 * _FLOATS_AN_ELEMENT * dimension**2 <= checks.MAX_BYTES


def space_of(cutoffs: Cutoffs) -> FockSpace:
    """Return a space in the order of its shells, so that the filled ones come first."""
    return fock.space(cutoffs, by_total=True)


class Moved(NamedTuple):
    """A hold.

    Attributes:
        values: Its samples, or None if it needs more room.
        density: The state after it.
        center: α then.
        photons: The most that α has held in each mode, and in all.
        size: The side of a square with as many elements as are in use.
    """

    values: Array | None
    density: Complex
    center: Complex
    photons: Array
    size: float


class MovingFrame:
    """The equation on one space, prepared once. Threads may share it."""

    def __init__(self, modes: Modes, detector: Detector, cutoffs: Cutoffs) -> None:
        self.modes, self.detector, self.space = modes, detector, space_of(cutoffs)
        operators, self.monomials = _driven_terms(modes.interactions(), self.space)
        parts = [part for term in operators for part in (term + term.T, 1j * (term - term.T))]
        terms = modes.terms(self.space)._replace(drives=parts)
        self.generator = bands.pack(terms.drifts(), terms.jumps)
        self.ends = np.bincount(self.space.photons.sum(axis=1)).cumsum()
        self.rate = 2 * np.linalg.norm(modes.squeezed_drift(), 2)

    def evolve(
        self, density: Complex, center: Complex, holds: Holds, progress: Progress, first: int
    ) -> Iterator[Moved]:
        """Yield the end of each hold from ``first`` on, up to one that needs more room."""
        inputs, duration, samples = holds
        lindblad.check_radians(duration * self.rate * len(self.ends))
        system, stepper = self._start(density, center)
        layout, clock, window = self.generator.layout, stepper.clock, duration / samples
        alpha = stepper.rows[0, layout.size :].view(complex)[: len(center)]
        for step in range(first, len(inputs)):
            mean_field.set_input(system.field, inputs[step])
            rate = self.rate * (np.searchsorted(self.ends, len(density)) + 1)
            clock[1] = window / max(1, window * rate / _FIRST_RADIANS)
            values, system.peaks[:] = np.empty((samples, self.detector.n_means)), 0
            for sample in range(samples):
                clock[0] = window
                while clock[0] > 0:
                    if (verdict := moving_steps.advance(system, stepper)) == moving_steps.RAN_AWAY:
                        raise runge_kutta.ran_away(step)
                    if verdict == moving_steps.FULL:
                        yield Moved(None, density, alpha, system.peaks, 0.0)
                        return
                    progress.reach(step + (sample + 1 - clock[0] / window) / samples)
                density = self._normalized(system, stepper)
                values[sample] = displaced.read(self.detector, density, self.space, alpha)
            size = WIDTH * np.sqrt(system.widths.sum())
            yield Moved(values, density, alpha.copy(), system.peaks, size)

    def _normalized(self, system: moving_steps.System, stepper: Stepper) -> Complex:
        """Return the density matrix. Nothing else would restore the trace of dropped shells."""
        size, layout = min(WIDTH * system.widths[0], self.space.size), self.generator.layout
        real, imag = layout.planes(stepper.rows[0], size)
        trace = real.trace()
        real /= trace
        imag /= trace
        return layout.unpacked(stepper.rows[0], size)

    def _start(self, density: Complex, center: Complex) -> tuple[moving_steps.System, Stepper]:
        layout, generator = self.generator.layout, self.generator
        stepper = runge_kutta.stepper(layout.size + 2 * len(center), 1 + 2 * layout.imaginary)
        stepper.spans[0, 0], stepper.clock[2] = layout.size, _TOLERANCE
        stepper.rows[0, layout.size :].view(complex)[: len(center)] = center
        layout.pack(density, stepper.rows[0])
        is_moment = self.detector.measure != "probabilities"
        n_blocks = -(-len(density) // WIDTH)
        system = moving_steps.System(
            field=mean_field.field_of(self.modes),
            monomials=self.monomials,
            factors=np.empty(len(self.monomials), complex),
            weights=generator.drift.weights,
            diagonal=generator.diagonal,
            generator=generator.one_layer(),
            strips=generator.strips(),
            ends=self.ends,
            limits=(POPULATION_LIMIT, 1.0) if is_moment else _PROBABILITY_LIMITS,
            widths=n_blocks * (np.arange(layout.n_blocks) < n_blocks),
            peaks=np.zeros(len(center) + 1),
        )
        return system, stepper


def _driven_terms(kerr: Array, space: FockSpace) -> tuple[list[Operator], Indices]:
    """Return the real operators O of Σ c O + h.c. Each c is α_j times 1, α_k* or α_k, as listed."""
    lowering, terms = space.lowering, {}
    for j in np.flatnonzero(kerr.any(axis=1)).tolist():
        felt = space.photons @ kerr[j]
        terms[j, j, ONE] = lowering[j].T @ sparse.diags_array(felt)
        terms[j, j, CONJUGATE] = sparse.diags_array(felt + kerr[j, j] * space.photons[:, j]) / 2
    for j, k in np.argwhere(np.triu(kerr)).tolist():
        terms[j, k, PLAIN] = kerr[j, k] / (1 + (j == k)) * lowering[j].T @ lowering[k].T
        if j < k:
            terms[j, k, CONJUGATE] = kerr[j, k] * lowering[j].T @ lowering[k]
    return list(terms.values()), np.array(list(terms), np.int64).reshape(-1, 3)

"""The Lindblad equation under an input that is constant for each hold.

dρ/dt = −i [H + Σ u_j H_j, ρ] + Σ (C ρ C† − {C† C, ρ} / 2)
"""

import contextlib
import functools
import inspect
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from qreverb.core import Array, DivergenceError, SizeError, checks
from qreverb.core.progress import Progress
from qreverb.core.threads import n_threads
from qreverb.core.tiles import aligned_zeros
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.solvers import bands, faber, pieces
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.spectra import EnergySpread, fastest_decay

UNITS_HINT = (
    "Rates are angular (2π × Hz) and in the inverse unit of hold, and frequencies are in the frame "
    "of the drive: detunings, if the drive is resonant"
)
MAX_RADIANS = 1e8
"""The most that the fastest frequency or decay may advance in one hold."""

# Five complex work matrices, and the density matrices that come in and go out.
_FLOATS_AN_ELEMENT = 16
_MIN_SHARE = 16  # rows of tiles that are worth a thread
# From this many tiles and bands, a term takes long enough to return to Python after each.
_LARGE_WORK = 40_000
_LONG_WORK = 1e7  # From that many times the radians, a hold does, after each piece.
_MOST_TERMS = inspect.unwrap(faber.max_terms)(pieces.PIECE_RADIANS + pieces.PIECE_DECAY)


def fits(dimension: float) -> bool:
    """Tell whether the work matrices of a Hilbert space fit in memory."""
    return 8 * _FLOATS_AN_ELEMENT * dimension**2 <= checks.MAX_BYTES


def check_dimension(dimension: float, hint: str = "") -> None:
    """Refuse a Hilbert space that does not fit."""
    size = min(dimension, 1e100)
    checks.memory(f"A system of {size:.4g} basis states", _FLOATS_AN_ELEMENT * size**2, hint)


class Lindblad:
    """An equation and its readout, prepared once. Threads may share it.

    Args:
        terms: H, the H_j and the C.
        readout: The sparse matrix M that gives the values Re(M vec ρ), with ρ taken row by row.
        n_watched: How many of the first values are not sampled but watched for their peak.
        averaged: Whether a sample is the mean since the last one, in place of the value then.
    """

    def __init__(
        self, terms: Terms, readout: Operator, n_watched: int = 0, averaged: bool = False
    ) -> None:
        self.dimension: int = terms.hamiltonian.shape[0]
        self.n_watched, self.n_sampled = n_watched, readout.shape[0] - n_watched
        self.averaged = averaged
        self.generator = bands.pack(terms.drifts(), terms.jumps)
        layout, drift, _, _, jumps, _ = self.generator
        self.readout = bands.pack_readout(readout, self.dimension, layout)
        self.spread = EnergySpread(terms.hamiltonian, terms.drives)
        self.decay = fastest_decay([jump for jump in terms.jumps if jump.count_nonzero()])
        n_bands = len(drift.sources) + len(jumps.sources) + layout.n_blocks
        self.term_work = n_bands * layout.n_blocks

    def evolve(
        self, density: Complex, holds: Holds, limits: Array, progress: Progress, first: int = 0
    ) -> tuple[Array, Array, Complex]:
        """Run from ``density`` through the holds from ``first`` on, with an input for each drive.

        A smaller ``density`` is the top left corner of one that is otherwise zero.

        Returns the values, shape (T, samples, n_sampled), the peak of each watched value, and the
        last density matrix. A hold in which a watched value passes its limit ends the run: the
        peaks are then that hold's, but the values and the density matrix stop before it.
        """
        inputs, duration, samples = holds
        spreads = np.append(np.zeros(first), self.spread(inputs[first:]))
        check_radians(radians := duration * max(spreads.max(initial=0), self.decay))
        plan = pieces.Plan(inputs, spreads, limits, duration, self.decay, self.averaged)
        values, work = np.zeros((len(inputs), samples, self.n_sampled)), self._work(density)
        with contextlib.ExitStack() as stack:
            run: Any = pieces.run_whole
            if self.term_work >= _LARGE_WORK or self.term_work * radians >= _LONG_WORK:
                run = functools.partial(pieces.run, stack.enter_context(_Summer(self, progress)))
            done = first
            for batch in progress.batches(first):
                done = run(work, plan, batch.start, min(batch.stop, len(inputs)), values)
                if done == pieces.OVERFLOWED:
                    raise DivergenceError(f"The Lindblad equation overflowed. {UNITS_HINT}")
                if done < batch.stop:
                    break
        density = self.generator.layout.unpacked(work.series.start, self.dimension)
        return values[first:done], work.peaks, density

    def run(self, density: Complex, holds: Holds) -> tuple[Array, Array, Complex]:
        """Do ``evolve`` with no limits. The peaks are then those of the whole run."""
        with Progress("Lindblad equation", len(holds.inputs)) as progress:
            limits = np.full(len(holds.inputs), math.inf)
            return self.evolve(density, holds, limits, progress)

    def _work(self, density: Complex) -> pieces.Work:
        layout, n_values = self.generator.layout, self.n_watched + self.n_sampled
        states = aligned_zeros(5 * layout.size).reshape(5, -1)
        layout.pack(density, states[0])
        series = faber.Series(
            start=states[0],
            result=states[1],
            terms=states[3:].ravel(),
            coefficients=np.empty(_MOST_TERMS),
            decay=0.0,
            oscillation=0.0,
            negligible=0.0,
            norms=np.empty((_MOST_TERMS, layout.n_blocks)),
            readings=np.empty((_MOST_TERMS, n_values)),
            n_read=0,
            final=np.empty(n_values),
        )
        return pieces.Work(
            generator=self.generator.one_layer(),
            weights=self.generator.drift.weights,
            diagonal=self.generator.diagonal,
            readout=self.readout,
            series=series,
            spare=states[1:3],
            share=faber.Share(0, layout.n_blocks, self.generator.strips()),
            values=np.empty(n_values),
            peaks=np.zeros(self.n_watched),
            place=np.zeros(2),
        )


class _Summer(ThreadPoolExecutor):
    """Sums long series from Python, so that Ctrl-C gets through, and large ones on all threads."""

    def __init__(self, equation: Lindblad, progress: Progress) -> None:
        self.progress, self.is_large = progress, equation.term_work >= _LARGE_WORK
        rows = _share_rows(equation.generator.layout.n_blocks, n_threads())
        self.shares = [faber.Share(*ends, equation.generator.strips()) for ends in rows]
        super().__init__(len(self.shares))

    def __call__(self, work: pieces.Work, series: faber.Series) -> int:
        begins, ends = work.place.tolist()
        if not self.is_large:
            self.progress.reach(begins)
            return pieces.sum_whole(work, series)
        order, verdict = 0, faber.UNFINISHED
        while verdict == faber.UNFINISHED:
            given = work.generator, work.readout, series
            jobs: list[Any] = [(*given, share, order, order + 1) for share in self.shares]
            waiting = [self.submit(faber.add_terms, *job) for job in jobs[1:]]
            verdict = faber.add_terms(*jobs[0])
            for future in waiting:
                future.result()
            order += 1
            self.progress.reach(begins + (ends - begins) * order / len(series.coefficients))
        return verdict


def check_radians(radians: float) -> None:
    if not radians <= MAX_RADIANS:
        raise SizeError(
            f"One hold spans {radians:.3g} radians of the fastest motion, and the limit is "
            f"{MAX_RADIANS:g}. Check the size of the inputs. {UNITS_HINT}"
        )


def _share_rows(n_blocks: int, count: int) -> list[tuple[int, int]]:
    """Cut the upper triangle into ranges of block rows of equal area."""
    n_shares = max(1, min(count, n_blocks // _MIN_SHARE))
    cuts = [round(n_blocks * (1 - math.sqrt(1 - i / n_shares))) for i in range(n_shares + 1)]
    return list(itertools.pairwise(cuts))

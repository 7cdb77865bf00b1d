"""The Lindblad equation under an input that is constant for each hold.

dρ/dt = −i [H + Σ u_j H_j, ρ] + Σ (C ρ C† − {C† C, ρ} / 2)
"""

import contextlib
import inspect
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from qreverb.core import Array, DivergenceError, SizeError, checks
from qreverb.core.threads import n_threads
from qreverb.quantum.evolution import Holds, Terms
from qreverb.quantum.solvers import bands, faber
from qreverb.quantum.solvers.bands import Complex, Operator
from qreverb.quantum.solvers.spectra import EnergySpread, fastest_decay
from qreverb.quantum.solvers.tiles import WIDTH

Extents: TypeAlias = tuple[float, float]
"""The decay times and the radians that one series spans."""

UNITS_HINT = (
    "Rates are angular (2π × Hz) and in the inverse unit of hold, and frequencies are in the frame "
    "of the drive: detunings, if the drive is resonant"
)
MAX_RADIANS = 1e8
"""The most that the fastest frequency or decay may advance in one hold."""

# Five complex work matrices, and the density matrices that come in and go out.
_FLOATS_AN_ELEMENT = 16
# A hold is cut into pieces this long, in decay times and in radians.
_PIECE_DECAY, _PIECE_RADIANS = 20.0, 600.0
_SHORTEST = 1e-3  # A piece that fails at this length has overflowed.
_SPREAD_MARGIN = 1.02  # Lanczos's estimate of the spectrum's width is a little low.
_MIN_SHARE = 16  # rows of tiles that are worth a thread
# From this many tiles and bands, a term takes long enough to return to Python after each.
_LARGE_WORK = 40_000
# Uneven, so that no periodic motion hides between them.
_WATCH_TIMES = np.sqrt(np.arange(1, 7) / 7) ** 3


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
        hamiltonian, drives, jumps = terms
        jumps, self.averaged = [jump for jump in jumps if jump.count_nonzero()], averaged
        self.dimension: int = hamiltonian.shape[0]
        self.n_watched, self.n_sampled = n_watched, readout.shape[0] - n_watched
        loss = sum((jump.conj().T @ jump for jump in jumps), 0 * hamiltonian)
        drifts = [-1j * hamiltonian - loss / 2, *(-1j * drive for drive in drives)]
        self.generator = bands.pack(drifts, jumps)
        self.readout = bands.pack_readout(readout, self.dimension, self.generator.layout)
        self.spread = EnergySpread(hamiltonian, drives)
        self.decay = fastest_decay(jumps)

    def evolve(
        self, density: Complex, holds: Holds, limit: float = math.inf
    ) -> tuple[Array, Array, Complex]:
        """Run from ``density`` through inputs of shape (T, n_drives).

        A smaller ``density`` is the top left corner of one that is otherwise zero.

        Returns the values, shape (T, samples, n_sampled), the peak of each watched value, and the
        last density matrix. A hold in which a watched value passes ``limit`` ends the run: the
        peaks include that hold, but the values and the density matrix stop before it.
        """
        inputs, hold, samples = holds
        values = np.empty((len(inputs), samples, self.n_sampled))
        spreads = self.spread(inputs)
        check_radians(hold * max(spreads.max(initial=0), self.decay))
        with contextlib.closing(_Run(self, density)) as run:
            for step, spread in enumerate(spreads.tolist()):
                if not run.hold(inputs[step], spread, hold, values[step], limit):
                    values = values[:step]
                    break
            return values, run.peaks, run.density()


class _Run:
    """The work space of one run."""

    def __init__(self, equation: Lindblad, density: Complex) -> None:
        self.equation = equation
        layout, drift, diagonal, _, jumps, _ = equation.generator
        # A hold or a piece of one may be taken back, so it never writes over its start.
        self.state, *self.spare = (aligned_zeros(layout.size) for _ in range(3))
        self.terms = aligned_zeros(2 * layout.size)
        real, imag = self._planes(len(density))
        real[:], imag[:] = density.real, density.imag
        self.factors = np.ones(len(diagonal))
        # The layers of A, summed for the present input.
        self.generator = equation.generator._replace(
            drift=drift._replace(weights=drift.weights[0].copy()), diagonal=diagonal[0].copy()
        )
        n_terms = inspect.unwrap(faber.max_terms)(_PIECE_RADIANS + _PIECE_DECAY)  # not compiled
        self.coefficients, self.norms = np.empty(n_terms), np.empty((n_terms, layout.n_blocks))
        self.readings = np.empty((n_terms, equation.n_watched + equation.n_sampled))
        self.last, self.peaks = np.empty(self.readings.shape[1]), np.zeros(equation.n_watched)
        self.watched = np.empty((len(_WATCH_TIMES) + 1, equation.n_watched))
        n_bands = len(drift.sources) + len(jumps.sources) + layout.n_blocks
        self.is_large = n_bands * layout.n_blocks >= _LARGE_WORK
        rows = _share_rows(layout.n_blocks, n_threads() if self.is_large else 1)
        strips = (len(jumps.starts) // (2 * layout.n_blocks) + 2) * layout.origin
        self.shares = [faber.Share(*ends, aligned_zeros(strips)) for ends in rows]
        self.pool = ThreadPoolExecutor(len(self.shares) - 1) if len(self.shares) > 1 else None

    def close(self) -> None:
        if self.pool:
            self.pool.shutdown()

    def density(self) -> Complex:
        real, imag = self._planes(size := self.equation.dimension)
        density, lower = np.empty((size, size), complex), np.tri(size, k=-1, dtype=bool)
        density.real, density.imag = np.where(lower, real.T, real), np.where(lower, -imag.T, imag)
        return density

    def hold(self, drive: Array, spread: float, duration: float, out: Array, limit: float) -> bool:
        """Advance by one hold and write its samples, unless a watched value passes ``limit``."""
        self.factors[1:] = drive
        layers, summed = self.equation.generator, self.generator
        self.factors.dot(layers.drift.weights, summed.drift.weights)
        self.factors.dot(layers.diagonal, summed.diagonal)
        decay = self.equation.decay / 2
        axes = decay, max(_SPREAD_MARGIN * spread + decay / 2, _SHORTEST / duration)
        n_pieces = math.ceil(duration * max(decay / _PIECE_DECAY, axes[1] / _PIECE_RADIANS))
        state, piece, averaged = self.state, 0, self.equation.averaged
        if averaged:
            out[:] = 0
        while piece < n_pieces:
            result = self.spare[state is self.spare[0]]
            # Sample i is at (i + 1) / samples of the hold, so these lie inside the piece.
            inside = range(piece * len(out) // n_pieces, ((piece + 1) * len(out) - 1) // n_pieces)
            extents = axes[0] * duration / n_pieces, axes[1] * duration / n_pieces
            readings = self._sum(state, result, axes, extents, averaged or bool(inside))
            if readings is None:
                if max(extents) < _SHORTEST:
                    raise DivergenceError(f"The Lindblad equation overflowed. {UNITS_HINT}")
                piece, n_pieces = 2 * piece, 2 * n_pieces
                continue
            if self.equation.n_watched and self._watch(readings, extents) > limit:
                return False
            if averaged or inside:
                fractions = (np.array(inside) + 1) * n_pieces / len(out) - piece
                self._sample(readings, extents, fractions, len(out) / n_pieces, out[inside.start :])
            state, piece = result, piece + 1
            if piece * len(out) % n_pieces == 0 and not averaged:
                out[piece * len(out) // n_pieces - 1] = self.last[self.equation.n_watched :]
        self.spare[state is self.spare[1]], self.state = self.state, state
        return True

    def _sample(
        self, readings: Array, extents: Extents, fractions: Array, n_windows: float, out: Array
    ) -> None:
        """Write the samples inside a piece, or add its part to the mean of each window it meets."""
        averaged = self.equation.averaged
        ends = np.append(fractions, 1.0) if averaged else fractions
        values = np.empty((len(ends), len(self.last)))
        faber.interpolate(extents, ends, averaged, readings, self.coefficients, values)
        values = values[:, self.equation.n_watched :]
        if averaged:
            out[: len(ends)] += n_windows * np.diff(ends[:, None] * values, axis=0, prepend=0)
        else:
            out[: len(ends)] = values

    def _sum(
        self,
        start: Array,
        result: Array,
        axes: tuple[float, float],
        extents: Extents,
        sampled: bool,
    ) -> Array | None:
        """Sum one series. Return what its terms read, or None if it must be cut shorter."""
        count = faber.fill_coefficients(*extents, self.coefficients)
        series = faber.Series(
            start=start,
            result=result,
            terms=self.terms,
            coefficients=self.coefficients[:count],
            decay=axes[0],
            oscillation=axes[1],
            norms=self.norms,
            readings=self.readings,
            n_read=len(self.last) if sampled else self.equation.n_watched,
            final=self.last,
        )
        given = self.generator, self.equation.readout, series
        if self.is_large:
            verdict = next(filter(None, (self._add_one(given, order) for order in range(count))))
        else:
            verdict = faber.add_terms(*given, self.shares[0], 0, count)
        return None if verdict == faber.DIVERGED else self.readings[:verdict]

    def _add_one(self, given: tuple[Any, ...], order: int) -> int:
        """Add one term on all threads. Python runs between terms, so Ctrl-C gets through."""
        jobs: list[Any] = [(*given, share, order, order + 1) for share in self.shares]
        mine, *others = jobs
        waiting = [self.pool.submit(faber.add_terms, *job) for job in others] if self.pool else []
        verdict = faber.add_terms(*mine)
        for future in waiting:
            future.result()
        return verdict

    def _watch(self, readings: Array, extents: Extents) -> float:
        faber.interpolate(extents, _WATCH_TIMES, False, readings, self.coefficients, self.watched)
        self.watched[-1] = self.last[: len(self.peaks)]
        np.maximum(self.peaks, self.watched.max(axis=0), out=self.peaks)
        return max(self.peaks.tolist())

    def _planes(self, size: int) -> tuple[Array, Array]:
        layout = self.equation.generator.layout
        rows = self.state.reshape(-1, layout.stride)[WIDTH : WIDTH + size]
        return rows[:, :size], rows[:, layout.imaginary : layout.imaginary + size]


def check_radians(radians: float) -> None:
    if not radians <= MAX_RADIANS:
        raise SizeError(
            f"One hold spans {radians:.3g} radians of the fastest motion, and the limit is "
            f"{MAX_RADIANS:g}. Check the size of the inputs. {UNITS_HINT}"
        )


def aligned_zeros(size: int) -> Array:
    """Return zeros that begin on a cache line, so that a tile's rows do not straddle two."""
    spare = np.zeros(size + WIDTH)
    return spare[-spare.ctypes.data // 8 % WIDTH :][:size]


def _share_rows(n_blocks: int, count: int) -> list[tuple[int, int]]:
    """Cut the upper triangle into ranges of block rows of equal area."""
    n_shares = max(1, min(count, n_blocks // _MIN_SHARE))
    cuts = [round(n_blocks * (1 - math.sqrt(1 - i / n_shares))) for i in range(n_shares + 1)]
    return list(itertools.pairwise(cuts))

"""The means and covariances of a record's shots, in its own units, and what can spoil them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qreverb.core import Array, InputError, checks
from qreverb.core.threads import one_thread
from qreverb.files.record import Record
from qreverb.gaussian.algebra import triangle
from qreverb.lab import moments
from qreverb.lab.pairs import Pairs
from qreverb.lab.shots import Block, Shots, by_step, for_kernel, wrong_axes

_CHANCE_EXTREMES = 10
_RAMP = 24  # shots. Noise rises through so many less than once in 1e23 times.


class Sampled(NamedTuple):
    """Each step's number of shots, their means, and the upper triangle of their covariance.

    A complex mode counts as two channels, I and Q. ``lagged`` is as from ``Pairs``.
    """

    shots: Array
    means: Array
    covariances: Array
    lagged: Array | None

    @property
    def variances(self) -> Array:
        return self.covariances[:, np.equal(*triangle(self.means.shape[1]))]


class Sampler(NamedTuple):
    """How records are laid out, and what is asked of them: see ``homodyne_covariances``."""

    axes: str
    shots: int | None
    temporal_mode: NDArray[Any] | None
    max_clipped: float

    def arranged(self, record: Record) -> Shots:
        window = None if self.temporal_mode is None else len(self.temporal_mode)
        return by_step(record, self.axes, self.shots, window)

    def reduce(self, record: Record, lags: int = 0) -> Sampled:
        """Reduce a record in one pass. Traces are first projected on the temporal mode."""
        return _reduce(self.arranged(record), self.temporal_mode, self.max_clipped, lags)


@one_thread()
def _reduce(
    record: Shots, temporal_mode: NDArray[Any] | None, max_clipped: float, lags: int
) -> Sampled:
    sums, pairs, rails, n_clipped, n_samples = None, None, None, 0, 0
    for block in record.blocks(lags):
        raw = _as_channels(block.values)
        rails, n_samples = rails or _rails(raw), n_samples + raw.size
        if temporal_mode is not None:
            n_clipped += int(np.count_nonzero((raw == rails[0]) | (raw == rails[1])))
            raw = _as_channels(np.einsum("...t,t->...", block.values, temporal_mode.conj()))
        block = block._replace(values=for_kernel(raw))
        sums = sums or _begin(record, block)
        limits = rails if temporal_mode is None else (math.nan, math.nan)
        own = moments.Sums(*(each[block.steps] for each in sums))
        earlier = own.shots.copy()
        n_clipped += _accumulate(block, limits, own)
        if lags:
            pairs = pairs or Pairs(record.n_steps, raw.shape[2], lags)
            pairs.add(block, own.shots - earlier, own.origin)
    assert sums is not None
    if n_clipped > max(max_clipped * n_samples, _CHANCE_EXTREMES):
        raise InputError(
            f"{record.source} is clipped: {n_clipped / n_samples:.3%} of its samples "
            "are at the ends of the converter's range, which lowers the variances. Lower the gain, "
            "or raise max_clipped"
        )
    return Sampled(*_finish(record, sums), pairs.covariances() if pairs else None)


def _as_channels(values: NDArray[Any]) -> NDArray[Any]:
    """Put each complex mode's real and imaginary parts side by side."""
    if values.dtype.kind != "c":
        return values
    parts = np.stack([values.real, values.imag], axis=3)
    return parts.reshape(*values.shape[:2], -1, *values.shape[3:])


def _begin(record: Shots, first: Block) -> moments.Sums:
    n_channels = first.values.shape[2]
    changes = np.diff(first.values[0, :_RAMP].astype(float), axis=0)
    if len(changes) == _RAMP - 1 and (ramps := (changes > 0).all(axis=0)).any():
        raise InputError(
            f"{first.place(0, 0, int(ramps.argmax()))}: the samples only rise, as times do and "
            "noise does not. Name the detectors' columns, as in FILE:x1,x2"
        )
    n_products = n_channels * (n_channels + 1) // 2
    checks.memory("the covariances", 4 * record.n_steps * n_products)
    shapes = (), (n_channels,), (n_channels,), (n_products,)
    return moments.Sums(*(np.zeros((record.n_steps, *shape)) for shape in shapes))


def _accumulate(block: Block, rails: tuple[float, float], sums: moments.Sums) -> int:
    """Add a block to the sums of its steps, and return how many samples are clipped."""
    values = block.values
    if block.first_shot == 0:
        sums.origin[:] = np.nan_to_num(values[:, 0])
    n_clipped, stuck = moments.accumulate(values, *rails, sums)
    if len(spoiled := np.flatnonzero(~np.isfinite(sums.totals).all(axis=1))):
        shot, mode = np.unravel_index(np.isfinite(values[spoiled[0]]).argmin(), values.shape[1:])
        place = block.place(spoiled[0], int(shot), int(mode))
        raise InputError(f"{place}: {values[spoiled[0], shot, mode]} is not a finite number")
    if stuck >= 0:
        where = tuple(map(int, np.unravel_index(stuck, values.shape)))
        raise InputError(
            f"{block.place(*where)}: {moments.STUCK} samples in a row are {values[where]}, so "
            "nothing was measured. Is the record unfinished, padded or clipped there?"
        )
    return n_clipped


def _finish(record: Shots, sums: moments.Sums) -> tuple[Array, Array, Array]:
    shots, origin, totals, products = sums
    n_channels, fewest = totals.shape[1], int(shots.argmin())
    if shots.max() <= n_channels and shots.any():
        raise wrong_axes(record.source, record.n_steps, int(shots.max()), record.n_modes)
    if shots[fewest] <= n_channels:
        raise InputError(
            f"{record.source}, step {fewest} (from 0): {shots[fewest]:.0f} shots are too few for a "
            "covariance. Was the record left unfinished?"
        )
    (rows, columns), counts = triangle(n_channels), shots[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        products -= totals[:, rows] * totals[:, columns] / counts
    products /= counts - 1
    covariances = checks.array(f"the covariances of {record.source}", products)
    return shots, origin + totals / counts, covariances


def _rails(first: NDArray[Any]) -> tuple[float, float]:
    """Return the ends of the converter's range: where samples pile up, or those of their type."""
    limits = np.iinfo(first.dtype) if first.dtype.kind in "iu" else None
    rails = [float(limits.min), float(limits.max)] if limits else [math.nan, math.nan]
    for side, pick in enumerate((np.fmin.reduce, np.fmax.reduce)):
        at_end = first == (end := pick(first, axis=None))
        if _CHANCE_EXTREMES < (count := np.count_nonzero(at_end)) < first.size / 2:
            beside = np.count_nonzero(first == pick(first[~at_end]))
            if count > 2 * beside + _CHANCE_EXTREMES:
                rails[side] = float(end)
    return rails[0], rails[1]

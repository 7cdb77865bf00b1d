"""Refusing inputs on which a capacity would be wrong: dependent ones, and heavy tails."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from qreverb.analysis.scorer import Scorer, orthonormal_basis
from qreverb.core import Array, InputError

# Independent inputs overshoot the rank by a few percent. Far more means that targets count twice.
_MAX_OVERSHOOT = 1.2
# Given inputs are tried on so many batches of targets of each degree, which reach 32 steps back at
# degree 2. Each has the second chance of a score by luck, and the third total is let pass.
_CHECKED_BATCHES, _RISK, _NEGLIGIBLE = 3, 1e-9, 0.01
# Heavy tails may hide the first share of the capacity. So many of the newest inputs are tried.
_MOST_DOUBTFUL, _CHECKED_POWERS = 0.1, 64
_UNFIT_INPUTS = (
    "So the inputs depend on one another, or their tails are too heavy. Use white noise that is "
    "uniform"
)


def check_uncorrelated(standardized: Array, reach: int) -> None:
    """Refuse inputs whose own correlations would be counted as the reservoir's memory."""
    steps = standardized.shape[1]
    for first, second, correlation in _correlations(standardized, reach):
        correlation[0] *= first != second
        if abs(correlation[lag := np.abs(correlation).argmax()]) > 7 / math.sqrt(steps):
            which = f"columns {first} and {second}" if first != second else "they"
            raise InputError(
                f"capacities need independent random inputs, but {which} have a correlation of "
                f"{correlation[lag]:.2f} at lag {lag}. Drive the reservoir with white noise"
            )


def check_no_false_memory(scorer: Scorer, reaches: list[int]) -> None:
    """Refuse inputs on which their own present value and square would seem to hold more.

    A shift register's bits, a chaotic map and noise of changing strength are all uncorrelated.
    """
    present = scorer.table[:, : min(len(reaches), 2), -len(scorer.basis) :]
    basis = orthonormal_basis(np.concatenate(present).T)
    copy = Scorer(scorer.table, basis, _RISK)
    total = sum(copy.first(*each, _CHECKED_BATCHES).sum() for each in enumerate(reaches, 1))
    if total > basis.shape[1] + _NEGLIGIBLE:
        raise InputError(
            f"a copy of the present input would have a capacity of {total:.3g} where "
            f"{basis.shape[1]} is right. {_UNFIT_INPUTS}"
        )


def check_tails(scorer: Scorer, rows: list[Array]) -> None:
    """Refuse inputs whose few largest values make much of the capacity look like luck."""
    width, doubtful = len(scorer.table), 0.0
    for degree, row in enumerate(rows, 1):  # Powers of one input have the heaviest tails.
        variables = np.arange(min(len(row) * width, _CHECKED_POWERS))
        share, is_sure = scorer.shares(np.repeat(variables[:, None], degree, axis=1))
        # Uniform inputs, whose polynomial has a square of at most 2 degree + 1, lose none so large.
        doubtful += share[~is_sure & (share > 2 * (2 * degree + 1) * scorer.threshold)].sum()
    if doubtful > _MOST_DOUBTFUL * (total := doubtful + sum(map(np.sum, rows))):
        raise InputError(
            f"the inputs' tails are too heavy for degree {len(rows)}: {doubtful:.2g} of a capacity "
            f"of {total:.2g} rests on a few large values, and cannot be told from luck. Use "
            "uniform inputs, more steps or a lower max_degree"
        )


def check_total(total: float, rank: int) -> None:
    """Refuse a total that only targets which count twice can reach."""
    if total > _MAX_OVERSHOOT * rank:
        raise InputError(
            f"the capacities sum to {total:.3g}, but the features have rank {rank}. {_UNFIT_INPUTS}"
        )


def _correlations(rows: Array, reach: int) -> Iterator[tuple[int, int, Array]]:
    size = 2 ** math.ceil(math.log2(rows.shape[1] + reach))
    spectra = np.fft.rfft(rows, size)
    for first, second in itertools.product(range(len(rows)), repeat=2):
        sums = np.fft.irfft(spectra[first] * spectra[second].conj(), size)
        yield first, second, sums[: reach + 1] / rows.shape[1]

"""Where a record gains or loses steps, as when a trigger is missed.

A stretch that is aligned teaches how to read each input's innovation off the features. Over a
stretch that has slipped, that reading is wrong, and matches the inputs of other steps.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It loads its parts on first use, and a simulation needs none of these.
from numpy.typing import NDArray

from qreverb.core import Array

_LAGS = 3  # of the features that an input is read from
_SURE = 30  # the logarithm of a likelihood ratio. Chance reaches 14 once in a million.
_MAX_EVIDENCE = 3  # of one step, since inputs and noise have heavier tails than normal ones
_LEAST_VARIANCE = 0.02  # of a reading's errors. It bounds what one direction can say.


class Slip(NamedTuple):
    """From input ``begin`` up to ``end``, the record is ``shift`` steps later than elsewhere."""

    begin: int
    end: int
    shift: int


def find_slip(features: Array, innovations: Array, aligned: slice, lag: int) -> Slip | None:
    """Return the stretch that has slipped most clearly, against the ``aligned`` inputs.

    Both series have white columns. Row t + ``lag`` of the features is the first to respond there.
    """
    rows = np.arange(len(innovations))[:, None] + lag + np.arange(_LAGS)
    present = (rows[:, 0] >= 0) & (rows[:, -1] < len(features))
    taught = np.arange(len(rows))[aligned][present[aligned]]
    design = features[rows[taught]].reshape(len(taught), -1)
    weights = np.linalg.solve(
        design.T @ design + np.eye(design.shape[1]), design.T @ innovations[taught]
    )
    parts = zip(rows.T, np.split(weights, _LAGS), strict=True)
    read = sum((features @ part).take(steps, axis=0, mode="clip") for steps, part in parts)
    # Elsewhere, the errors are larger than on the steps that taught the weights.
    overfit = (len(taught) + len(weights)) / max(len(taught) - len(weights), 1)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((innovations - read)[taught].T)))
    scaled = axes / np.sqrt(np.maximum(overfit * variances, _LEAST_VARIANCE))
    read, actual = read @ scaled, innovations @ scaled

    def best_stretch(rival: Array, compared: NDArray[np.bool_]) -> tuple[int, int, float]:
        """Return where ``rival`` squared errors are most clearly the smaller, and how clearly."""
        evidence = (np.square(actual - read).sum(axis=1) - rival) / 2
        sums = np.append(0, np.cumsum(compared * evidence.clip(-_MAX_EVIDENCE, _MAX_EVIDENCE)))
        end = int((sums - np.minimum.accumulate(sums)).argmax())
        begin = end - int(sums[end::-1].argmin())
        return begin, end, sums[end] - sums[begin]

    begin, end, evidence = best_stretch(np.square(actual).sum(axis=1), present)
    if evidence < _SURE / 2:
        return None
    size = scipy.fft.next_fast_len(2 * len(read), real=True)
    suspect = read * ((np.arange(len(read)) >= begin) & (np.arange(len(read)) < end))[:, None]
    spectrum = np.vecdot(*(scipy.fft.rfft(each, size, axis=0) for each in (actual, suspect)))
    shift = (int(scipy.fft.irfft(spectrum, size).argmax()) + size // 2) % size - size // 2
    partners = np.arange(len(read)) - shift
    shifted = actual.take(partners, axis=0, mode="clip")
    errors = np.square(shifted - read).sum(axis=1)
    begin, end, evidence = best_stretch(errors, present & (partners >= 0) & (partners < len(read)))
    # A stretch in which nothing was measured fits no inputs, shifted or not.
    fits = errors[begin:end].sum() < np.square(shifted[begin:end]).sum()
    return Slip(begin, end, shift) if evidence > _SURE and fits else None

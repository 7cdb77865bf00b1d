"""Fitting a reservoir to a record, and judging the fit."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from qreverb.calibration import precision
from qreverb.calibration.problem import BAD_FIT, Goodness
from qreverb.calibration.record import Record, checked_record, stated_shots
from qreverb.calibration.result import Calibrated, confusion
from qreverb.calibration.search import search
from qreverb.calibration.unknowns import Unknowns
from qreverb.calibration.weights import n_stretches
from qreverb.core import InputError, Reservoir, checks
from qreverb.core.progress import Progress
from qreverb.core.reservoir import check_is_reservoir
from qreverb.core.threads import one_thread
from qreverb.errors import AccuracyWarning

_MOST_UNEXPLAINED = 0.02
_REMEDIES = (
    "Vary more parameters or start from a better guess. Check the washout, the order of the steps "
    "and the features, and the features' units"
)


def calibrate(
    guess: Reservoir, inputs: Any, features: Any, vary: Any, *, washout: int = 0
) -> Calibrated:
    """Fit some physical parameters of a reservoir to a measured record.

    Args:
        guess: The device as you know it. Its ``shots`` are those behind the record, and fix the
            weights. With None, the features weigh alike and the errors come from the residuals.
        inputs: As ``guess.run`` takes them, with no scaling. A list of arrays is several runs.
        features: What was measured, shape (T, n) as from ``guess.run``: means over the shots, and
            not counts. For several runs, a list.
        vary: The names of the parameters. One that the guess gives for each mode or pair is fitted
            for each, and ``"decay__0"`` fits the first alone. A matrix keeps its zeros.
        washout: The steps to leave out, if the device was not at rest when a run began.

    Returns:
        The fitted reservoir, and each value with its error. The errors count any noise beyond the
        shots, and any slow drift, that the residuals show. It warns if those reject the model, and
        if the record cannot tell parameters apart.

    >>> mode = qr.CoupledOscillators(frequencies=0.3, decay=1, drive=0.5, hold=1)
    >>> device = mode.replace(shots=10**6, seed=0)
    >>> inputs = np.random.default_rng(0).random(100)
    >>> features = device.transform(inputs)  # in place of a measurement
    >>> found = qr.calibrate(device.replace(decay=1.2), inputs, features, vary="decay")
    >>> round(found.values["decay"], 1)
    1.0
    """
    unknowns = Unknowns(check_is_reservoir("guess", guess), vary)
    with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
        record = checked_record(guess, inputs, features, washout)
        _check_length(record, len(unknowns.labels), stated_shots(guess) is not None)
        with one_thread(), Progress("Calibrating", 0) as progress:
            problem, vector = search(unknowns, record, progress)
            goodness = problem.goodness(vector)
            found = precision.of(problem, vector, goodness)
    # Only the fitted reservoir's own warnings count.
    left = record.simulated(unknowns.exact(vector)) - record.measured
    labels = {"parameter": unknowns.labels, "other": unknowns.labels}
    result = Calibrated(
        reservoir=unknowns.reservoir(vector),
        values=unknowns.values(vector),
        standard_errors=unknowns.errors(found.deviations),
        correlation=xr.DataArray(found.correlation, labels),
        chi_squared=goodness.chi_squared,
        p_value=goodness.p_value,
        unexplained=float(np.mean(left**2) / (record.measured.var(axis=0).mean() or np.inf)),
        confounded=tuple(tuple(unknowns.labels[at] for at in each) for each in found.confounded),
    )
    for doubt in _doubts(result, goodness):
        checks.warn(doubt, AccuracyWarning)
    return result


def _check_length(record: Record, n_unknowns: int, knows_noise: bool) -> None:
    if record.measured.size <= n_unknowns:
        raise InputError(f"{record.measured.size} values cannot fix {n_unknowns} unknowns")
    if not knows_noise and len(record.measured) < n_stretches(n_unknowns):
        raise InputError(
            f"with no shots in the guess, the errors need {n_stretches(n_unknowns)} steps or more, "
            f"got {len(record.measured)}"
        )


def _doubts(result: Calibrated, goodness: Goodness) -> Iterator[str]:
    if result.p_value < BAD_FIT:
        yield (
            "the model does not fit the record: its residuals are "
            f"{goodness.chi_squared**0.5:.3g} times the shot noise, and their slow part "
            f"{goodness.drift**0.5:.3g} times. The errors are widened to match, which does not "
            f"cover all of the bias. {_REMEDIES}"
        )
    if np.isnan(result.p_value) and result.unexplained > _MOST_UNEXPLAINED:
        yield (
            f"the fit leaves {result.unexplained:.0%} of the record's variance unexplained. "
            f"To tell noise from a wrong model, give the guess its shots. {_REMEDIES}"
        )
    yield from (f"{confusion(group)}. Fix one, or measure more" for group in result.confounded)

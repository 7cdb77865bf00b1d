"""Fitting a reservoir to a record, and judging the fit."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from qreverb.calibration import precision
from qreverb.calibration.record import checked_record
from qreverb.calibration.result import Calibrated, confusion
from qreverb.calibration.search import BAD_FIT, search
from qreverb.calibration.unknowns import Unknowns
from qreverb.core import InputError, Reservoir, checks
from qreverb.core.progress import Progress
from qreverb.core.reservoir import check_is_reservoir
from qreverb.core.threads import one_thread
from qreverb.errors import AccuracyWarning


def calibrate(
    guess: Reservoir, inputs: Any, features: Any, vary: Any, *, washout: int = 0
) -> Calibrated:
    """Fit some physical parameters of a reservoir to a measured record.

    Args:
        guess: The device as you know it. Its ``shots`` are those behind the record, and fix the
            weights. With None, the features weigh alike and the errors come from the residuals.
        inputs: As ``guess.run`` takes them, with no scaling. A list of arrays is several runs.
        features: What was measured, in the layout of ``guess.run``. For several runs, a list.
        vary: The names of the parameters. One that the guess gives for each mode or pair is fitted
            for each, and ``"decay__0"`` fits the first alone. A matrix keeps its zeros.
        washout: The steps to leave out, if the device was not at rest when a run began.

    It warns if the fit is worse than shot noise allows, and widens the errors to match. It also
    warns if the record cannot tell parameters apart.

    >>> import qreverb as qr
    >>> device = qr.CoupledOscillators(frequencies=0.3, decay=1, drive=0.5, hold=1, shots=10**6)
    >>> inputs = np.random.default_rng(0).random(100)
    >>> found = calibrate(device.replace(decay=1.2), inputs, device.transform(inputs), vary="decay")
    >>> round(found.values["decay"], 1)
    1.0
    """
    unknowns = Unknowns(check_is_reservoir("guess", guess), vary)
    with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
        record = checked_record(guess, inputs, features, washout)
        if record.measured.size <= len(unknowns.labels):
            raise InputError(
                f"{record.measured.size} values cannot fix {len(unknowns.labels)} unknowns"
            )
        with one_thread(), Progress("Calibrating", 0) as progress:
            problem, vector = search(unknowns, record, progress)
            residuals, jacobian = problem.residuals(vector), problem.jacobian(vector, central=True)
            scatter = problem.weights.scatter(jacobian, residuals)
            chi_squared, p_value = problem.goodness(vector)
    record.expected(unknowns.reservoir(vector))  # Only the fitted reservoir's own warnings count.
    found = precision.of(jacobian, scatter * np.fmax(chi_squared, 1), problem.signal)
    groups = tuple(tuple(unknowns.labels[at] for at in group) for group in found.confounded)
    if p_value < BAD_FIT:
        checks.warn(
            f"the model does not fit the record: its residuals are {chi_squared**0.5:.3g} times "
            "the shot noise, and the errors are widened by as much. Vary more parameters, start "
            "from a better guess, or check shots, washout and the order of the features",
            AccuracyWarning,
        )
    for group in groups:
        checks.warn(f"{confusion(group)}. Fix one, or measure more", AccuracyWarning)
    labels = {"parameter": unknowns.labels, "other": unknowns.labels}
    return Calibrated(
        reservoir=unknowns.reservoir(vector),
        values=unknowns.values(vector),
        standard_errors=unknowns.errors(found.deviations),
        correlation=xr.DataArray(found.correlation, labels),
        chi_squared=chi_squared,
        p_value=p_value,
        confounded=groups,
    )

"""What a calibration lacks, in words."""

import numpy as np

from qreverb.core import Array, checks
from qreverb.gaussian.algebra import elements
from qreverb.lab.estimates import element_names
from qreverb.learning.alignment import whitener
from qreverb.learning.model import Model
from qreverb.learning.monitor import lagged
from qreverb.smoothing.gains import PLAIN_NOISE
from qreverb.smoothing.prior import Coordinates
from qreverb.smoothing.smoother import Smoother

_ROUNDING = 1e-6  # of the largest deviation, and of a correlation
_MAX_STEPS, _MAX_INPUTS, _MAX_LAGS, _STEPS_A_WEIGHT = 4000, 21, 16, 10
_FORESEEN = 0.7  # the share of an input's variance that its past must explain
_UNRESOLVED = 0.5  # the share of the calibration's variance that an estimate is left with
_SETTLING = 32  # steps of a series, after which its start is forgotten
_NAMED = 0.4  # of a direction's largest term. Smaller ones are left out of its name.


def on_calibration(model: Model, record: Array, inputs: Array) -> list[str]:
    """Return a few sentences for each weakness of a calibration."""
    found = _on_span(inputs) if inputs.ndim == 3 else []
    found += on_order(inputs)
    if isinstance(model, Smoother):
        found += _on_resolution(model, record) + _on_checks(model)
    return found


def on_order(inputs: Array) -> list[str]:
    """Say if the inputs follow from their own past."""
    table = checks.table("known", inputs[:_MAX_STEPS])
    drive = (table - table.mean(axis=0)) @ whitener(table, _MAX_INPUTS)
    size = drive.shape[1]
    rows = lagged(drive, min(len(drive) // (_STEPS_A_WEIGHT * max(size, 1)), _MAX_LAGS))
    foreseen = rows[:, size:] @ np.linalg.lstsq(rows[:, size:], rows[:, :size])[0]
    if not size or np.linalg.norm(foreseen, 2) ** 2 < _FORESEEN * len(rows):
        return []
    return [
        "The inputs follow from their own past, as in a scan, a cycle or states that are held. "
        "That tells little about the device's memory, so a run in another order gets wider "
        "intervals, or is refused. Calibrate in random order, with a new input at every step."
    ]


def _on_span(states: Array) -> list[str]:
    basis = elements(Coordinates.spanning(states).basis)
    if len(basis) == basis.shape[1]:
        return []
    names, sizes = _triangle_names(states.shape[1]), np.linalg.norm(basis, axis=0)
    varies = sizes > _ROUNDING * sizes.max()
    facts = [f"It never varies {', '.join(names[~varies])}"] * (not varies.all())
    units = basis[:, varies] / sizes[varies]
    tied = np.unique(np.abs(units.T @ units) > 1 - _ROUNDING, axis=0)[::-1]
    facts += [f"It ties {', '.join(names[varies][row])} together" for row in tied if row.sum() > 1]
    return [
        f"The calibration varies the states in {len(basis)} of their {len(names)} directions. "
        + "".join(f"{fact}. " for fact in facts)
        + "A run that leaves these directions gets a misfit in place of an estimate. To estimate "
        "it, also vary the phases, and each mode's photons and squeezing apart."
    ]


def _on_resolution(model: Smoother, record: Array) -> list[str]:
    pipeline = model.fit_.trained.pipeline
    basis, steps = pipeline["estimate"].basis, record[-8 * _SETTLING :]
    rows = pipeline["filter"].transform(steps)[len(steps) // 2 :, :-2]
    posteriors = rows.reshape(len(rows), -1, len(basis), len(basis) + 1)
    lag = min(max(pipeline["delays"].delays), posteriors.shape[1] - 1)
    variances, axes = np.linalg.eigh(np.median(posteriors[:, lag, :, :-1], axis=0))
    hidden = axes.T[variances > _UNRESOLVED][::-1] @ elements(basis)
    if not len(hidden):
        return []
    names = _triangle_names(basis.shape[1])
    return [
        f"At this delay, the device cannot resolve a change of the state along "
        f"{'; or along '.join(_spelled(row, names) for row in hidden)}. There, an estimate "
        "is little better than the inputs' mean. Take more shots or a longer delay, or read other "
        "quadratures."
    ]


def _on_checks(model: Smoother) -> list[str]:
    kalman = model.fit_.trained.pipeline["filter"]
    _, size, n_features = kalman.response.window.shape
    if n_features <= size:
        return [
            "The device has no more features than the states have directions, so no misfit can "
            "show, and no change of gain. Read more modes, or calibrate just before each run."
        ]
    gains = kalman.gains
    if gains and np.count_nonzero(gains.noise < PLAIN_NOISE) == gains.directions.shape[1]:
        return []
    return [
        "The record cannot tell some changes of the gains, such as one of all detectors together, "
        "from a change of the states. That takes more loss or more shots. Take a new vacuum record "
        "with each run."
    ]


def _triangle_names(size: int) -> np.ndarray:
    return elements(np.reshape(element_names(size // 2), (size, size)))


def _spelled(direction: Array, names: np.ndarray) -> str:
    """Write the main terms of a direction, as in "+1.0 x1x1 -0.5 x1p1"."""
    scaled = direction / direction[np.abs(direction).argmax()]
    terms = zip(scaled, names, strict=True)
    return " ".join(f"{weight:+.1f} {name}" for weight, name in terms if abs(weight) > _NAMED)

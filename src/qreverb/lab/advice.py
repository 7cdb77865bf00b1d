"""What a calibration lacks, in words."""

import numpy as np
import xarray as xr

from qreverb.core import Array, checks
from qreverb.gaussian.algebra import elements
from qreverb.lab.estimates import element_names
from qreverb.learning.alignment import whitened
from qreverb.learning.misfit import LIMIT
from qreverb.learning.model import Model
from qreverb.learning.monitor import lagged
from qreverb.smoothing.prior import Coordinates
from qreverb.smoothing.smoother import Smoother

_ROUNDING = 1e-6  # of the largest deviation, and of a correlation
_MAX_STEPS, _MAX_INPUTS, _MAX_LAGS, _STEPS_A_WEIGHT = 4000, 21, 16, 10
_FORESEEN = 0.7  # the share of an input's variance that its past must explain
_UNRESOLVED = 0.5  # the share of the calibration's variance that an estimate is left with
_CHANCE = 1.2  # over the root of the steps: how far below 95% a healthy coverage may fall
_MAX_GLITCHES = 0.1  # of the steps. More are no glitches.
_POOR_FIT = 2  # as a median misfit
_FAINT_GAIN = 0.03  # Beyond this noise, a change of all gains by 2% does not show for certain.
_NAMED = 0.4  # of a direction's largest term. Smaller ones are left out of its name.


def on_calibration(model: Model, record: Array, inputs: Array, report: xr.Dataset) -> list[str]:
    """Return a few sentences for each weakness of a calibration."""
    found = _on_span(inputs) if inputs.ndim == 3 else []
    found += on_order(inputs)
    if isinstance(model, Smoother):
        rows = model.fit_.trained.pipeline["filter"].transform(record[:_MAX_STEPS])
        found += _on_glitches(rows[:, -1], model.washout or 0)
        found += _on_resolution(model, rows[:, :-2]) + _on_checks(model)
    chance = _CHANCE / report.sizes["step"] ** 0.5
    if report["coverage"].mean() < 0.95 - chance or report["misfit"].median() > _POOR_FIT:
        found += [
            "The last fifth of the record is unlike the rest, so later runs will be too. If the "
            "device or its gains drift, calibrate in less time, and just before each run."
        ]
    return found


def on_order(inputs: Array) -> list[str]:
    """Say if the inputs follow from their own past."""
    table = checks.table("known", inputs[:_MAX_STEPS])
    drive = whitened(table, _MAX_INPUTS)
    size = drive.shape[1]
    depth = min(len(drive) // (_STEPS_A_WEIGHT * max(size, 1)), _MAX_LAGS)
    rows = lagged(drive, range(depth + 1))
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
    names, sizes = _triangle_names(states.shape[1:]), np.linalg.norm(basis, axis=0)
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


def _on_glitches(misfit: Array, washout: int) -> list[str]:
    starts = np.flatnonzero(np.diff(misfit > LIMIT, prepend=False) & (misfit > LIMIT))
    if not len(starts := starts[starts >= washout]) or np.mean(misfit > LIMIT) > _MAX_GLITCHES:
        return []
    return [
        f"The record does not fit itself at step {', '.join(map(str, starts[:5]))} (from 0). A "
        "glitch there makes every estimate less precise, so mend it or cut it off."
    ]


def _on_resolution(model: Smoother, rows: Array) -> list[str]:
    pipeline = model.fit_.trained.pipeline
    basis = pipeline["estimate"].basis
    posteriors = rows.reshape(len(rows), -1, len(basis), len(basis) + 1)
    lag = min(max(pipeline["delays"].delays), posteriors.shape[1] - 1)
    variances, axes = np.linalg.eigh(np.median(posteriors[:, lag, :, :-1], axis=0))
    hidden = axes.T[variances > _UNRESOLVED][::-1] @ elements(basis)
    if not len(hidden):
        return []
    names = _triangle_names(basis.shape[1:])
    return [
        f"At this delay, the device cannot resolve a change of the state along "
        f"{'; or along '.join(_spelled(row, names) for row in hidden)}. There, an estimate "
        "is little better than the inputs' mean. Take more shots or a longer delay, or read other "
        "quadratures."
    ]


def _on_checks(model: Smoother) -> list[str]:
    kalman = model.fit_.trained.pipeline["filter"]
    if kalman.layout.n_features <= kalman.response.window.shape[1] + 1:
        return [
            "The device has hardly more features than the states have directions, so a change of "
            "a phase or a gain can pass for other states. Read more modes, or calibrate just "
            "before each run."
        ]
    gains = kalman.gains
    if gains and np.count_nonzero(gains.noise < _FAINT_GAIN) == gains.directions.shape[1]:
        return []
    return [
        "The record can hardly tell some changes of the gains, such as one of all detectors "
        "together, from a change of the states. The intervals assume that there is none, so take a "
        "new vacuum record with each run."
    ]


def _triangle_names(shape: tuple[int, ...]) -> np.ndarray:
    return elements(np.reshape(element_names(shape), shape))


def _spelled(direction: Array, names: np.ndarray) -> str:
    """Write the main terms of a direction, as in "+1.0 x1x1 -0.5 x1p1"."""
    scaled = direction / direction[np.abs(direction).argmax()]
    terms = zip(scaled, names, strict=True)
    return " ".join(f"{weight:+.1f} {name}" for weight, name in terms if abs(weight) > _NAMED)

"""From a device's record and the class of each input to a classifier."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from qreverb.core import Array, InputError, checks
from qreverb.lab import advice, held_out
from qreverb.learning.alignment import align
from qreverb.learning.classifier import Classifier, check_labels, classes_of
from qreverb.learning.measured import Measured
from qreverb.learning.misfit import LIMIT
from qreverb.learning.monitor import Monitor

_HELD_OUT = 5  # One in so many of each class's steps is held out: the last ones.
# Two scores that each move by half a point change places, so a step is marked at half of that.
_SCORE_VARIANCE = 0.25**2 / LIMIT


def fit_classes(
    features: ArrayLike, known: ArrayLike | None, labels: ArrayLike, delay: int, offset: int | None
) -> tuple[Classifier, xr.Dataset, dict[str, Any]]:
    """Return a linear classifier of the input ``delay`` steps back, its report and its notes."""
    classes = classes_of(given := check_labels(labels))
    checks.memory("the classes' scores", len(given) * len(classes))
    entered = (given[:, None] == classes).astype(float) if known is None else known
    if len(entered := checks.table("known", entered)) != len(given):
        raise InputError(f"there are {len(given)} labels for {len(entered)} inputs")
    record, inputs = align(features, entered, offset)
    rows, wanted = record[delay:], given[max(-(offset or 0), 0) :][: max(len(record) - delay, 0)]
    tested = _last_of_each(wanted, classes)
    model = Classifier(Measured(check_alignment=False), washout=0)
    model.fit(rows[~tested], wanted[~tested])

    def exposure(noise: Array) -> float:
        steps = rows[: len(noise)]
        noisier = steps + noise[: len(steps)].reshape(steps.shape)
        change = model.class_scores(noisier) - model.class_scores(steps)
        return float(np.square(change).mean(axis=0).max() / _SCORE_VARIANCE)

    monitor = Monitor.learn(record, inputs, exposure, 0)
    found, truth = model.predict(rows[tested]), wanted[tested]
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (np.searchsorted(classes, truth), np.searchsorted(classes, found)), 1)
    accuracy = np.array([[confusion.trace()], [confusion.sum(axis=1).max()]]) / len(truth)
    report = xr.Dataset(
        {
            "error": (("model", "delay"), 1 - accuracy),
            "accuracy": (("model", "delay"), accuracy),
            "confusion": (("true", "predicted"), confusion),
            "response": held_out.response(record, inputs),
            "misfit": ("step", monitor.follow(record, monitor.start(True))[0][delay:][tested]),
        },
        {
            "model": ["readout", "constant"],
            "delay": [delay],
            "true": classes,
            "predicted": classes,
            "step": delay + np.flatnonzero(tested),
        },
        {"training_steps": len(rows) - len(truth), "held_out_steps": len(truth)},
    )
    report = report.assign_attrs(chosen="readout", advice=advice.on_order(inputs))
    return model, report, {"monitor": monitor}


def _last_of_each(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.bool_]:
    """Choose the steps to hold out, so that a record sorted by class is tested on all of them."""
    tested = np.zeros(len(labels), bool)
    for label in classes:
        if len(steps := np.flatnonzero(labels == label)) < _HELD_OUT:
            raise InputError(
                f"the label {label.item()!r} occurs {len(steps)} times, and each needs "
                f"{_HELD_OUT} or more. Is it misspelled?"
            )
        tested[steps[-(len(steps) // _HELD_OUT) :]] = True
    return tested

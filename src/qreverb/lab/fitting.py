"""From a device's record and its known inputs to a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from qreverb.classical.delay_line import DelayLine
from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, InputError, checks
from qreverb.errors import MisfitError
from qreverb.gaussian.layout import Layout
from qreverb.gaussian.quantities import StateFunction
from qreverb.lab import advice, held_out
from qreverb.lab.classes import fit_classes
from qreverb.lab.estimates import column_names
from qreverb.learning.alignment import align
from qreverb.learning.cascade import Cascade
from qreverb.learning.columns import Columns
from qreverb.learning.measured import Measured, check_displacement
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.presets import paper_network
from qreverb.smoothing.smoother import Smoother
from qreverb.tasks.recall import Recall
from qreverb.tasks.series import Series, split_lengths
from qreverb.tasks.task import Task, Trial, as_tuple, check_steps


class Fitted(NamedTuple):
    """A model, and a report on it and its alternatives.

    The report has the held-out ``error`` along "model", the ``coverage`` of 95% intervals, the
    device's ``response``, and the held-out ``truth``, ``estimate``, ``low``, ``high`` and
    ``misfit`` along "step". For labels, it has the ``accuracy`` and the ``confusion`` in place of
    intervals. Its attribute ``advice`` lists what the calibration lacks.
    """

    model: Model
    report: xr.Dataset


def fit_record(
    features: ArrayLike,
    known: ArrayLike | None = None,
    quantity: str | StateFunction | None = None,
    delay: int | Sequence[int] = 0,
    *,
    targets: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    model: str | None = None,
    lags: int = 0,
    offset: int | None = None,
    seed: int = 0,
    notes: dict[str, Any] | None = None,
) -> Fitted:
    """Learn to estimate a device's inputs from its record, and report how well that works.

    The model is trained on the first four fifths of the record, and scored on the rest. Hand it to
    ``Estimates`` for later runs.

    Args:
        features: What the device measured, shape (T, n).
        known: What entered it: states (T, 2k, 2k), states with means (T, 2k, 2k + 1), or
            classical inputs (T,) or (T, m).
        quantity: For states, as for ``tasks.Recall``. By default "state".
        delay: How many steps back to recall. A list gives an estimate for each.
        targets: For classical inputs, what to recall in their place, one for each step.
        labels: Or the class of each step's input, as numbers or text. ``known`` is then optional.
        model: "smoother", the default for states; "cascade", the default for classical inputs; or
            "readout", the only one for labels.
        lags: Those that the features were read with. The model's notes keep them.
        offset: See ``align``. By default a record that is off by some steps is refused.
        seed: Fixes the cascade's network.
        notes: Anything to keep with the model, and to find in its streams' ``notes``.

    Returns:
        The ``model`` and the ``report``. See ``Fitted``.

    >>> states = qr.states.random(600, seed=0)
    >>> record = qr.GaussianLoop(n_modes=3, loss=0.1, seed=0).transform(states)  # or a lab's
    >>> model, report = qr.fit_record(record, states, "energy", delay=2)
    >>> errors = report["error"].sel(delay=2).to_series()
    >>> errors.idxmin(), errors.idxmax()
    ('smoother', 'constant')
    """
    delays = as_tuple(check_steps("delay", delay))
    device = Measured(check_alignment=False, lags=lags)
    if device.lags:
        Layout.required(checks.table("features", features).shape[1], device.lags)
    check_displacement(features, quantity)
    if labels is None:
        inputs = checks.series("known", known)
        chosen, report, learned = _fit_values(
            device, features, inputs, quantity, delays, targets, model, offset, seed
        )
    elif quantity is not None or targets is not None or len(delays) > 1:
        raise InputError("labels take the place of quantity and targets, and have one delay")
    else:
        checks.choice("model, for labels,", model or "readout", ["readout"])
        chosen, report, learned = fit_classes(features, known, labels, delays[0], offset)
    notes = (notes or {}) | learned | {"lags": device.lags}
    chosen.fit_ = chosen.fit_.replace(trained__columns=Columns.of(features), notes=notes)
    return Fitted(chosen, report)


def _fit_values(
    device: Measured,
    features: ArrayLike,
    known: Array,
    quantity: str | StateFunction | None,
    delays: tuple[int, ...],
    targets: ArrayLike | None,
    model: str | None,
    offset: int | None,
    seed: int,
) -> tuple[Model, xr.Dataset, dict[str, Any]]:
    """Return the model, its report and its notes."""
    if (targets if known.ndim == 3 else quantity) is not None:
        raise InputError("quantity goes with known states, and targets with classical inputs")
    record, inputs = align(features, known, offset)
    washout, _, test = split_lengths(len(record), None, None)
    lengths: dict[str, Any] = {"washout": max(washout, *delays), "test": test}
    if known.ndim == 3:
        quantity = "state" if quantity is None else quantity
        task: Task = Recall(quantity, delays, inputs=inputs, record=record, offset=0, **lengths)
        network = paper_network(quantity).replace(seed=seed)
        models: dict[str, Model] = {
            "smoother": Smoother(device, quantity, delays),
            "cascade": Cascade(device, network, readout="least_squares"),
        }
    else:
        wanted = checks.table("targets", known if targets is None else targets)
        if len(wanted) != len(known):
            raise InputError(f"there are {len(wanted)} targets for {len(known)} inputs")
        steps = np.arange(len(record))[:, None] + max(-(offset or 0), 0)
        task = Series(record, wanted.take(steps - delays, 0, mode="clip"), link=inputs, **lengths)
        models = {"cascade": Cascade(device, EchoStateNetwork(seed=seed))}
    models["readout"] = ReservoirComputer(device)
    chosen = checks.choice(
        "model, for these inputs,", next(iter(models)) if model is None else model, models
    )
    if chosen != "smoother":
        models.pop("smoother", None)  # It takes covariances only.
    models["constant"] = ReservoirComputer(DelayLine(1, 0))

    try:
        trials = {name: task.trial(each, seed) for name, each in models.items()}
        trial, name = trials[chosen], "input" if targets is None else "target"
        name = str(getattr(quantity, "__name__", quantity or name))
        notes = {"quantity": name, "columns": column_names(name, delays, trial.estimate.shape[2:])}
        notes |= held_out.error_bars(trial, record, inputs, quantity)
        trial.model.fit_ = trial.model.fit_.replace(notes=notes)
        report = held_out.report(trial, delays)
    except MisfitError as error:
        causes = advice.on_order(inputs) or [f"There, {error}"]
        raise MisfitError(f"a model of this record fails on its last fifth. {causes[0]}") from None
    report = report.assign(
        error=(("model", "delay"), [_by_delay(task, each) for each in trials.values()]),
        response=held_out.response(record, inputs),
    )
    lacks = advice.on_calibration(trial.model, record, inputs, report)
    report.attrs |= {"chosen": chosen, "advice": lacks}
    return trial.model, report.assign_coords(model=list(trials)), notes


def _by_delay(task: Task, trial: Trial) -> list[float]:
    pairs = zip(trial.data.y_test.swapaxes(0, 1), trial.estimate.swapaxes(0, 1), strict=True)
    return [float(task.score(*pair)["error"]) for pair in pairs]

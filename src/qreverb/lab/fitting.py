"""From a device's record and its known inputs to a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from qreverb.classical.delay_line import DelayLine
from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, InputError, checks
from qreverb.lab.estimates import SHARES, column_names
from qreverb.learning.alignment import align
from qreverb.learning.cascade import Cascade
from qreverb.learning.columns import Columns
from qreverb.learning.measured import Measured
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.presets import paper_network
from qreverb.smoothing.smoother import Smoother
from qreverb.tasks.recall import Recall
from qreverb.tasks.series import Series, split_lengths
from qreverb.tasks.task import Task, Trial, as_tuple, check_steps


class Fitted(NamedTuple):
    """A model, and the held-out scores of it and of its alternatives, along "model"."""

    model: Model
    report: xr.Dataset


def fit_record(
    features: ArrayLike,
    known: ArrayLike,
    quantity: str | None = None,
    delay: int | Sequence[int] = 0,
    *,
    targets: ArrayLike | None = None,
    model: str | None = None,
    offset: int | None = None,
    seed: int = 0,
    notes: dict[str, Any] | None = None,
) -> Fitted:
    """Train on the first four fifths of a record, and score on the rest.

    Args:
        features: What the device measured, a row a step.
        known: What entered it: states of shape (T, 2k, 2k), or classical inputs.
        quantity: For states, one of those of ``tasks.Recall``. By default "state".
        delay: How many steps back to recall. A list gives an estimate for each.
        targets: For classical inputs, what to recall in their place, one for each step.
        model: "smoother", the default for states; "cascade", the default otherwise; or "readout".
        offset: See ``align``. By default a record that is off by some steps is refused.
        seed: Fixes the cascade's network.
        notes: Anything to keep with the model, and to find in its streams' ``notes``.
    """
    delays, known = as_tuple(check_steps("delay", delay)), checks.series("known", known)
    if (targets if known.ndim == 3 else quantity) is not None:
        raise InputError("quantity goes with known states, and targets with classical inputs")
    device = Measured(check_alignment=False)
    if known.ndim == 3:
        quantity = "state" if quantity is None else quantity
        task: Task = _recall(features, known, quantity, delays, offset)
        network = paper_network(quantity).replace(seed=seed)
        models: dict[str, Model] = {
            "smoother": Smoother(device, quantity, delays),
            "cascade": Cascade(device, network, readout="least_squares"),
        }
    else:
        task = _series(features, known, known if targets is None else targets, delays, offset)
        models = {"cascade": Cascade(device, EchoStateNetwork(seed=seed))}
    models["readout"] = ReservoirComputer(device)
    chosen = checks.choice(
        "model, for these inputs,", next(iter(models)) if model is None else model, models
    )
    if chosen != "smoother":
        models.pop("smoother", None)  # It takes covariances only.
    models["constant"] = ReservoirComputer(DelayLine(1, 0))

    trials = {name: task.trial(each, seed) for name, each in models.items()}
    fitted, data, estimate, _ = trials[chosen]
    name = quantity or ("input" if targets is None else "target")
    errors = np.quantile((data.y_test - estimate).reshape(len(estimate), -1), SHARES, axis=0)
    learned = {"columns": column_names(name, delays, estimate.shape[2:]), "errors": errors}
    notes = (notes or {}) | learned
    fitted.fit_ = fitted.fit_.replace(trained__columns=Columns.of(features), notes=notes)
    return Fitted(fitted, _report(trials, chosen, task, delays))


def _lengths(steps: int, delays: tuple[int, ...]) -> dict[str, int]:
    washout, _, test = split_lengths(steps, None, None)
    return {"washout": max(washout, *delays), "test": test}


def _recall(
    features: ArrayLike, states: Array, quantity: str, delays: tuple[int, ...], offset: int | None
) -> Recall:
    record, states = align(features, states, offset)
    lengths: dict[str, Any] = _lengths(len(record), delays)
    return Recall(quantity, delays, inputs=states, record=record, offset=0, **lengths)


def _series(
    features: ArrayLike, inputs: Array, targets: Any, delays: tuple[int, ...], offset: int | None
) -> Series:
    wanted = checks.table("targets", targets)
    if len(wanted) != len(inputs):
        raise InputError(f"there are {len(wanted)} targets for {len(inputs)} inputs")
    record, known = align(features, inputs, offset)
    steps = np.arange(len(record))[:, None] + max(-(offset or 0), 0)
    delayed = wanted.take(steps - delays, axis=0, mode="clip")
    lengths: dict[str, Any] = _lengths(len(record), delays)
    return Series(record, delayed, link=known, **lengths)


def _report(
    trials: dict[str, Trial], chosen: str, task: Task, delays: tuple[int, ...]
) -> xr.Dataset:
    def by_delay(trial: Trial) -> list[float]:
        pairs = zip(trial.data.y_test.swapaxes(0, 1), trial.estimate.swapaxes(0, 1), strict=True)
        return [float(task.score(*pair)["error"]) for pair in pairs]

    errors = [by_delay(trial) for trial in trials.values()]
    model, data, _, _ = trials[chosen]
    report = xr.Dataset(
        {"error": (("model", "delay"), errors)},
        {"model": list(trials), "delay": list(delays)},
        {"chosen": chosen, "training_steps": len(data.x_train), "held_out_steps": len(data.x_test)},
    )
    if isinstance(model, Smoother):
        _, low, high = model.interval(data.x_test)
        inside = ((low <= data.y_test) & (data.y_test <= high)).swapaxes(0, 1)
        report["coverage"] = "delay", inside.reshape(len(delays), -1).mean(axis=1)
    return report

"""What can differ between a lab's calibration and its run, and how the estimates fare then."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

import qreverb as qr
from qreverb.errors import InputError
from tests.reference.device import Device, entanglement, pairs

CALIBRATION, RUN, DELAY = 2000, 1000, 3
_TIME = np.arange(RUN) / RUN
_JITTER = np.random.default_rng(0).normal(0, 2, RUN)


def usual(steps, rng, photons=0.3, squeezing=0.75, phase=0.0):
    return pairs(rng.uniform(0, photons, steps), rng.uniform(0, squeezing, steps), phase)


def like(**settings):
    return lambda steps, rng: usual(steps, rng, **settings)


def fixed(photons, squeezing):
    return lambda steps, rng: pairs(np.full(steps, photons), squeezing)


@cache
def held(count):
    return lambda steps, rng: usual(steps // count, rng).repeat(count, axis=0)


def cycle(count):
    return lambda steps, rng: usual(count, rng)[np.arange(steps) % count]


def raster(steps, rng):
    line, place = np.divmod(np.arange(steps), 50)
    return pairs(0.3 * line / line.max(), 0.75 * place / 49)


def sines(steps, rng):
    waves = (1 + np.sin(2 * np.pi * np.arange(steps) / [[310], [190]])) / 2
    return pairs(0.3 * waves[0], 0.75 * waves[1])


def switched(first, second):
    return lambda steps, rng: np.concatenate([first(steps // 2, rng), second(steps // 2, rng)])


def strays(steps, rng):
    return np.where(rng.random((steps, 1, 1)) < 0.2, 4 * np.eye(4), usual(steps, rng))


def swapped(features, rng):
    matrices, order = np.zeros((len(features), 4, 4)), np.ix_([1, 0, 2, 3], [1, 0, 2, 3])
    matrices[:, *np.triu_indices(4)] = matrices.mT[:, *np.triu_indices(4)] = features[:, :10]
    lagged = features[:, 10:].reshape(len(features), -1, 4, 4)[..., *order]
    return np.c_[matrices[:, *order][:, *np.triu_indices(4)], lagged.reshape(len(features), -1)]


@dataclass(frozen=True, eq=False)
class Condition:
    """The states of both records, what ``changes`` in the device, and what ``spoils`` the run."""

    calibration: Callable = usual
    run: Callable = usual
    changes: dict = field(default_factory=dict)
    spoils: Callable = lambda features, rng: features


ACCURATE = {
    "Healthy": Condition(),
    "All gains 2% low": Condition(changes={"gains": 0.98}),
    "All gains 2% high": Condition(changes={"gains": 1.02}),
    "All gains 5% low": Condition(changes={"gains": 0.95}),
    "One gain 5% high": Condition(changes={"gains": np.array([1, 1.05, 1, 1])}),
    "Gains drift by up to 5%": Condition(
        changes={"gains": 1 + np.outer(_TIME, [-5, -3, -4, 2]) / 100}
    ),
    "All gains drop by 5% halfway": Condition(changes={"gains": 1 - (_TIME[:, None] > 0.5) / 20}),
    "Calibration states held for 20 steps": Condition(calibration=held(20)),
    "Calibration states held for 50 steps": Condition(calibration=held(50)),
    "The run's states held for 20 steps": Condition(run=held(20)),
    "Up to 5 thermal photons": Condition(run=like(photons=5)),
}
COVERED = {
    "Calibration in raster order": Condition(calibration=raster),
    "Calibration in a cycle of 4": Condition(calibration=cycle(4)),
    "Calibration in a cycle of 10": Condition(calibration=cycle(10)),
    "Calibration in a cycle of 40": Condition(calibration=cycle(40)),
    "Calibration by slow sine scans": Condition(calibration=sines),
    "Thermal light of 1.5 photons": Condition(run=fixed(1.5, 0)),
    "The same in a fifth of the steps": Condition(run=strays),
    "10 dB of squeezing": Condition(run=fixed(0.05, np.log(10) / 2)),
    "One state, then random ones": Condition(run=switched(fixed(0.1, 0.1), usual)),
    "Pump phase off by 10°": Condition(run=like(phase=np.radians(10))),
    "Pump phase off by 90°": Condition(run=like(phase=np.pi / 2)),
    "Loop phase off by 0.5°": Condition(changes={"loop_phase": 0.5}),
    "Loop phase off by 2°": Condition(changes={"loop_phase": 2}),
    "Loop phase off by 5°": Condition(changes={"loop_phase": 5}),
    "The same for a fifth of the run": Condition(
        changes={"loop_phase": 5 * (abs(_TIME - 0.5) < 0.1)}
    ),
    "Local oscillator off by 5°": Condition(changes={"oscillator_phase": 5}),
    "Loss up from 10% to 13%": Condition(changes={"loss": 0.13}),
    "Efficiency down from 80% to 75%": Condition(changes={"efficiency": 0.75}),
    "Loop phase jitters by 2°": Condition(changes={"loop_phase": _JITTER}),
    "A tenth of the shots": Condition(changes={"shots": 10_000}),
    "From a tenth to all of the shots": Condition(
        changes={"shots": np.resize([1e4, 1e5, 3e4, 1e5, 7e4], RUN)}
    ),
    "Another device": Condition(changes={"seed": 1000}),
    "Two channels swapped": Condition(spoils=swapped),
    "Rows out of order": Condition(spoils=lambda features, rng: rng.permutation(features)),
    "Random numbers": Condition(spoils=lambda features, rng: rng.random(features.shape)),
}


class Outcome(NamedTuple):
    """The RMS error in bits, the shares of steps covered and marked, and an error's message."""

    error: float = np.nan
    coverage: float = np.nan
    marked: float = np.nan
    refusal: str = ""


@cache
def calibrated(device, sampler, model, quantity="entanglement"):
    rng = np.random.default_rng([device.seed, 2])
    states = sampler(CALIBRATION, rng)
    features = device.features(states, rng)
    return qr.fit_record(features, states, quantity, DELAY, model=model, lags=device.lags)


@cache
def _recorded(device, condition):
    rng = np.random.default_rng([device.seed, 3])
    states = condition.run(RUN, rng)
    return states, condition.spoils(replace(device, **condition.changes).features(states, rng), rng)


def recorded(device, condition):
    """Return the run's states and its features."""
    return [each.copy() for each in _recorded(device, condition)]


@cache
def outcome(condition, seed, model="smoother", **settings):
    """Calibrate a device, and estimate the entanglement of a separate run."""
    device = Device(seed, **settings)
    states, features = recorded(device, condition)
    try:
        rows = qr.Estimates(calibrated(device, condition.calibration, model).model).push(features)
    except InputError as error:
        return Outcome(refusal=str(error))
    (estimate, low, high, misfit), truth = rows[DELAY:].T, entanglement(states[:-DELAY])
    # The first rows and the open ones have no estimate to speak of, and their intervals say so.
    errors = (estimate - truth)[20:][np.isfinite(high[20:])]
    covered = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    return Outcome(
        np.sqrt(np.mean(errors**2)), covered.mean(), np.mean(misfit > qr.Estimates.LIMIT)
    )

"""The measurements that a reservoir is fitted to."""

from typing import Any

import numpy as np

from qreverb.analysis.sources import with_shots
from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.core.description import parameters

_FEWEST_SUMMED = 100  # With no shots stated, counts are taken to be of so many or more.


class Record:
    """Measured features, and the inputs behind them. Each run begins at rest."""

    def __init__(self, inputs: list[Any], features: list[Array], washout: int) -> None:
        self.inputs, self.features, self.washout = inputs, features, washout
        self.measured = self.joined(features)

    def joined(self, runs: list[Array]) -> Array:
        """Return the rows of all runs that count."""
        return np.concatenate([run[self.washout :] for run in runs])

    def beginning(self, steps: int) -> Record:
        """Return so many steps of each run, after the washout and any idling at its first input."""
        ends = [max(self.washout, _idle_steps(run) - 1) + steps for run in self.inputs]
        inputs, features = (
            [run[:end] for run, end in zip(runs, ends, strict=True)]
            for runs in (self.inputs, self.features)
        )
        return Record(inputs, features, self.washout)

    def simulated(self, reservoir: Reservoir) -> Array:
        """Return the rows that count, as a reservoir gives them."""
        return self.joined(reservoir.transform(self.inputs))


def _idle_steps(inputs: Any) -> int:
    """Count the steps until the input has first moved by a tenth of what it ever does."""
    moves = np.abs(inputs * 1.0 - inputs[0]).reshape(len(inputs), -1).max(axis=1, initial=0)
    return int(np.argmax(moves > moves.max() / 10))


def checked_record(guess: Reservoir, inputs: Any, features: Any, washout: Any) -> Record:
    """Return one run or a list of them as a record that the guess could have made."""
    runs, tables = ((each if checks.is_several(each) else [each]) for each in (inputs, features))
    tables = [checks.table("features", table) for table in tables]
    if len(runs) != len(tables):
        raise InputError(f"got {len(runs)} runs of inputs, but {len(tables)} of features")
    runs = [checks.as_numpy("inputs", run) for run in runs]
    for table, expected in zip(tables, with_shots(guess, None).transform(runs), strict=True):
        if table.shape != expected.shape:
            raise InputError(
                f"features must have shape {expected.shape}, as the guess gives for these inputs, "
                f"got {table.shape}"
            )
        _refuse_counts(table, expected, stated_shots(guess) or _FEWEST_SUMMED)
    shortest = min(map(len, tables))
    name = f"washout, in a run of {shortest} steps,"
    return Record(runs, tables, checks.integer(name, washout, 0, shortest - 1))


def _refuse_counts(measured: Array, expected: Array, shots: int) -> None:
    """Refuse whole numbers that are nearer in size to sums over the shots than to means."""
    size, usual = np.abs(measured).mean(), np.abs(expected).mean()
    if shots > 1 and size > shots**0.5 * usual and not (measured % 1).any():
        raise InputError(
            "features must be means over the shots, but these are whole numbers of about "
            f"{size:.3g}, where the guess gives {usual:.3g}. Divide counts by the number of shots, "
            "and give the guess that number as its shots"
        )


def stated_shots(part: Any) -> int | None:
    """Return the shots of a reservoir, or of the first of its members that has any."""
    if isinstance(part, Reservoir):
        arguments = parameters(part)
        return arguments.get("shots") or stated_shots(list(arguments.values()))
    members = part if isinstance(part, list | tuple) else ()
    return next(filter(None, map(stated_shots, members)), None)

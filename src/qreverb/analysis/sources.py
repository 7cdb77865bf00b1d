"""Where the features under analysis come from: a reservoir that is run, or records."""

from typing import Any

import numpy as np

from qreverb.core import Array, InputError, Reservoir, checks, qubit_states, seeds
from qreverb.core.description import is_described, parameters, replace
from qreverb.core.stages import Stage
from qreverb.gaussian.encoding import Encoded
from qreverb.learning.data import usual_washout
from qreverb.learning.scaling import scaled


def prepare(reservoir: Reservoir, inputs: Any, steps: int, seed: int) -> tuple[Reservoir, Array]:
    """Return what to run and on what: the inputs as given, or uniform ones scaled as in a model."""
    if inputs is not None:
        series = checks.series("inputs", qubit_states.as_real(inputs))
        encode = reservoir.takes_states and series.ndim < 3
        return Encoded(reservoir) if encode else reservoir, series
    checks.memory("the inputs", steps := checks.integer("steps", steps, 1))
    drawn = seeds.generator(checks.integer("seed", seed), "inputs").uniform(-1, 1, steps)
    return scaled(reservoir, [np.array([-1.0, 1.0])]) or reservoir, drawn


def records(source: Any) -> list[Array]:
    """Return one array of measured features, or a list of equal ones, as a list of tables."""
    if is_described(source):
        raise InputError(
            f"expected a reservoir or measured features, got {type(source).__name__}. "
            "Pass a model's reservoir"
        )
    given = source if checks.is_several(source) else [source]
    tables = [checks.table("features", each) for each in given]
    if len(shapes := {table.shape for table in tables}) > 1 or not tables[0].size:
        raise InputError(f"features must have one shape, not empty, got {sorted(shapes)}")
    return tables


def check_washout(washout: int | None, steps: int, most: int) -> int:
    """Return the steps to leave out: by default a tenth of them, and at most ``most``."""
    if washout is None:
        return usual_washout(steps, most)
    return checks.integer(f"washout, in a series of {steps} steps,", washout, 0, steps - 1)


def check_length(features: Array) -> None:
    """Refuse features so short that they would fit anything."""
    steps, n_features = features.shape
    if steps < (needed := 5 * n_features + 100):
        raise InputError(
            f"{n_features} features need at least {needed} steps after the washout, got {steps}"
        )
    checks.memory("the analysis", 4 * features.size, "Use fewer steps")


def with_shots(thing: Any, shots: int | None) -> Any:
    """Return a copy of a reservoir in which every part that has ``shots`` has this many."""
    if type(thing) in (tuple, list):
        return type(thing)(with_shots(part, shots) for part in thing)
    if not isinstance(thing, Reservoir | Stage):
        return thing
    arguments = {name: with_shots(value, shots) for name, value in parameters(thing).items()}
    return replace(thing, **arguments | ({"shots": shots} if "shots" in arguments else {}))


def magnitudes(features: Array) -> Array:
    """Return each column's largest magnitude, or 1 for zeros. Dividing by it removes the units."""
    largest = np.maximum(features.max(axis=0), -features.min(axis=0))
    return np.where(largest > 0, largest, 1)

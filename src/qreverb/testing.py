"""The contract that every reservoir keeps, as a test for yours too."""

import copy
import itertools
import pickle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Reservoir, checks, qubit_states
from qreverb.core.description import replace
from qreverb.core.reservoir import check_is_reservoir


def check_reservoir(reservoir: Reservoir, inputs: ArrayLike, *, tolerance: float = 1e-9) -> None:
    """Raise an AssertionError that names the rule which ``reservoir`` breaks, if any.

    Args:
        reservoir: The reservoir under test.
        inputs: One series that it accepts, of at least 4 steps.
        tolerance: How far chunks may differ from a whole run, relative to the largest feature.

    >>> qr.testing.check_reservoir(qr.DelayLine(3, 2), np.arange(10))
    >>> class Forgetful(qr.Reservoir):
    ...     def run(self, inputs, state=None):
    ...         return np.cumsum(inputs)[:, None], None
    >>> qr.testing.check_reservoir(Forgetful(), np.arange(1, 10))
    Traceback (most recent call last):
    AssertionError: chunks must equal a whole run
    """
    check_is_reservoir("reservoir", reservoir)
    original = checks.series("inputs", qubit_states.as_real(inputs))
    steps = checks.integer("the length of inputs", len(original), 4)
    given = original.copy()
    whole = np.array(reservoir.run(given, None)[0])
    _require(np.array_equal(given, original), "run must not change its inputs")
    _require(whole.ndim == 2 and len(whole) == steps, "features must have shape (T, n_features)")
    _require(whole.dtype == np.float64, "features must be float64")
    _require(np.isfinite(whole).all(), "features must be finite")

    def require_same(features: Any, expected: Any, rule: str) -> None:
        close = np.shape(features) == expected.shape and np.allclose(
            features, expected, rtol=0, atol=tolerance * np.abs(whole).max()
        )
        _require(close, rule)

    require_same(reservoir.run(given, None)[0], whole, "a second run must equal the first")
    require_same(replace(reservoir).transform(given), whole, "the same seed must replay")
    require_same(reservoir.run(given, reservoir.start())[0], whole, "None must mean start()")

    state = None
    for begin, end in itertools.pairwise([0, 0, 1, steps // 2, steps // 2, steps - 1, steps]):
        rule = "chunks must equal a whole run" if end > begin else "empty chunks must work"
        before = pickle.dumps(state)
        features, after = reservoir.run(given[begin:end], state)
        _require(pickle.dumps(state) == before, "run must not change the state that it is given")
        require_same(features, whole[begin:end], rule)
        again = reservoir.run(given[begin:end], copy.deepcopy(state))[0]
        require_same(again, whole[begin:end], "the state must hold all that evolves")
        state = after


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)

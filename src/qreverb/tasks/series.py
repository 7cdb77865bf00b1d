"""Your own inputs and targets as a task."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from qreverb.core import Array, InputError, checks, qubit_states
from qreverb.learning.data import Data, usual_washout
from qreverb.metrics import r_squared
from qreverb.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Series(Task):
    """Learn ``targets`` from ``inputs`` on the earlier steps, and be scored on the last ones.

    The error is the NMSE, averaged over the targets' columns. Inputs may be measured features.

    Args:
        inputs: One series, shape (T, ...).
        targets: One for each step, shape (T, ...).
        link: What a cascade's link learns, for each step. By default the targets.
        washout: Steps before training. By default a tenth of those before the test, up to 100.
        test: Steps to score. By default a fifth.

    >>> inputs = np.random.default_rng(0).random(500)
    >>> task = qr.tasks.Series(inputs, inputs * np.roll(inputs, 1))
    >>> found = qr.trial(qr.DelayLine(taps=2, degree=2), task, seed=0)
    >>> found.estimate.shape, round(found.scores["error"], 6)
    ((100,), 0.0)
    """

    inputs: Any
    targets: Any
    _: KW_ONLY
    link: Any = None
    washout: int | None = None
    test: int | None = None

    def __post_init__(self) -> None:
        self._store(inputs=qubit_states.as_real(self.inputs))
        for name in ("inputs", "targets", "link")[: 2 + (self.link is not None)]:
            values = checks.series(name, getattr(self, name))
            if len(values) != len(self.inputs):
                raise InputError(
                    f"{name} must have as many steps as the inputs: "
                    f"got {len(values)} against {len(self.inputs)}"
                )
            self._store(**{name: values})
        split_lengths(len(self.inputs), self.washout, self.test)

    def data(self, seed: int | None = None) -> Data:
        washout, train, _ = split_lengths(len(self.inputs), self.washout, self.test)
        x, y, split = self.inputs, self.targets, washout + train
        link = None if self.link is None else self.link[:split]
        return Data(x[:split], y[:split], x[split:], y[split:], link, washout)

    def split_for_tuning(self, seed: int) -> tuple[Task, Task]:
        data = self.data()
        seen = {"inputs": data.x_train, "targets": data.y_train, "link": data.link_train}
        return self.replace(**seen, washout=data.washout, test=None), self

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        return {"error": 1 - r_squared(truth, estimate)}


def split_lengths(
    steps: int, washout: int | None, test: int | None, spent: int = 0
) -> tuple[int, int, int]:
    """Divide a series into washout, training and test steps, after ``spent`` go to horizons."""
    usable = steps - spent
    test = max(usable // 5, 2) if test is None else checks.integer("test", test, 2)
    usual = usual_washout(max(usable - test, 0))
    washout = usual if washout is None else checks.integer("washout", washout)
    if (train := usable - test - washout) < 3:
        horizon = f", {spent} for the horizon" if spent else ""
        raise InputError(
            f"a series of {steps} steps is too short: after {washout} of washout{horizon} and "
            f"{test} to test on, fewer than 3 are left to train on"
        )
    return washout, train, test

"""A reservoir's capacity as a task, so that sweeps can measure it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from qreverb.core import Array, InputError, checks, seeds
from qreverb.learning.data import Data
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.learning.scaling import scaled
from qreverb.tasks.task import Task, Trial


@dataclass(frozen=True, eq=False)
class Capacity(Task):
    """Measure ``analysis.processing_capacity`` on new random inputs in each realization.

    It takes a reservoir, or a ``ReservoirComputer``, whose readout plays no part. The scores are
    ``by_degree`` along "degree"; the ``total``; the ``memory``, which leaves out delay 0; the
    features' ``rank``; and ``truncated``, which is 1 if a higher ``max_degree`` or ``max_delay``
    would find more. The "error" is minus the total, so that ``tune`` raises it.

    Args:
        max_degree: The highest total degree. With 1, ``memory`` is the linear memory capacity.
        max_delay: The oldest input in a target, for all degrees or for each. By default searched.
        steps: How many inputs to draw.
        washout: Steps to leave out. By default a tenth, up to 1,000.
        significance: A bound on the chance that any target at all scores by luck.

    >>> task = qr.tasks.Capacity(steps=2000)
    >>> result = qr.evaluate(qr.DelayLine(taps=3, degree=2), task, realizations=1, seed=0)
    >>> result["by_degree"].values.round(1), result["total"].values.round(1)
    (array([[3., 6., 0.]]), array([9.]))
    """

    max_degree: int = 3
    _: KW_ONLY
    max_delay: int | Sequence[int] | None = None
    steps: int = 20_000
    washout: int | None = None
    significance: float = 0.01

    headline: ClassVar[str] = "total"
    overall: ClassVar[tuple[str, ...]] = "error", "total", "memory", "rank", "truncated"

    def __post_init__(self) -> None:
        from qreverb.analysis.capacity import MAX_DEGREE  # It loads xarray, as no other task does.

        self._store(
            max_degree=checks.integer("max_degree", self.max_degree, 1, MAX_DEGREE),
            steps=checks.integer("steps", self.steps, 1),
            significance=checks.positive("significance", self.significance, 1),
        )
        checks.memory("the inputs", self.steps)
        if self.max_delay is not None:
            self._store(max_delay=checks.integers("max_delay", self.max_delay, 0, self.steps - 1))
        if self.washout is not None:
            self._store(washout=checks.integer("washout", self.washout, 0, self.steps - 1))

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {"degree": list(range(1, self.max_degree + 1))}

    def trial(self, model: Model, seed: int | None = None) -> Trial:
        """The trial's data are the inputs, and its estimate is the features."""
        from qreverb.analysis.capacity import Settings, capacities

        if not isinstance(model, ReservoirComputer):
            raise InputError(f"Capacity measures one reservoir, got a {type(model).__name__}")
        inputs = seeds.generator(seeds.resolve(seed), "inputs").uniform(-1, 1, self.steps)
        fed = scaled(model.reservoir, [np.array([-1.0, 1.0])]) if model.scale_inputs else None
        features = model._cache.run(fed or model.reservoir, inputs, None)[0]
        settings = Settings(self.max_degree, self.max_delay, self.washout, self.significance)
        found = capacities(checks.table("features", features), inputs[:, None], settings, True)
        names = "by_degree", "total", "memory", "rank"
        scores: dict[str, Any] = {name: found[name].values for name in names}
        scores |= {"error": -scores["total"], "truncated": "max_" in found["limited_by"].item()}
        return Trial(model, Data(inputs[:0], inputs[:0], inputs, inputs), features, scores)

    def split_for_tuning(self, seed: int) -> tuple[Task, Task]:
        return self, self

    def data(self, seed: int | None = None) -> NoReturn:
        raise InputError(
            "Capacity has no targets to train a baseline on. Sweep over the reservoirs instead"
        )

    def score(self, truth: Array, estimate: Array) -> NoReturn:
        raise InputError("Capacity scores a reservoir's features, and no estimate")

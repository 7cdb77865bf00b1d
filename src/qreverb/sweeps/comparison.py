"""A model beside its baselines, as a sweep along the axis "model"."""

from __future__ import annotations  # so that help() works before xarray is loaded

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qreverb import errors
from qreverb.classical.echo_state import MAX_UNITS
from qreverb.core import Array, Reservoir, checks, seeds
from qreverb.core.description import reseed
from qreverb.learning.data import Data
from qreverb.learning.model import Model
from qreverb.sweeps.builder import Case, check_case
from qreverb.sweeps.jobs import trial
from qreverb.sweeps.sweep import announced, refuse_a_mistake, run_sweep
from qreverb.sweeps.twins import mean_field_twin
from qreverb.tasks.baseline_models import NAMES, baseline, readout_size
from qreverb.tasks.task import Task, Trial

if TYPE_CHECKING:
    import xarray as xr


def compare(
    model: Model | Reservoir,
    task: Task,
    *,
    realizations: int = 1,
    seed: int = 0,
    n_features: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Score a model beside a constant, a memoryless polynomial, a delay line and an ESN.

    All get the same data, and the baselines a readout as large as the model's. See ``baselines``.
    Realizations are those of ``evaluate`` with the same ``seed``. A model with oscillators also
    meets its "mean_field" twin: the same model, whose oscillators have no fluctuations.

    Args:
        model: The model under test.
        task: Any task. ``tasks.Forecast`` and ``tasks.Series`` hold your own data.
        realizations: How many to run.
        seed: The root of every random draw.
        n_features: The baselines' readout size. By default the model's.
        **options: Those of ``sweep``, such as ``workers`` and ``checkpoint``.

    Returns:
        The scores along "model" and "realization", as from a sweep. A run that diverged has
        infinite scores and its reason under "failure". An exception from your own code is raised
        as it is, since a baseline that failed would seem to have lost.

    >>> model = qr.ReservoirComputer(qr.GaussianLoop(shots=None))
    >>> qr.compare(model, qr.tasks.DelayedRecall(2, train=300), workers=1)["model"].values.tolist()
    ['model', 'constant', 'polynomial', 'delay_line', 'esn']
    """
    model, task = check_case(model, task)
    seed = checks.integer("seed", seed)
    if n_features is None:
        n_features = readout_size(reseed(model, seed, 0), task, task.data(seeds.for_task(seed, 0)))
    size = checks.integer("n_features", n_features, 1, MAX_UNITS)
    cases: dict[str, Case] = {"model": (model, task)}
    cases |= {name: (Model(), Baseline(name, size, task)) for name in NAMES}
    if (twin := mean_field_twin(model)) is not model:
        cases["mean_field"] = twin, task
    options |= {"realizations": realizations, "seed": seed}
    result, obstacle = run_sweep(lambda model: cases[model], {"model": list(cases)}, **options)
    for case, failures in zip(cases.values(), result.values("failure"), strict=True):
        _raise_foreign_exception(case, failures.tolist(), seed)
    refuse_a_mistake(result.values("failure")[0].tolist())
    return announced(result, obstacle).dataset().assign_attrs(n_features=size)


def _raise_foreign_exception(case: Case, failures: list[str], seed: int) -> None:
    """Run the first job that failed with one again, since a sweep keeps only its text."""
    for realization, failure in enumerate(failures):
        kind = failure.partition(": ")[0]
        if kind.isidentifier() and not hasattr(errors, kind):
            trial(*case, seed=seed, realization=realization)
            return


@dataclass(frozen=True, eq=False)
class Baseline(Task):
    """A task that ignores the model given, since a baseline is tuned on each realization's data."""

    name: str
    n_features: int
    task: Task

    @property
    def columns(self) -> dict[str, list[Any]]:
        return self.task.columns

    def data(self, seed: int | None = None) -> Data:
        return self.task.data(seed)

    def score(self, truth: Array, estimate: Array) -> dict[str, Any]:
        return self.task.score(truth, estimate)

    def trial(self, model: Model, seed: int | None = None) -> Trial:
        seed = seeds.resolve(seed)
        return self.task.trial(baseline(self.name, self.task, self.n_features, seed), seed)

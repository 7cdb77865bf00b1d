"""Past states, with error bars, from the whole record of a linear optical device."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from qreverb.core import Array, InputError, Reservoir, checks
from qreverb.core.composites import Chain
from qreverb.core.reservoir import check_is_reservoir
from qreverb.core.stages import Stage
from qreverb.core.threads import one_thread
from qreverb.gaussian.algebra import has_means
from qreverb.gaussian.layout import Layout
from qreverb.gaussian.physicality import check_state_series
from qreverb.gaussian.quantities import StateFunction, evaluate, resolve
from qreverb.learning.alignment import align
from qreverb.learning.columns import Columns
from qreverb.learning.data import Data, TrainingSet
from qreverb.learning.measured import check_displacement
from qreverb.learning.model import Model
from qreverb.learning.training import Training
from qreverb.smoothing.delays import AtDelays
from qreverb.smoothing.identification import identify
from qreverb.smoothing.posterior import PosteriorMean
from qreverb.smoothing.stream import SmootherStream

MAX_DELAY = 10**6
_MAX_SERIAL = 600  # moments. Up to here, BLAS threads mostly wait for each other.
_SETTLING = 64  # steps in which the smoother forgets how it was started
_ROUGH, _CHECKED = 0.03, 2000  # an NMSE, and the steps on which such estimates are corrected


@dataclass(eq=False)
class Smoother(Model):
    """Recalls past states, or any function of one, by fixed-lag Kalman smoothing.

    A Gaussian device is linear in its inputs' means and covariances. The smoother learns that
    response and the noise from the training record, and never reads the optics of ``first``. It
    learns the inputs' own statistics, and the gains of a measured device, from each series as it
    goes. Each estimate uses every measurement up to the present step.

    Args:
        first: A reservoir whose features are measured moments: a ``GaussianLoop``, a
            ``GaussianNetwork``, or ``Measured()`` for a lab's record.
        quantity: One of those of ``tasks.Recall``, or a function from a stack of states
            (count, 2k, 2k) to a value, or an array of them, for each.
        delay: How many steps back. A list gives an axis of delays, after that of time.
        length: K, how many inputs are inferred jointly, at least 2 more than the lags. By
            default the record decides. An estimate improves up to delay K - 1, and is the same at
            all longer delays.
        washout: See ``Model``.
        output: See ``Model``. Estimates come from physical states in any case.

    >>> states = qr.states.random(2100, seed=0)
    >>> model = qr.Smoother(qr.GaussianLoop(seed=0), "purity", delay=3).fit(states[:2000])
    >>> estimate, low, high = model.interval(states[2000:])
    >>> truth = qr.states.purity(states[1997:-3])
    >>> bool(np.abs(estimate - truth).mean() < 0.01), bool(np.mean(truth < high) > 0.9)
    (True, True)
    """

    first: Reservoir
    quantity: str | StateFunction = "state"
    delay: int | Sequence[int] = 0
    _: KW_ONLY
    length: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_is_reservoir("first", self.first)
        resolve(self.quantity)
        self._delays()
        if self.length is not None:
            checks.integer("length", self.length, 1, MAX_DELAY)

    def fit(self, inputs: Any, targets: Any = None, *, states: Any = None) -> Self:
        """Learn from one series, or from a list of arrays.

        Args:
            inputs: What ``first`` is fed, with time as axis 0: states (T, 2k, 2k) for a simulated
                device, or the features (T, n) of a measured one.
            targets: Not needed, since the states fix them. If given, they are checked against
                ``quantity`` and ``delay``.
            states: The known state that entered the device at each step, not delayed. By default
                the inputs, if those are states.

        >>> states = qr.states.random(600, seed=0)
        >>> record = qr.GaussianLoop(n_modes=3, seed=0).transform(states)  # or a lab's
        >>> model = qr.Smoother(qr.Measured(), delay=2).fit(record, states=states)
        >>> 80_000 < model.shots_ < 120_000  # It has learned the noise, that of 100,000 shots.
        True
        """
        check_displacement(inputs, self.quantity)
        data = TrainingSet.of(inputs, self.washout, Columns.of(inputs))
        known = self._known_states(data, states)
        if getattr(self.first, "check_alignment", False):
            for record, entered in zip(data.inputs, known, strict=True):
                align(record, entered)
        values = self._cache.call(evaluate, self.quantity, self._cache.adopt(known[-1]))
        if targets is not None:
            self._check_targets(data, targets, values)
        training = Training(data, self._cache)
        training.run("reservoir", self.first)
        layout = self._layout(training.features["reservoir"][0].shape[1], known[0])
        with one_thread(layout.n_moments <= _MAX_SERIAL):
            self._add_estimation(training, layout, known, values)
        example = values[np.full((1, *np.shape(self.delay)), -1)]
        self.fit_ = self._finish(training, example)
        return self

    @property
    def length_(self) -> int:
        """K, how many inputs are inferred jointly."""
        return self._fitted().trained.pipeline["delays"].length

    @property
    def shots_(self) -> float:
        """The number of shots that the noise amounts to."""
        return self._fitted().trained.pipeline["filter"].noise.shots

    def predict(self, inputs: Any, *, raw: bool = False) -> Any:
        """Return the estimates: row t is about the input ``delay`` steps before step t.

        Args:
            inputs: An array, which continues the training series, or a list of separate runs.
            raw: See ``Model.predict``.

        Returns:
            Shape (T, ...), with an axis of delays next if there is a list of them, and then the
            quantity's own shape. For a list of runs, a list of such arrays.

        Raises:
            MisfitError: If most of a series does not fit the training record.

        >>> states = qr.states.random(700, seed=0)
        >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
        >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
        >>> errors = model.predict(states[600:]) - qr.states.purity(states[598:-2])
        >>> bool(np.abs(errors).mean() < 0.03)
        True
        """
        return self._each_run(inputs, raw, SmootherStream.push)

    def interval(self, inputs: Any, level: float = 0.95) -> Any:
        """Return ``predict(inputs)`` with intervals that hold the truth with this probability.

        For states, each element has its own interval. That of a step which does not fit holds all
        physical values.

        Args:
            inputs: As for ``predict``.
            level: The probability, between 0 and 1.

        Returns:
            An ``Interval``, or a list of them for a list of arrays.

        >>> states = qr.states.random(700, seed=0)
        >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
        >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
        >>> estimate, low, high = model.interval(states[600:])
        >>> truth = qr.states.purity(states[598:-2])
        >>> bool(np.mean((low <= truth) & (truth <= high)) > 0.85)
        True
        """
        return self._each_run(inputs, False, lambda live, one: live.push_interval(one, level))

    def stream(self, series: int | None = None, *, raw: bool = False) -> SmootherStream:
        """Return a stream, which takes a series in pieces and can give intervals.

        Args:
            series: The number of a new series. By default the training series goes on.
            raw: See ``Model.predict``.

        >>> states = qr.states.random(700, seed=0)
        >>> loop = qr.GaussianLoop(n_modes=3, seed=0)
        >>> model = qr.Smoother(loop, "purity", delay=2).fit(states[:600])
        >>> live = model.stream()
        >>> pieces = [live.push(piece) for piece in np.split(states[600:], 4)]
        >>> np.allclose(np.concatenate(pieces), model.predict(states[600:]))
        True
        """
        plain = super().stream(series, raw=raw)
        return SmootherStream(plain.fit, plain.state).using(self._cache)

    def _each_run(self, inputs: Any, raw: bool, push: Callable[[SmootherStream, Any], Any]) -> Any:
        def run(series: int | None, one: Any) -> Any:
            live = self.stream(series, raw=raw)
            earlier, outputs = live.marks, push(live, one)
            live.check(earlier, one)
            return outputs

        if checks.is_several(inputs):
            return [run(index, one) for index, one in enumerate(inputs)]
        return run(None, inputs)

    def _further_data(self, data: Data) -> dict[str, Any]:
        return {"states": data.states_train}

    def _add_estimation(
        self, training: Training, layout: Layout, known: list[Array], values: Array
    ) -> None:
        """Add the stages that follow the reservoir. They need only the end of the last series."""
        features, washouts = training.features["reservoir"], training.data.washouts
        length, delays = self.length and int(self.length), self._delays()
        measured = not self.first.takes_states  # A simulator's gains hold still.
        found = self._cache.call(identify, layout, known, features, washouts, length, measured)
        coordinates, kalman, prior = found
        self._check_reach(len(kalman.response.window))
        picker = AtDelays(delays, len(kalman.response.window), len(coordinates.basis))
        inference, unusable = Chain([kalman, picker]), kalman.opening + max(delays)
        start = kalman.start()._replace(learned=prior), picker.start()

        def infer(steps: int) -> tuple[Array, Any]:
            return self._cache.run(inference, features[-1][-_recent(steps) :], start)

        posteriors, (filtered, picked) = infer(unusable)
        if _recent(unusable) > _recent(kalman.opening):
            # What the filter has learned must not depend on the delays.
            filtered = infer(kalman.opening)[1][0]
        estimate = PosteriorMean(*coordinates, self.quantity)
        if self._is_rough(estimate, posteriors, values):
            posteriors = infer(_CHECKED + unusable)[0]
            truth = self._truth(values, len(posteriors) - unusable)
            estimate = estimate.corrected(posteriors[-len(truth) :], truth)
        training.add(Stage("filter", kalman), filtered)
        training.add(Stage("delays", picker), picked)
        training.add(Stage("estimate", estimate))

    def _layout(self, width: int, states: Array) -> Layout:
        layout = Layout.required(width, getattr(self.first, "lags", 0))
        if has_means(states) and not layout.means:
            raise InputError(
                "the states have means, but the features have none. Read the record with "
                "means=True, or give only the states' covariance"
            )
        return layout

    def _check_reach(self, length: int) -> None:
        late = max(getattr(self.first, "input_delays", None) or [0])
        if length <= late:
            raise InputError(
                f"a part of each input arrives {late} steps late, but the smoother infers only "
                f"{length} steps. Give it a length of about {late + 6}"
            )

    def _delays(self) -> tuple[int, ...]:
        delays = checks.integers("delay", self.delay, 0, MAX_DELAY)
        if delays == ():
            raise InputError("delay must list one or more delays, got none")
        return delays if isinstance(delays, tuple) else (delays,)

    def _truth(self, values: Array, steps: int) -> Array:
        """Return the targets of the last ``steps`` steps, or of as many as have them."""
        delays = self._delays()
        steps = max(min(steps, len(values) - max(delays)), 0)
        truth = values[np.arange(-steps, 0)[:, None] - delays]
        least = resolve(self.quantity).least
        return np.maximum(truth, least).reshape(steps, len(delays) * values[0].size)

    def _is_rough(self, last: PosteriorMean, posteriors: Array, values: Array) -> bool:
        """Tell from a few steps whether the estimates are poor enough to need a longer check."""
        if self.quantity == "state" or len(values) < 4 * _SETTLING + max(self._delays()):
            return False
        truth = self._truth(values, _SETTLING // 2)
        errors = np.square(last.apply(posteriors[-len(truth) :]) - truth).mean(axis=0)
        return bool((errors > _ROUGH * self._truth(values, _CHECKED).var(axis=0)).any())

    def _known_states(self, data: TrainingSet, states: Any) -> list[Array]:
        if states is None and self.first.takes_states:
            adopted = map(self._cache.adopt, data.inputs)
            return [self._cache.call(check_state_series, "inputs", one) for one in adopted]
        if states is None:
            raise InputError(
                f"the inputs of {type(self.first).__name__} are not states, so the smoother needs "
                "the states that entered the device: fit(measurements, states=known)"
            )
        data.targets("states", states)
        series = states if checks.is_several(states) else [states]
        return [check_state_series("states", one) for one in series]

    def _check_targets(self, data: TrainingSet, targets: Any, values: Array) -> None:
        """Compare the last steps. A model for another task would score badly, and not say why."""
        given = data.targets("targets", targets)
        truth = self._truth(values, min(len(values) - data.washouts[-1], 100))
        expected = truth.ravel()
        found = np.maximum(given[len(given) - len(truth) :].ravel(), resolve(self.quantity).least)
        if found.shape != expected.shape or not np.allclose(
            found, expected, rtol=0, atol=1e-3 * np.abs(values).max()
        ):
            name = getattr(self.quantity, "__name__", self.quantity)
            raise InputError(
                f"targets must be the smoother's quantity ({name}) of the states at its delay "
                f"({self.delay}). It needs no targets; for other ones, use a Cascade"
            )


def _recent(steps: int) -> int:
    """Return how many to run for so many unusable steps. It is coarse, so delays share a run."""
    return _SETTLING * (2 + (steps - _SETTLING // 2) // _SETTLING)

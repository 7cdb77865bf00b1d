"""The Gaussian engine: a channel, and the detection of its output."""

import abc
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, DivergenceError, InputError, checks, seeds
from qreverb.core.cache import Cache, Staged
from qreverb.core.threads import one_thread
from qreverb.gaussian import algebra, displacement, ensemble, wishart
from qreverb.gaussian.channel import Channel, propagate
from qreverb.gaussian.layout import MAX_LAGS, Layout
from qreverb.gaussian.physicality import check_state_series

MAX_SHOTS = 1e15


class Detection(NamedTuple):
    """The detection of each mode, over an ensemble of ``shots`` copies.

    "homodyne" reads x. "heterodyne" reads x and p, each from half of the light. With ``lags``, the
    same copies are read at every step. Without, each step has noise of its own.
    """

    shots: int | None
    efficiency: float
    electronic_noise: float
    detection: str = "homodyne"
    lags: int = 0

    def checked(self) -> Detection:
        """Return the settings as plain values, or name the one that is wrong."""
        return Detection(
            checks.shots(self.shots, MAX_SHOTS),
            checks.positive("efficiency", self.efficiency, 1),
            checks.number("electronic_noise", self.electronic_noise, 0),
            checks.choice("detection", self.detection, ("homodyne", "heterodyne")),
            checks.integer("lags", self.lags, 0, MAX_LAGS),
        )

    @property
    def n_quadratures(self) -> int:
        """How many are read of each mode."""
        return 1 + (self.detection == "heterodyne")

    @property
    def read(self) -> slice:
        """Which quadratures those are."""
        return slice(None, None, 2 // self.n_quadratures)

    @property
    def share(self) -> float:
        """The share of the light in each reading. The rest is vacuum."""
        return self.efficiency / self.n_quadratures

    def behind(self, channel: Channel) -> Channel:
        """Return the channel whose outputs are the detectors' readings."""
        readings = channel.to_output[self.read] * math.sqrt(self.share)
        noise = self.share * channel.output_noise + 1 - self.share + self.electronic_noise
        return Channel(channel.to_memory, readings, channel.memory_noise, noise)

    def check_shots(self, least: int) -> None:
        """Refuse fewer copies than each has variables."""
        if (self.shots or least) < least:
            raise InputError(
                f"shots must be at least {least}, the number of a copy's variables in a step, or "
                f"the estimated covariance is singular, got {self.shots}"
            )


class Sizes(NamedTuple):
    """How many quadratures a system remembers, takes in and reads at each step."""

    memory: int
    entering: int
    readings: int


class ChannelState(NamedTuple):
    """The light in the memory, and the position in the measurement noise.

    With lags, ``covariance`` is that of the ensemble's own copies, and ends with their last
    outcomes. The memory has a ``mean`` once an input has had one.
    """

    covariance: Array
    noise_key: int
    step: int
    mean: Array | None = None


class GaussianSystem(Staged):
    """Linear optics that are fed Gaussian states. The features are measured moments.

    A row has the readings' means, if the inputs have means; the upper triangle of their covariance;
    and then their covariances with those of each of the last ``lags`` steps. This is the base of
    ``GaussianLoop`` and ``GaussianNetwork``.
    """

    seed: int
    takes_states = True

    @property
    @abc.abstractmethod
    def channel(self) -> Channel: ...

    @property
    @abc.abstractmethod
    def detectors(self) -> Detection: ...

    @cached_property
    def optics(self) -> Channel:
        """The matrices of one step, from the input to the detectors' readings."""
        return self.detectors.behind(self.channel)

    @cached_property
    def sizes(self) -> Sizes:
        """Those of the ``optics``."""
        optics = self.optics
        return Sizes(len(optics.to_memory), 2 * optics.n_entering, len(optics.to_output))

    @cached_property
    def n_features(self) -> int:
        """The number of features a step, not counting any means."""
        return Layout(self.sizes.readings, self.detectors.lags).n_features

    @property
    def least_shots(self) -> int:
        """The number of a copy's variables in one step. Fewer copies give singular moments."""
        return self._n_held + sum(self.sizes) if self.detectors.lags else self.sizes.readings

    def check_input_modes(self, count: int) -> None:
        """Refuse inputs of more modes than enter at a step."""
        if count > (most := self.sizes.entering // 2):
            raise InputError(f"{count}-mode inputs do not fit where {most} enter at each step")

    def start(self, series: int = 0) -> ChannelState:
        vacuum, key = np.eye(self._n_held), seeds.derive(self.seed, "shots", series)
        if not (self.detectors.lags and self.detectors.shots):
            return ChannelState(vacuum, key, 0)
        self.detectors.check_shots(self.least_shots)
        noise = float(self.detectors.shots), seeds.derive(key, "start"), 0
        (drawn,) = wishart.sample_covariances(algebra.elements(vacuum[None]), *noise)
        return ChannelState(algebra.from_elements(drawn), key, 0)

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, ChannelState]:
        states = cache.call(check_state_series, "inputs", inputs)
        state = self._resume(state, ChannelState)
        if len(states):
            self.check_input_modes(states.shape[1] // 2)
        if state.covariance.shape != (self._n_held,) * 2:
            raise InputError(
                f"state has {len(state.covariance) // 2} modes, and this "
                f"{type(self).__name__} holds {self._n_held // 2}"
            )
        checks.memory("the features", 2 * len(states) * self.n_features, "Run it in chunks")
        if displaced := state.mean is not None or algebra.has_means(states):
            self.detectors.check_shots(self.least_shots + 1)
        inputs, mean = algebra.covariances(states), None
        if self.detectors.lags:
            features, covariance, errors = self._measure_again(inputs, state, displaced)
        else:
            exact, covariance = cache.call(propagate, self.optics, inputs, state.covariance)
            features, errors = self._measure_afresh(exact, state, displaced)
        if displaced:
            means, mean = displacement.follow(self.optics, states, errors, state.mean)
            features = np.hstack([means, features])
        if (where := checks.first_nonfinite(features)) is not None:
            raise DivergenceError(f"the covariance overflowed at step {state.step + where[0]}")
        return features, ChannelState(covariance, state.noise_key, state.step + len(states), mean)

    def noise(self, inputs: ArrayLike) -> Array | None:
        """Return the covariance of the features' noise at each step of a run, shape (T, 1, n, n).

        It is None without ``shots``, and with ``lags``, which tie one step's noise to the next's.

        >>> loop = qr.GaussianLoop(n_modes=1, shots=200)
        >>> loop.noise(qr.states.vacuum()[None])  # 2 σ² / shots
        array([[[[0.01]]]])
        """
        if self.detectors.lags or not self.detectors.shots:
            return None
        states, shots = check_state_series("inputs", inputs), self.detectors.shots
        size, first = self.sizes.readings, self.sizes.readings * algebra.has_means(states)
        width = first + self.n_features
        checks.memory("The noise's covariance", 4 * len(states) * width**2, "Use fewer steps")
        exact = propagate(self.optics, algebra.covariances(states), np.eye(self._n_held))[0]
        whole = np.zeros((len(states), 1, width, width))
        whole[:, 0, :first, :first] = (
            algebra.from_elements(exact, (size, size))[:, :first, :first] / shots
        )
        products = exact[:, :, None] * exact[:, None]
        whole[:, 0, first:, first:] = wishart.one_shot_covariance(products) / (shots - bool(first))
        return whole

    def _measure_afresh(
        self, exact: Array, state: ChannelState, displaced: bool
    ) -> tuple[Array, Array | float]:
        """Return the sampled covariances, and the errors of the means, as ``follow`` takes them."""
        if self.detectors.shots is None:
            return exact, 0.0
        shots, noise = float(self.detectors.shots), (state.noise_key, state.step)
        # Estimating the means takes one degree of freedom.
        sampled = wishart.sample_covariances(exact, shots - displaced, *noise)
        if not displaced:
            return sampled, 0.0
        errors = wishart.sample_mean_errors(exact, shots, *noise)
        return sampled, np.pad(errors, [(0, 0), (self.sizes.memory, 0)])

    @one_thread()
    def _measure_again(
        self, inputs: Array, state: ChannelState, displaced: bool
    ) -> tuple[Array, Array, Array | float]:
        """Do the same for copies that stay, and also return their covariance after the last step.

        Their mean moves as one copy does, with less noise.
        """
        shots, gram = float(self.detectors.shots or math.inf), state.covariance.copy()
        step = ensemble.Step.of(self.optics)
        errors = np.zeros((len(inputs) * displaced, len(step.kept)))
        noise = shots - displaced, state.noise_key, state.step
        features = ensemble.sample_products(step, inputs, gram, *noise, errors)
        return features, gram, errors / math.sqrt(shots)

    @cached_property
    def _n_held(self) -> int:
        return self.sizes.memory + self.detectors.lags * self.sizes.readings

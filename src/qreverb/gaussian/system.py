"""The Gaussian engine: a channel, and the detection of its output."""

import abc
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, DivergenceError, InputError, checks, seeds
from qreverb.core.cache import Cache, Staged
from qreverb.gaussian import wishart
from qreverb.gaussian.channel import Channel, propagate
from qreverb.gaussian.physicality import check_state_series


class Detection(NamedTuple):
    """Homodyne detection of each mode's x, over an ensemble of ``shots`` copies."""

    shots: int | None
    efficiency: float
    electronic_noise: float

    def behind(self, channel: Channel) -> Channel:
        """Return the channel whose outputs are the detectors' readings."""
        readings = channel.to_output[::2] * math.sqrt(self.efficiency)
        noise = self.efficiency * channel.output_noise + 1 - self.efficiency + self.electronic_noise
        return Channel(channel.to_memory, readings, channel.memory_noise, noise)

    def estimate(self, exact: Array, noise_key: int, step: int) -> Array:
        """Return the covariances that the ensemble gives, from ``step`` on."""
        if self.shots is None:
            return exact
        return wishart.sample_covariances(exact, float(self.shots), noise_key, step)


class ChannelState(NamedTuple):
    """The light in the memory, and the position in the measurement noise."""

    covariance: Array
    noise_key: int
    step: int


class GaussianSystem(Staged):
    """Linear optics that are fed Gaussian states. The features are measured covariances."""

    n_modes: int  # of the memory
    seed: int
    takes_states = True

    @property
    @abc.abstractmethod
    def channel(self) -> Channel: ...

    @property
    @abc.abstractmethod
    def detection(self) -> Detection: ...

    @cached_property
    def optics(self) -> Channel:
        """The matrices of one step, from the input to the detectors' readings."""
        return self.detection.behind(self.channel)

    def start(self, series: int = 0) -> ChannelState:
        return ChannelState(np.eye(2 * self.n_modes), seeds.derive(self.seed, "shots", series), 0)

    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, ChannelState]:
        states, optics = check_state_series("inputs", inputs), self.optics
        covariance, noise_key, step = self._resume(state, ChannelState)
        if covariance.shape != (2 * self.n_modes,) * 2:
            raise InputError(f"state has {len(covariance) // 2} modes, the loop {self.n_modes}")
        check_input_modes(states.shape[1] // 2, optics.n_entering)
        checks.memory("the features", len(states) * len(optics.to_output) ** 2, "Run it in chunks")
        exact, covariance = cache.call(propagate, optics, states, covariance)
        features = self.detection.estimate(exact, noise_key, step)
        if (where := checks.first_nonfinite(features)) is not None:
            raise DivergenceError(f"the loop's covariance overflowed at step {step + where[0]}")
        return features, ChannelState(covariance, noise_key, step + len(states))


def check_input_modes(count: int, n_modes: int) -> None:
    """Refuse inputs of more modes than enter at a step."""
    if count > n_modes:
        raise InputError(f"{count}-mode inputs do not fit a loop with n_modes={n_modes}")

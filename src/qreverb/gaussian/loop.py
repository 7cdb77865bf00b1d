"""The Gaussian optical loop of Nokkala, Giorgi and Zambrini."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks, seeds
from qreverb.gaussian import crystals
from qreverb.gaussian.algebra import symplectic_form
from qreverb.gaussian.channel import Channel
from qreverb.gaussian.physicality import check_matrices
from qreverb.gaussian.system import Detection, GaussianSystem, check_input_modes

MAX_MODES = 256
MAX_SHOTS = 1e15


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianLoop(GaussianSystem):
    """Optical modes in a feedback loop, fed Gaussian states and read out by homodyne detection.

    With loop covariance L, and X the direct sum of ⌊N / k⌋ copies of a k-mode input and vacuum::

        measured = the x-rows and x-columns of  S2 ((1 - R) L + R X) S2ᵀ
        L        ← S1 (R L + (1 - R) X) S1ᵀ

    Inputs have shape (T, 2k, 2k). The N (N + 1) / 2 features are the upper triangle, row by row,
    of a draw from Wishart(measured, M) / M.

    Args:
        n_modes: N. By default 9, or the size of the matrices given.
        reflectivity: R, from 0 to 1.
        shots: M, the size of the ensemble, at least N. None gives the exact covariance.
        crystals: Your own symplectic matrices (S1, S2), in place of random ones.
        density: p, the probability that a random crystal keeps each coupling.
        coupling: The range of the couplings g. By default (0.1, 0.3), times 8 / (N - 1) above
            9 modes, where almost no crystal would be stable otherwise. Or the matrices g of
            both crystals, of shape (2, N, N), if ``squeezing`` gives h in the same way.
        squeezing: The range of the couplings h. By default (0.2, 0.4), scaled likewise.
        frequency: ω, of every mode.
        crystal_time: Δt.
        loss: The share of the light that each round trip replaces by vacuum, after S1.
        efficiency: The detectors' share of the light. The rest is replaced by vacuum.
        electronic_noise: The variance that each detector adds, in units of the vacuum's.
        seed: Fixes the crystals and the noise. If omitted, one is drawn and recorded.

    >>> loop = GaussianLoop(n_modes=1, reflectivity=0.4, shots=None)
    >>> loop.transform(np.multiply.outer([3, 1, 1], np.eye(2))).ravel()
    array([1.8  , 1.72 , 1.288])
    """

    n_modes: int = None  # type: ignore[assignment]
    reflectivity: float = 0.4
    shots: int | None = 100_000
    crystals: Any = None
    density: float = 7 / 9
    coupling: Any = None
    squeezing: Any = None
    frequency: float = 1.0
    crystal_time: float = 1.0
    loss: float = 0.0
    efficiency: float = 1.0
    electronic_noise: float = 0.0
    seed: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self._store(
            reflectivity=checks.number("reflectivity", self.reflectivity, 0, 1),
            density=checks.number("density", self.density, 0, 1),
            frequency=checks.number("frequency", self.frequency),
            crystal_time=checks.number("crystal_time", self.crystal_time, 0),
            loss=checks.number("loss", self.loss, 0, 1),
            efficiency=checks.positive("efficiency", self.efficiency, 1),
            electronic_noise=checks.number("electronic_noise", self.electronic_noise, 0),
            seed=seeds.resolve(self.seed),
        )
        for name in ("coupling", "squeezing"):
            if (given := getattr(self, name)) is not None:
                self._store(**{name: _check_couplings(name, given)})
        if self.crystals is not None:
            self._store(crystals=_check_crystals(self.crystals))
        if self._given is not None:
            returned = self.reflectivity * (1 - self.loss) * (self.reflectivity < 1)
            _check_stable(self._given[0], returned)
        self._store(n_modes=_check_modes(self.n_modes, self._given))
        if self.shots is not None:
            self._store(shots=_check_shots(self.shots, self.n_modes))

    @property
    def n_features(self) -> int:
        """The number of features a step."""
        return self.n_modes * (self.n_modes + 1) // 2

    @cached_property
    def _given(self) -> Array | None:
        """The crystals, unless they are to be drawn."""
        g, h = self.coupling, self.squeezing
        if not (isinstance(g, np.ndarray) or isinstance(h, np.ndarray)):
            return self.crystals
        if np.shape(g) != np.shape(h) or self.crystals is not None:
            raise InputError(
                "coupling and squeezing must both be ranges, or both be matrices of one size "
                "in place of crystals"
            )
        return crystals.from_couplings(g, h, self.frequency, self.crystal_time)

    @cached_property
    def symplectics(self) -> Array:
        """The matrices (S1, S2) in use, given or drawn."""
        if self._given is not None:
            return self._given
        scale = 8 / max(self.n_modes - 1, 8)
        ranges = (
            self.coupling or (0.1 * scale, 0.3 * scale),
            self.squeezing or (0.2 * scale, 0.4 * scale),
        )
        settings = self.reflectivity, self.density, ranges, self.frequency, self.crystal_time
        return _draw_crystals(self.seed, self.n_modes, *settings)

    @property
    def channel(self) -> Channel:
        return loop_channel(self.symplectics, self.reflectivity, self.loss)

    @cached_property
    def detection(self) -> Detection:
        return Detection(self.shots, self.efficiency, self.electronic_noise)

    def check_input_modes(self, count: int) -> None:
        """Refuse inputs of more modes than the loop has."""
        check_input_modes(count, self.n_modes)

    def export_state(self) -> dict[str, Any]:
        return super().export_state() | {"symplectics": self.symplectics}

    def import_state(self, values: dict[str, Any]) -> None:
        super().import_state(values)
        shape = 2, 2 * self.n_modes, 2 * self.n_modes
        self._store(symplectics=checks.shaped("the crystals", values["symplectics"], *shape))


def loop_channel(pair: Array, reflectivity: float, loss: float) -> Channel:
    """Return the beam splitter, followed by the crystals (S1, S2), as in the paper's Eq. 10."""
    reflected, passed = math.sqrt(reflectivity), math.sqrt(1 - reflectivity)
    # A perfect mirror hides the loop, which may then be unstable: leave it empty.
    inside = pair[0] * (math.sqrt(1 - loss) * (reflectivity < 1))
    return Channel(
        to_memory=np.hstack([reflected * inside, -passed * inside]),
        to_output=np.hstack([passed * pair[1], reflected * pair[1]]),
        memory_noise=loss,
    )


@lru_cache(maxsize=8)  # Loops that differ in their detectors or losses have the same crystals.
def _draw_crystals(seed: int, *settings: Any) -> Array:
    streams = (seeds.generator(seed, "crystal", index) for index in range(2))
    pair = np.stack([crystals.draw_crystal(rng, *settings) for rng in streams])
    pair.flags.writeable = False
    return pair


def _check_couplings(name: str, given: Any) -> tuple[float, float] | Array:
    if (pair := checks.array(name, given).copy()).ndim < 2:
        return checks.interval(name, given)
    size = checks.integer(f"the size of {name}", pair.shape[-1], 1, MAX_MODES)
    if pair.shape != (2, size, size) or not np.allclose(pair, pair.mT, rtol=1e-9, atol=0):
        raise InputError(
            f"{name} must be a range, or two symmetric matrices, got shape {pair.shape}"
        )
    pair.flags.writeable = False
    return pair


def _check_crystals(given: Any) -> Array:
    pair = check_matrices("crystals", given).copy()
    if pair.shape[:-2] != (2,):
        raise InputError(f"crystals must be a pair of matrices (S1, S2), got shape {pair.shape}")
    form = symplectic_form(pair.shape[1] // 2)
    for index, crystal in enumerate(pair):
        if np.abs(crystal @ form @ crystal.T - form).max() > 1e-5 * np.abs(crystal).max() ** 2:
            raise InputError(
                f"crystals[{index}] must be symplectic in the order x1, p1, x2, p2. "
                'states.from_convention(..., order="xxpp") reorders matrices'
            )
    pair.flags.writeable = False
    return pair


def _check_stable(crystal: Array, returned: float) -> None:
    if (gain := crystals.round_trip_gain(crystal, returned)) >= 1:
        raise InputError(
            f"the first crystal makes the loop unstable: its spectral radius times "
            f"√(reflectivity (1 - loss)) must be below 1, got {gain:.6g}"
        )


def _check_modes(given: Any, pair: Array | None) -> int:
    implied = 9 if pair is None else pair.shape[1] // 2
    n_modes = checks.integer("n_modes", implied if given is None else given, 1, MAX_MODES)
    if pair is not None and n_modes != implied:
        raise InputError(f"n_modes is {n_modes}, but the crystals have {implied} modes")
    return n_modes


def _check_shots(given: Any, n_modes: int) -> int:
    shots = checks.integer("shots", given, 1, MAX_SHOTS)
    if shots < n_modes:
        raise InputError(
            f"shots must be at least n_modes ({n_modes}), or the estimated covariance is "
            f"singular, got {shots}"
        )
    return shots

"""The Gaussian optical loop of Nokkala, Giorgi and Zambrini."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from qreverb.core import Array, InputError, checks, seeds
from qreverb.core.description import added
from qreverb.gaussian import crystals
from qreverb.gaussian.algebra import symplectic_form
from qreverb.gaussian.channel import Channel
from qreverb.gaussian.physicality import check_matrices
from qreverb.gaussian.system import Detection, GaussianSystem, Sizes
from qreverb.gaussian.wiring import delayed

MAX_MODES = 256


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianLoop(GaussianSystem):
    """Optical modes in a feedback loop, fed Gaussian states and read out by detectors.

    With loop covariance L, and X the direct sum of ⌊N / k⌋ copies of a k-mode input and vacuum::

        measured = the x-rows and x-columns of  S2 ((1 - R) L + R X) S2ᵀ
        L        ← S1 (R L + (1 - R) X) S1ᵀ

    Inputs have shape (T, 2k, 2k). The N (N + 1) / 2 features are the upper triangle, row by row,
    of a draw from Wishart(measured, M) / M. If the inputs have means, so that their shape is
    (T, 2k, 2k + 1), the N measured means come first.

    Args:
        n_modes: N. By default 9, or the size of the matrices given.
        reflectivity: R, from 0 to 1.
        shots: M, the size of the ensemble, at least ``least_shots``. None gives exact moments.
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
        detection: "homodyne" reads each mode's x. "heterodyne" reads x and p, each from half of
            the light, so that there are 2N readings.
        lags: L. The features go on with ⟨x_i(t) x_j(t - k)⟩ over the same copies, row by row, for
            k from 1 to L. The noise of all steps is then drawn jointly, and exactly.
        input_delays: For each of an input's k modes, how many steps late it arrives.
        seed: Fixes the crystals and the noise. If omitted, one is drawn and recorded.

    >>> loop = qr.GaussianLoop(n_modes=1, reflectivity=0.4, shots=None)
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
    detection: str = added("homodyne")
    lags: int = added(0)
    input_delays: Sequence[int] | None = added(None)
    seed: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self._store(
            reflectivity=checks.number("reflectivity", self.reflectivity, 0, 1),
            density=checks.number("density", self.density, 0, 1),
            frequency=checks.number("frequency", self.frequency),
            crystal_time=checks.number("crystal_time", self.crystal_time, 0),
            loss=checks.number("loss", self.loss, 0, 1),
            **self.detectors._asdict(),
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
        if self.input_delays is not None:
            self._store(input_delays=_check_delays(self.input_delays, self.n_modes))
        self.detectors.check_shots(self.least_shots)

    @cached_property
    def sizes(self) -> Sizes:
        """They are known before any crystal is drawn."""
        count, waiting = self.n_modes, _n_waiting(self.input_delays or [0], self.n_modes)
        return Sizes(2 * (count + waiting), 2 * count, count * self.detectors.n_quadratures)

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
        channel = loop_channel(self.symplectics, self.reflectivity, self.loss)
        return delayed(channel, self.input_delays or [0])

    @cached_property
    def detectors(self) -> Detection:
        return Detection(*(getattr(self, name) for name in Detection._fields)).checked()

    def check_input_modes(self, count: int) -> None:
        """Refuse inputs of more modes than the loop has, or of others than are delayed."""
        if count > self.n_modes:
            raise InputError(f"{count}-mode inputs do not fit a loop with n_modes={self.n_modes}")
        if self.input_delays and count != len(self.input_delays):
            raise InputError(
                f"input_delays must have a delay for each mode of an input ({count}), "
                f"got {self.input_delays}"
            )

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
    if pair.shape != (2, *[pair.shape[-2]] * 2):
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


def _check_delays(given: Any, n_modes: int) -> tuple[int, ...]:
    delays = checks.integers("input_delays", given)
    if isinstance(delays, int) or not 0 < len(delays) <= n_modes:
        raise InputError(
            f"input_delays must list a delay for each mode of an input, such as (0, 1), and at "
            f"most n_modes ({n_modes}) of them, got {given!r}"
        )
    what = "the number of modes that wait for their input_delays"
    checks.integer(what, _n_waiting(delays, n_modes), 0, MAX_MODES)
    return delays


def _n_waiting(delays: Sequence[int], n_modes: int) -> int:
    return sum(delays) * (n_modes // len(delays))

"""The network of oscillators of Nokkala et al., Commun. Phys. 4, 53 (2021)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, DivergenceError, InputError, checks, seeds
from qreverb.core.threads import one_thread
from qreverb.gaussian.channel import Channel
from qreverb.gaussian.loop import MAX_MODES
from qreverb.gaussian.system import Detection, GaussianSystem

_MAX_PHASE = 1e8  # radians within one hold
_MAX_RADIUS = 1 - 1e-9  # A mode that no ancilla touches has radius 1, up to rounding.
_PHASES = np.arange(1, 129) / 2  # ω × hold: where the shortest memory is sought
_GOOD_RADIUS = 0.99  # It forgets within some hundred steps.
_MAX_DRAWS, _EFFORT = 100, 10**7  # A large network gets fewer draws, as each takes long.


class Springs(NamedTuple):
    """A network as it is in use, given or drawn.

    Attributes:
        matrix: g, with the ancillas last.
        hold: The time between inputs.
        radius: The factor by which the slowest mean decays in a step. Covariances decay as its
            square.
    """

    matrix: Array
    hold: float
    radius: float


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianNetwork(GaussianSystem):
    """Oscillators joined by springs. At each step the input replaces some of them, the ancillas.

    All then evolve for the time ``hold`` under H = pᵀp / 2 + qᵀ (ω² + Λ) q / 2, where Λ is the
    Laplacian of the springs g. The other N oscillators keep their state, and are measured. Each
    step's measurement uses copies of its own, so it does not disturb them. Quadratures are in units
    of an uncoupled oscillator's vacuum, in which the network starts.

    The inputs and the features are those of ``GaussianLoop``.

    Args:
        n_modes: N. By default 8, or what a matrix of springs leaves beside the ancillas.
        n_ancillas: They take as many copies of the input as fit, and then vacuum.
        frequency: ω, of every oscillator.
        coupling: The range of the spring g between each pair. Of up to 100 draws, the first
            with a spectral radius below 0.99 is kept, or else the one with the least. Or the
            symmetric matrix g, with the ancillas last.
        hold: The time between inputs. At most times a random network remembers for thousands of
            steps, so by default it is the time, up to 64 / ω, at which it forgets soonest.
        shots: The copies measured at each step. None gives the exact moments.
        efficiency: As for ``GaussianLoop``.
        electronic_noise: The same.
        detection: The same.
        seed: Fixes the springs and the noise. If omitted, one is drawn and recorded.

    >>> network = qr.GaussianNetwork(n_modes=3, seed=0)
    >>> qr.Encoded(network, "displacement").transform([0.2, 0.9]).shape  # 3 means, 6 covariances
    (2, 9)
    """

    n_modes: int = None  # type: ignore[assignment]
    n_ancillas: int = 1
    frequency: float = 0.25
    coupling: Any = (0.0, 0.2)
    hold: float | None = None
    shots: int | None = 100_000
    efficiency: float = 1.0
    electronic_noise: float = 0.0
    detection: str = "homodyne"
    seed: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        n_ancillas = checks.integer("n_ancillas", self.n_ancillas, 1, MAX_MODES)
        coupling = _check_coupling(self.coupling)
        implied = 8 if isinstance(coupling, tuple) else len(coupling) - n_ancillas
        given = implied if self.n_modes is None else self.n_modes
        self._store(
            n_modes=checks.integer("n_modes", given, 1, MAX_MODES),
            n_ancillas=n_ancillas,
            frequency=checks.positive("frequency", self.frequency),
            coupling=coupling,
            hold=None if self.hold is None else checks.positive("hold", self.hold),
            seed=seeds.resolve(self.seed),
            **{k: v for k, v in self.detectors._asdict().items() if k != "lags"},
        )
        fastest = (self.frequency**2 + 2 * (self.n_modes + n_ancillas) * np.max(coupling)) ** 0.5
        checks.number("the phase within one hold", fastest * self._holds.max(), 0, _MAX_PHASE)
        self.detectors.check_shots(self.n_modes * self.detectors.n_quadratures)
        if isinstance(coupling, np.ndarray):
            if self.n_modes != implied:
                raise InputError(f"n_modes is {self.n_modes}, but coupling leaves {implied} modes")
            if (radius := self._timed(coupling).radius) > _MAX_RADIUS:
                raise InputError(
                    "the network never forgets: the spectral radius of its step must be below 1, "
                    f"got {radius:.6g}. Change the hold, and leave no mode apart from the ancillas"
                )

    @cached_property
    def springs(self) -> Springs:
        """The ``matrix`` g and the ``hold`` in use, and the spectral ``radius`` of a step."""
        if isinstance(self.coupling, np.ndarray):
            return self._timed(self.coupling)
        rng, size = seeds.generator(self.seed, "springs"), self.n_modes + self.n_ancillas
        best = Springs(np.empty(0), 0.0, np.inf)
        for _ in range(np.clip(_EFFORT // (len(self._holds) * size**3), 2, _MAX_DRAWS)):
            above = np.triu(rng.uniform(self.coupling[0], self.coupling[1], (size, size)), 1)
            best = min(best, self._timed(above + above.T), key=lambda each: each.radius)
            if best.radius <= _GOOD_RADIUS:
                break
        if best.radius > _MAX_RADIUS:
            raise DivergenceError(
                "no random network had a fading memory. Change the hold or the range of the "
                "coupling, or add ancillas"
            )
        return best

    @property
    def channel(self) -> Channel:
        (rows,) = self._steps(self.springs.matrix, [self.springs.hold])
        return Channel(rows, rows)

    @cached_property
    def detectors(self) -> Detection:
        settings = self.shots, self.efficiency, self.electronic_noise, self.detection
        return Detection(*settings).checked()

    def export_state(self) -> dict[str, Any]:
        return super().export_state() | self.springs._asdict()

    def import_state(self, values: dict[str, Any]) -> None:
        super().import_state(values)
        size = self.n_modes + self.n_ancillas
        matrix = checks.shaped("the springs", values["matrix"], size, size)
        self._store(springs=Springs(matrix, values["hold"], values["radius"]))

    @property
    def _holds(self) -> Array:
        return _PHASES / self.frequency if self.hold is None else np.array([self.hold])

    @one_thread()
    def _timed(self, matrix: Array) -> Springs:
        """Return the network at the hold where its memory is shortest."""
        kept = (rows[:, : len(rows)] for rows in self._steps(matrix, self._holds))
        radii = np.array([np.abs(np.linalg.eigvals(each)).max() for each in kept])
        return Springs(matrix, float(self._holds[radii.argmin()]), float(radii.min()))

    def _steps(self, matrix: Array, holds: Iterable[float]) -> Iterator[Array]:
        """Yield the kept oscillators' rows of each hold's symplectic matrix."""
        laplacian = np.diag(matrix.sum(axis=1)) - matrix
        squares, modes = np.linalg.eigh(self.frequency**2 * np.eye(len(matrix)) + laplacian)
        frequencies = np.sqrt(np.maximum(squares, self.frequency**2))
        ratios = frequencies / self.frequency
        for hold in holds:
            cosine, sine = np.cos(frequencies * hold), np.sin(frequencies * hold)
            each = np.array([[cosine, sine / ratios], [-sine * ratios, cosine]])
            blocks = modes[: self.n_modes] * each[:, :, None] @ modes.T
            yield blocks.transpose(2, 0, 3, 1).reshape(2 * self.n_modes, -1)


def _check_coupling(given: Any) -> tuple[float, float] | Array:
    if (springs := checks.array("coupling", given).copy()).ndim < 2:
        return checks.interval("coupling", given, 0)
    if springs.shape != (len(springs),) * 2:
        raise InputError(f"coupling must be a range or a square matrix, got shape {springs.shape}")
    if not np.allclose(springs, springs.T, rtol=1e-9, atol=0):
        raise InputError("coupling must be symmetric")
    checks.number("each coupling", springs.min(initial=0), 0)
    springs.flags.writeable = False
    return springs

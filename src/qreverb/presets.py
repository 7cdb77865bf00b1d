"""Ready-made models for a ``tasks.Recall``, at the hybrid paper's default settings (its Table 1).

Those are a loop of 9 modes, with a reflectivity of 0.4 and 100,000 shots, and 45 softplus units.
Every preset takes the task, and the same ``settings`` as keywords, so that one set of them
describes a comparison: those of ``GaussianLoop``, those of ``EchoStateNetwork`` (but ``density`` is
the loop's), ``readout``, ``washout`` and ``seed``. A preset with no loop or no network has no use
for some of them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import expm

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, InputError, checks, seeds
from qreverb.core.composites import Chain, SideBySide
from qreverb.core.description import argument_names
from qreverb.gaussian import crystals
from qreverb.gaussian.loop import GaussianLoop
from qreverb.gaussian.quantities import StateFunction, resolve
from qreverb.gaussian.system import MAX_SHOTS
from qreverb.learning.cascade import Cascade
from qreverb.learning.model import Model
from qreverb.learning.reservoir_computer import ReservoirComputer
from qreverb.smoothing.smoother import Smoother
from qreverb.tasks.recall import Recall

_LINEAR_GAINS = {"feedback_gain": 0.7, "input_gain": 10 ** (-4 / 3)}
_NONLINEAR_GAINS = {"feedback_gain": 0.1, "input_gain": 0.01}


def hybrid(task: Recall, **settings: Any) -> Cascade:
    """Return the paper's model for a ``task``: a loop, cascaded into a network.

    The ``settings`` are listed at the head of this module.

    >>> model = qr.presets.hybrid(qr.tasks.Recall("trace", delay=3), n_modes=5, n_units=20)
    >>> model.first.n_modes, model.second.n_units
    (5, 20)
    """
    loop, network, training = _parts(task, settings)
    return Cascade(loop, network, **training)


def quantum_only(task: Recall, **settings: Any) -> ReservoirComputer:
    """Return two independent loops side by side, for a readout of the hybrid's size.

    The ``task`` and the ``settings`` are those of ``hybrid``.

    >>> model = qr.presets.quantum_only(qr.tasks.Recall("trace"))
    >>> [loop.n_features for loop in model.reservoir.reservoirs]
    [45, 45]
    """
    loop, network, training = _parts(task, settings)
    return ReservoirComputer(SideBySide([loop, loop.replace(seed=network.seed)]), **training)


def classical_only(task: Recall, **settings: Any) -> ReservoirComputer:
    """Return a network fed the x-covariance measured directly on all the copies of the input.

    It meets the loop's detectors. Unless ``n_units`` is given, it has as many units as the hybrid
    has features: 90.

    The ``task`` and the ``settings`` are those of ``hybrid``.

    >>> detector, network = qr.presets.classical_only(qr.tasks.Recall("trace")).reservoir.reservoirs
    >>> detector.shots, network.n_units
    (900000, 90)
    """
    loop, network, training = _parts(task, settings)
    shots = loop.shots and loop.shots * (loop.n_modes // task.n_modes)
    detector = _direct_detection(loop, np.eye(2 * task.n_modes), shots)
    n_units = settings.get("n_units", network.n_units + loop.n_features)
    return ReservoirComputer(Chain([detector, network.replace(n_units=n_units)]), **training)


def smoother(task: Recall, **settings: Any) -> Smoother:
    """Return the hybrid's loop, with a Kalman smoother in place of its network and readouts.

    The ``task`` and the ``settings`` are those of ``hybrid``.

    >>> task = qr.tasks.Recall("trace", delay=3)
    >>> print(qr.trial(qr.presets.smoother(task), task, seed=0).scores["error"] < 0.01)
    True
    """
    loop, _, training = _parts(task, settings)
    return Smoother(loop, task.quantity, task.delay, washout=training["washout"])


def tomography(task: Recall, **settings: Any) -> Smoother:
    """Return the yardstick: homodyne tomography of all the copies that the loop would be fed.

    There is no reservoir. The copies are shared evenly among a few local oscillator angles, and
    meet the loop's detectors. The smoother estimates each state, and then only stores it. It may
    use as many ``lags`` as the loop.

    The ``task`` and the ``settings`` are those of ``hybrid``.

    >>> detector = qr.presets.tomography(qr.tasks.Recall("trace")).first
    >>> detector.n_modes, detector.shots  # Three angles share 9 × 100,000 copies.
    (3, 300000)
    """
    loop, _, training = _parts(task, settings)
    angles = _homodyne_angles(task.n_modes)[: 1 if loop.detection == "heterodyne" else None]
    copies = max(loop.n_modes // task.n_modes, 1)
    shots = loop.shots and loop.shots * copies // len(angles)
    phase_shifts = expm(
        crystals.generator(angles.ravel(), *np.zeros((2, angles.size, angles.size)))
    )
    detector = _direct_detection(loop, phase_shifts, shots)
    length = 1 + max(loop.input_delays or [0]) + detector.lags
    return Smoother(detector, task.quantity, task.delay, length=length, washout=training["washout"])


def _direct_detection(loop: GaussianLoop, optics: Array, shots: int | None) -> GaussianLoop:
    """Return the loop's detectors behind ``optics``, with no light going round.

    Outcomes are then independent unless they belong to one input, so further lags hold nothing.
    """
    detector = GaussianLoop(
        crystals=[optics] * 2,
        reflectivity=1,
        shots=None,
        efficiency=loop.efficiency,
        electronic_noise=loop.electronic_noise,
        detection=loop.detection,
        lags=min(loop.lags, int(np.ptp(loop.input_delays or 0))),
        input_delays=loop.input_delays,
        seed=loop.seed,
    )
    if shots is None:
        return detector
    return detector.replace(shots=min(max(shots, detector.least_shots), int(MAX_SHOTS)))


def _homodyne_angles(n_modes: int) -> Array:
    """Return each mode's angle in each setting.

    Three angles fix one mode. Three more, turned from mode to mode, fix the correlations.
    """
    aligned = np.pi / 3 * np.arange(3)[:, None] + np.zeros(n_modes)
    turned = aligned + np.pi / n_modes * np.arange(n_modes)
    return aligned if n_modes == 1 else np.concatenate([aligned, turned])


def comparison(task: Recall, **settings: Any) -> dict[str, Model]:
    """Return the models by name, at equal readout size. ``n_units`` is the hybrid's.

    The ``task`` and the ``settings`` are those of ``hybrid``.

    >>> list(qr.presets.comparison(qr.tasks.Recall("trace")))
    ['hybrid', 'quantum_only', 'classical_only']
    """
    loop, network, _ = _parts(task, settings)
    widened = settings | {"n_units": network.n_units + loop.n_features}
    return {
        "hybrid": hybrid(task, **settings),
        "quantum_only": quantum_only(task, **settings),
        "classical_only": classical_only(task, **widened),
    }


def paper_network(quantity: str | StateFunction) -> EchoStateNetwork:
    """Return the hybrid's network for a quantity, to put behind a first stage of your own.

    Its gains depend on whether the ``quantity``, as in ``tasks.Recall``, is linear in the state.

    >>> [qr.presets.paper_network(name).feedback_gain for name in ("trace", "purity")]
    [0.7, 0.1]
    """
    return EchoStateNetwork(**_network_settings(resolve(quantity).linear))


def forecaster(kind: str = "esn") -> Model:
    """Return an untuned model for a classical series.

    Args:
        kind: "esn", "loop", "oscillators", or "cascade" for the oscillators and then a network.

    >>> wave = np.sin(0.3 * np.arange(300))
    >>> qr.presets.forecaster("esn").fit(wave[:-1], wave[1:]).forecast(10).shape
    (10,)
    """
    from qreverb.quantum.oscillators import CoupledOscillators  # No other preset needs to load it.

    pair = CoupledOscillators(
        frequencies=(0.1, -0.2),
        coupling=0.3,
        decay=(0.11, 0.13),
        drive=(0.3, 0.1),
        hold=5,
        samples=4,
    )
    single = {"esn": EchoStateNetwork(), "loop": GaussianLoop(shots=None), "oscillators": pair}
    if checks.choice("the model", kind, [*single, "cascade"]) in single:
        return ReservoirComputer(single[kind])
    return Cascade(pair, EchoStateNetwork(n_units=64))


def _network_settings(linear: bool) -> dict[str, Any]:
    gains = _LINEAR_GAINS if linear else _NONLINEAR_GAINS
    return {"n_units": 45, "activation": "softplus", "scaling": "norm", **gains}


class _Parts(NamedTuple):
    loop: GaussianLoop
    network: EchoStateNetwork
    training: dict[str, Any]


def _parts(task: Recall, settings: dict[str, Any]) -> _Parts:
    if not isinstance(task, Recall):
        raise InputError(f"task must be a tasks.Recall, got {type(task).__name__}")
    seed = seeds.resolve(settings.get("seed"))
    loop: dict[str, Any] = {}
    network: dict[str, Any] = _network_settings(task.is_linear)
    training = {
        "washout": task.lengths[0],
        "output": task.output,
        "readout": "least_squares",
        "scale_inputs": False,
    }
    owners = {
        **dict.fromkeys(argument_names(EchoStateNetwork), network),
        **dict.fromkeys(argument_names(GaussianLoop), loop),
        **dict.fromkeys(("readout", "washout"), training),
    }
    for name, value in settings.items():
        if name not in owners:
            raise InputError(f"presets have no setting {name!r}. They have: {', '.join(owners)}")
        owners[name][name] = value
    loop["seed"] = seed
    first = GaussianLoop(**loop)
    first.check_input_modes(task.n_modes)
    return _Parts(
        first,
        EchoStateNetwork(**network, seed=seeds.derive(seed, "second")),
        training,
    )

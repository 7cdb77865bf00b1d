"""Each public call, with each argument replaced by nonsense, gives a result or an error of ours."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.core.description import parameters
from qreverb.errors import QreverbError

STATES = qr.states.random(300, seed=0)
NUMBERS = np.random.default_rng(0).random(300)
LOOP, NETWORK = qr.GaussianLoop(n_modes=2, seed=0), qr.EchoStateNetwork(n_units=6, seed=0)
MODES = {"frequencies": (0.1, -0.2), "decay": 0.4, "drive": 0.05, "hold": 2}
PAIR = qr.CoupledOscillators(**MODES, shots=100)
FLIP = np.array([[0.0, 1], [1, 0]])
SPINS = qr.IsingSpins(n_spins=2, samples=2, shots=10, seed=0)
SITES = qr.OpenSystem(hamiltonian=np.kron(FLIP, FLIP), hold=1, reset=qr.Reset(0, to="input"))
WATCHED = PAIR.replace(kerr=-1, monitor=qr.Homodyne(), shots=1)
SHORT = {"washout": 20, "train": 200, "test": 30}
TASK = qr.tasks.Recall("trace", 1, **SHORT)
RECORD = LOOP.transform(STATES)
SAMPLES = np.random.default_rng(0).integers(0, 4, (3, 20, 2))

NONSENSE = {
    "None": None,
    "text": "nonsense",
    "object": object(),
    "dict": {"a": 1},
    "complex": 1j,
    "nan": np.nan,
    "inf": np.inf,
    "negative": -1,
    "zero": 0,
    "fraction": 0.5,
    "huge": 10**15,
    "largest": 1e300,
    "empty": [],
    "ragged": [[1], [1, 2]],
    "no columns": np.empty((300, 0)),
    "nans": np.full(300, np.nan),
    "large": 1e100,
    "large values": 1e100 * NUMBERS,
    "largest values": 1e200 * NUMBERS,
    "wrong shape": np.ones((2, 3, 5)),
    "huge array": np.broadcast_to(1.0, (10**10, 2, 2)),
    "huge range": range(10**12),
}


def computer():
    return qr.ReservoirComputer(NETWORK).fit(NUMBERS[:-1], NUMBERS[1:])


def smoother():
    return qr.Smoother(LOOP, "purity", length=2).fit(STATES)


def result():
    return qr.sweep(
        lambda a, b: (qr.ReservoirComputer(LOOP), TASK), {"a": [1], "b": [1]}, realizations=1
    )


def use(thing):
    """Build a description again with changed arguments, and put it to work."""

    def call(**arguments):
        built = type(thing)(**arguments)
        if isinstance(built, qr.Reservoir):
            return built.transform(STATES[:5] if thing.takes_states else NUMBERS[:5])
        if isinstance(built, qr.Reset):
            return SITES.replace(reset=built).transform(NUMBERS[:5])
        if isinstance(built, qr.Weak | qr.Rewind):
            return SPINS.replace(monitor=built).transform(NUMBERS[:5])
        if isinstance(built, qr.Homodyne | qr.PhotonCounting):
            return WATCHED.replace(monitor=built).transform(NUMBERS[:5])
        if isinstance(built, qr.tasks.Capacity):
            return qr.trial(NETWORK, built, seed=0)
        if isinstance(built, qr.tasks.Task):
            return built.data(0)
        if isinstance(built, qr.Smoother):
            return built.fit(STATES).predict(STATES[:2])
        if isinstance(built, qr.Model):
            return built.fit(NUMBERS, NUMBERS > 0.5).predict(NUMBERS[:2])
        return built.train(RECORD, NUMBERS)

    return call, parameters(thing)


DESCRIPTIONS = [
    *(LOOP, NETWORK, PAIR, PAIR.replace(kerr=-1), qr.CoupledQubits(**MODES), qr.Measured()),
    *(qr.OpenSystem(hamiltonian=FLIP, drives=FLIP, hold=1), qr.DelayLine(), qr.Encoded(LOOP)),
    *(qr.GaussianNetwork(n_modes=2, seed=0), LOOP.replace(lags=1, input_delays=[1])),
    *(SPINS, SPINS.replace(monitor=qr.Weak(0.5)), SITES, SITES.replace(shots=3), WATCHED),
    *(WATCHED.replace(kerr=0, monitor=qr.PhotonCounting()), qr.Feedback(SPINS), qr.Feedback(PAIR)),
    *(qr.Reset(0, to="input"), qr.Weak(1), qr.Rewind(1), qr.Homodyne(), qr.PhotonCounting()),
    *(qr.tasks.QubitRecall(1, **SHORT), qr.tasks.Classify([[0], [1]] * 2, [0, 1] * 2)),
    *(PAIR.replace(kerr=-1, approximation=each) for each in ("mean_field", "cumulants")),
    *(PAIR.replace(kerr=1e-4, drive=1), qr.tasks.Capacity(1, steps=200)),
    *(qr.Chain([NETWORK]), qr.SideBySide([NETWORK]), qr.Ridge(), qr.ValidatedRidge()),
    *(qr.ReservoirComputer(NETWORK), qr.Cascade(PAIR, NETWORK), qr.Classifier(NETWORK)),
    *(qr.Smoother(LOOP), TASK, qr.tasks.Series(NUMBERS, NUMBERS), qr.tasks.Forecast(NUMBERS)),
    *(qr.tasks.DelayedRecall(1, **SHORT), qr.tasks.Parity(**SHORT), qr.tasks.Narma(**SHORT)),
    *(qr.tasks.SineSquare(**SHORT), qr.tasks.ChannelEqualization(**SHORT)),
    *(qr.tasks.MackeyGlass(**SHORT), qr.tasks.Lorenz(**SHORT)),
]
s, a, ax = qr.states, qr.analysis, {"ax": Figure().subplots()}
CALLS = {
    **{
        f"{type(each).__name__} {index}": lambda each=each: use(each)
        for index, each in enumerate(DESCRIPTIONS)
    },
    **{
        f"{type(each).__name__}.run": lambda each=each: (
            each.run,
            {"inputs": STATES[:3] if each.takes_states else NUMBERS[:3], "state": None},
        )
        for each in DESCRIPTIONS
        if isinstance(each, qr.Reservoir)
    },
    **{
        f.__name__: lambda f=f: (f, {"states": qr.states.random(3, 2, seed=0)})
        for f in (s.purity, s.energy, s.symplectic_eigenvalues, s.make_physical, s.means)
    },
    "qubit": lambda: (s.qubit, {"vectors": [0, 0, 1]}),
    "bloch": lambda: (s.bloch, {"states": np.eye(2) / 2}),
    "measurement_time": lambda: (SPINS.measurement_time, {"steps": 1}),
    "within": lambda: (SPINS.within, {"time": 1e3, "steps": 1}),
    "vacuum": lambda: (s.vacuum, {"n_modes": 1}),
    "squeezed": lambda: (s.squeezed_thermal, {"photons": 1, "squeezing": 0.1, "angle": 0}),
    "two-mode": lambda: (s.two_mode_squeezed_thermal, {"photons": 1, "squeezing": 0.1}),
    "random": lambda: (s.random, {"count": 2, "n_modes": 1, "max_photons": 1, "seed": 0}),
    "displaced": lambda: (s.displaced, {"states": STATES, "shift": [1, 0]}),
    "fidelity": lambda: (s.fidelity, {"first": STATES, "second": STATES}),
    "negativity": lambda: (s.log_negativity, {"states": s.vacuum(2), "modes": 0}),
    "physical": lambda: (s.is_physical, {"states": STATES, "tolerance": 1e-6}),
    "convention": lambda: (s.from_convention, {"states": STATES, "order": "xxpp", "hbar": 1}),
    "nmse": lambda: (
        qr.metrics.nmse,
        {"truth": NUMBERS, "estimate": NUMBERS, "normalization": "power"},
    ),
    "nrmse": lambda: (qr.metrics.nrmse, {"truth": NUMBERS, "estimate": NUMBERS}),
    "time_trace": lambda: (PAIR.time_trace, {"inputs": [1], "samples": 2}),
    "response": lambda: (PAIR.response, {"inputs": [1]}),
    "populated": lambda: (PAIR.populated_states, {"inputs": [1], "threshold": 0.1}),
    "memory_time": lambda: (PAIR.memory_time, {"bias": 0}),
    "density": lambda: (PAIR.density_matrix, {"state": PAIR.run([1])[1], "cutoff": 3}),
    "fit": lambda: (qr.ReservoirComputer(NETWORK).fit, {"inputs": NUMBERS, "targets": NUMBERS}),
    "cascade": lambda: (
        qr.Cascade(LOOP, NETWORK).fit,
        {"inputs": STATES, "targets": STATES, "y_link": NUMBERS},
    ),
    "classify": lambda: (qr.Classifier(NETWORK).fit, {"inputs": NUMBERS, "targets": NUMBERS > 0.5}),
    "partial_fit": lambda: (
        computer().partial_fit,
        {"inputs": NUMBERS, "targets": NUMBERS, "forgetting": 0.9},
    ),
    "predict": lambda: (computer().predict, {"inputs": NUMBERS}),
    "score": lambda: (computer().score, {"inputs": NUMBERS, "targets": NUMBERS}),
    "stream": lambda: (computer().stream, {"series": 0}),
    "forecast": lambda: (computer().forecast, {"steps": 2, "limit": 5}),
    "smoother": lambda: (
        qr.Smoother(qr.Measured(), length=2).fit,
        {"inputs": RECORD, "targets": None, "states": STATES},
    ),
    "interval": lambda: (smoother().interval, {"inputs": STATES[:3], "level": 0.9}),
    "preset": lambda: (
        qr.presets.tomography,
        {"task": TASK, "shots": 100, "washout": 1, "seed": 0},
    ),
    "forecaster": lambda: (qr.presets.forecaster, {"kind": "esn"}),
    "ahead": lambda: (qr.tasks.ahead, {"series": NUMBERS, "horizon": 1}),
    "trial": lambda: (
        qr.trial,
        {"model": computer(), "task": qr.tasks.Narma(**SHORT), "seed": 0, "realization": 0},
    ),
    "compare": lambda: (
        qr.compare,
        {"model": computer(), "task": qr.tasks.Narma(**SHORT), "realizations": 1, "n_features": 2},
    ),
    "baselines": lambda: (
        qr.tasks.baselines,
        {"task": qr.tasks.Narma(**SHORT), "n_features": 2, "seed": 0},
    ),
    "outlook": lambda: (qr.outlook, {"model": computer(), "series": NUMBERS, "horizon": 2}),
    "sweep": lambda: (
        qr.sweep,
        {
            "case": lambda: (qr.ReservoirComputer(LOOP), TASK),
            "grid": {},
            "realizations": 1,
            "seed": 0,
            "workers": 1,
            "executor": None,
            "checkpoint": None,
        },
    ),
    "summarize": lambda: (qr.summarize, {"result": result(), "score": "error"}),
    "experiment": lambda: (qr.run_experiment, {"path": None}),
    "reproduce": lambda: (qr.papers.reproduce, {"folder": None, "figures": [], "realizations": 1}),
    "predict_error": lambda: (qr.design.predict_error, {"loop": LOOP, "task": TASK}),
    "shots_needed": lambda: (qr.design.shots_needed, {"loop": LOOP, "task": TASK, "error": 0.9}),
    "optimize": lambda: (
        qr.design.optimize_loop,
        {
            "loop": LOOP,
            "task": TASK,
            "coupling": (0, 1),
            "squeezing": (0, 0),
            "reflectivity": (0, 1),
            "starts": 1,
        },
    ),
    "capacity": lambda: (
        a.processing_capacity,
        {
            "source": NETWORK,
            "inputs": None,
            "max_degree": 1,
            "max_delay": 2,
            "steps": 300,
            "washout": 10,
            "significance": 0.1,
            "seed": 0,
        },
    ),
    "memory": lambda: (a.memory_capacity, {"source": RECORD, "inputs": NUMBERS}),
    "eigentasks": lambda: (
        a.eigentasks,
        {"source": PAIR, "inputs": None, "steps": 300, "washout": 1},
    ),
    "record eigentasks": lambda: (
        a.eigentasks,
        {"source": RECORD, "shots": 100, "kind": "covariances", "samples": 1},
    ),
    "resolvable": lambda: (a.resolvable_capacity, {"result": a.eigentasks(PAIR), "shots": 10}),
    "echo": lambda: (
        a.echo_state_test,
        {"source": NETWORK, "inputs": None, "noise": None, "tolerance": 0.1, "steps": 50},
    ),
    "align": lambda: (qr.align, {"features": RECORD, "inputs": STATES, "offset": None}),
    "fit_record": lambda: (
        qr.fit_record,
        {
            "features": RECORD,
            "known": STATES,
            "quantity": "trace",
            "delay": 0,
            "targets": None,
            "model": "readout",
            "offset": 0,
            "seed": 0,
        },
    ),
    "fit_labels": lambda: (
        qr.fit_record,
        {"features": RECORD, "known": None, "labels": np.arange(len(RECORD)) % 2, "delay": 1},
    ),
    "traces": lambda: (
        qr.files.homodyne_covariances,
        {"record": RECORD.reshape(2, -1, 1), "hbar": 2, "temporal_mode": [1, 2], "means": True},
    ),
    "estimates": lambda: (qr.Estimates, {"source": smoother(), "level": 0.9}),
    "homodyne": lambda: (
        qr.files.read_features,
        {
            "record": SAMPLES,
            "vacuum": SAMPLES,
            "dark": None,
            "hbar": None,
            "axes": "steps,shots,modes",
            "shots": None,
        },
    ),
    "counts": lambda: (qr.files.photon_probabilities, {"record": SAMPLES, "levels": 2}),
    "read_array": lambda: (qr.files.read_array, {"path": None}),
    "read_states": lambda: (qr.files.read_states, {"path": None}),
    "read_table": lambda: (qr.files.read_table, {"path": None}),
    "save": lambda: (qr.save, {"thing": LOOP, "path": "a"}),
    "load": lambda: (qr.load, {"path": None}),
    "register": lambda: (qr.register, {"thing": None}),
    "curves": lambda: (
        qr.plot.curves,
        {
            "result": result(),
            "x": "a",
            "hue": "b",
            "score": None,
            "average": "median",
            "xscale": "log",
            "yscale": None,
        }
        | ax,
    ),
    "heat_map": lambda: (
        qr.plot.heat_map,
        {"result": result(), "x": "a", "y": "b", "limits": (1, 2), "scale": None} | ax,
    ),
    "noise": lambda: (PAIR.noise, {"inputs": [1]}),
    "calibrate": lambda: (
        qr.calibrate,
        {
            "guess": PAIR,
            "inputs": NUMBERS[:3],
            "features": PAIR.transform(NUMBERS[:3]),
            "vary": "drive",
            "washout": 0,
        },
    ),
    "tune": lambda: (
        qr.tune,
        {
            "model": NETWORK,
            "task": qr.tasks.Narma(**SHORT),
            "space": {"bias": (0, 1)},
            "baselines": False,
            "objective": None,
        }
        | dict.fromkeys(
            ["trials", "realizations", "test_realizations", "seed", "batch", "workers"], 1
        ),
    ),
    "series": lambda: (
        qr.plot.series,
        {"truth": NUMBERS, "estimate": NUMBERS, "interval": None} | ax,
    ),
    "ellipses": lambda: (qr.plot.ellipses, {"states": STATES[:2]} | ax),
    "plot capacity": lambda: (qr.plot.capacity, {"result": None} | ax),
}


@pytest.mark.filterwarnings(
    "ignore:More than 20 figures", "ignore:.*(validity|record|still has capacity|non-positive)"
)
@pytest.mark.parametrize("name", CALLS)
def test_nonsense_gets_a_result_or_an_error_of_ours(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (function, arguments), problems = CALLS[name](), []
    for argument in arguments:
        for kind, value in NONSENSE.items():
            try:
                found = function(**arguments | {argument: value})
                if isinstance(found, np.ndarray) and not np.isfinite(found).all():
                    problems.append(f"{argument}={kind}: not finite")
            except QreverbError, OSError:
                pass
            except Exception as error:
                problems.append(f"{argument}={kind}: {type(error).__name__} {str(error)[:70]}")
    assert not problems, "\n".join(problems)

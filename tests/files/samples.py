"""One fitted model of each kind, with every savable type among their parts."""

import numpy as np

import qreverb as qr

STATES = qr.states.random(460, seed=0)
NUMBERS = np.sin(0.3 * np.arange(460)) + 0.1 * np.random.default_rng(0).random(460)
SPLIT = 450

LOOP = qr.GaussianLoop(n_modes=2, shots=1000, seed=0)
NETWORK = qr.EchoStateNetwork(n_units=5, seed=1)
SPINS = qr.IsingSpins(n_spins=3, samples=2, disorder=0.1, observables=("x", "zz"), seed=2)
MODES = {"frequencies": (0.1, -0.2), "coupling": 0.3, "decay": 0.4, "drive": 0.05, "hold": 2}
FLIP = np.array([[0, 1], [1, 0]])


def fitted():
    """Yield a name, a model, and inputs that continue its training."""
    x, u = STATES[:SPLIT], NUMBERS[:SPLIT]
    yield "cascade", qr.Cascade(LOOP, NETWORK, readout=qr.Ridge(1e-3)).fit(x, x), STATES[SPLIT:]
    yield "two-loops", qr.Cascade(LOOP, LOOP, readout=qr.LeastSquares()).fit(x, x), STATES[SPLIT:]
    yield "smoother", qr.Smoother(LOOP, "purity", [0, 9], length=3).fit(x), STATES[SPLIT:]
    record = LOOP.transform(STATES)
    found = qr.fit_record(record[:SPLIT], x, "trace", model="readout")
    yield "measured", found.model, record[SPLIT:]
    lossy = qr.GaussianLoop(n_modes=3, loss=0.2, seed=0).transform(STATES)
    yield "lab-smoother", qr.fit_record(lossy[:SPLIT], x, "purity", [0, 9]).model, lossy[SPLIT:]
    moved = qr.states.displaced(STATES, np.c_[NUMBERS, NUMBERS[::-1] ** 2])
    paired = LOOP.replace(lags=1, loss=0.2, input_delays=[1], detection="heterodyne")
    yield "two-time", qr.Smoother(paired, "energy", [0, 9]).fit(moved[:SPLIT]), moved[SPLIT:]
    pairs = qr.GaussianLoop(n_modes=2, loss=0.2, lags=2, seed=0).transform(STATES)
    yield "lab-two-time", qr.fit_record(pairs[:SPLIT], x, "purity", lags=2).model, pairs[SPLIT:]
    springs = qr.Encoded(qr.GaussianNetwork(n_modes=2, seed=0), "displacement")
    yield "network", qr.ReservoirComputer(springs).fit(u, np.roll(u, 1)), NUMBERS[SPLIT:]
    labels = np.where(u > 0, "up", "down")
    yield "classifier", qr.Classifier(NETWORK).fit(u, labels), NUMBERS[SPLIT:]
    pieces = qr.Classifier(NETWORK, per="sequence").fit(np.split(u, 30), labels[::15])
    yield "sequences", pieces, NUMBERS[SPLIT:]
    members = [
        qr.EchoStateNetwork(n_units=17, density=0.1, seed=2),
        qr.DelayLine(2, 1),
        qr.Encoded(LOOP.replace(coupling=np.zeros((2, 2, 2)), squeezing=[0.1 * FLIP] * 2)),
        qr.CoupledOscillators(**MODES, levels=2, shots=100, seed=3),
        qr.CoupledOscillators(**MODES, kerr=-0.1, measure="photons", seed=4),
        qr.CoupledQubits(**MODES, seed=5),
        qr.OpenSystem(hamiltonian=FLIP, drives=FLIP, jumps=np.triu(FLIP), hold=1, seed=6),
    ]
    model = qr.ReservoirComputer(qr.SideBySide(members), readout=qr.ValidatedRidge())
    yield "all", model.fit(u[:-1], u[1:]), NUMBERS[SPLIT - 1 :]
    modes = qr.CoupledOscillators(**MODES, kerr=-1, squeezing=0.02j, levels=(3, 2), seed=7)
    sites = qr.OpenSystem(
        hamiltonian=np.kron(FLIP, FLIP), drives=np.diag(range(4)), hold=1, reset=qr.Reset(1), seed=8
    )
    members = [
        qr.Feedback(SPINS.replace(monitor=qr.Weak(1), shots=100)),
        SPINS.replace(monitor=qr.Rewind(1), decay=0.1),
        sites.replace(shots=3),
        modes,
        modes.replace(monitor=qr.Homodyne(0.8, phase=1), shots=2, drive=(0.1, 0.1j)),
        qr.CoupledQubits(**MODES, monitor=qr.Heterodyne(channels=0), shots=1, seed=5),
        qr.CoupledOscillators(**MODES, monitor=qr.PhotonCounting(), shots=1000, seed=3),
    ]
    model = qr.ReservoirComputer(qr.SideBySide(members), washout=10)
    yield "back-action", model.fit(u[-150:-1], u[-149:]), NUMBERS[SPLIT - 1 :]
    bright = qr.CoupledOscillators(**MODES | {"drive": 1.5}, kerr=-1e-3, measure="quadratures")
    limits = [bright.replace(approximation=each) for each in (None, "mean_field", "cumulants")]
    model = qr.ReservoirComputer(qr.SideBySide(limits), readout=qr.Ridge(1.0), washout=5)
    yield "limits", model.fit(u[-31:-1], u[-30:]), NUMBERS[SPLIT - 1 :]
    qubits = qr.states.qubit(np.c_[NUMBERS, NUMBERS[::-1], NUMBERS**2])
    yield "spins", qr.ReservoirComputer(SPINS).fit(qubits[:SPLIT], u), qubits[SPLIT:]

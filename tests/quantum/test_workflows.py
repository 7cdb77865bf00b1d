"""Spins, resets, monitors and feedback in sweeps, experiment files and analyses."""

import numpy as np
import pytest
import qutip

import qreverb as qr

CHAIN = [[0, 0.3, 0], [0.3, 0, 0.2], [0, 0.2, 0]]  # Some random couplings forget very slowly.
SPINS = qr.IsingSpins(n_spins=3, coupling=CHAIN, samples=1, observables="z", shots=100, seed=0)
QUBIT = qr.CoupledQubits(frequencies=0.3, decay=1, drive=0.5, hold=1, shots=8, seed=0)
MODE = qr.CoupledOscillators(frequencies=0.3, decay=1, drive=0.5j, hold=1, shots=8, seed=0)
X, Z, ONE = qutip.sigmax(), qutip.sigmaz(), qutip.qeye(2)
SITES = qr.OpenSystem(hamiltonian=(X & X) + (Z & ONE), drives=X & ONE, hold=0.5, shots=8, seed=0)
RESERVOIRS = {
    "spins": SPINS,
    "weak": SPINS.replace(monitor=qr.Weak(0.5)),
    "rewind": SPINS.replace(monitor=qr.Rewind(2)),
    "reset": SITES.replace(reset=qr.Reset(1, to="input")),
    "homodyne": MODE.replace(kerr=-1, monitor=qr.Homodyne()),
    "heterodyne": MODE.replace(monitor=qr.Heterodyne()),
    "counting": QUBIT.replace(monitor=qr.PhotonCounting()),
    "feedback": qr.Feedback(SPINS, 0.1),
}
TASK = qr.tasks.DelayedRecall(0, washout=10, train=100, test=30)


def test_every_job_of_a_sweep_is_its_own_trial_and_resumes(tmp_path):
    def case(reservoir):
        return qr.ReservoirComputer(reservoir), TASK

    options = {"realizations": 2, "seed": 0, "workers": 1, "checkpoint": tmp_path}
    first, again = (qr.sweep(case, {"reservoir": RESERVOIRS}, **options) for _ in range(2))
    np.testing.assert_array_equal(first["error"], again["error"])
    assert len(np.unique(first["error"])) == 2 * len(RESERVOIRS)
    for name, reservoir in RESERVOIRS.items():
        alone = qr.trial(*case(reservoir), seed=0, realization=1).scores["error"]
        assert first["error"].sel(reservoir=name, realization=1) == alone


def test_complex_values_make_an_axis(tmp_path):
    def case(drive):
        return qr.ReservoirComputer(MODE.replace(drive=drive, monitor=qr.Homodyne())), TASK

    result = qr.sweep(case, {"drive": [5, 5j]}, realizations=1, seed=0, workers=1)
    seen, hidden = result["error"].values.ravel()
    assert seen < hidden
    result.to_netcdf(tmp_path / "result.nc")


def test_an_experiment_file_names_them(tmp_path):
    (tmp_path / "spins.toml").write_text("""
        task = {type = "QubitRecall", delay = 1, washout = 10, train = 100, test = 30}
        [model]
        type = "ReservoirComputer"
        reservoir = {type = "IsingSpins", n_spins = 3, observables = ["x", "y", "z"], samples = 2}
        [grid]
        model.reservoir.monitor = [{type = "Weak", strength = 9}, {type = "Rewind", washout = 1}]
    """)
    result = qr.run_experiment(tmp_path / "spins.toml", realizations=1, seed=0, workers=1)
    assert result["fidelity"].sel(monitor="Rewind") > result["fidelity"].sel(monitor="Weak")


@pytest.mark.parametrize("name", RESERVOIRS)
def test_the_analyses_agree_on_what_noise_leaves(name):
    reservoir = RESERVOIRS[name]
    assert qr.analysis.echo_state_test(reservoir, steps=200)["passed"]
    shots = getattr(reservoir, "reservoir", reservoir).shots
    bound = qr.analysis.resolvable_capacity(qr.analysis.eigentasks(reservoir, steps=1500), shots)
    total = qr.analysis.processing_capacity(reservoir, max_degree=3, max_delay=8, steps=4000)
    assert 0.7 * bound < total["total"] < 1.15 * bound

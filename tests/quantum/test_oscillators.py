import warnings

import numpy as np
import pytest
import qutip
from scipy import stats

import qreverb as qr
from qreverb.errors import AccuracyWarning, DivergenceError, InputError, SizeError
from qreverb.quantum.solvers import lindblad, spectra
from tests.reference import oscillators as reference

PAIR = qr.CoupledOscillators(
    frequencies=(0.1, -0.2), coupling=0.3, decay=(0.11, 0.13), drive=(0.3, 0.1), hold=10, seed=0
)
KERR = PAIR.replace(kerr=-0.06)
MODE = qr.CoupledOscillators(frequencies=0, decay=1, drive=0.5, hold=1, measure="photons")
INPUTS = np.random.default_rng(0).uniform(-1, 1, 300)
ENGINES = [{}, {"cutoff": 30}, {"kerr": 1e-12}]
TERMS = ["kerr", "dephasing", "thermal", "shared_loss"]

truncated = pytest.mark.filterwarnings("ignore::qreverb.errors.AccuracyWarning")


def random_system(seed, n_modes, terms, unit=1.0, **others):
    """Return a system with the given terms, whose rates are of the order of ``unit``."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.normal(0, 0.5, (n_modes, n_modes)), 1)
    extras = {
        "kerr": unit * rng.normal(0, 0.5, n_modes),
        "dephasing": unit * rng.uniform(0, 0.3, n_modes),
        "thermal": rng.uniform(0, 0.05, () if "shared_loss" in terms else n_modes),
        "shared_loss": True,
    }
    return qr.CoupledOscillators(
        frequencies=unit * rng.normal(0, 1, n_modes),
        coupling=unit * (upper + upper.T),
        decay=unit * rng.uniform(0.2, 1, n_modes),
        drive=unit**0.5 * rng.uniform(-0.3, 0.3, n_modes),
        hold=rng.uniform(0.5, 3) / unit,
        **{name: extras[name] for name in terms},
        **others,
    )


def photons_of_mode(time, decay=1, drive=0.5):
    return 8 * drive**2 / decay * (1 - np.exp(-decay * time / 2)) ** 2


@truncated
@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize("terms", [[], *([term] for term in TERMS), TERMS[:3], TERMS])
def test_fixed_cutoff_is_qutips_truncated_model(terms, unit):
    for seed, (n_modes, cutoff, width) in enumerate([(1, 11, 1), (2, 5, 2), (3, 3, 1)]):
        system = random_system(seed, n_modes, terms, unit, cutoff=cutoff, samples=seed + 1)
        inputs = INPUTS[: 2 * width].reshape(2, width) * 3
        densities = reference.densities(system, inputs, cutoff)
        features, state = system.run(inputs)
        wanted = reference.probabilities(np.einsum("tii->ti", densities), n_modes, 3)
        assert features == pytest.approx(wanted.reshape(2, -1), abs=1e-8)
        assert np.abs(system.density_matrix(state) - densities[-1]).max() < 1e-8


@pytest.mark.parametrize("terms", [[], ["shared_loss"], ["kerr"], TERMS[1:3], TERMS])
def test_automatic_cutoff_is_the_untruncated_model_in_any_unit(terms):
    systems = [random_system(7, 2, terms, unit, samples=2) for unit in (1, 1e9)]
    inputs = [[0.1, -0.1], [1.5, 1.0], [-1.0, 2.0]]
    densities = reference.densities(systems[0], inputs, 11)
    wanted = reference.probabilities(np.einsum("tii->ti", densities), 2, 3)
    for system in systems:
        features, state = system.run(inputs)
        assert features == pytest.approx(wanted.reshape(3, -1), abs=1e-6)
        assert np.abs(system.density_matrix(state, 11) - densities[-1]).max() < 1e-4

    lowering = reference.operators(systems[0], 11)[3]
    for measure, operators in [
        ("photons", [a.dag() * a for a in lowering]),
        ("quadratures", [one for a in lowering for one in (a + a.dag(), 1j * (a.dag() - a))]),
    ]:
        means = np.einsum("kij,tji->tk", [one.full() for one in operators], densities).real
        for system in systems:
            features = system.replace(measure=measure).transform(inputs)
            assert features == pytest.approx(means.reshape(3, -1), abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_engines_agree(seed):
    system = random_system(seed, 1 + seed % 3, TERMS[3:] if seed % 2 else [], samples=3)
    inputs = INPUTS[:20] / len(system.frequencies) ** 2  # few photons keep three modes quick
    lindblad = system.replace(kerr=1e-12).transform(inputs)
    assert lindblad == pytest.approx(system.transform(inputs), abs=1e-6)
    assert lindblad.min() >= 0


def test_lab_frame_with_dephasing():
    lab = qr.CoupledOscillators(
        frequencies=(10e9, 9e9), coupling=7e8, decay=(17e6, 21e6), drive=2e5, hold=20e-9,
        dephasing=5e6, samples=7,
    )  # fmt: skip
    assert lab.transform([1, -0.5]) == pytest.approx(
        reference.features(lab, [1, -0.5], 6), abs=1e-6
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("decay", "drive", "hold"), [(1e8, 5000, 1e-8), (1, 0.5, 1)])
def test_units_do_not_matter(decay, drive, hold, engine):
    mode = MODE.replace(decay=decay, drive=drive, hold=hold, **engine)
    assert mode.transform([1]).item() == pytest.approx(0.309636, abs=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_short_pulse_after_long_idling(engine):
    inputs = np.zeros(2002)
    inputs[2000] = 20
    photons = MODE.replace(hold=0.05, **engine).transform(inputs)[:, 0]
    peak = photons_of_mode(0.05, drive=10)
    assert photons[1999:] == pytest.approx([0, peak, peak * np.exp(-0.05)], abs=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_time_trace_and_response_follow_the_closed_form(engine):
    mode = MODE.replace(hold=4, **engine)
    times, photons = mode.time_trace([1, 1], samples=10)
    assert times == pytest.approx(0.4 * np.arange(1, 21))
    assert photons[:, 0] == pytest.approx(photons_of_mode(times), abs=1e-6)
    inputs = np.array([1.5, 0, -0.5])
    assert mode.response(inputs)[:, 0] == pytest.approx(inputs**2 * photons_of_mode(4), abs=1e-6)


def test_cutoff_grows_for_a_later_input():
    mode = MODE.replace(measure="probabilities", levels=40, hold=30)
    _, state = mode.replace(kerr=1e-13).run([0.01])
    features, _ = mode.replace(kerr=1e-13).run([3], state)
    assert features[0] == pytest.approx(mode.transform([0.01, 3])[1], abs=1e-6)


def test_photons_that_come_and_go_within_a_hold_are_not_cut_off():
    mode = MODE.replace(frequencies=1, decay=1e-6, drive=1e3, hold=2 * np.pi, measure="quadratures")
    assert mode.replace(kerr=1e-12).transform([1]) == pytest.approx(mode.transform([1]), abs=1e-6)


def test_small_cutoff_warns_with_its_error():
    with pytest.warns(AccuracyWarning, match="cutoff=3 gives an estimated error of") as caught:
        error = np.abs(KERR.replace(cutoff=3).transform(INPUTS[:9]) - KERR.transform(INPUTS[:9]))
    estimate = float(str(caught[0].message).split("error of ")[1].split()[0])
    assert error.max() / 2 < estimate < 100 * error.max()
    with warnings.catch_warnings(action="error"):
        KERR.replace(cutoff=14).transform(INPUTS[:3])


@pytest.mark.parametrize("engine", [{}, {"kerr": 1e-12}])
def test_efficiency_thins_a_poisson_law(engine):
    efficiency = np.array([0.3, 0.8])
    means = PAIR.replace(measure="photons").transform(2 * INPUTS[:4]) * efficiency
    first, second = stats.poisson.pmf(np.arange(3), means.T[..., None])
    lossy = PAIR.replace(efficiency=efficiency, **engine)
    wanted = np.einsum("ti,tj->tij", first, second).reshape(4, 9)
    assert lossy.transform(2 * INPUTS[:4]) == pytest.approx(wanted, abs=1e-6)
    photons = lossy.replace(measure="photons").transform(2 * INPUTS[:4])
    assert photons == pytest.approx(means, abs=1e-6)


def test_efficiency_thins_a_thermal_law():
    warm = MODE.replace(thermal=0.8, efficiency=0.4, measure="probabilities", levels=5, hold=2)
    mean = 0.4 * 0.8 * (1 - np.exp(-2))
    wanted = mean ** np.arange(5) / (1 + mean) ** np.arange(1, 6)
    assert warm.transform([0])[0] == pytest.approx(wanted, abs=1e-6)


def test_twenty_modes_are_exact():
    """Equal modes with equal couplings move as one, shifted by 19 g."""
    many = MODE.replace(frequencies=np.zeros(20), coupling=0.1, measure="quadratures")
    one = MODE.replace(frequencies=1.9, measure="quadratures")
    assert many.transform(INPUTS) == pytest.approx(np.tile(one.transform(INPUTS), 20), abs=1e-12)
    with pytest.raises(SizeError, match="measure='photons'"):
        many.replace(measure="probabilities").transform(INPUTS)


@pytest.mark.parametrize("engine", [{}, {"kerr": 1e-12}])
def test_dark_mode_fills_without_end(engine):
    dark = MODE.replace(frequencies=(0, 0), drive=(0.2, -0.2), shared_loss=True, **engine)
    wanted = 0.08 * np.arange(1, 5) ** 2
    assert dark.transform(np.ones(4)) == pytest.approx(np.column_stack([wanted] * 2), abs=1e-6)
    assert dark.memory_time() == np.inf


def test_many_photons_do_not_underflow():
    bright = MODE.replace(drive=10, hold=100, measure="probabilities", levels=1000)
    assert bright.transform([1])[0] == pytest.approx(stats.poisson.pmf(np.arange(1000), 800))


def test_shots_are_multinomial_with_outcomes_above_the_levels():
    steady = PAIR.replace(hold=1000, levels=2, samples=2, drive=1.0)
    exact = steady.transform([1, 1])[1, :4]
    assert exact.sum() < 0.9
    noisy = steady.replace(shots=50)
    draws = noisy.transform(np.ones(20_000))[1:]
    assert np.array_equal(draws * 50 - np.round(draws * 50) < 1e-9, np.ones_like(draws, bool))
    covariance = np.kron(np.eye(2), np.diag(exact) - np.outer(exact, exact)) / 50
    assert draws.mean(axis=0) == pytest.approx(np.tile(exact, 2), abs=2e-3)
    assert np.cov(draws.T) == pytest.approx(covariance, abs=0.05 * covariance.max())
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 0.03
    first, second = noisy.transform([np.ones(9), np.ones(9)])
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("system", [PAIR, KERR])
def test_dtype_and_shape_of_inputs_do_not_matter(system):
    wanted = system.transform([1.0, 0.0, 1.0])
    for dtype in (np.int16, np.float32, bool):
        assert np.array_equal(system.transform(np.array([[1], [0], [1]], dtype)), wanted)
    assert system.transform([[1, 1], [0, 0], [1, 1]]) == pytest.approx(wanted, abs=1e-9)


def test_memory_time_of_linear_modes():
    assert MODE.replace(decay=4e7).memory_time() == pytest.approx(2 / 4e7)
    assert MODE.replace(decay=0).memory_time() == np.inf
    assert MODE.replace(dephasing=0.5).memory_time() == pytest.approx(2 / 1.5)
    assert MODE.replace(dephasing=9, thermal=0.3).memory_time() == pytest.approx(1)


@truncated
@pytest.mark.parametrize(
    ("system", "cutoff"),
    [
        (MODE.replace(frequencies=2, kerr=-0.5, drive=1), 22),
        (KERR.replace(cutoff=5, dephasing=0.1), 5),
    ],
)
def test_memory_time_is_the_liouvillians_gap(system, cutoff):
    hamiltonian, drives, jumps, _ = reference.operators(system, cutoff)
    rates = np.linalg.eigvals(qutip.liouvillian(hamiltonian + 0.9 * sum(drives), jumps).full()).real
    assert system.memory_time(0.9) == pytest.approx(-1 / np.sort(rates)[-2], rel=1e-4)


@pytest.mark.parametrize("engine", [{}, {"kerr": 1e-12}])
def test_populated_states(engine):
    probabilities = PAIR.replace(levels=20, samples=3).transform(2 * INPUTS[:9]).reshape(-1, 400)
    system = PAIR.replace(samples=3, efficiency=0.1, shots=5, **engine)
    for threshold in (0.01, 1e-4):
        wanted = (probabilities.max(axis=0) > threshold).sum()
        assert system.populated_states(2 * INPUTS[:9], threshold) == wanted > 4
    assert system.populated_states([0]) == 1


def test_works_in_models_and_as_a_first_stage():
    inputs = np.random.default_rng(1).random(700)
    targets = np.roll(inputs, 1) * np.roll(inputs, 3)
    first = KERR.replace(hold=3, samples=3)
    network = qr.EchoStateNetwork(n_units=60, seed=0)
    cascade = qr.Cascade(first, network, washout=50)
    cascade.fit(inputs[:600], targets[:600], y_link=np.roll(inputs, 1)[:600])
    alone = qr.ReservoirComputer(first, washout=50).fit(inputs[:600], targets[:600])
    predicted = cascade.predict(inputs[600:])
    errors = [np.var(one - targets[600:]) for one in (predicted, alone.predict(inputs[600:]))]
    assert errors[0] < errors[1] < np.var(targets)
    live = cascade.stream()
    pushed = np.concatenate([live.push(chunk) for chunk in np.split(inputs[600:], [1, 40])])
    assert pushed == pytest.approx(predicted, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frequencies": []}, "one number a mode"),
        ({"frequencies": (1, np.nan)}, "frequencies must be finite"),
        ({"decay": -1}, "decay must be a finite number of at least 0"),
        ({"drive": (1, 2, 3)}, "one for each of the 2 modes"),
        ({"kerr": 1j}, "kerr must be real"),
        ({"coupling": [[0, 1], [2, 0]]}, "symmetric"),
        ({"coupling": np.eye(2)}, "zero diagonal"),
        ({"coupling": np.zeros((3, 3))}, "2 × 2"),
        ({"hold": 0}, "hold must be a positive"),
        ({"samples": 1.5}, "samples must be a whole"),
        ({"efficiency": 1.1}, "efficiency"),
        ({"cutoff": "big"}, "auto"),
        ({"cutoff": 2}, "cutoff.*at least 3"),
        ({"measure": "parity"}, "measure must be one of"),
        ({"shared_loss": "no"}, "True or False"),
        ({"shared_loss": True, "thermal": (0, 1)}, "one number for a shared bath"),
        ({"kerrr": 1}, "kerrr"),
    ],
)
def test_bad_parameters_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        PAIR.replace(**changes)


@pytest.mark.parametrize("system", [PAIR, KERR])
def test_bad_inputs_and_states_are_named(system):
    with pytest.raises(InputError, match="row 12"):
        system.run(np.where(np.arange(20) == 12, np.nan, 0))
    with pytest.raises(InputError, match="1 or 2 numbers a step, got 3"):
        system.run(np.ones((4, 3)))
    with pytest.raises(InputError, match="state must come from this"):
        system.run([1], MODE.run([1])[1])
    with pytest.raises((DivergenceError, SizeError), match="2π"):
        system.replace(drive=1e50).run([1e119])


@pytest.mark.parametrize("changes", [{"dephasing": 1e6}, {"thermal": 100}, {"cutoff": 400}])
def test_too_many_photons_are_refused_at_once(changes):
    resonant = qr.CoupledOscillators(frequencies=(0, 0), decay=1e8, drive=1e6, hold=1e-7, **changes)
    with pytest.raises(SizeError, match=r"about 1\.\d+e\+05 photons.*2π.*frame"):
        resonant.transform([1])


@pytest.mark.parametrize(("seed", "misjudged"), list(enumerate([1, 0.3] * 6)))
def test_a_warm_mode_in_which_decay_is_the_fastest_motion(seed, misjudged, monkeypatch):
    """A wrong estimate of that decay may cost time, but no accuracy."""
    monkeypatch.setattr(lindblad, "fastest_decay", lambda c: misjudged * spectra.fastest_decay(c))
    rng = np.random.default_rng(seed)
    heat, hold, inputs = rng.uniform(0.02, 1), rng.uniform(0.5, 6), rng.random(6).round()
    cold = MODE.replace(frequencies=0, decay=1, drive=0.1, hold=hold, samples=2, measure="photons")
    expected = cold.transform(inputs).ravel() - heat * np.expm1(-hold / 2 * np.arange(1, 13))
    found = cold.replace(thermal=heat).transform(inputs)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-6)


def test_warm_qubits_relax_each_on_its_own():
    qubits = qr.CoupledQubits(frequencies=(0,) * 5, decay=1, drive=0, thermal=1, hold=2, samples=3)
    excited = -np.expm1(-3 * 2 / 3 * np.arange(1, 31)) / 3
    none = qubits.transform(np.zeros(10)).reshape(30, -1)[:, 0]
    np.testing.assert_allclose(none, (1 - excited) ** 5, atol=1e-9)

import numpy as np
import pytest
from scipy import signal

import qreverb as qr
from qreverb.calibration import drift
from qreverb.calibration.weights import Independent
from qreverb.errors import AccuracyWarning, InputError
from tests.reference import measurements

MODE = qr.CoupledOscillators(frequencies=0.3, decay=0.5, drive=0.4, hold=1.5, shots=10_000, seed=0)
PAIR = MODE.replace(frequencies=(0.1, -0.2), coupling=0.3, drive=(0.4, 0.1), measure="quadratures")
INPUTS = np.random.default_rng(0).random(80)
STATES = np.multiply.outer(1 + 3 * INPUTS, np.eye(2))


@pytest.mark.parametrize(
    ("device", "count"),
    [
        (lambda: measurements.of_oscillators(25), 1),
        (lambda: measurements.of_spins(25), 2),
        (measurements.of_a_loop, 20),
        (lambda: measurements.of_a_loop(30, lags=1), 3),
        (lambda: measurements.of_a_monitored_qubit(12, 40), 1),
    ],
    ids=["oscillators", "spins", "loop", "lags", "clicks"],
)
def test_records_made_elsewhere_are_fitted_within_the_errors(device, count):
    scores, chi_squared = measurements.coverage(device(), count)
    assert np.abs(scores).max() < 4
    assert scores.size < 30 or 0.75 < scores.std() < 1.3
    assert chi_squared.mean() == pytest.approx(1, abs=0.5 / count**0.5)


@pytest.mark.parametrize("shots", [3, 10_000])
def test_intervals_cover_and_p_values_are_uniform(shots):
    covered, p_values = [], []
    for seed in range(60):
        device = MODE.replace(shots=shots, seed=seed, samples=4)
        guess = device.replace(decay=0.6, frequencies=0.24)
        found = qr.calibrate(guess, INPUTS, device.transform(INPUTS), ["decay", "frequencies__0"])
        ends = found.intervals().values()
        covered += [low < true < high for (low, high), true in zip(ends, (0.5, 0.3), strict=True)]
        p_values.append(found.p_value)
    assert 0.9 <= np.mean(covered) < 1
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.12)


def test_the_error_is_the_cramer_rao_bound():
    """Poisson counts of mean c ε² fix ε to a share of 1 / (2 √counts)."""
    device = MODE.replace(measure="photons")
    counts, errors = device.replace(shots=None).transform(INPUTS).sum() * device.shots, []
    for features in device.transform([INPUTS] * 7):  # Some show a drift or more noise by chance.
        found = qr.calibrate(device.replace(drive=0.5), INPUTS, features, "drive")
        errors.append(found.standard_errors["drive"])
    assert min(errors) == pytest.approx(0.2 / counts**0.5, rel=0.01)
    assert np.median(errors) < 1.2 * min(errors)
    assert found.reservoir.drive == found.values["drive"]
    assert str(found).startswith("drive = 0.")


@pytest.mark.parametrize(
    ("system", "inputs"),
    [
        (PAIR, INPUTS),
        (MODE.replace(kerr=-0.5, efficiency=0.7), INPUTS),
        (PAIR.replace(kerr=-1, squeezing=0.05, measure="photons"), INPUTS),
        (PAIR.replace(kerr=-1, squeezing=0.05), INPUTS),
        (PAIR.replace(squeezing=0.1, measure="photons", approximation="cumulants"), INPUTS),
        (PAIR.replace(monitor=qr.Heterodyne(), samples=2), INPUTS),
        (PAIR.replace(monitor=qr.PhotonCounting()), INPUTS),
        (
            qr.IsingSpins(n_spins=2, observables=("x", "z", "zz"), samples=2, shots=9, seed=0),
            INPUTS,
        ),
        (qr.GaussianLoop(n_modes=2, shots=30, seed=0), STATES),
        (qr.GaussianLoop(n_modes=2, shots=30, seed=0), np.dstack([STATES, np.ones((80, 2))])),
    ],
)
def test_the_stated_noise_is_that_which_is_drawn(system, inputs):
    stated, exact = system.noise(inputs[:2])[-1, -1], system.replace(shots=None)
    drawn = np.array(system.transform([inputs[:2]] * 700))[:, -1, -len(stated) :]
    drawn -= exact.transform(inputs[:2])[-1, -len(stated) :]
    scales = np.sqrt(np.outer(stated.diagonal(), stated.diagonal()))
    assert np.abs((drawn.T @ drawn / len(drawn) - stated) / scales).max() < 0.3
    assert exact.noise(inputs) is None


def test_si_units_complex_values_and_matrices():
    hops = np.array([[0, 3e7j, 0], [-3e7j, 0, 2e7], [0, 2e7, 0]])
    device = qr.CoupledOscillators(
        frequencies=(1e7, 0, -2e7), coupling=hops, decay=5e7, drive=(4e3 + 1e3j, 0, 1e3), hold=2e-8,
        measure="quadratures",
    )  # fmt: skip
    guess = device.replace(coupling=1.2 * hops, frequencies=(1e7, 3e6, -1.6e7), drive__0=3e3 + 1e3j)
    found = qr.calibrate(
        guess, INPUTS, device.transform(INPUTS), ["coupling", "frequencies", "drive__0"]
    )
    np.testing.assert_allclose(found.reservoir.coupling, hops, atol=100)
    assert found.values["frequencies"] == pytest.approx(device.frequencies, abs=100)
    assert found.reservoir.drive == pytest.approx(device.drive, abs=0.1)
    assert found.correlation["parameter"][:2].values.tolist() == [
        "coupling[0, 1].real",
        "coupling[0, 1].imag",
    ]
    assert np.isnan(found.chi_squared)


def test_with_no_shots_stated_the_errors_come_from_residuals_that_are_tied_in_time():
    device, long = MODE.replace(shots=None, measure="quadratures"), np.tile(INPUTS, 10)
    exact, scores = device.transform(long), []
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(0, 0.02, exact.shape)
        found = qr.calibrate(device, long, exact + noise + np.roll(noise, 1, 0), ["drive", "decay"])
        scores += [
            (found.values[n] - getattr(device, n)) / found.standard_errors[n] for n in found.values
        ]
    assert 0.6 < np.std(scores) < 1.5


def test_several_runs_that_do_not_begin_at_rest():
    runs = [INPUTS, INPUTS[::-1][:60]]
    features = [MODE.transform(np.append(np.full(5, 2), run))[5:] for run in runs]
    found = qr.calibrate(MODE.replace(decay=0.6), runs, features, "decay", washout=25)
    assert abs(found.values["decay"] - 0.5) < 4 * found.standard_errors["decay"]
    with pytest.warns(AccuracyWarning, match="does not fit"):
        qr.calibrate(MODE, runs, features, "decay")


def test_a_model_that_lacks_a_term_is_rejected_and_its_errors_are_widened():
    features = MODE.replace(kerr=-0.3).transform(INPUTS)
    with pytest.warns(AccuracyWarning, match="does not fit the record"):
        found = qr.calibrate(MODE, INPUTS, features, "decay")
    honest = qr.calibrate(MODE, INPUTS, MODE.transform(INPUTS), "decay")
    assert found.p_value < 1e-9
    assert found.standard_errors["decay"] > 2 * honest.standard_errors["decay"]


def test_what_the_record_cannot_tell_apart_is_named():
    """Coherent light shows only η ε², and one mode has no use for a coupling."""
    guess, names = (
        MODE.replace(efficiency=0.8, coupling=1),
        ["drive", "decay", "efficiency", "coupling"],
    )
    with pytest.warns(AccuracyWarning) as caught:
        found = qr.calibrate(guess, INPUTS, MODE.transform(INPUTS), names)
    assert "cannot tell drive and efficiency apart" in str(caught[0].message)
    assert "does not depend on coupling" in str(found)
    assert found.confounded == (("drive", "efficiency"), ("coupling",))
    assert found.intervals()["drive"] == (-np.inf, np.inf)
    assert abs(found.values["decay"] - 0.5) < 4 * found.standard_errors["decay"] < 0.05


def test_a_parameter_may_begin_or_end_at_its_limit():
    loop = qr.GaussianLoop(n_modes=2, loss=0.1, seed=0)
    found = qr.calibrate(
        loop.replace(loss=0, efficiency=0.9), STATES, loop.transform(STATES), ["loss", "efficiency"]
    )
    assert found.values == pytest.approx({"loss": 0.1, "efficiency": 1}, abs=0.01)


def test_a_reservoir_inside_another():
    wrapped = qr.Encoded(qr.GaussianLoop(n_modes=2, loss=0.2, seed=0))
    guess = wrapped.replace(loop__loss=0.1)
    found = qr.calibrate(guess, INPUTS, wrapped.transform(INPUTS), "loop__loss")
    assert abs(found.reservoir.loop.loss - 0.2) < 4 * found.standard_errors["loop__loss"] < 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vary": "kappa"}, "no parameter 'kappa'"),
        ({"vary": "levels"}, "real or complex"),
        ({"vary": "kerr"}, "kerr is 0, which gives no scale"),
        ({"vary": "decay__0"}, "one value"),
        ({"vary": ["frequencies", "frequencies__0"]}, "each once"),
        ({"vary": []}, "one or more"),
        ({"features": np.ones((80, 4))}, r"shape \(80, 3\)"),
        ({"features": np.full((80, 3), np.nan)}, "finite"),
        ({"features": [np.ones((80, 3))] * 2}, "1 runs of inputs, but 2"),
        ({"washout": 80}, "washout"),
        ({"guess": qr.ReservoirComputer(MODE)}, "must be a reservoir"),
    ],
)
def test_mistakes_are_named(changes, message):
    given = {"guess": MODE, "inputs": INPUTS, "features": np.ones((80, 3)), "vary": "decay"}
    with pytest.raises(InputError, match=message):
        qr.calibrate(**given | changes)


def test_with_no_shots_a_wrong_model_shows_in_what_is_unexplained():
    exact = MODE.replace(shots=None)
    with pytest.warns(AccuracyWarning, match="unexplained"):
        qr.calibrate(exact, INPUTS[::-1], MODE.transform(INPUTS), "decay")
    assert qr.calibrate(exact, INPUTS, MODE.transform(INPUTS), "decay").unexplained < 0.005
    with pytest.raises(InputError, match="need 20 steps"):
        qr.calibrate(exact, INPUTS[:2], MODE.transform(INPUTS[:2]), "decay")


@pytest.mark.parametrize("guessed", [2.4, 3.6])
def test_a_dark_baseline_does_not_hide_the_side_valleys(guessed):
    device = MODE.replace(frequencies=3, decay=0.05, drive=1, hold=2, measure="quadratures")
    inputs = np.r_[np.zeros(50), INPUTS]
    found = qr.calibrate(
        device.replace(frequencies=guessed), inputs, device.transform(inputs), "frequencies"
    )
    assert found.values["frequencies"] == pytest.approx(3, abs=0.005)


@pytest.mark.filterwarnings("ignore:the model does not fit")
def test_a_slow_drift_below_the_shot_noise_is_found_and_widens_the_errors():
    device, inputs, fits = MODE.replace(measure="quadratures"), np.tile(INPUTS, 5), []
    steady = qr.calibrate(device, inputs, device.transform(inputs), "drive")
    for seed in range(10):
        kicks = np.random.default_rng(seed).normal(0, 0.004 * (1 - 0.98**2) ** 0.5, (600, 2))
        offset = signal.lfilter([1], [1, -0.98], kicks, axis=0)[200:]
        features = device.replace(seed=seed).transform(inputs) + offset
        fits.append(qr.calibrate(device, inputs, features, "drive"))
    assert np.median([each.chi_squared for each in fits]) < 1.2
    assert np.median([each.p_value for each in fits]) < 1e-3
    widths = [each.standard_errors["drive"] / steady.standard_errors["drive"] for each in fits]
    assert np.median(widths) > 2


@pytest.mark.parametrize(("width", "common"), [(2, False), (8, True)])
@pytest.mark.parametrize("offset", [0, 0.2, 1])
def test_the_widening_covers_a_slow_drift_of_a_linear_fit(offset, width, common):
    """Errors from the noise alone would cover 65% or less. One gain is fitted to each record."""
    rng, steps, kept = np.random.default_rng(0), 400, np.exp(-1 / 50)
    jacobian = 1 + rng.random((steps * width, 1))
    influence = jacobian / np.sum(jacobian**2)
    weights = Independent(np.broadcast_to(np.eye(width), (steps, 1, width, width)), 10**6)
    covered = []
    for _ in range(400):
        kicks = rng.standard_normal((steps, 1 if common else width))
        kicks[1:] *= np.sqrt(1 - kept**2)
        noise = offset * signal.lfilter([1], [1, -kept], kicks, axis=0)
        noise = noise + rng.standard_normal((steps, width))
        miss = noise.ravel() @ influence
        left = noise - (jacobian @ miss).reshape(steps, width)
        factor = drift.widening(drift.own_waves(jacobian, influence, left, weights))
        covered.append(abs(miss) < 1.96 * factor * np.linalg.norm(influence))
    assert 0.86 < np.mean(covered) < 0.99


def test_a_drift_that_all_features_share_widens_the_errors_as_it_moves_the_values():
    device = measurements.of_a_drifting_mode(0.5, steps=200, memory=25, samples=4, common=True)
    assert 0.5 < np.sqrt(np.mean(measurements.coverage(device, 12)[0] ** 2)) < 1.6


@pytest.mark.parametrize("shots", [10_000, None])
def test_counts_are_refused(shots):
    """With no shots stated, they would pass for a drive that is 100 times as strong."""
    device = MODE.replace(measure="photons")
    counts = (device.shots * device.transform(INPUTS)).round()
    with pytest.raises(InputError, match="Divide counts"):
        qr.calibrate(device.replace(shots=shots), INPUTS, counts, "drive")


@pytest.mark.parametrize(("drive", "shots"), [(1.0, 1), (100.0, 100)])
def test_single_shots_and_rounded_means_are_not_counts(drive, shots):
    device = MODE.replace(measure="photons", drive=drive, shots=shots)
    found = qr.calibrate(device, INPUTS, device.transform(INPUTS).round(), "drive")
    assert abs(found.values["drive"] - drive) < 4 * found.standard_errors["drive"]


def test_frequencies_that_do_not_sum_to_one_are_noticed_unless_by_rounding():
    qubit = qr.CoupledQubits(frequencies=0.3, decay=0.5, drive=0.4, hold=1.5, shots=9999, seed=0)
    assert qr.calibrate(qubit, INPUTS, qubit.transform(INPUTS).round(3), "decay").p_value > 0.01
    with pytest.warns(AccuracyWarning, match="does not fit"):
        qr.calibrate(qubit, INPUTS, 0.98 * qubit.transform(INPUTS), "decay")


@pytest.mark.parametrize(("true", "guessed"), [(0.02, 1e-6), (3000.0, 3000.01)])
def test_the_error_does_not_depend_on_the_size_of_the_guess(true, guessed):
    device = MODE.replace(frequencies=true, drive=0.4 * max(true, 1), measure="quadratures")
    features = device.transform(INPUTS)
    found = qr.calibrate(device.replace(frequencies=guessed), INPUTS, features, "frequencies")
    up, down = (
        device.replace(frequencies=true + d, shots=None).transform(INPUTS) for d in (1e-6, -1e-6)
    )
    bound = 2e-6 / np.linalg.norm(up - down) / device.shots**0.5
    assert found.standard_errors["frequencies"] == pytest.approx(bound, rel=0.15)


def test_a_record_with_no_light_determines_nothing():
    with pytest.warns(AccuracyWarning, match="does not depend on decay"):
        qr.calibrate(MODE, 0 * INPUTS, MODE.transform(0 * INPUTS), "decay")

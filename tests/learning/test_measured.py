import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import InputError

STATES = qr.states.random(1500, seed=0)
NUMBERS = np.random.default_rng(0).random(1500)
LOOP = qr.GaussianLoop(n_modes=4, seed=0)
PAIR = qr.CoupledOscillators(frequencies=(0, 0.3), decay=0.3, drive=0.3, hold=3, shots=1000, seed=0)


@pytest.mark.parametrize("offset", [0, 1, -1, 7, -40])
@pytest.mark.parametrize(
    ("device", "inputs"),
    [(LOOP, STATES), (LOOP.replace(shots=100, reflectivity=0.1), STATES), (PAIR, NUMBERS)],
)
def test_an_offset_is_found_named_and_undone(device, inputs, offset):
    whole = device.transform(inputs)
    record, known = whole[100 - offset :][:1200], inputs[100:1300]
    assert qr.find_offset(record, known) == offset
    if offset:
        with pytest.raises(InputError, match=f"Give offset {offset} "):
            qr.align(record, known)
    assert qr.find_offset(*qr.align(record, known, offset)) == 0


@pytest.mark.parametrize("seed", range(10))
def test_aligned_records_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    loop = qr.GaussianLoop(
        reflectivity=rng.uniform(0.02, 0.7), shots=10 ** rng.integers(1, 7), seed=seed
    )
    smooth = np.convolve(NUMBERS, np.ones(1 + 3 * seed), "same") / (1 + 3 * seed)
    assert qr.find_offset(loop.transform(STATES), STATES) in (0, None)
    for inputs in (smooth, np.sin(np.arange(1500) * rng.random()), np.tile(NUMBERS[:50], 30)):
        assert qr.find_offset(PAIR.transform(inputs), inputs) in (0, None)


def test_a_row_lost_midway_is_named():
    record = np.delete(LOOP.transform(STATES), 700, axis=0)
    with pytest.raises(InputError, match="loses steps along the way"):
        qr.align(record, STATES[:-1])


@pytest.mark.parametrize(
    "build",
    [
        lambda first: qr.ReservoirComputer(first),
        lambda first: qr.Cascade(first, qr.presets.paper_network("purity").replace(seed=0)),
        lambda first: qr.Smoother(first, "purity", 2),
    ],
)
def test_a_record_scores_as_the_simulated_device_does(build):
    simulated = qr.tasks.Recall("purity", 2, inputs=STATES)
    measured = simulated.replace(record=LOOP.transform(STATES))
    expected = simulated.trial(build(LOOP)).scores["error"]
    model = build(qr.Measured())
    tolerance = 0.02 if isinstance(model, qr.Smoother) else 1e-5  # It lets a record's gains move.
    assert measured.trial(model).scores["error"] == pytest.approx(expected, rel=tolerance)


def test_tasks_and_smoothers_refuse_a_shifted_record():
    late = np.roll(LOOP.transform(STATES), 2, axis=0)
    with pytest.raises(InputError, match="2 steps behind"):
        qr.tasks.Recall("trace", inputs=STATES, record=late)
    with pytest.raises(InputError, match="2 steps behind"):
        qr.Smoother(qr.Measured()).fit(late, states=STATES)


def test_baselines_run_on_a_record():
    task = qr.tasks.Recall("trace", 1, inputs=STATES, record=LOOP.transform(STATES))
    errors = qr.compare(qr.ReservoirComputer(qr.Measured()), task)["error"]
    assert errors.sel(model="constant").item() == pytest.approx(1, abs=0.05)
    # A delay line also sees the neighboring measurements, which one readout cannot.
    assert errors.sel(model="delay_line") < errors.sel(model="model") < 0.5


@pytest.mark.parametrize("steps", [3, 400])
def test_loss_efficiency_and_electronic_noise_have_their_closed_form(steps):
    mirror, loss, efficiency, noise, level = 0.6, 0.2, 0.7, 0.15, 5.0
    device = {"loss": loss, "efficiency": efficiency, "electronic_noise": noise}
    loop = qr.GaussianLoop(n_modes=1, reflectivity=mirror, shots=None, **device)
    # The excess over the vacuum is a geometric series, and the detector takes a share of it.
    kept = mirror * (1 - loss)
    stored = (1 - mirror) * (1 - loss) * (1 - kept ** np.arange(steps)) / (1 - kept)
    expected = 1 + noise + efficiency * (level - 1) * (mirror + (1 - mirror) * stored)
    found = loop.transform(np.tile(level * np.eye(2), (steps, 1, 1)))
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-12)

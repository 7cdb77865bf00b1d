import numpy as np
import pytest

import qreverb as qr
from qreverb.errors import InputError

# Mean errors from an independent NumPy transcription of the paper, at its Table 1. Their standard
# errors are at most 6% for the hybrid (delays 0, 2, 5) and 8% for the baselines (delay 2).
REFERENCE = {
    "state": [5.1e-3, 4.7e-3, 5.7e-2, 1.4e-2, 0.18],
    "trace": [3.0e-3, 2.1e-3, 4.4e-3, 6.1e-3, 0.53],
    "determinant": [5.2e-2, 4.0e-2, 0.32, 0.33, 0.60],
    "entanglement": [2.7e-2, 3.1e-2, 0.26, 0.13, 1.8e-2],
}
CASES = [("hybrid", 0), ("hybrid", 2), ("hybrid", 5), ("quantum_only", 2), ("classical_only", 2)]


@pytest.mark.parametrize("quantity", REFERENCE)
def test_errors_agree_with_the_reference(quantity):
    def case(index):
        preset, delay = CASES[index]
        task = qr.tasks.Recall(quantity, delay, link_delay=0 if quantity == "trace" else None)
        return getattr(qr.presets, preset)(task), task

    result = qr.sweep(case, {"index": range(5)}, realizations=40, seed=0)
    summary = qr.summarize(result, "paper_error" if quantity == "state" else "error")
    assert not summary["failed"].any()
    # The reference's own sampling error follows from its counts: 60 and 20 realizations.
    spread = summary["standard_error"] * np.sqrt(1 + 40 / np.array([60, 60, 60, 20, 20]))
    rounding = 0.5 * 10 ** (np.floor(np.log10(REFERENCE[quantity])) - 1)
    assert (abs(summary["mean"] - REFERENCE[quantity]) < 3 * spread + rounding).all()


def test_the_papers_models_have_equal_readouts():
    task = qr.tasks.Recall("trace", train=300)
    models = qr.presets.comparison(task, n_modes=4, n_units=10)
    for name in ("hybrid", "quantum_only", "classical_only"):
        assert len(qr.trial(models[name], task, seed=0).model.readout_.weights) == 20


def test_classical_detector_uses_all_the_copies():
    for quantity, copies in (("trace", 9), ("entanglement", 4)):
        model = qr.presets.classical_only(qr.tasks.Recall(quantity), shots=100)
        assert model.reservoir.reservoirs[0].shots == 100 * copies


def test_misspelt_setting_is_named():
    with pytest.raises(InputError, match="reflectivty"):
        qr.presets.hybrid(qr.tasks.Recall("trace"), reflectivty=0.9)


def test_every_baseline_meets_the_loops_detectors():
    task, settings = qr.tasks.Recall("trace"), {"efficiency": 0.1, "electronic_noise": 50}
    hot = 11 * qr.states.vacuum(1)[None]
    direct = qr.presets.comparison(task, shots=None, **settings)["classical_only"]
    assert direct.reservoir.reservoirs[0].transform(hot).item() == pytest.approx(1.1 + 0.9 + 50)
    models = [*qr.presets.comparison(task, **settings).values()]
    models += [qr.presets.smoother(task, **settings), qr.presets.tomography(task, **settings)]
    for model in models:
        first = getattr(model, "first", None) or model.reservoir
        loops = [e for e in getattr(first, "reservoirs", [first]) if isinstance(e, qr.GaussianLoop)]
        assert {(loop.efficiency, loop.electronic_noise) for loop in loops} == {(0.1, 50)}

import numpy as np
import pytest
from matplotlib.figure import Figure

import qreverb as qr
from qreverb.errors import InputError


@pytest.mark.parametrize("analyze", [qr.analysis.memory_capacity, qr.analysis.processing_capacity])
def test_the_bars_add_up_to_the_total(analyze):
    result = analyze(qr.DelayLine(3, 2), steps=2000, max_delay=8)
    bars = qr.plot.capacity(result, ax=Figure().subplots()).patches
    assert sum(bar.get_height() for bar in bars) == pytest.approx(result["total"].item())


def test_eigentasks_are_drawn():
    result = qr.analysis.eigentasks(qr.GaussianLoop(n_modes=3, seed=0))
    ratios = qr.plot.eigentasks(result, shots=100, ax=Figure().subplots()).lines[0].get_ydata()
    np.testing.assert_array_equal(ratios, result["noise_to_signal"])
    curve = qr.plot.resolvable_capacity(result, ax=Figure().subplots()).lines[0].get_ydata()
    assert curve[0] < 1
    assert curve[-1] == pytest.approx(6, abs=0.01)
    with pytest.raises(InputError, match="memory_capacity"):
        qr.plot.capacity(result)

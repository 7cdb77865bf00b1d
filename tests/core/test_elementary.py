import numpy as np
import pytest
from numpy.testing import assert_allclose

from qreverb.core import elementary

MAGNITUDES = np.r_[np.geomspace(1e-300, 1e300, 500), np.linspace(0.001, 45, 3000)]
SIGNED = np.r_[MAGNITUDES, -MAGNITUDES, 0]


@pytest.mark.parametrize(
    ("ours", "truth", "values"),
    [
        (elementary.softplus, lambda x: np.logaddexp(0, x), SIGNED),
        (elementary.small_softplus, lambda x: np.logaddexp(0, x), np.linspace(-1, 1, 1001)),
        (elementary.tanh, np.tanh, SIGNED),
        (elementary.log, np.log, MAGNITUDES),
        (elementary.sine, np.sin, np.linspace(-np.pi / 4, np.pi / 4, 1000)),
    ],
)
def test_accuracy(ours, truth, values):
    assert_allclose([ours(x) for x in values], truth(values), rtol=1e-15, atol=1e-307)

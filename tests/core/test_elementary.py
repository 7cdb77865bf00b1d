import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from qreverb.core import elementary
from qreverb.core.compiled import inline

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


def test_complex_products_are_plain_in_kernels_and_pythons_in_other_code():
    def product(a, b):
        return a * b

    ours, theirs, huge = inline(product), numba.njit(product), complex(np.inf, np.inf)
    assert ours(1 + 2j, 3 - 5j) == theirs(1 + 2j, 3 - 5j) == 13 + 1j
    assert theirs(huge, 1 + 0j) == product(huge, 1 + 0j) == huge
    assert not np.isfinite(ours(huge, 1 + 0j))

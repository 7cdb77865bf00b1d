import numpy as np
import pytest
from numpy.testing import assert_allclose

from qreverb.core.compiled import kernel
from qreverb.core.products import add_product, in_whole_lanes, multiply


@kernel
def twice(left, right, out):
    multiply(left.T, right, out)
    add_product(left.T, right, out)


@pytest.mark.parametrize(
    ("n_rows", "n_terms", "width"), [(1, 1, 1), (3, 0, 8), (4, 7, 9), (9, 18, 18), (46, 5, 40)]
)
def test_products_match_numpy_and_stay_within_their_rows(n_rows, n_terms, width):
    rng = np.random.default_rng(n_rows)
    left, right = rng.normal(size=(n_terms + 2, n_rows + 2)), in_whole_lanes(n_terms, width)
    right[:] = rng.normal(size=right.shape)
    out = in_whole_lanes(n_rows + 2, width) + 7
    twice(left, right, out[1:-1])
    assert_allclose(out[1:-1], 2 * left[:n_terms, :n_rows].T @ right, atol=1e-13)
    assert (out[[0, -1]] == 7).all()

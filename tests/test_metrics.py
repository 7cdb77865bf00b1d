import numpy as np
import pytest

from qreverb.errors import InputError
from qreverb.metrics import nmse


def test_normalizations():
    truth = np.random.default_rng(0).normal(5, size=(100, 2))
    assert nmse(truth, 0 * truth + truth.mean(0)) == pytest.approx([1, 1])
    assert nmse(truth, 0 * truth, normalization="power") == pytest.approx([1, 1])
    assert nmse(truth[:, 0], truth[:, :1]) == 0


@pytest.mark.parametrize(
    ("truth", "estimate", "message"),
    [([1, 2], [1, 2, 3], "same shape"), ([], [], "empty"), ([0.1] * 3, [1, 2, 3], "constant")],
)
def test_mistakes_are_named(truth, estimate, message):
    with pytest.raises(InputError, match=message):
        nmse(truth, estimate)

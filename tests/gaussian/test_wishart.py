import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qreverb.core.noise import fill_normal, normal_to_chi
from qreverb.gaussian.wishart import sample_covariances

SCALE = np.array([[2.0, 0.9, -0.4], [0.9, 1.5, 0.3], [-0.4, 0.3, 0.7]])
ROWS, COLUMNS = np.triu_indices(3)
COUNT = 200_000


@pytest.mark.parametrize("shots", [3, 4, 20, 1e5, 1e13])
def test_mean_and_covariance_are_wisharts(shots):
    exact = np.tile(SCALE[ROWS, COLUMNS], (COUNT, 1))
    noise = (sample_covariances(exact, float(shots), 1, 0) - exact) * np.sqrt(shots)
    i, j, k, m = ROWS[:, None], COLUMNS[:, None], ROWS, COLUMNS
    covariance = SCALE[i, k] * SCALE[j, m] + SCALE[i, m] * SCALE[j, k]
    white = noise @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert np.abs(white.mean(0)).max() < 4.5 / np.sqrt(COUNT)
    products = white[:, :, None] * white[:, None]
    assert (np.abs(products.mean(0) - np.eye(6)) < 4.5 * products.std(0) / np.sqrt(COUNT)).all()
    for lag in (1, 2, 96):
        assert np.abs(white[lag:].T @ white[:-lag] / COUNT).max() < 5 / np.sqrt(COUNT)


def test_distribution_matches_scipy():
    ours = sample_covariances(np.tile(SCALE[ROWS, COLUMNS], (20_000, 1)), 5.0, 2, 0)
    theirs = stats.wishart(5, SCALE / 5).rvs(20_000, random_state=0)[:, ROWS, COLUMNS]
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-4


def test_normals_are_normal_and_independent():
    first, second = np.empty((2, 2_000_000))
    fill_normal(3, 0, first, second)
    for values in (first[:COUNT], second[:COUNT], (first + second)[:COUNT] / np.sqrt(2)):
        assert stats.kstest(values, "norm").pvalue > 1e-4
    tail = 4_000_000 * 2 * stats.norm.sf(4)
    assert_allclose((np.abs([first, second]) > 4).sum(), tail, atol=4 * np.sqrt(tail))
    assert abs(np.corrcoef(first**2, second**2)[0, 1]) < 4 / np.sqrt(len(first))


@pytest.mark.parametrize("degrees", [1.0, 2.0, 3.0, 17.0, 1e5])
def test_chi_variates(degrees):
    row = np.random.default_rng(0).standard_normal(COUNT)
    normal_to_chi(4, 0, degrees, row)
    assert stats.kstest(row**2, stats.chi2(degrees).cdf).pvalue > 1e-4

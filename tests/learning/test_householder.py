"""The tall factorization against LAPACK's, at the edges of its blocks and panels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qreverb as qr
from qreverb.learning import least_squares


def fitted(blocks, targets):
    factors = None
    for block in blocks:
        factors = least_squares.factorize(block, factors)
    return least_squares.solve(factors, targets, 0.0)


@pytest.mark.parametrize("seed", range(40))
def test_blocks_of_any_shape_give_the_shortest_least_squares_weights(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([5, 63, 64, 191, 192, 193, 384, 500])
    blocks = [rng.normal(3, size=(n_rows, n)) for n in rng.choice([1, 3, 8, 9, 20, 190], 3)]
    blocks[1][:, -1] = blocks[0][:, 0] if seed % 2 else 5
    targets = rng.normal(size=(n_rows, rng.choice([1, 3, 4, 11])))
    features = np.hstack(blocks)
    truth = np.linalg.lstsq(features - features.mean(0), targets - targets.mean(0), 1e-11)[0]
    weights, bias = fitted(blocks, targets)
    assert_allclose(weights, truth, atol=1e-9)
    assert_allclose(bias, targets.mean(0) - features.mean(0) @ truth, atol=1e-7)


def test_no_columns_at_all_leave_the_mean():
    weights, bias = fitted([np.empty((300, 0)), np.ones((300, 1))], np.full((300, 1), 2.0))
    assert (weights.tolist(), bias.tolist()) == ([[0]], [2])


def test_directions_that_normal_equations_lose_are_kept():
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(n, 30)))[0] for n in (1000, 30))
    features = (left - left.mean(0)) * np.geomspace(1, 1e-10, 30) @ right
    weights, bias = fitted(np.hsplit(features, [13]), left[:, -1:])
    assert_allclose(features @ weights + bias, left[:, -1:], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-250, 1e-160, 1e110])
@pytest.mark.parametrize("n_rows", [50, 400])
def test_the_unit_of_the_features_does_not_matter(scale, n_rows):
    features = np.random.default_rng(0).normal(size=(n_rows, 10))
    linear = qr.LeastSquares().train(scale * features, features @ np.arange(10))
    assert_allclose(scale * linear.weights.ravel(), np.arange(10), atol=1e-12)

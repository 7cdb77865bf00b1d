import numpy as np

from qreverb.smoothing.ranges import over_ellipsoids


def test_the_range_of_a_kinked_function_is_that_of_a_dense_grid():
    rng = np.random.default_rng(0)
    centers, axes = rng.normal(0, 0.3, (200, 2)), rng.normal(size=(200, 2, 2))

    def function(points):
        x, y = np.moveaxis(points, -1, 0)
        return np.stack([np.minimum(2 * x, 1 - x + y / 3), x - y], axis=-1)

    slopes = (function(centers[:, None] + axes) - function(centers[:, None] - axes)).mT
    angles = np.linspace(0, 2 * np.pi, 720)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    grid = np.concatenate([radius * ring for radius in np.linspace(0, 1, 11)])
    dense = function(centers[:, None] + grid @ axes)
    expected = np.array([dense.min(axis=1), dense.max(axis=1)])
    misses = np.abs(over_ellipsoids(function, centers, axes, slopes) - expected) / np.ptp(dense, 1)
    assert misses[..., 1].max() < 1e-4
    assert misses[..., 0].mean() < 0.01
    assert misses[..., 0].max() < 0.15

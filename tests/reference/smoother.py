"""The smoother's posterior from its definition: one large Gaussian, conditioned at each step."""

import numpy as np


def wishart_covariance(level):
    """Return the covariance of the upper triangle of one shot's outer product."""
    pairs = list(zip(*np.triu_indices(len(level)), strict=True))
    return np.array(
        [
            [level[i, k] * level[j, m] + level[i, m] * level[j, k] for k, m in pairs]
            for i, j in pairs
        ]
    )


def posteriors(responses, disturbances, measured, levels, shots, covariance, lasting=None):
    """Yield the mean and covariance of all inputs, oldest first, after each measurement.

    ``responses`` has shape (K, d, m), oldest first, and ``covariance`` is the prior of the
    T + K - 1 inputs that the measurements see. It ends with unknowns that act on
    every step, by the rows ``lasting``.
    """
    size, window = responses.shape[1], responses.reshape(-1, responses.shape[2]).T
    mean = np.zeros(len(covariance))
    for step, (features, level) in enumerate(zip(measured, levels, strict=True)):
        seen = np.zeros((len(features), len(mean)))
        seen[:, step * size : step * size + window.shape[1]] = window
        if lasting is not None:
            seen[:, -len(lasting) :] = lasting.T
        noise = wishart_covariance(level) / shots + disturbances.T @ disturbances
        gain = covariance @ seen.T @ np.linalg.inv(seen @ covariance @ seen.T + noise)
        mean, covariance = (
            mean + gain @ (features - seen @ mean),
            covariance - gain @ seen @ covariance,
        )
        yield mean, covariance

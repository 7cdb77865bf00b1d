"""The recurrences and differential equations behind the standard benchmark series."""

import math

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel


@kernel
def narma(inputs: Array, order: int, coefficients: Array, saturate: bool) -> Array:
    """Return y(t + 1) for each u(t). Both are 0 before the first step.

    The coefficients are the usual four, then those of y(t) y(t - 1) and u(t)³, which order 2 has.
    """
    a, b, c, d, e, f = coefficients
    outputs = np.zeros(len(inputs) + 1)
    for t in range(len(inputs)):
        recent = 0.0
        for i in range(min(order, t + 1)):
            recent += outputs[t - i]
        oldest = inputs[t - order + 1] if t >= order - 1 else 0.0
        value = a * outputs[t] + b * outputs[t] * recent + c * oldest * inputs[t] + d
        value += e * outputs[t] * outputs[max(t - 1, 0)] + f * inputs[t] ** 3
        outputs[t + 1] = math.tanh(value) if saturate else value
    return outputs[1:]


@kernel
def mackey_glass(history: float, delay: float, step: float, n_steps: int) -> Array:
    """Return x at multiples of ``step``, by Runge-Kutta's fourth order, after a constant history.

    The delayed value comes from cubic Hermite interpolation, which keeps that order.
    """
    values, slopes = np.empty(n_steps + 1), np.empty(n_steps + 1)
    values[0] = history
    for i in range(n_steps):
        x, back = values[i], i - delay / step
        slopes[i] = k1 = _production(values, slopes, back, step) - 0.1 * x
        midway = _production(values, slopes, back + 0.5, step)
        k2 = midway - 0.1 * (x + step / 2 * k1)
        k3 = midway - 0.1 * (x + step / 2 * k2)
        k4 = _production(values, slopes, back + 1, step) - 0.1 * (x + step * k3)
        values[i + 1] = x + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return values


@kernel
def _production(values: Array, slopes: Array, position: float, step: float) -> float:
    """Return 0.2 x / (1 + x¹⁰) at a fractional index."""
    x = values[0]
    if position > 0:
        i = int(position)
        s, rise = position - i, values[i + 1] - values[i]
        bend = (1 - s) * (step * slopes[i] - rise) - s * (step * slopes[i + 1] - rise)
        x = values[i] + s * rise + s * (1 - s) * bend
    return 0.2 * x / (1 + x**10)


@kernel
def lorenz(start: Array, step: float, substeps: int, n_samples: int) -> Array:
    """Return (x, y, z) after every ``substeps`` Runge-Kutta steps, beginning with ``start``."""
    samples = np.empty((n_samples, 3))
    x, y, z = start[0], start[1], start[2]
    for t in range(n_samples):
        samples[t, 0], samples[t, 1], samples[t, 2] = x, y, z
        for _ in range(substeps):
            a = _flow(x, y, z)
            b = _flow(x + step / 2 * a[0], y + step / 2 * a[1], z + step / 2 * a[2])
            c = _flow(x + step / 2 * b[0], y + step / 2 * b[1], z + step / 2 * b[2])
            d = _flow(x + step * c[0], y + step * c[1], z + step * c[2])
            x += step / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
            y += step / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
            z += step / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])
    return samples


@kernel
def _flow(x: float, y: float, z: float) -> tuple[float, float, float]:
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

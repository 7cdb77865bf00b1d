"""The steps of ``kraus`` for large systems, as products of whole arrays on a CPU or a GPU.

Only the last sample of a step must wait for the step before. All else is done for many steps at
once, since a GPU takes longer to start a small product than to do it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.quantum.solvers import kraus
from qreverb.quantum.solvers.bands import Complex
from qreverb.quantum.solvers.devices import Device, OnDevice

LARGE = 512
"""From so many states, nearly all of a CPU's time is in the products."""


class Readout(NamedTuple):
    """The sparse weights of the means on a packed matrix, or on its diagonal if that is enough."""

    weights: Any
    is_diagonal: bool

    @classmethod
    def of(cls, elements: kraus.Elements, size: int, device: Device) -> Readout:
        """Return the readout of these elements of a matrix with ``size`` rows."""
        rows, columns, starts, sources, weights = elements
        is_diagonal = np.array_equal(rows, columns)
        places, width = (rows, size) if is_diagonal else (rows * size + columns, size**2)
        matrix = sparse.csr_array((weights, places[sources], starts), (len(starts) - 1, width))
        return cls(device.csr(matrix), is_diagonal)


def pays(elements: kraus.Elements, size: int) -> bool:
    """Tell whether a CPU does as well here as in the kernel, which can pick single elements."""
    rows, columns = elements[:2]
    return size >= LARGE and (np.array_equal(rows, columns) or len(rows) == size**2)


def advance(
    device: Device,
    blocks: OnDevice,
    kept: OnDevice,
    readout: Readout,
    roots: Complex,
    states: OnDevice,
    out: Array,
) -> None:
    """Do ``kraus.advance`` on a device. The ``roots`` and ``out`` are NumPy's arrays."""
    arrays, (n_steps, n_roots, n_states) = device.arrays, roots.shape
    size, n_others = blocks.shape[2:]
    kets = arrays.asarray(roots.reshape(-1, n_states))
    sigmas = arrays.empty((n_steps, n_others, n_others), complex)
    both = arrays.empty((2, n_steps, n_roots * size, n_others), complex)
    products, isometries = both
    left, right = both.view(float).reshape(2, n_steps, n_roots, size, -1)

    def combine(sample: int) -> None:
        kets.dot(blocks[sample].reshape(n_states, -1), isometries.reshape(len(kets), -1))

    combine(-1)
    # Rows that differ in the sites alone lie side by side, so the product of these traces them out.
    wide_left, wide_right = both.view(float).reshape(2, n_steps, n_roots, n_others, -1)
    for step, sigma in enumerate(sigmas):
        before, after = states[step], states[step + 1]
        sigma.real = before
        arrays.negative(before.T, sigma.imag)
        isometries[step].dot(sigma, products[step])
        wide_left[step, 0].dot(wide_right[step, 0].T, after)
        for root in range(1, n_roots):
            after += wide_left[step, root].dot(wide_right[step, root].T)
        if kept.size:
            after *= kept
    if not readout.weights.shape[0]:
        return
    last, earlier = _read(device, readout, left, right), []
    for sample in range(len(blocks) - 1):
        combine(sample)
        arrays.matmul(isometries, sigmas, out=products)
        earlier.append(_read(device, readout, left, right))
    out += device.fetch(arrays.stack([*earlier, last], axis=1))


def _read(device: Device, readout: Readout, left: OnDevice, right: OnDevice) -> OnDevice:
    """Return the means of each step, whose packed state is left rightᵀ, summed over its roots."""
    values = device.dots(left, right) if readout.is_diagonal else left @ right.swapaxes(2, 3)
    return (readout.weights @ values.sum(axis=1).reshape(len(values), -1).T).T

"""A closed system that is fed by replacing sites, as matrix products on the other sites alone.

With the sites in the ket r and the others in σ, the state after a propagator U is W σ W†, where
W = U (r ⊗ 1) has only as many columns as σ. A Hermitian σ is *packed* as the real matrix
R = Re σ + Im σ. That keeps traces of products, and makes R' = Re(W (1 − i) σ W†) a real product.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qreverb.core import Array
from qreverb.core.compiled import kernel, subroutine
from qreverb.quantum.solvers.bands import Complex, Indices, Operator

type Unsigned = NDArray[np.uint32]
"""Indices that a kernel need not test for a sign."""


class Elements(NamedTuple):
    """A readout of packed matrices: the elements that it needs, and their weights as CSR."""

    rows: Unsigned
    columns: Unsigned
    starts: Unsigned
    sources: Unsigned
    weights: Array


def pack(matrix: Complex) -> Array:
    """Return a Hermitian matrix as a real one."""
    return matrix.real + matrix.imag


def unpack(packed: Array) -> Complex:
    """Undo ``pack``."""
    return (packed + packed.T) / 2 + 0.5j * (packed - packed.T)


def elements_of(readout: Operator, order: Indices) -> Elements:
    """Return a readout of Hermitian operators, for matrices whose basis is in another ``order``."""
    entries, size, place = sparse.coo_array(readout), len(order), np.argsort(order)
    rows, columns = (place[index] for index in np.divmod(entries.coords[1], size))
    needed, sources = np.unique(rows * size + columns, return_inverse=True)
    starts = np.searchsorted(entries.coords[0], np.arange(readout.shape[0] + 1))
    indices = [each.astype(np.uint32) for each in (*np.divmod(needed, size), starts, sources)]
    return Elements._make([*indices, pack(entries.data.conj())])


def blocks_of(propagator: Complex, places: Indices) -> Complex:
    """Return the W of each basis state of the sites. Its rows are in the order of ``places``."""
    return np.ascontiguousarray(propagator[places.ravel()][:, places].transpose(2, 0, 1))


@kernel
def advance(
    blocks: Complex, roots: Complex, kept: Array, elements: Elements, states: Array, out: Array
) -> None:
    """Write the packed σ after each step behind the first of ``states``, and add to the means.

    Args:
        blocks: Those of the propagator to each sample, the last of which ends the step.
        roots: The kets r of each step.
        kept: What each element of σ is multiplied by after a step.
        elements: The readout.
        states: One more than there are steps.
        out: Shape (T, samples, n_means).
    """
    size, n_others = blocks.shape[2:]
    sigma, part = np.empty((n_others, n_others), np.complex128), np.empty((n_others, n_others))
    isometry = np.empty((size, n_others), np.complex128)
    product, values = np.empty((size, n_others), np.complex128), np.empty(len(elements.rows))
    left, right = product.view(np.float64), isometry.view(np.float64)
    for step in range(len(roots)):
        before, after = states[step], states[step + 1]
        for i in range(n_others):
            for j in range(n_others):
                sigma[i, j], after[i, j] = complex(before[i, j], -before[j, i]), 0.0
        for root in range(roots.shape[1]):
            if not _is_nonzero(roots[step, root]):
                continue
            for sample in range(len(blocks)):
                _combine(blocks[sample], roots[step, root], right.reshape(-1))
                np.dot(isometry, sigma, product)
                _read(elements, left, right, values, out[step, sample])
            # Rows that differ in the sites alone lie side by side, so this traces them out.
            np.dot(left.reshape(n_others, -1), right.reshape(n_others, -1).T, part)
            for i in range(n_others):
                for j in range(n_others):
                    after[i, j] += kept[i, j] * part[i, j]


@subroutine
def _is_nonzero(root: Complex) -> bool:
    total = 0.0
    for amplitude in root:
        total += abs(amplitude.real) + abs(amplitude.imag)
    return total > 0


@subroutine
def _combine(blocks: Complex, root: Complex, out: Array) -> None:
    """Write W as pairs of floats. Most amplitudes are real, and then cost half."""
    for state in range(len(root)):
        block = blocks[state].reshape(-1).view(np.float64)
        real, imag = root[state].real, root[state].imag
        for index in range(len(out)):
            out[index] = real * block[index] + (out[index] if state else 0.0)
        for pair in range(len(out) // 2 if imag else 0):
            out[2 * pair] -= imag * block[2 * pair + 1]
            out[2 * pair + 1] += imag * block[2 * pair]


@subroutine
def _read(elements: Elements, left: Array, right: Array, values: Array, out: Array) -> None:
    rows, columns, starts, sources, weights = elements
    for element in range(len(rows)):
        total, row, column = 0.0, rows[element], columns[element]
        for index in range(left.shape[1]):
            total += left[row, index] * right[column, index]
        values[element] = total
    for mean in range(len(starts) - 1):
        total = 0.0
        for entry in range(starts[mean], starts[mean + 1]):
            total += weights[entry] * values[sources[entry]]
        out[mean] += total

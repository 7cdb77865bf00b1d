"""The exact dynamics of the optical loop.

With loop covariance L and X the direct sum of the input's copies, one step is

    measured = C L Cᵀ + D X Dᵀ + floor I
    L       ← A L Aᵀ + B X Bᵀ + loss I

Long series go in blocks of steps. Within a block, the measurements are the response to the
block's own inputs plus what remains of L at its start. Both are large matrix products over all
blocks at once, and nothing is truncated, so a slow loop is as exact as a fast one.
"""

import math
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel
from qreverb.core.threads import one_thread
from qreverb.gaussian.algebra import elements, from_elements

_BLOCK = 16
# The tables grow with the square of the input's size, and pay off only over many blocks.
_MAX_BLOCKED_SIZE, _MIN_BLOCKED_STEPS = 8, 8 * _BLOCK
_FLOATS_AT_ONCE = 2**15


class Optics(NamedTuple):
    """The matrices of one step: ``loop`` is [A B] and ``detector`` is [C D].

    ``tables`` keeps what a block of steps does, for each size of input met so far.
    """

    loop: Array
    detector: Array
    loss: float
    floor: float
    tables: dict[int, "_Tables"]


class _Tables(NamedTuple):
    """What a block does, for inputs of one size. Rows of inputs go by step, then by element."""

    jump: Array  # A to the power of the block's length
    views: Array  # C Aʲ
    measured: Array  # what the block's last measurement holds of each input element
    stored: Array  # what L holds of each after the block


def optics(
    crystals: Array, reflectivity: float, loss: float, efficiency: float, noise: float
) -> Optics:
    """Combine the beam splitter with the crystals in the loop and before the detectors."""
    kept, passed = math.sqrt(reflectivity), math.sqrt(1 - reflectivity)
    # A perfect mirror hides the loop, which may then be unstable: leave it empty.
    inside = crystals[0] * (math.sqrt(1 - loss) * (reflectivity < 1))
    detected = crystals[1][::2] * math.sqrt(efficiency)
    return Optics(
        np.hstack([kept * inside, passed * inside]),
        np.hstack([passed * detected, kept * detected]),
        loss,
        1 - efficiency + noise,
        {},
    )


def propagate(system: Optics, inputs: Array, covariance: Array) -> tuple[Array, Array]:
    """Return the upper triangles of the measured covariances, and L after the last step."""
    n_modes = len(system.detector)
    measured = np.empty((len(inputs), n_modes * (n_modes + 1) // 2))
    covariance = covariance.copy()
    blocked = len(inputs) >= _MIN_BLOCKED_STEPS and inputs.shape[1] <= _MAX_BLOCKED_SIZE
    # Setting the limit takes longer than one small step.
    with one_thread(blocked or n_modes > 24):
        done = _propagate_blocks(system, inputs, covariance, measured) if blocked else 0
        _run_steps(*system[:4], inputs[done:], covariance, measured[done:])
    return measured, covariance


def _propagate_blocks(system: Optics, inputs: Array, covariance: Array, measured: Array) -> int:
    """Run all whole blocks, as many at once as the cache holds. Return how many steps that was."""
    if (size := inputs.shape[1]) not in system.tables:
        system.tables[size] = _tabulate(system, size)
    tables = system.tables[size]
    n_elements, whole = len(tables.measured) // _BLOCK, len(inputs) // _BLOCK * _BLOCK
    at_once = max(_FLOATS_AT_ONCE // covariance.size // 8, 2) * 8 * _BLOCK
    for begin in range(0, whole, at_once):
        steps = slice(begin, min(begin + at_once, whole))
        _run_blocks(*tables, n_elements, inputs[steps], covariance, measured[steps])
    return whole


def input_basis(size: int, n_modes: int) -> Array:
    """Return X for each independent element of the input, and last the vacuum left over."""
    units = from_elements(np.eye(size * (size + 1) // 2))
    filled = 2 * n_modes // size * size
    basis = np.zeros((len(units) + 1, 2 * n_modes, 2 * n_modes))
    for slot in range(0, filled, size):
        basis[: len(units), slot : slot + size, slot : slot + size] = units
    basis[-1, filled:, filled:] = np.eye(2 * n_modes - filled)
    return basis


def _tabulate(system: Optics, size: int) -> _Tables:
    width = len(system.loop)
    a, b = system.loop[:, :width], system.loop[:, width:]
    c, d = system.detector[:, :width], system.detector[:, width:]
    powers = np.eye(width)[None]
    while len(powers) < _BLOCK:
        powers = np.concatenate([powers, powers @ (powers[-1] @ a)])
    views, basis = c @ powers, input_basis(size, width // 2)

    def respond(to_input: Array, to_vacuum: Array) -> Array:
        """Both are by lag. Vacuum that leaks in is constant, like the last input element."""
        response = to_input[:, None] @ basis @ to_input[:, None].mT.copy()
        response[:, -1] += to_vacuum
        return elements(response[::-1]).reshape(_BLOCK * len(basis), -1)

    floor, leaked = system.floor * np.eye(len(c)), system.loss * views[:-1] @ views[:-1].mT
    measured = respond(np.concatenate([[d], views[:-1] @ b]), np.concatenate([[floor], leaked]))
    stored = respond(powers @ b, system.loss * powers @ powers.mT)
    return _Tables(powers[-1] @ a, views, measured, stored)


@kernel
def _run_steps(
    loop: Array,
    detector: Array,
    loss: float,
    floor: float,
    inputs: Array,
    covariance: Array,
    measured: Array,
) -> None:
    width, size = len(loop), inputs.shape[1]
    for t in range(len(inputs)):
        x_covariance = _transform(detector, covariance, inputs[t], width // size)
        updated = _transform(loop, covariance, inputs[t], width // size)
        element = 0
        for i in range(width // 2):
            for j in range(i, width // 2):
                measured[t, element] = x_covariance[i, j] + floor * (i == j)
                element += 1
        for i in range(width):
            for j in range(width):
                covariance[i, j] = updated[i, j] + loss * (i == j)


@kernel
def _transform(matrix: Array, covariance: Array, state: Array, copies: int) -> Array:
    """Return M (L ⊕ X) Mᵀ, where X is ``copies`` of ``state`` and then vacuum."""
    width, size = len(covariance), len(state)
    columns = np.empty((2 * width, len(matrix)))
    for i in range(2 * width):
        for j in range(len(matrix)):
            columns[i, j] = matrix[j, i]
    product = columns.copy()
    np.dot(covariance, columns[:width], product[:width])
    for slot in range(width, width + copies * size, size):
        for i in range(size):
            for j in range(len(matrix)):
                product[slot + i, j] = 0
            for k in range(size):
                weight = state[min(i, k), max(i, k)]
                for j in range(len(matrix)):
                    product[slot + i, j] += weight * columns[slot + k, j]
    result = np.empty((len(matrix), len(matrix)))
    np.dot(matrix, product, result)
    return result


@kernel
def _run_blocks(
    jump: Array,
    views: Array,
    responses: Array,
    stored: Array,
    n_elements: int,
    inputs: Array,
    covariance: Array,
    measured: Array,
) -> None:
    """Run whole blocks. Work arrays have the block as their last axis."""
    values = _gather(inputs, n_elements)
    n_blocks, n_modes, width = values.shape[1], views.shape[1], len(jump)
    injected = np.empty((n_blocks, stored.shape[1]))
    np.dot(values.T, stored, injected)
    starts = _jump_blocks(jump, injected, covariance)
    half = np.empty((n_modes, width * n_blocks))
    old, new = np.empty((measured.shape[1], n_blocks)), np.empty((n_blocks, measured.shape[1]))
    for step in range(_BLOCK):
        np.dot(views[step], starts, half)
        element = 0
        for i in range(n_modes):
            rows = old[element : element + n_modes - i]
            np.dot(views[step][i:], half[i].reshape(width, n_blocks), rows)
            element += n_modes - i
        seen = (step + 1) * n_elements
        np.dot(values[:seen].T, responses[len(responses) - seen :], new)
        for block in range(n_blocks):
            for element in range(measured.shape[1]):
                measured[block * _BLOCK + step, element] = old[element, block] + new[block, element]


@kernel
def _gather(inputs: Array, n_elements: int) -> Array:
    """Return each block's input elements as a column. The vacuum left over has weight 1."""
    values = np.ones((_BLOCK * n_elements, len(inputs) // _BLOCK))
    for t in range(len(inputs)):
        row = t % _BLOCK * n_elements
        for i in range(inputs.shape[1]):
            for j in range(i, inputs.shape[1]):
                values[row, t // _BLOCK] = inputs[t, i, j]
                row += 1
    return values


@kernel
def _jump_blocks(jump: Array, injected: Array, covariance: Array) -> Array:
    """Advance ``covariance`` block by block, and return its value at the start of each."""
    width, n_blocks = len(jump), len(injected)
    starts = np.empty((width, width * n_blocks))
    half, jump_transposed = np.empty((width, width)), jump.T.copy()
    for block in range(n_blocks):
        for i in range(width):
            for j in range(width):
                starts[i, j * n_blocks + block] = covariance[i, j]
        np.dot(jump, covariance, half)
        np.dot(half, jump_transposed, covariance)
        element = 0
        for i in range(width):
            for j in range(i, width):
                covariance[j, i] = covariance[i, j] = covariance[i, j] + injected[block, element]
                element += 1
    return starts

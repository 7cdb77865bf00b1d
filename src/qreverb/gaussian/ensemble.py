"""The moments of copies that are measured again and again, at a cost that their number is not in.

Each copy has p variables: its memory, and its last outcomes. All that the features need of the M
copies is G, the mean of those variables' products. A step brings q standard normal variables that
are independent of them. The mean products of all p + q then have the triangular root::

    [ chol(G)     0    ]      Z: q × p standard normals
    [ Z / √M    B / √M ]      B Bᵀ: a draw from Wishart(I, M - p), by Bartlett's decomposition

A step is linear, so it acts on the rows of that root as it does on the variables of one copy.
"""

import math
from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel, uncounted
from qreverb.core.noise import fill_normal, normal_to_chi, random_bits
from qreverb.core.products import in_whole_lanes, multiply
from qreverb.core.tiles import WIDTH, in_lanes, load_lanes, pointer, store_lanes
from qreverb.gaussian.channel import Channel


class Step(NamedTuple):
    """A copy's next memory, and then its outcome, are ``kept`` @ memory + ``fresh`` @ new.

    The first ``n_entering`` of the new variables are what enters. The others are the noise.
    """

    kept: Array
    fresh: Array
    n_entering: int

    @classmethod
    def of(cls, optics: Channel) -> Step:
        """Return the step of a channel whose outputs are the detectors' readings."""
        a, b, c, d = optics.blocks
        noise = np.append(optics.leaks, np.full(len(c), optics.output_noise))
        fresh = np.hstack([np.vstack([b, d]), np.diag(np.sqrt(noise))[:, noise > 0]])
        return cls(np.ascontiguousarray(np.vstack([a, c])), np.ascontiguousarray(fresh), b.shape[1])


class _Room(NamedTuple):
    """Work arrays. Those that enter products have spare columns of zeros."""

    root: Array  # chol(G), transposed
    own: Array  # the same of the input
    mixing: Array  # the step, on the memory and on standard normals
    normals: Array
    draws: Array  # the rows of the whole root that the step acts on
    rows: Array  # what it makes of them
    columns: Array  # those rows and the earlier outcomes', transposed
    products: Array


def sample_products(
    step: Step, inputs: Array, gram: Array, shots: float, key: int, first_step: int, errors: Array
) -> Array:
    """Return each step's products: the outcome's upper triangle, then those with earlier ones.

    Args:
        step: See its class.
        inputs: Covariance matrices.
        gram: G, of the memory and then the outcomes from the newest on. It is updated.
        shots: M. Infinity gives the exact moments.
        key: That of the noise.
        first_step: The position in the noise.
        errors: If it has rows, each gets what the new variables of one more copy add to its memory
            and its outcome.
    """
    (n_new, size), n_old, n_fresh = step.kept.shape, len(gram), step.fresh.shape[1]
    n_outputs, n_past, width = n_new - size, n_old - size, n_old + n_fresh
    room = _Room(
        root=in_whole_lanes(n_old, n_old),
        own=in_whole_lanes(*inputs.shape[1:]),
        mixing=np.empty((n_new, size + n_fresh)),
        normals=np.zeros((n_fresh, width // 2 * 2 + 2)),
        draws=in_whole_lanes(size + n_fresh, width),
        rows=in_whole_lanes(n_new, width),
        columns=in_whole_lanes(width, n_new + n_past),
        products=in_whole_lanes(n_new, n_new + n_past),
    )
    features = np.empty((len(inputs), n_outputs * (n_outputs + 1) // 2 + n_outputs * n_past))
    _run(step, room, inputs, gram, shots, key, first_step, features, errors)
    return features


@kernel
def _run(
    step: Step,
    room: _Room,
    inputs: Array,
    gram: Array,
    shots: float,
    key: int,
    first_step: int,
    features: Array,
    errors: Array,
) -> None:
    root, own, mixing, normals, draws, rows, columns, products = room
    (n_new, size), n_old = step.kept.shape, len(gram)
    for t in range(len(inputs)):
        _upper_root(gram, root)
        _upper_root(inputs[t], own)
        _mix(step.kept, step.fresh, step.n_entering, own, mixing)
        _draw(shots, random_bits(key, first_step + t), n_old, normals, draws[size:])
        for k in range(n_old):
            for i in range(size):
                draws[i, k] = root[k, i]
            for i in range(n_old - size):
                columns[k, n_new + i] = root[k, size + i]
        multiply(mixing, draws, rows)
        for k in range(len(columns)):
            for i in range(n_new):
                columns[k, i] = rows[i, k]
        multiply(rows, columns, products)
        _move_on(products, size, gram, features[t])
        for i in range(n_new if len(errors) else 0):
            for k in range(len(normals)):
                errors[t, i] += mixing[i, size + k] * normals[k, -1]


@uncounted
def _upper_root(matrix: Array, root: Array) -> None:
    """Write the upper triangular R with Rᵀ R = ``matrix``, which may be singular."""
    data, (size, stride) = pointer(root), root.shape
    for k in range(size):
        for left in range(k // WIDTH * WIDTH, stride, WIDTH):
            first = second = in_lanes(0.0)
            for i in range(k):
                term = in_lanes(root[i, k]) * load_lanes(data, i * stride + left)
                first, second = second, first + term
            store_lanes(data, k * stride + left, first + second)
        # A pivot that is all rounding belongs to a variable that the earlier ones fix.
        pivot = matrix[k, k] - root[k, k]
        scale = 0.0 if pivot <= 1e-15 * matrix[k, k] else 1 / math.sqrt(pivot)
        for j in range(size):
            root[k, j] = (matrix[k, j] - root[k, j]) * scale * (j >= k)


@uncounted
def _mix(kept: Array, fresh: Array, n_entering: int, own: Array, mixing: Array) -> None:
    """Write the step's map of the memory and of standard normals, given the input's root."""
    size, count = kept.shape[1], len(own)
    for i in range(len(mixing)):
        for j in range(size):
            mixing[i, j] = kept[i, j]
        for j in range(fresh.shape[1]):
            mixing[i, size + j] = fresh[i, j]
        for slot in range(0, n_entering - count + 1, count):
            for j in range(count):
                total = 0.0
                for k in range(j, count):
                    total += fresh[i, slot + k] * own[j, k]
                mixing[i, size + slot + j] = total


@uncounted
def _draw(shots: float, key: int, n_old: int, normals: Array, draws: Array) -> None:
    """Write [Z B] / √M. The last column of ``normals`` is left over."""
    count, scale = len(draws), 1 / math.sqrt(shots)
    if shots == math.inf:
        for i in range(count):
            draws[i, n_old + i] = 1
        return
    flat = normals.reshape(normals.size)
    fill_normal(key, 0, flat[: len(flat) // 2], flat[len(flat) // 2 :])
    for i in range(count):
        row = normals[i, : n_old + i + 1]
        normal_to_chi(random_bits(key, -2), i, shots - n_old - i, row[-1:])
        for j in range(len(row)):
            draws[i, j] = scale * row[j]


@uncounted
def _move_on(products: Array, size: int, gram: Array, features: Array) -> None:
    """Take the new variables' products with themselves and with the earlier outcomes."""
    n_new, place = len(products), 0
    n_outputs = n_new - size
    for i in range(size, n_new):
        for j in range(i, n_new):
            features[place] = products[i, j]
            place += 1
    for begin in range(n_new, len(gram) + n_outputs, n_outputs):
        for i in range(size, n_new):
            for j in range(begin, begin + n_outputs):
                features[place] = products[i, j]
                place += 1
    for i in range(len(gram) - 1, n_new - 1, -1):
        for j in range(n_new, len(gram)):
            gram[i, j] = gram[i - n_outputs, j - n_outputs]
    for i in range(n_new):
        for j in range(i, len(gram)):
            gram[i, j] = gram[j, i] = products[i, j]

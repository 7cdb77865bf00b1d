"""Bringing raw inputs into the range where a reservoir works well."""

import numpy as np

from qreverb.core import Array, Reservoir
from qreverb.core.composites import Chain, SideBySide
from qreverb.core.memoryless import Confined, Identity, Scaler
from qreverb.gaussian.encoding import Encoded
from qreverb.learning.data import step_shape


def extremes(series: list[Array]) -> tuple[Array, Array]:
    """Return the smallest and largest value of each element of a step."""
    rows, shape = np.hstack(list(map(by_element, series))), step_shape(series[0])
    return rows.min(axis=1).reshape(shape), rows.max(axis=1).reshape(shape)


def by_element(series: Array) -> Array:
    """Return a row for each element of a step. NumPy is slow to reduce a few long columns."""
    return series.reshape(len(series), -1).T.copy()


def width(low: Array, high: Array) -> Array:
    """Return high - low. A column that is constant but for rounding takes its own size, or 1."""
    size = np.maximum(np.abs(low), np.abs(high))
    return np.where(high - low > 1e-14 * size, high - low, np.where(size > 0, size, 1))


def scaled(reservoir: Reservoir, series: list[Array]) -> Reservoir | None:
    """Return ``reservoir`` behind the scaling, and if need be the encoding, that ``series`` need.

    States and measured features need none, and give None.
    """
    if isinstance(reservoir, Chain | SideBySide):
        members, changed = list(reservoir.reservoirs), False
        for index, member in enumerate(members):
            if behind := scaled(member, series):
                members[index], changed = behind, True
            if isinstance(reservoir, Chain) and not isinstance(member, Identity):
                break
        return type(reservoir)(members) if changed else None
    are_states = (reservoir.takes_states or reservoir.takes_qubits) and series[0].ndim > 2
    if reservoir.input_range is None or are_states:
        return None
    (low, high), (bottom, top) = extremes(series), reservoir.input_range
    scaler = Scaler(low / 2 + high / 2, (top - bottom) / width(low, high), (bottom + top) / 2)
    if reservoir.takes_qubits:
        return Chain([scaler, Confined(), reservoir])
    return Chain([scaler, Encoded(reservoir) if reservoir.takes_states else reservoir])

"""A device's record as features, whether it is raw or already reduced."""

import contextlib
import math
from typing import Any

import numpy as np

from qreverb.core import Array, InputError
from qreverb.files.arrays import open_record
from qreverb.gaussian.algebra import elements
from qreverb.gaussian.loop import MAX_MODES
from qreverb.lab.counts import photon_probabilities
from qreverb.lab.homodyne import homodyne_covariances
from qreverb.lab.shots import AXES, axis_names

_UNSCALED = 2.0  # the ħ at which samples keep their own units


def read_features(
    record: Any,
    *,
    vacuum: Any = None,
    dark: Any = None,
    hbar: float | None = None,
    levels: int | None = None,
    axes: str = AXES,
    shots: int | None = None,
    temporal_mode: Any = None,
    means: bool | None = None,
    lags: int = 0,
    time: str | bool = True,
    **text_options: Any,
) -> Array:
    """Return the features of a record, a row a step.

    With ``vacuum`` or ``hbar`` it holds homodyne samples: see ``homodyne_covariances``. With
    ``levels`` it holds photon counts: see ``photon_probabilities``. Otherwise it holds features
    already, as a row or a covariance matrix a step. Complex numbers count as I and then Q, and
    complex shots need no scale, and by default have their ``means`` among the features. ``lags``
    adds the two-time moments of samples. Features that are already reduced stay as they are.

    Args:
        record: A file as for ``read_array``, an array, or a list with an array a step.
        vacuum: For homodyne samples, a record with the signal blocked.
        dark: One with the local oscillator blocked too.
        hbar: In place of ``vacuum``, for calibrated samples: their vacuum has variance ħ / 2.
        levels: For photon counts, how many photon numbers of each mode are kept, from 0 on.
        axes: The order of the axes of single shots.
        shots: The shots in a step, for a record with a row a shot and one step after another.
        temporal_mode: For raw traces, the weights that make a shot of one.
        means: Whether each row begins with the samples' means.
        lags: How many earlier steps each shot is paired with.
        time: A table's column of steps or times is no feature, and puts the rows in order. By
            default it is known by its header. Give its name, or False to take the rows as
            consecutive steps.
        **text_options: Those of ``read_array``.

    Returns:
        Shape (steps, features).

    >>> rng = np.random.default_rng(0)
    >>> np.save("run.npy", 300 * rng.normal(size=(3, 20_000, 2)) * [2, 1])  # steps, shots, modes
    >>> np.save("vacuum.npy", 300 * rng.normal(size=(20_000, 2)))
    >>> abs(qr.files.read_features("run.npy", vacuum="vacuum.npy")).round()
    array([[4., 0., 1.],
           [4., 0., 1.],
           [4., 0., 1.]])
    """
    has_scale = any(each is not None for each in (vacuum, dark, hbar))
    if (has_scale or lags or temporal_mode is not None) and levels is not None:
        raise InputError(
            "a record holds homodyne samples (vacuum, lags) or counts (levels), not both"
        )
    text_options["time"] = time
    with open_record(record, **text_options) as opened:
        if levels is not None:
            return photon_probabilities(opened, levels, axes=axes, shots=shots)
        shape, is_complex = opened.shape, opened.is_complex()
        has_rows = len(shape) < 3 or (opened.entry and shape[1:-1] == (1,))
        is_reduced = has_rows and shots is None and not opened.shots
        is_one_mode = is_reduced and axis_names(axes) == ["steps", "shots"]
        is_iq = is_complex and (is_one_mode or not is_reduced)
        if has_scale or temporal_mode is not None or is_iq:
            with contextlib.ExitStack() as stack:
                vacuum, dark = (
                    None
                    if each is None
                    else stack.enter_context(open_record(each, name, opened.names, **text_options))
                    for name, each in (("vacuum", vacuum), ("dark", dark))
                )
                return homodyne_covariances(
                    opened,
                    vacuum=vacuum,
                    dark=dark,
                    hbar=hbar if has_scale else _UNSCALED,
                    axes=axes,
                    shots=shots,
                    temporal_mode=temporal_mode,
                    lags=lags,
                    means=(is_complex or None) if means is None else means,
                )
        if shape and is_reduced:
            if is_complex and math.prod(shape[1:]) > MAX_MODES:
                raise InputError(
                    f"{opened.source}, of shape {shape}, seems to hold single shots. "
                    'Give axes "steps,shots"'
                )
            return opened.load(as_pairs=True).reshape(shape[0], -1)
        # MATLAB's users stack matrices along the last axis.
        for axis, square in ((0, shape[1:]), (-1, shape[:-1])):
            if len(shape) == 3 and not opened.shots and square[0] == square[1] <= MAX_MODES:
                matrices = np.moveaxis(opened.load(), axis, 0)
                if np.allclose(matrices, matrices.mT):
                    return elements(matrices)
        raise InputError(
            f"{opened.source}, of shape {shape}, seems to hold single shots. Give vacuum (a record "
            "with the signal blocked) for homodyne samples, or levels for photon counts"
        )

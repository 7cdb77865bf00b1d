"""Numbers such as -99.99 that stand for a missing value."""

import re
from collections.abc import Callable

import numpy as np

from qreverb.core import Array, InputError

_CODES = re.compile(r"-9[9.]*|9\.?9\.?9[9.]*|-?3276[78]|65535")
_HUGE = 1e9  # times the range of all other values
_MIN_DISTINCT = 10  # Among fewer values, as in a square wave, any may stand apart.


def refuse_fills(values: Array, place: Callable[[int], str]) -> None:
    """Name such a number if it lies far from all the others. ``place`` says where a row is."""
    distinct, first_rows, counts = np.unique(values, return_index=True, return_counts=True)
    if len(distinct) < 3:
        return
    for end, beside in (0, 1), (-1, -2):
        fill, rest = distinct[end], values[values != distinct[end]]
        gap = abs(fill - distinct[beside])
        is_code = _CODES.fullmatch(f"{fill:.7g}") and gap > rest.std()
        # A zero that recurs is more often a day off.
        recurs = fill != 0 and counts[end] > 1 and len(distinct) > _MIN_DISTINCT
        if is_code or gap > (1 if recurs else _HUGE) * np.ptp(rest):
            raise InputError(
                f"{place(first_rows[end])}: {fill:.7g} seems to stand for a missing value, here "
                f"and in {counts[end] - 1} more rows. Fill these in or, if it was measured, give "
                "--keep-extremes (in Python, keep_extremes=True)"
            )

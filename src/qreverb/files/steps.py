"""A table as a record: its rows in the order of their steps, and its columns by name."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qreverb.errors import InputError
from qreverb.files import cells
from qreverb.files.record import Record
from qreverb.files.tables import Table


def as_record(table: Table, wanted: Sequence[str] | None, known: Sequence[str] = ()) -> Record:
    """Return the ``wanted`` columns, or else those that match the ``known`` names, or else all."""
    columns = [table.find(name) for name in wanted] if wanted else _matching(table, known)
    key = table.counter or table.time
    rows, shots = _ordered(table, key)
    values = table.numbers(columns)[rows]
    names = tuple(table.layout.names[column] for column in columns)
    labels = np.array(table.text(key))[rows].tolist() if key else []
    return Record.of(table.source, values)._replace(names=names, labels=labels, shots=shots)


def _matching(table: Table, known: Sequence[str]) -> list[int]:
    """Columns go by position only if the two tables have no name in common."""
    present = set(map(cells.folded, table.layout.names))
    if all(known) and present & set(map(cells.folded, known)):
        return [table.find(name) for name in known]
    return table.measured


def _ordered(table: Table, key: str | None) -> tuple[NDArray[np.intp], int | None]:
    """Return the rows by step and, if each step has several, their number."""
    rows = np.arange(len(table))
    if key is None or len(table) < 2:
        return rows, None
    if not cells.is_number(table.text(key)[0]):
        from qreverb.files.timeline import chronological

        return chronological(table, key), None
    times = table.column(key)
    steps, counts = np.unique(times, return_counts=True)
    if not table.counter:
        # A clock need not tick evenly, and may start again with each step.
        backwards = counts.max() == 1 and (np.diff(times) < 0).all()
        return rows[::-1] if backwards else rows, None
    if (gaps := np.diff(steps)).size and gaps[worst := gaps.argmax()] > gaps.min():
        raise InputError(
            f"{table.source}: {key} {steps[worst]:.15g} is followed by {steps[worst + 1]:.15g}, "
            "so rows are missing. Split the record there"
        )
    if (odd := counts != np.median(counts)).any():
        raise InputError(
            f"{table.source}: {key} {steps[odd][0]:.15g} has {counts[odd][0]} rows, "
            f"where most have {np.median(counts):g}"
        )
    return np.argsort(times, kind="stable"), int(counts[0]) if counts[0] > 1 else None

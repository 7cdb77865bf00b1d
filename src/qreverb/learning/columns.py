"""The labels of a DataFrame: its columns go by their names, and its times must run forward."""

from typing import Any, NamedTuple

from qreverb.core import Array, InputError, checks

type Names = tuple[str | int, ...]

_TIMES = "datetime64", "datetime", "date", "period", "timedelta64"  # as pandas calls an index


class Columns(NamedTuple):
    """The names that training's tables had, which all later ones must have too."""

    inputs: Names = ()
    targets: Names = ()

    @classmethod
    def of(cls, inputs: Any, targets: Any = None) -> Columns:
        return cls(names_of(inputs), names_of(targets))


def names_of(given: Any) -> Names:
    """Return the names of the columns of a table, or of the first in a list. Arrays have none."""
    table = given[0] if checks.is_several(given) else given
    # An Arrow table's ``columns`` are its data.
    attribute = "column_names" if hasattr(type(table), "column_names") else "columns"
    return tuple(name if type(name) is int else str(name) for name in getattr(table, attribute, ()))


def check_time_order(name: str, given: Any) -> None:
    """Refuse a table whose index says that its newest row comes first."""
    index: Any = getattr(given, "index", None)
    falls = getattr(index, "is_monotonic_decreasing", False) and not index.is_monotonic_increasing
    if falls and index.inferred_type in _TIMES:
        raise InputError(
            f"{name} must have the oldest row first, but the times run from {index[0]} back to "
            f"{index[-1]}. Turn them around with sort_index()"
        )


def ordered(name: str, given: Any, expected: Names) -> Array:
    """Return one series, with its columns in the ``expected`` order if it has names too."""
    check_time_order(name, given)
    series = checks.series(name, given)
    if not expected or (found := names_of(given)) in ((), expected):
        return series
    places = {column: place for place, column in enumerate(found)}
    if len(found) == len(expected) == len(places) and places.keys() == set(expected):
        return series.take([places[column] for column in expected], axis=1)
    if tuple(range(len(found))) in (found, expected):  # pandas numbers columns that have no names
        return series
    missing = [column for column in expected if column not in places]
    extra = [column for column in found if column not in expected]
    problems = {f"lack {missing[:5]}": missing, f"have {extra[:5]} in addition": extra}
    raise InputError(
        f"{name} must have the columns that training began with, but they "
        + (" and ".join(text for text, wrong in problems.items() if wrong) or "repeat a name")
    )

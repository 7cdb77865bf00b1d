"""Records with one entry a step: numbered files in a folder, or numbered arrays in a file."""

import contextlib
import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qreverb.core import InputError
from qreverb.files.cells import folded
from qreverb.files.opening import Source, is_pattern, locate, pick
from qreverb.files.record import Entry, Record

# A clock time is one number, together with a date that has its year first.
_CLOCK = r"(?:\d{4}(?:\D\d\d\D|\d\d)\d\d\D)?(?:\d\d[-:.]\d\d[-:.]\d\d|\d{6})"
_NUMBER = re.compile(rf"{_CLOCK}(?!\d)|\d+")
_MIN_UNNAMED = 20  # Fewer numbered arrays may be channels, unless their group is named.
_CLOCK_DIGITS, _MAX_FIRST = 6, 99  # A counter that long begins no higher. Times do, and have gaps.


def choose(
    file: Path, wanted: str | None, names: Collection[str], open_one: Callable[[str], Record]
) -> Record:
    """Open the array that is meant or, if ``wanted`` names a numbered series, that as steps."""
    series = {pattern: found for pattern, found in _by_pattern(names).items() if len(found) > 1}
    meant = [] if wanted and wanted.lstrip("/") in names else _series_named(wanted, series, names)
    if len(meant) == 1:
        source = f"{file}:{meant[0][0]}"
        return numbered(source, meant[0][1], lambda name: contextlib.nullcontext(open_one(name)))
    long = {pattern: found for pattern, found in series.items() if len(found) >= _MIN_UNNAMED}
    listed = [*long, *set(names).difference(*long.values())]
    return open_one(pick(file, wanted, names, listed=listed))


def is_many(place: Path) -> bool:
    """Tell a folder or a pattern from a file."""
    return place.is_dir() or (is_pattern(str(place)) and not place.exists())


def files_of(path: Source) -> list[Path]:
    """Return every file that a record of this name is read from."""
    place = locate(path)[0]
    return step_files(place) if is_many(place) else [place]


def step_files(place: Path) -> list[Path]:
    """Return the files that a pattern matches, or the numbered ones in a folder."""
    if place.is_dir():
        every = [each for each in place.glob("[!.]*") if each.is_file()]
        files = [each for each in every if _NUMBER.search(each.stem)]
        stems = {(_NUMBER.split(each.stem)[0].rstrip("_- ("), each.suffix) for each in files}
        for other in set(every).difference(files):
            if (other.stem, other.suffix) in stems:
                raise InputError(f"{other} may be a step with no number. Give it one, or move it")
    else:
        root = Path(place.anchor)
        files = [each for each in root.glob(str(place.relative_to(root))) if each.is_file()]
    if not files:
        raise InputError(f"{place} has no numbered files, with one for each step")
    return files


def numbered(
    source: str,
    names: Sequence[str],
    open_one: Callable[[str], contextlib.AbstractContextManager[Record]],
) -> Record:
    """Return entries in the order of the numbers in their names. A gap is an error."""
    if len(patterns := _by_pattern(names)) > 1:
        raise InputError(
            f"{source} mixes names like {' and '.join(sorted(patterns)[:3])}. Give the pattern of "
            "those that are steps, in quotes"
        )
    fields = [list(map(_digits, field)) for field in zip(*map(_NUMBER.findall, names), strict=True)]
    varying = [[int(text) for text in field] for field in fields if len(set(field)) > 1] or [[0]]
    distinct = [numbers for numbers in varying if len(set(numbers)) == len(names)]
    numbers = min(distinct, key=lambda numbers: max(numbers) - min(numbers), default=[])
    widths = (len(field[0]) for field in fields if list(map(int, field)) == numbers)
    is_counter = bool(numbers) and (min(numbers) <= _MAX_FIRST or min(widths) < _CLOCK_DIGITS)
    # Beside a clock time, another number that changes may be a date, in any order.
    if not is_counter and (len(varying) > 1 or not numbers):
        raise InputError(f"{source} has no number in its names that tells all its steps apart")
    steps, ordered = zip(*sorted(zip(numbers, names, strict=True)), strict=True)
    if is_counter and len(gaps := np.diff(steps)) and gaps[worst := gaps.argmax()] > gaps.min():
        raise InputError(
            f"{source}: {ordered[worst]} is followed by {ordered[worst + 1]}, so steps are "
            "missing. Split the record there"
        )
    record = stacked(source, len(ordered), lambda step: open_one(ordered[step]))
    return record._replace(labels=list(map(str, steps)) if is_counter else ())


def stacked(source: str, count: int, entry: Entry) -> Record:
    """Return the entries as one record. It can be read as a whole if their shapes are equal."""
    with entry(0) as first:
        shape, names, example = first.shape, first.names, first.source

    def read(index: tuple[slice, ...]) -> NDArray[Any]:
        blocks = []
        for step in range(count)[index[0]]:
            with entry(step) as one:
                if one.shape != shape:
                    raise InputError(
                        f"{one.source} has shape {one.shape}, but {example} has {shape}. If they "
                        "hold single shots, give vacuum or levels"
                    )
                blocks.append(np.array(one.read(index[1:])))
        return np.stack(blocks)

    return Record(source, (count, *shape), read, names=names, entry=entry)


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _by_pattern(names: Collection[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_NUMBER.sub("*", name)].append(name)
    return groups


def _series_named(
    wanted: str | None, series: dict[str, list[str]], names: Collection[str]
) -> list[tuple[str, list[str]]]:
    """Return those that a pattern, a group, or a path without its numbered parts, can mean."""
    if not wanted:
        alone = len(names) >= _MIN_UNNAMED
        return [each for each in series.items() if alone and len(each[1]) == len(names)]
    path = wanted.strip("/")
    if is_pattern(path):
        found = [name for name in names if fnmatch.fnmatch(name.casefold(), path.casefold())]
        return [(path, found)] if found else []

    def is_meant(members: list[str]) -> bool:
        parts = zip(*(member.split("/") for member in members), strict=True)
        shared = [texts[0] for texts in parts if len(set(texts)) == 1]
        runs = (shared[begin:end] for end in range(len(shared) + 1) for begin in range(end))
        return any(folded("/".join(run)) == folded(path) for run in runs)

    return [each for each in series.items() if is_meant(each[1])]

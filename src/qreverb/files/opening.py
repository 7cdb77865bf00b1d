"""What all formats share: finding what ``FILE:NAME`` means, and naming a damaged file."""

import contextlib
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from tokenize import TokenError

from qreverb.core import InputError, QreverbError
from qreverb.files.cells import folded

Source = str | os.PathLike[str]

DAMAGE = (
    *(ValueError, TypeError, LookupError, OverflowError, RuntimeError, OSError, EOFError),
    *(SyntaxError, TokenError, struct.error, zipfile.BadZipFile, zlib.error),
)
"""What the libraries raise on a file that is not what it claims to be."""


def locate(path: Source) -> tuple[Path, str | None]:
    """Split ``"file:name"`` into the file, and the name of an array or of columns in it."""
    whole = Path(path).expanduser()
    with contextlib.suppress(OSError):  # With its columns, a name may be too long for a file.
        if whole.exists():
            return whole, None
    for index, character in enumerate(text := str(whole)):
        if character == ":" and _is_place(text[:index]):
            return Path(text[:index]), text[index + 1 :].replace(os.sep, "/")
    return whole, None


def _is_place(text: str) -> bool:
    """A folder of one letter, before a colon, is a drive."""
    return Path(text).is_file() or (len(text) > 1 and Path(text).is_dir()) or is_pattern(text)


def is_pattern(text: str) -> bool:
    """Tell whether a name stands for many."""
    return "*" in text or "?" in text


def pick(
    file: Path,
    wanted: str | None,
    names: Collection[str],
    kind: str = "array",
    listed: Collection[str] = (),
) -> str:
    """Return the one name that is meant: by its path, in any letter case, or by its last part.

    An error shows the names, or those ``listed`` in their place.
    """
    path = (wanted or "").lstrip("/")
    keys: list[Callable[[str], str]] = [str, folded, lambda name: folded(name.rpartition("/")[2])]
    for key in keys[:2] if "/" in (wanted or "") else keys:
        found = [name for name in names if not path or key(name) == key(path)]
        if len(found) == 1:
            return found[0]
    if not names:
        raise InputError(f"{file} holds no {kind} of numbers")
    problem = f"has no single {kind} of numbers {wanted!r}" if wanted else f"holds several {kind}s"
    shown = sorted(listed or names)[:20]
    raise InputError(f"{file} {problem}. Name one of {', '.join(shown)}, as in {file}:{shown[0]}")


@contextlib.contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one that names it."""
    try:
        yield
    except QreverbError, PermissionError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{file} is damaged, cut short, or not a {file.suffix} file of numbers: {error}"
        ) from error

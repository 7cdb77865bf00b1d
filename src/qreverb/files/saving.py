"""Saved models: an uncompressed zip of ``model.json``, NPY arrays and a digest of them all."""

import hashlib
import json
import os
import zipfile
from typing import Any

from numpy.lib import format as npy

import qreverb
from qreverb.core import InputError, QreverbError, Reservoir, SizeError, checks
from qreverb.files.containers import read_member
from qreverb.files.encoding import Encoder, decode
from qreverb.files.migration import from_format_1
from qreverb.files.opening import DAMAGE
from qreverb.files.output import replacing
from qreverb.learning.model import Model
from qreverb.learning.stream import Stream

FORMAT = 2
MAX_JSON_BYTES = 2**24

_MANIFEST, _DIGEST = "model.json", "sha256"


def save(thing: Model | Stream | Reservoir, path: str | os.PathLike[str]) -> None:
    """Write a model, a stream in progress or a reservoir to one file, all at once or not at all.

    The file holds the drawn matrices and the state. Only multinomial shots that are still to come
    depend on the NumPy version that loads it. Your own types need ``register``.

    Args:
        thing: What to write. A model may be fitted or not.
        path: The file, by custom with the suffix .qrv. One that exists is replaced.

    >>> wave = np.sin(0.3 * np.arange(200))
    >>> model = qr.ReservoirComputer(qr.DelayLine(2, 1)).fit(wave[:-1], wave[1:])
    >>> qr.save(model, "wave.qrv")
    >>> np.array_equal(qr.load("wave.qrv").forecast(5), model.forecast(5))
    True
    """
    if not isinstance(thing, Model | Stream | Reservoir):
        raise InputError(f"save takes a model, a stream or a reservoir, got {type(thing).__name__}")
    encoder = Encoder()
    content = encoder.encode(thing)
    manifest = json.dumps({"format": FORMAT, "qreverb": qreverb.__version__, "content": content})
    _check_size(len(manifest), sum(array.nbytes for array in encoder.arrays))
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_MANIFEST, manifest)
        for place, array in enumerate(encoder.arrays):
            with archive.open(f"{place}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
        archive.writestr(_DIGEST, _digest(archive, archive.namelist()))


def load(path: str | os.PathLike[str]) -> Any:
    """Return what ``save`` wrote. Nothing in the file is executed, imported or unpickled.

    Args:
        path: A file from this version or an earlier one. A damaged or altered one is refused.

    Returns:
        The model, stream or reservoir. A stream goes on from where it was saved.

    >>> qr.save(qr.GaussianLoop(n_modes=3, seed=0), "loop.qrv")
    >>> qr.load("loop.qrv").n_modes
    3
    """
    with checks.path("path", path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive)
        except QreverbError as error:
            kind = SizeError if isinstance(error, SizeError) else InputError
            raise kind(f"cannot load {path}: {error}") from error
        except (*DAMAGE, AttributeError) as error:
            raise InputError(
                f"{path} is damaged, cut short, or not a saved qreverb model: {error}"
            ) from error


def _read(archive: zipfile.ZipFile) -> Any:
    entries = archive.infolist()
    _check_size(archive.getinfo(_MANIFEST).file_size, sum(each.file_size for each in entries))
    if any(each.compress_type != zipfile.ZIP_STORED for each in entries):
        raise InputError("it has been altered: it was unpacked and compressed again")
    manifest = json.loads(archive.read(_MANIFEST))
    if checks.integer("its format", manifest["format"], 1) > FORMAT:
        raise InputError(
            f"it has format {manifest['format']}, from a newer qreverb. "
            f"This one reads up to {FORMAT}"
        )
    names = [f"{place}.npy" for place in range(len(entries) - 2)]
    with archive.open(_DIGEST) as digest:
        if digest.read(100) != _digest(archive, [_MANIFEST, *names]):
            raise InputError("it has been altered since it was saved")
    content = from_format_1(manifest["content"]) if manifest["format"] == 1 else manifest["content"]
    thing = decode(content, [read_member(archive, name) for name in names])
    if not isinstance(thing, Model | Stream | Reservoir):
        raise InputError("it holds no model, stream or reservoir")
    return thing


def _check_size(json_bytes: int, total_bytes: int) -> None:
    if json_bytes > MAX_JSON_BYTES:
        raise SizeError(f"the description is over {MAX_JSON_BYTES >> 20} MiB, the limit")
    checks.memory("the model", total_bytes / 8)


def _digest(archive: zipfile.ZipFile, names: list[str]) -> bytes:
    total = hashlib.sha256()
    for name in names:
        with archive.open(name) as member:
            total.update(hashlib.file_digest(member, "sha256").digest())  # type: ignore[call-overload]
    return total.hexdigest().encode()

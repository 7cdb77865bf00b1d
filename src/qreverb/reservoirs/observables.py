"""Measuring observables shot by shot. Those that commute are read from the same shots."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from qreverb import checks
from qreverb.checks import Array
from qreverb.physics.bands import Complex, Operator

# Eigenvalues and commutators below this share of the operators' size are rounding.
_ROUNDING = 1e-10

_Space = tuple[tuple[float, ...], Complex]
"""An eigenvalue of each observable, and the orthonormal columns that have them."""


class Measurement(NamedTuple):
    """The settings in which the observables are measured, each with its own shots.

    Attributes:
        projectors: Those of each setting's outcomes in turn. Zeros fill the settings to one length.
        settings: The setting of each observable.
        values: For each observable, its value at each outcome of that setting.
    """

    projectors: list[Operator]
    settings: list[int]
    values: Array

    @classmethod
    def of(cls, observables: Complex) -> "Measurement":
        """Put each observable into the first setting with all of whose others it commutes."""
        groups = _commuting_groups(observables)
        spectra = [_joint_eigenspaces(observables[group]) for group in groups]
        filled = sum(np.count_nonzero(v.any(axis=1)) ** 2 for one in spectra for _, v in one)
        checks.memory("The observables' projectors", 16 * int(filled), "Use shots=None")
        width, never = max(map(len, spectra)), sparse.csr_array(observables.shape[1:])
        found = cls([], [0] * len(observables), np.zeros((len(observables), width)))
        for setting, (group, spectrum) in enumerate(zip(groups, spectra, strict=True)):
            found.values[group, : len(spectrum)] = np.transpose([values for values, _ in spectrum])
            for index in group:
                found.settings[index] = setting
            bases = [sparse.csr_array(vectors) for _, vectors in spectrum]
            found.projectors.extend(basis @ basis.conj().T for basis in bases)
            found.projectors.extend([never] * (width - len(bases)))
        return found

    def by_setting(self, chances: Array) -> Array:
        """Split the last axis, along the projectors, into settings and their outcomes."""
        width = self.values.shape[1]
        return chances.reshape(*chances.shape[:-1], len(self.projectors) // width, width)

    def means(self, frequencies: Array) -> Array:
        """Return each observable's mean, from the frequencies of each setting's outcomes."""
        pairs = zip(self.settings, self.values, strict=True)
        return np.stack([frequencies[..., setting, :] @ row for setting, row in pairs], axis=-1)


def _commuting_groups(observables: Complex) -> list[list[int]]:
    """A commutator is zero if it annihilates one vector with no pattern, which is quick to test."""
    images = observables @ np.cos(np.arange(1, observables.shape[1] + 1) ** 2.0)
    sizes = np.linalg.norm(observables, axis=(1, 2))

    def commute(a: int, b: int) -> bool:
        commutator = observables[a] @ images[b] - observables[b] @ images[a]
        return bool(np.linalg.norm(commutator) <= _ROUNDING * sizes[a] * sizes[b])

    groups: list[list[int]] = []
    for index in range(len(observables)):
        fitting = (group for group in groups if all(commute(index, other) for other in group))
        if group := next(fitting, None):
            group.append(index)
        else:
            groups.append([index])
    return groups


def _joint_eigenspaces(commuting: Complex) -> list[_Space]:
    """Split the eigenspaces of the first observable by each further one."""
    spaces: list[_Space] = [((), np.eye(commuting.shape[1], dtype=complex))]
    for observable in commuting:
        gap = _ROUNDING * np.abs(observable).max()
        spaces = [part for space in spaces for part in _split(space, observable, gap)]
    return spaces


def _split(space: _Space, observable: Complex, gap: float) -> list[_Space]:
    known, basis = space
    values, vectors = np.linalg.eigh(basis.conj().T @ observable @ basis)
    starts = np.flatnonzero(np.diff(values) > gap) + 1
    parts = zip(values[[0, *starts]], np.hsplit(basis @ vectors, starts), strict=True)
    return [((*known, value), columns) for value, columns in parts]

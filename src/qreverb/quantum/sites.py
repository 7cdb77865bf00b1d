"""Resetting some sites of a system, or replacing them by the input."""

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from qreverb.core import Array, Description, InputError, checks
from qreverb.quantum import paulis
from qreverb.quantum.solvers.bands import Complex, Indices

_PURE = 1e-15  # A determinant below this is rounding.


@dataclass(frozen=True, eq=False)
class Reset(Description):
    """Discards the state of some sites once a hold. That alone gives a system fading memory.

    Args:
        sites: Counted from 0, in the order of the tensor product.
        to: "zero" puts them in their first basis state after the hold's last reading, as in Hu et
            al., Nat. Commun. 15, 7491 (2024). "input" replaces them before each hold, as in
            ``IsingSpins``: all by the same input, or each by its own column or density matrix.
        mixed: Whether an input u becomes the mixture diag(1 − u, u), and not a pure state.

    Two qubits that swap in each hold give back each input a step late:

    >>> swap = np.pi / 2 * np.eye(4)[[0, 2, 1, 3]]
    >>> late = qr.OpenSystem(hamiltonian=swap, hold=1, reset=qr.Reset(0, to="input"))
    >>> late.transform([0.3, 0.8, 0.5])[:, 1].round(9)
    array([0. , 0.3, 0.8])
    """

    sites: int | Sequence[int]
    _: KW_ONLY
    to: str = "zero"
    mixed: bool = False

    def __post_init__(self) -> None:
        self._store(
            sites=checks.places("sites", self.sites),
            to=checks.choice("to", self.to, ("zero", "input")),
            mixed=checks.flag("mixed", self.mixed),
        )
        if self.mixed and self.to != "input":
            raise InputError('mixed says how an input is encoded, so it needs to="input"')


class Replacement(NamedTuple):
    """A ``Reset`` in a system. If it takes inputs, their last columns are the sites' Bloch vectors.

    With an ``axis`` other than z, all sites are qubits, in the frame of ``paulis.turned``.
    """

    dims: tuple[int, ...]
    sites: tuple[int, ...]
    takes_inputs: bool
    axis: str = "z"

    @classmethod
    def of(cls, reset: Reset, dims: tuple[int, ...]) -> Replacement:
        """Return a reset in a system whose sites have these sizes."""
        sites: Any = reset.sites
        if max(sites) >= len(dims):
            raise InputError(
                f"sites must be from 0 to {len(dims) - 1}, for dims {dims}, got {sites}"
            )
        return cls(dims, sites, reset.to == "input")

    @property
    def places(self) -> Indices:
        """The basis states, with a row for each state of the others and a column for the sites'."""
        return _places(self.dims, self.sites)

    def split(self, inputs: Array) -> tuple[Array, Complex]:
        """Return the inputs of the drives, and for each step the sites' new state as Σ |r⟩⟨r|.

        Those unnormalized kets r have shape (T, n_kets, n_states). Some may be zero.
        """
        steps, n_sites = len(inputs), len(self.sites)
        if self.takes_inputs:
            inputs, vectors = np.hsplit(inputs, [-3 * n_sites])
        else:
            vectors = np.tile([0.0, 0.0, 1.0], (steps, n_sites))
        roots = np.ones((steps, 1, 1), complex)
        for site, columns in zip(self.sites, np.hsplit(vectors, n_sites), strict=True):
            own = _roots(columns) @ paulis.TURNS[self.axis].T @ np.eye(2, self.dims[site])
            shape = steps, roots.shape[1] * own.shape[1], roots.shape[2] * own.shape[2]
            checks.memory("The sites' states", 4 * math.prod(shape), "Run the inputs in chunks")
            roots = (roots[:, :, None, :, None] * own[:, None, :, None, :]).reshape(shape)
        return inputs, roots

    def others(self, density: Complex) -> Complex:
        """Return the density matrix of the other sites."""
        return density[self.places[:, None], self.places].sum(axis=-1)

    def apply(self, density: Complex, roots: Complex) -> Complex:
        """Return a density matrix with the sites replaced by one step's state."""
        joint = self.others(density)[:, None, :, None] * (roots.T @ roots.conj())[:, None]
        replaced = np.empty_like(density)
        replaced[self.places[:, :, None, None], self.places] = joint
        return replaced


@functools.lru_cache(maxsize=32)
def _places(dims: tuple[int, ...], sites: tuple[int, ...]) -> Indices:
    states = np.arange(math.prod(dims)).reshape(dims)
    last = np.moveaxis(states, sites, range(-len(sites), 0))
    return last.reshape(-1, math.prod(dims[site] for site in sites)).copy()


def _roots(vectors: Array) -> Complex:
    """Factor qubits' states by Cholesky's method, from the larger population."""
    x, y, z = vectors.T
    larger, determinant = (1 + np.abs(z)) / 2, (1 - x * x - y * y - z * z) / 4
    roots = np.zeros((len(vectors), 2, 2), complex)
    roots[:, 0, 0], roots[:, 0, 1] = larger, (x + 1j * np.where(z < 0, -y, y)) / 2
    roots[:, 1, 1] = np.sqrt(np.where(determinant > _PURE, determinant, 0))
    roots = np.where(z[:, None, None] < 0, roots[..., ::-1], roots) / np.sqrt(larger)[:, None, None]
    return roots if roots[:, 1].any() else roots[:, :1]

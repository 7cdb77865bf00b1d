"""Spins with random Ising couplings, fed by replacing one of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qreverb.core import Array, checks, seeds
from qreverb.quantum import fock, mode_parameters, paulis
from qreverb.quantum.evolution import Terms
from qreverb.quantum.finite import FiniteSystem, Parts
from qreverb.quantum.mode_parameters import PerMode
from qreverb.quantum.protocols import Rewind, Weak
from qreverb.quantum.sites import Reset

MAX_SPINS = 11


@dataclass(frozen=True, kw_only=True, eq=False)
class IsingSpins(FiniteSystem):
    """The spin reservoir of Fujii and Nakajima, Phys. Rev. Applied 8, 024030 (2017)::

        H = Σ_(i<j) J_ij X_i X_j + Σ (h + D_i) Z_i

    The spins start in ``|0...0⟩``. Each step replaces the first by ``√(1 − u) |0⟩ + √u |1⟩``, for
    inputs u of shape (T,) from 0 to 1, or by a density matrix, for inputs of shape (T, 2, 2).
    Features are Pauli means, from −1 to 1. They go by sample, then observable, then spin or pair.

    Args:
        n_spins: Up to 11.
        coupling: A number draws each J_ij uniformly within ± half of it. Or J, a symmetric matrix.
        field: h, one number or one for each spin.
        disorder: Each D_i is drawn uniformly within ± this.
        hold: The time between inputs.
        samples: How many times a hold the spins are read, evenly and last at its end. These are
            the virtual nodes.
        observables: A letter, such as "z", gives each spin. Two, such as "zz", give each pair.
        mixed: Whether u becomes the mixture diag(1 − u, u), and not a pure state.
        decay: The rate at which a spin falls from 1 to 0, one number or one for each.
        monitor: None restarts the spins for each sample, so nothing disturbs them. Or ``Weak``, or
            ``Rewind``.
        shots: The repetitions behind each sample, for each axis. None gives exact values.
        seed: Fixes the couplings, the disorder and the shot noise.

    Two samples of three spins and three pairs give 12 features. With no coupling, the first spin's
    ⟨Z⟩ stays at 1 − 2u:

    >>> spins = qr.IsingSpins(n_spins=3, samples=2, seed=0)
    >>> spins.transform([0.1, 0.7, 0.4]).shape
    (3, 12)
    >>> spins.replace(coupling=0).transform([0.1, 0.7, 0.4])[:, 0].round(9)
    array([ 0.8, -0.4,  0.2])
    """

    n_spins: int = 5
    coupling: Any = 1.0
    field: PerMode = 1.0
    disorder: float = 0.0
    hold: float = 4.0
    samples: int = 10
    observables: Any = ("z", "zz")
    mixed: bool = False
    decay: PerMode = 0.0
    monitor: Weak | Rewind | None = None
    shots: int | None = None
    seed: int | None = None

    _monitors = Weak, Rewind
    _n_channels = (0,)

    def __post_init__(self) -> None:
        self._store_timing()
        count = checks.integer("n_spins", self.n_spins, 1, MAX_SPINS)
        if (coupling := checks.array("coupling", self.coupling)).ndim:
            self._store(coupling=mode_parameters.pair_matrix("coupling", coupling, count))
        else:
            self._store(coupling=checks.number("coupling", coupling.item(), 0))
        self._store(
            n_spins=count,
            field=mode_parameters.per_site("field", self.field, count),
            disorder=checks.number("disorder", self.disorder, 0),
            observables=paulis.check_names(self.observables),
            mixed=checks.flag("mixed", self.mixed),
            decay=mode_parameters.per_site("decay", self.decay, count, 0),
        )
        self._check_measurement()

    @property
    def couplings(self) -> Array:
        """The symmetric matrix J."""
        if np.ndim(self.coupling):
            return self.coupling.copy()
        upper = np.triu(self.coupling / 2 * self._drawn[1:], 1)
        return upper + upper.T

    @property
    def fields(self) -> Array:
        """Each spin's h + D_i."""
        return self.field + self.disorder * self._drawn[0]

    def export_state(self) -> dict[str, Any]:
        """The draws are saved too, since another NumPy could draw others from the seed."""
        return super().export_state() | {"drawn": self._drawn}

    def import_state(self, values: dict[str, Any]) -> None:
        super().import_state(values)
        shape = self.n_spins + 1, self.n_spins
        self._store(_drawn=checks.shaped("the saved draws", values["drawn"], *shape))

    @cached_property
    def _drawn(self) -> Array:
        """Numbers within ± 1: a row for the fields, and then one for each spin's couplings."""
        rng = seeds.generator(self.seed or 0, "hamiltonian")
        return rng.uniform(-1, 1, (self.n_spins + 1, self.n_spins))

    @cached_property
    def _parts(self) -> Parts:
        reset = Reset(0, to="input", mixed=self.mixed)
        return Parts((2,) * self.n_spins, (), self.observables, reset=reset)

    @cached_property
    def _terms(self) -> Terms:
        count = self.n_spins
        weights = np.concatenate([self.couplings[np.triu_indices(count, 1)], self.fields])
        hamiltonian = paulis.Paulis(("xx", "z"), count).total(weights)
        if not np.any(self.decay):
            return Terms(hamiltonian, [], [])
        rates, space = mode_parameters.each(self.decay, count), fock.space(fock.box((2,) * count))
        jumps = [np.sqrt(rate) * a for rate, a in zip(rates, space.lowering, strict=True)]
        return Terms(hamiltonian, [], jumps)

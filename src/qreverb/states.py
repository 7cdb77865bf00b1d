"""Gaussian states, as covariance matrices of shape (..., 2k, 2k).

Quadratures are ordered x1, p1, x2, p2, and the vacuum is the identity. A state with a mean has it
as one more column: see ``displaced``. Every function works on any number of leading axes.
``qubit`` and ``bloch`` alone are for qubits.
"""

from qreverb.core.qubit_states import bloch, qubit
from qreverb.gaussian.conventions import from_convention, to_convention
from qreverb.gaussian.families import (
    displaced,
    random,
    squeezed_thermal,
    two_mode_squeezed_thermal,
    vacuum,
)
from qreverb.gaussian.measures import (
    covariance,
    energy,
    fidelity,
    log_negativity,
    means,
    purity,
    symplectic_eigenvalues,
)
from qreverb.gaussian.physicality import is_physical, make_physical

__all__ = [
    "bloch",
    "covariance",
    "displaced",
    "energy",
    "fidelity",
    "from_convention",
    "is_physical",
    "log_negativity",
    "make_physical",
    "means",
    "purity",
    "qubit",
    "random",
    "squeezed_thermal",
    "symplectic_eigenvalues",
    "to_convention",
    "two_mode_squeezed_thermal",
    "vacuum",
]

"""The means and covariances of monitors' records, by the quantum regression theorem."""

import itertools

import numpy as np
import qutip
from scipy import sparse
from scipy.sparse.linalg import expm_multiply

import qreverb as qr


def sources(monitor, watched):
    """Return for each record the superoperator whose trace is its mean rate."""
    watched = [np.sqrt(monitor.efficiency) * jump for jump in watched]
    if isinstance(monitor, qr.PhotonCounting):
        return [qutip.sprepost(jump, jump.dag()) for jump in watched]
    if isinstance(monitor, qr.Homodyne):
        ports = [np.exp(-1j * monitor.phase) * jump for jump in watched]
    else:
        ports = [phase * jump / np.sqrt(2) for jump in watched for phase in (1, -1j)]
    return [qutip.spre(port) + qutip.spost(port.dag()) for port in ports]


def moments(system, hamiltonian, drive, jumps, watched, inputs, initial=None):
    """Return the mean and the covariance of one shot's features, flattened.

    Beside ρ, one matrix for each feature gathers its source while its window is open.
    """
    initial = initial or qutip.fock_dm(hamiltonian.dims[0], [0] * len(hamiltonian.dims[0]))
    window, counts = system.hold / system.samples, isinstance(system.monitor, qr.PhotonCounting)
    sides = [each.to("csr").data_as("csr_matrix") for each in sources(system.monitor, watched)]
    trace, count = np.eye(hamiltonian.shape[0]).ravel(), len(sides)
    total = len(inputs) * system.samples * count
    columns, later = initial.full().reshape(-1, 1, order="F"), np.zeros((total + 1, total))
    for place, (u, _) in enumerate(itertools.product(inputs, range(system.samples))):
        generator = (
            qutip.liouvillian(hamiltonian + u * drive, jumps).to("csr").data_as("csr_matrix")
        )
        # Rows of blocks: the matrices so far, each with a source once, and the traces with two.
        blocks = [[generator, None, None]]
        blocks += [[sparse.vstack(sides), sparse.block_diag([generator] * count), None]]
        rates = sparse.csr_array(np.array([trace @ side for side in sides]))
        blocks += [[None, sparse.block_diag([rates] * count), sparse.csr_array((count**2,) * 2)]]
        whole, size = sparse.block_array(blocks, format="csc"), len(trace)
        moved = expm_multiply(window * whole, np.pad(columns, ((0, whole.shape[0] - size), (0, 0))))
        once, now = (
            moved[size : -(count**2)].reshape(count, size, -1),
            slice(place * count, (place + 1) * count),
        )
        later[: columns.shape[1], now] = (trace @ once).real.T
        later[1:][now, now] = moved[-(count**2) :, 0].real.reshape(count, count)
        columns = np.hstack([moved[:size], once[..., 0].T])
    means, products = later[0], later[1:] + later[1:].T
    covariance = (
        products + np.diag(means if counts else np.full(total, window)) - np.outer(means, means)
    )
    unit = 1 if counts else window
    return means / unit, covariance / unit**2

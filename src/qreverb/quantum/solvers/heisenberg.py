"""Observables evolved to each sample, so that one matrix product reads many steps.

With the sites in the state s + i t and the others packed as R, as in ``kraus``, the packed joint
state is s ⊗ R + t ⊗ Rᵀ. So a feature is linear in the products of a *component*, an element of s or
t, and an element of R. Only those products count that lie in sectors which an observable links.
"""

import numpy as np
from scipy import sparse

from qreverb.core import Array
from qreverb.core.compiled import kernel
from qreverb.quantum.solvers import kraus
from qreverb.quantum.solvers.bands import Complex, Indices, Operator
from qreverb.quantum.solvers.sectors import Sectors

_MAX_FLOATS = 2**26  # of one table


def pays(sectors: Sectors, readout: Operator, n_others: int, samples: int, steps: int) -> bool:
    """Tell whether a table takes fewer multiplications than evolving the state to each sample."""
    if samples == 1:
        return False
    sizes = np.bincount(sectors.labels)[_linked(sectors, readout)].astype(float)
    n_features, n_elements = samples * readout.shape[0], sizes.prod(axis=0).sum()
    set_up = 4 * n_features * (sizes[0] ** 2 * sizes[1]).sum()
    saved = 4 * (samples - 1) * sectors.size * n_others**2 - n_features * n_elements
    return n_features * n_elements <= _MAX_FLOATS and steps * saved > set_up


class Table:
    """The weights of all features on the products that count.

    Args:
        sectors: Of the Hamiltonian.
        readout: Of Hermitian operators.
        places: Those of the ``Replacement``.
        times: Of the samples.
        is_real: Whether t is zero at every step.
    """

    def __init__(
        self, sectors: Sectors, readout: Operator, places: Indices, times: Array, is_real: bool
    ) -> None:
        linked, n_means = _linked(sectors, readout).T.tolist(), readout.shape[0]
        blocks = [(sectors.members[a], sectors.members[b]) for a, b in linked]
        rows = np.concatenate([np.repeat(left, len(right)) for left, right in blocks])
        columns = np.concatenate([np.tile(right, len(left)) for left, right in blocks])
        self.products, gather = _products(rows, columns, places, is_real)
        parts = [_block(readout, sectors, a, b) for a, b in linked]
        weights = np.empty((gather.shape[0], len(times), n_means))
        for sample, time in enumerate(times):
            steps, evolved = sectors.propagators(time), []
            for (a, b), part in zip(linked, parts, strict=True):
                halfway = (part @ steps[b]).reshape(n_means, len(steps[a]), -1)
                evolved.append(kraus.pack(steps[a].conj().T @ halfway).reshape(n_means, -1))
            weights[:, sample] = gather @ np.hstack(evolved).T
        self.weights = weights.reshape(len(weights), -1)

    def read(self, roots: Complex, states: Array, out: Array) -> None:
        """Write the features of steps that begin with these sites' kets and packed others."""
        sites = np.einsum("tri,trj->tij", roots, roots.conj())
        components = np.where(np.tri(sites.shape[1], k=-1), sites.imag, sites.real)
        products = np.empty((len(roots), len(self.weights)))
        _multiply(components.reshape(len(roots), -1), states, *self.products, products)
        np.dot(products, self.weights, out.reshape(len(roots), -1))


def _linked(sectors: Sectors, readout: Operator) -> Indices:
    """Return the pairs of sectors that the observables link, as two rows."""
    count, (columns, rows) = len(sectors.members), np.divmod(readout.indices, sectors.size)
    pairs = np.unique(sectors.labels[rows].astype(np.int64) * count + sectors.labels[columns])
    return np.array(np.divmod(pairs, count))


def _block(readout: Operator, sectors: Sectors, a: int, b: int) -> Operator:
    """Return each observable's rows in one sector and columns in another, one below the other."""
    means = np.repeat(np.arange(readout.shape[0]), np.diff(readout.indptr))
    rows, columns = np.divmod(readout.indices, sectors.size)
    inside = (sectors.labels[rows] == a) & (sectors.labels[columns] == b)
    left, right = sectors.members[a], sectors.members[b]
    below = means[inside] * len(left) + np.searchsorted(left, rows[inside])
    entries = readout.data[inside].conj(), (below, np.searchsorted(right, columns[inside]))
    return sparse.csr_array(entries, (readout.shape[0] * len(left), len(right)))


def _products(
    rows: Indices, columns: Indices, places: Indices, is_real: bool
) -> tuple[tuple[kraus.Unsigned, kraus.Unsigned], Operator]:
    """Return the products, and how these joint elements are made of them.

    The products are where each component's begin, and the element of each. Components
    are s on and above the diagonal, and t below it.
    """
    n_others, n_states = places.shape
    order = np.argsort(places, None)
    (i, a), (j, b) = np.divmod(order[rows], n_states), np.divmod(order[columns], n_states)
    low, high = np.minimum(a, b), np.maximum(a, b)
    of_s = (low * n_states + high) * n_others**2 + i * n_others + j
    of_t = (high * n_states + low) * n_others**2 + j * n_others + i
    signs = np.concatenate([np.ones(len(rows)), np.sign(a - b) * (not is_real)])
    (terms,) = np.nonzero(signs)
    keys, product = np.unique(np.concatenate([of_s, of_t])[terms], return_inverse=True)
    gather = sparse.csr_array((signs[terms], (product, terms % len(rows))), (len(keys), len(rows)))
    starts = np.searchsorted(keys, np.arange(n_states**2 + 1) * n_others**2)
    return (starts.astype(np.uint32), (keys % n_others**2).astype(np.uint32)), gather


@kernel
def _multiply(
    components: Array, states: Array, starts: kraus.Unsigned, elements: kraus.Unsigned, out: Array
) -> None:
    for step in range(len(out)):
        others, products = states[step].reshape(-1), out[step]
        for component in range(components.shape[1]):
            factor = components[step, component]
            for index in range(starts[component], starts[component + 1]):
                products[np.uint32(index)] = factor * others[elements[np.uint32(index)]]

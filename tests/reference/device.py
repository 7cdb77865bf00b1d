"""A lab's optical loop, written apart from qreverb's simulator, with the faults that labs have.

Matrices are in the order x1, x2, ..., p1, p2, ..., and the vacuum is I. Only the states that go in
and the features that come out are in qreverb's order.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import expm
from scipy.stats import wishart


def pairs(photons, squeezing, phase=0.0):
    """Return two-mode squeezed thermal states."""
    photons, squeezing, phase = np.broadcast_arrays(photons, squeezing, phase)
    scale = (2 * photons + 1)[:, None, None]
    mirror = np.moveaxis([[np.cos(phase), np.sin(phase)], [np.sin(phase), -np.cos(phase)]], -1, 0)
    own = np.cosh(2 * squeezing)[:, None, None] * np.eye(2)
    shared = np.sinh(2 * squeezing)[:, None, None] * mirror
    return scale * np.block([[own, shared], [shared, own]])


def entanglement(states):
    """Return the logarithmic negativity of pairs in bits, from their two invariants."""
    a, b, c = map(np.linalg.det, (states[:, :2, :2], states[:, 2:, 2:], states[:, :2, 2:]))
    half = (a + b) / 2 - c
    least = half - np.sqrt(np.maximum(half**2 - np.linalg.det(states), 0))
    return np.maximum(-np.log2(least) / 2, 0)


def two_time(samples, lags):
    """Return the mean products of shots (steps, shots, modes), in the order of the features."""
    padded = np.concatenate([0 * samples[:1]] * lags + [samples])
    blocks = [samples.mT @ padded[lags - k : len(padded) - k] for k in range(lags + 1)]
    own = blocks[0][:, *np.triu_indices(samples.shape[2])]
    return np.hstack([own, *(b.reshape(len(b), -1) for b in blocks[1:])]) / samples.shape[1]


@dataclass(frozen=True)
class Device:
    """Copies of an input meet a loop at a beam splitter. A crystal follows each of its ports.

    ``loop_phase`` and ``oscillator_phase`` are errors in degrees, and ``gains`` multiply each
    detector's amplitude. Each is a constant, or has a row for each step.
    """

    seed: int
    n_modes: int = 4
    reflectivity: float = 0.4
    loss: float = 0.1
    efficiency: float = 0.8
    shots: object = 100_000
    loop_phase: object = 0.0
    oscillator_phase: object = 0.0
    gains: object = 1.0
    lags: int = 0

    @cached_property
    def crystals(self):
        n, rng, found = self.n_modes, np.random.default_rng([self.seed, 1]), []
        while len(found) < 2:
            g, h = (np.triu(rng.uniform(*r, (n, n)), 1) for r in ((0.1, 0.3), (0.2, 0.4)))
            g, h = (min(1, 4 / n) * (each + each.T) for each in (g, h))
            crystal = expm(np.block([[h, np.eye(n) + g], [-np.eye(n) - g, -h]]))
            if self.reflectivity * np.abs(np.linalg.eigvals(crystal)).max() ** 2 < 0.9:
                found.append(crystal)
        return found

    def moments(self, states, displacement=0.0):
        """Return the means, covariances and lagged ones at the detectors. x1 is displaced."""
        n, k, steps = self.n_modes, states.shape[1] // 2, len(states)
        (inner, outer), vacuum = self.crystals, np.eye(2 * n)
        r, t = np.sqrt([self.reflectivity, 1 - self.reflectivity])
        places = [
            [m + n * p for m in range(c, c + k) for p in (0, 1)] for c in range(0, n - k + 1, k)
        ]
        shift = np.zeros(2 * n)
        shift[[copy[0] for copy in places]] = displacement
        entering = np.tile(vacuum, (steps, 1, 1))
        for copy in places:
            entering[:, *np.ix_(copy, copy)] = states
        phases = (np.broadcast_to(p, steps) for p in (self.loop_phase, self.oscillator_phase))
        loop_turns, oscillator_turns = map(self._turn, phases)
        all_kept = np.sqrt(1 - self.loss) * loop_turns @ inner
        seen = np.sqrt(self.efficiency) * (oscillator_turns @ outer)[:, :n]
        added = t**2 * all_kept @ entering @ all_kept.mT + self.loss * vacuum
        loops, fields = [vacuum], [0 * shift]
        for kept, new in zip(all_kept[:-1], added, strict=False):
            fields.append(kept @ (r * fields[-1] - t * shift))
            loops.append(r**2 * kept @ loops[-1] @ kept.T + new)
        loops, lagged = np.array(loops), np.zeros((steps, self.lags, n, n))
        means = np.matvec(seen, t * np.array(fields) + r * shift)
        light = seen @ (t**2 * loops + r**2 * entering) @ seen.mT
        covariances = light + (1 - self.efficiency) * np.eye(n)
        shared = r * t * all_kept @ (loops - entering) @ seen.mT  # of the loop and an outcome
        for lag in range(1, self.lags + 1):
            lagged[lag:, lag - 1] = t * seen[lag:] @ shared[:-1]
            shared = r * all_kept[lag:] @ shared[:-1]
        gains = np.broadcast_to(self.gains, (steps, n))
        earlier = gains[np.maximum(np.arange(steps)[:, None] - np.arange(1, self.lags + 1), 0)]
        lagged = gains[:, None, :, None] * lagged * earlier[:, :, None]
        covariances = gains[:, None] * covariances * gains[:, :, None]
        return gains * means, covariances, lagged.reshape(steps, -1)

    def features(self, states, rng):
        """Return the upper triangle of each step's sample covariance, and then its ``lags``."""
        if self.lags:
            return self._features_of_copies(states, rng)
        roots = np.linalg.cholesky(self.moments(states)[1])
        shots, draws = np.broadcast_to(self.shots, len(states)), np.empty_like(roots)
        for count in np.unique(shots):
            law, chosen = wishart(count, np.eye(self.n_modes) / count), shots == count
            draws[chosen] = law.rvs(chosen.sum(), rng).reshape(-1, *roots.shape[1:])
        return (roots @ draws @ roots.mT)[:, *np.triu_indices(self.n_modes)]

    def samples(self, states, rng, displacement=0.0):
        """Return single shots, of shape (steps, shots, modes)."""
        means, covariances, _ = self.moments(states, displacement)
        normals = rng.standard_normal((len(states), self.shots, self.n_modes), np.float32)
        return means[:, None] + normals @ np.linalg.cholesky(covariances, upper=True)

    def copies(self, states, rng):
        """Return single shots as ``samples`` does, from copies that each keep their own loop.

        A last column of the states holds their means.
        """
        n, size = self.n_modes, states.shape[1]
        (inner, outer), shape = self.crystals, (self.shots, 2 * n)
        r, t = np.sqrt([self.reflectivity, 1 - self.reflectivity])
        places = np.arange(2 * n).reshape(2, n).T.ravel()[: 2 * n // size * size].reshape(-1, size)
        loop, found = rng.standard_normal(shape), np.empty((len(states), self.shots, n))
        phases = (np.broadcast_to(p, len(states)) for p in (self.loop_phase, self.oscillator_phase))
        for step, (state, loop_phase, oscillator_phase) in enumerate(
            zip(states, *phases, strict=True)
        ):
            entering, root = rng.standard_normal(shape), np.linalg.cholesky(state[:, :size])
            for copy in places:
                entering[:, copy] = entering[:, copy] @ root.T + state[:, size:].sum(axis=1)
            light = (t * loop + r * entering) @ (self._turn(oscillator_phase) @ outer)[:n].T
            found[step] = self._attenuated(light, self.efficiency, rng)
            loop = (r * loop - t * entering) @ (self._turn(loop_phase) @ inner).T
            loop = self._attenuated(loop, 1 - self.loss, rng)
        return np.broadcast_to(self.gains, (len(states), n))[:, None] * found

    def _features_of_copies(self, states, rng, count=400):
        """Scale the errors of a few explicit copies down to those of ``shots``."""
        _, covariances, lagged = self.moments(states)
        exact = np.hstack([covariances[:, *np.triu_indices(self.n_modes)], lagged])
        drawn = two_time(replace(self, shots=count).copies(states, rng), self.lags)
        return exact + (drawn - exact) * np.sqrt(count / np.reshape(self.shots, (-1, 1)))

    def _attenuated(self, light, share, rng):
        return np.sqrt(share) * light + np.sqrt(1 - share) * rng.standard_normal(light.shape)

    def _turn(self, degrees):
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turns = np.moveaxis([[cosine, sine], [-sine, cosine]], (0, 1), (-2, -1))
        return np.kron(turns, np.eye(self.n_modes))

"""Whether row t of a record belongs to input t.

A device responds to its present and past inputs, and never to later ones. So of all the shifts at
which the features correlate with what was new in an input, the earliest is the present. That fails
for inputs that can be foreseen, so a network that is known to be aligned serves as a control.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, special

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, InputError, checks
from qreverb.core.threads import one_thread

_MAX_STEPS, _MIN_STEPS = 8192, 60
_MAX_FEATURES, _MAX_INPUTS = 64, 10
_HISTORY = 8
_FALSE_ALARMS = 1e-6
_MARGIN = 1.5  # for inputs and noise whose tails are heavier than normal
_CONTROL = EchoStateNetwork(n_units=48, input_gain=1.0, seed=0)


@one_thread()
def find_offset(features: ArrayLike, inputs: ArrayLike) -> int | None:
    """Return k such that row t + k of ``features`` is the first to respond to input t.

    Offsets of up to half the record, and at most 4096 steps, are found. The result is None if the
    record cannot tell: it is too short or too noisy, or the inputs follow from their own past.

    >>> import qreverb as qr
    >>> states = qr.states.random(500, seed=0)
    >>> features = qr.GaussianLoop(seed=0).transform(states)
    >>> find_offset(features, states), find_offset(features[3:], states)
    (0, -3)
    """
    response = _Response.of(checks.table("features", features), checks.table("inputs", inputs))
    if response is None:
        return None
    onset = response.onset
    while onset > response.onset - 3 and response.is_faint_at(onset - 1):
        onset -= 1
    return onset


@one_thread()
def align(features: ArrayLike, inputs: ArrayLike, offset: int | None = None) -> tuple[Array, Array]:
    """Return the steps that a record and its inputs have in common, or name how they are off.

    Without ``offset`` they must already be aligned and equally long. With it, row t + ``offset``
    of the record is paired with input t, and the rows that have no partner are left out. Either
    way, a record that gains or loses steps along the way is refused.
    """
    record, known = checks.series("features", features), checks.series("inputs", inputs)
    if offset is None:
        if found := find_offset(record, known):
            _refuse_slip(record[: len(known)], known[: len(record)])
            raise InputError(
                f"the record is {abs(found)} step{'s' * (abs(found) > 1)} "
                f"{'behind' if found > 0 else 'ahead of'} its inputs: row t{found:+d} is the "
                f"first to respond to input t. Give offset {found} to shift it, or 0 to take it as "
                "it is"
            )
        if len(record) != len(known) == record.shape[-1]:
            raise InputError(f"the record has shape {record.shape}: transpose it to a row a step")
        if len(record) != len(known):
            raise InputError(
                f"the record has {len(record)} steps and its inputs have {len(known)}. "
                "If they start together, give offset 0 to use the steps that they share"
            )
    else:
        shift = checks.integer("offset", offset, 1 - len(known), len(record) - 1)
        record, known = record[max(shift, 0) :], known[max(-shift, 0) :]
        record, known = record[: len(known)], known[: len(record)]
    _refuse_slip(record, known)
    return record, known


class _Response(NamedTuple):
    """White features, what is new in each input, and the first lag at which they correlate."""

    features: Array
    news: Array
    onset: int
    strength: float

    @classmethod
    def of(cls, features: Array, inputs: Array) -> "_Response | None":
        steps = min(len(features), len(inputs), _MAX_STEPS)
        if steps < _MIN_STEPS:
            return None
        inputs = _whitened(inputs[:steps], min(_MAX_INPUTS, steps // _MIN_STEPS))
        features = _whitened(features[:steps], min(_MAX_FEATURES, steps // 8))
        if not (inputs.size and features.size and (news := _innovations(inputs)).size):
            return None
        control = _whitened(_CONTROL.run(inputs / inputs.shape[1] ** 0.5)[0], steps // 8)
        before = np.arange(1, steps // 2 + 1)
        # A sequence that repeats fixes the offset only within half its period.
        foreseen = before[_evidence(control, news, -before) > 1 / _MARGIN]
        reach = foreseen[0] // 2 if foreseen.size else steps // 2
        lags = np.arange(-reach, reach + 1)
        evidence = _evidence(features, news, lags)
        if reach < _HISTORY or evidence.max() <= 1:
            return None
        first = int(evidence.argmax())
        while (earlier := np.flatnonzero(evidence[max(first - 3, 0) : first] > 1)).size:
            first = max(first - 3, 0) + int(earlier[0])
        return cls(features, news, int(lags[first]), evidence[first]) if first else None

    def is_faint_at(self, lag: int) -> bool:
        """Look for a response that the stronger ones at later lags hide, by taking those out."""
        steps, width = self.news.shape
        depth = int(np.clip(steps // (20 * width), 1, 2 * _HISTORY))
        rows = np.arange(max(lag + depth, 0), steps + min(lag, 0))
        later = [self.news[rows - lag - more] for more in range(1, depth + 1)]
        design = np.hstack([np.ones((len(rows), 1)), *later])
        rest = _unexplained(np.hstack([self.news[rows - lag], self.features[rows]]), design)
        news, features = (_components(part, 1e-12) for part in np.hsplit(rest, [width]))
        statistic = np.square(features.T @ news / len(rows)).sum() * (len(rows) - design.shape[1])
        return bool(statistic > special.chdtri(news.shape[1] * features.shape[1], _FALSE_ALARMS))


def _refuse_slip(features: Array, inputs: Array) -> None:
    """Compare the two ends. Either must show clearly what the other lacks, as noise cannot."""
    features, inputs = checks.table("features", features), checks.table("inputs", inputs)
    span = min(max(len(features) // 4, min(len(features) // 2, 500)), _MAX_STEPS)
    first = _Response.of(features[:span], inputs[:span])
    last = first and _Response.of(features[-span:], inputs[-span:])
    if not (first and last) or first.onset == last.onset:
        return
    gains = last.onset > first.onset
    if (first if gains else last).strength > 2:
        raise InputError(
            f"the record {'gains' if gains else 'loses'} steps along the way: its offset from the "
            f"inputs is {first.onset} in the first {span} steps and {last.onset} in the last. "
            "Split it where that happens"
        )


def _evidence(features: Array, news: Array, lags: NDArray[np.intp]) -> Array:
    """Return the response at each lag. Chance stays below 1.

    Between n and m white columns, the squared correlations times the steps sum to a χ² of n m.
    """
    freedom = news.shape[1] * features.shape[1]
    chance = special.chdtri(freedom, _FALSE_ALARMS / len(news)) - freedom
    statistic = _summed_squares(features, news, lags) / (len(news) - np.abs(lags))
    return (statistic - freedom) / (_MARGIN * chance)


def _summed_squares(features: Array, news: Array, lags: NDArray[np.intp]) -> Array:
    """Return Σ_ij (Σ_t features[t + lag, i] news[t, j])² for each lag."""
    size = fft.next_fast_len(len(news) + np.abs(lags).max(), real=True)
    spectra = fft.rfft(features.T.astype(np.float32), size)
    total = np.zeros(size)
    for spectrum in fft.rfft(news.T.astype(np.float32), size):
        total += (fft.irfft(spectra * spectrum.conj(), size) ** 2).sum(axis=0)
    return total[lags]


def _whitened(columns: Array, limit: int) -> Array:
    """Return at most ``limit`` principal components, each of variance 1."""
    varying = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0)]
    centered = varying - varying.mean(axis=0)
    return _components(centered / centered.std(axis=0), 1e-9)[:, :limit]


def _components(columns: Array, least_variance: float) -> Array:
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    kept = np.flatnonzero(variances > least_variance)[::-1]
    return columns @ (axes[:, kept] / np.sqrt(variances[kept]))


def _innovations(inputs: Array) -> Array:
    """Return what each input adds to its past, since a device may echo what is predictable."""
    depth = int(np.clip(len(inputs) // (20 * inputs.shape[1]), 1, _HISTORY))
    past = [inputs[depth - lag : -lag] for lag in range(1, depth + 1)]
    design = np.hstack([np.ones((len(past[0]), 1)), *past, past[0] ** 2, past[0] ** 3])
    return np.pad(_components(_unexplained(inputs[depth:], design), 1e-3), ((depth, 0), (0, 0)))


def _unexplained(columns: Array, design: Array) -> Array:
    return columns - design @ np.linalg.lstsq(design, columns)[0]

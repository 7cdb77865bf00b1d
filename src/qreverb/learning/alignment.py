"""Whether row t of a record belongs to input t.

A device responds to its present and past inputs, and never to later ones. So of all the shifts at
which the features correlate with what was new in an input, the earliest is the present. That fails
for inputs that can be foreseen, so a network that is known to be aligned serves as a control.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It loads its parts on first use, and a simulation needs none of these.
from numpy.typing import ArrayLike, NDArray

from qreverb.classical.echo_state import EchoStateNetwork
from qreverb.core import Array, InputError, checks
from qreverb.core.threads import one_thread
from qreverb.learning.slips import find_slip

_MIN_STEPS = 60  # for each column of inputs. With fewer, nothing stands out from chance.
_MAX_STEPS, _MAX_FEATURES, _MAX_INPUTS = 8192, 64, 10  # More take time, and tell little more.
_STEPS_A_FEATURE, _STEPS_A_WEIGHT = 8, 20  # so that whitening and regressions do not overfit
_HISTORY = 8  # steps from which an input is predicted
_FALSE_ALARMS = 1e-6  # the chance that noise alone passes for a response
_MARGIN = 1.5  # for inputs and noise whose tails are heavier than normal
_MAX_GAP = 3  # Lags that lie this close belong to one response.
_END_STEPS = 500  # The ends that are compared are this long or, if that is more, a quarter each.
# Shares of a column that count as nothing: of its size or variance, of the variance that other
# columns leave, and of the variance that its own past leaves.
_ROUNDING, _REDUNDANT, _PREDICTABLE = 1e-12, 1e-9, 1e-3
_CONTROL = EchoStateNetwork(n_units=48, input_gain=1.0, seed=0)


@one_thread()
def find_offset(features: ArrayLike, inputs: ArrayLike) -> int | None:
    """Return k such that row t + k of ``features`` is the first to respond to input t.

    Offsets of up to half the record, and at most 4096 steps, are found.

    Args:
        features: What a device measured, a row a step.
        inputs: What entered it, with time as axis 0: states or numbers.

    Returns:
        k, or None if the record cannot tell: it is too short or too noisy, or the inputs follow
        from their own past.

    >>> states = qr.states.random(500, seed=0)
    >>> features = qr.GaussianLoop(seed=0).transform(states)
    >>> qr.find_offset(features, states), qr.find_offset(features[3:], states)
    (0, -3)
    """
    onset = _find_onset(checks.table("features", features), checks.table("inputs", inputs))
    if onset is None:
        return None
    lag = onset.lag
    while lag > onset.lag - _MAX_GAP and _responds_faintly(onset.signals, lag - 1):
        lag -= 1
    return lag


@one_thread()
def align(features: ArrayLike, inputs: ArrayLike, offset: int | None = None) -> tuple[Array, Array]:
    """Return the steps that a record and its inputs have in common, or name how they are off.

    A record that gains or loses steps along the way is refused, and the place is named.

    Args:
        features: What a device measured, a row a step.
        inputs: What entered it, with time as axis 0: states or numbers.
        offset: Row t + ``offset`` of the record is paired with input t, and rows that have no
            partner are left out. By default the two must already be aligned and equally long.

    Returns:
        The features and the inputs, equally long.

    >>> states = qr.states.random(500, seed=0)
    >>> features = qr.GaussianLoop(seed=0).transform(states)[3:]  # The recorder started late.
    >>> record, known = qr.align(features, states, offset=qr.find_offset(features, states))
    >>> len(record), np.array_equal(known, states[3:])
    (497, True)
    """
    record, known = checks.series("features", features), checks.series("inputs", inputs)
    if offset is None:
        _refuse_slip(record, known)
        if found := find_offset(record, known):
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


class _Signals(NamedTuple):
    """Uncorrelated columns of variance 1: the features, and what is new in each input."""

    features: Array
    innovations: Array


class _Onset(NamedTuple):
    """The first lag at which the features clearly respond, and the ``_evidence`` there."""

    lag: int
    evidence: float
    signals: _Signals


def _find_onset(features: Array, inputs: Array) -> _Onset | None:
    """Find the strongest response, and follow it back to where it begins."""
    steps = min(len(features), len(inputs), _MAX_STEPS)
    if steps < _MIN_STEPS:
        return None
    inputs = whitened(inputs[:steps], min(_MAX_INPUTS, steps // _MIN_STEPS))
    features = whitened(features[:steps], min(_MAX_FEATURES, steps // _STEPS_A_FEATURE))
    if not (inputs.size and features.size and (innovations := _innovations(inputs)).size):
        return None
    signals, reach = _Signals(features, innovations), _reach(inputs, innovations)
    lags = np.arange(-reach, reach + 1)
    evidence = _evidence(signals, lags)
    if reach < _HISTORY or evidence.max() <= 1:
        return None
    first = int(evidence.argmax())
    for earlier in np.flatnonzero(evidence[:first] > 1)[::-1].tolist():
        first = earlier if first - earlier <= _MAX_GAP else first
    # A response that is there at the earliest lag tried may have begun before it.
    return _Onset(int(lags[first]), evidence[first], signals) if first else None


def _reach(inputs: Array, innovations: Array) -> int:
    """Return the largest offset that these inputs can reveal.

    A sequence that repeats does so only within half its period. The period is how long before an
    input the control, which cannot see ahead, seems to respond to it.
    """
    control = _CONTROL.transform(inputs / inputs.shape[1] ** 0.5)
    signals = _Signals(whitened(control, len(inputs) // _STEPS_A_FEATURE), innovations)
    leads = np.arange(1, len(inputs) // 2 + 1)
    foreseen = leads[_evidence(signals, -leads) > 1 / _MARGIN]
    return int(foreseen[0]) // 2 if foreseen.size else len(inputs) // 2


def _responds_faintly(signals: _Signals, lag: int) -> bool:
    """Look for a response that the stronger ones at later lags hide, by taking those out."""
    features, innovations = signals
    steps, width = innovations.shape
    depth = int(np.clip(steps // (_STEPS_A_WEIGHT * width), 1, 2 * _HISTORY))
    rows = np.arange(max(lag + depth, 0), steps + min(lag, 0))
    older = [innovations[rows - lag - more] for more in range(1, depth + 1)]
    design = np.hstack([np.ones((len(rows), 1)), *older])
    rest = _unexplained(np.hstack([innovations[rows - lag], features[rows]]), design)
    cause, effect = (_components(part, _ROUNDING) for part in np.hsplit(rest, [width]))
    statistic = np.square(effect.T @ cause / len(rows)).sum() * (len(rows) - design.shape[1])
    return bool(statistic > scipy.special.chdtri(cause.shape[1] * effect.shape[1], _FALSE_ALARMS))


def _refuse_slip(features: Array, inputs: Array) -> None:
    """Compare the whole record with whichever end shows its own alignment more clearly."""
    steps = min(len(features), len(inputs))
    features = checks.table("features", features[:steps])
    inputs = checks.table("inputs", inputs[:steps])
    span = min(max(steps // 4, min(steps // 2, _END_STEPS)), _MAX_STEPS)
    ends = slice(0, span), slice(steps - span, steps)
    found = [(onset, end) for end in ends if (onset := _find_onset(features[end], inputs[end]))]
    if not found:
        return
    onset, aligned = max(found, key=lambda pair: pair[0].evidence)
    innovations = _innovations(whitened(inputs, min(_MAX_INPUTS, span // _MIN_STEPS)))
    components = whitened(features, min(_MAX_FEATURES, span // _STEPS_A_WEIGHT))
    if not innovations.size or not (slip := find_slip(components, innovations, aligned, onset.lag)):
        return
    # A stretch before the aligned one ends with a slip the other way.
    early = slip.begin + slip.end < aligned.start + aligned.stop
    place, shift = (slip.end, -slip.shift) if early else (slip.begin, slip.shift)
    raise InputError(
        f"the record {'gains' if shift > 0 else 'loses'} steps along the way: {abs(shift)} near "
        f"step {place} (from 0). Was a trigger {'added' if shift > 0 else 'missed'}? Mend the "
        "record there, or split it"
    )


def _evidence(signals: _Signals, lags: NDArray[np.intp]) -> Array:
    """Return the response at each lag. Chance stays below 1.

    Between n and m white columns, the squared correlations times the steps sum to a χ² of n m.
    """
    features, innovations = signals
    freedom = innovations.shape[1] * features.shape[1]
    chance = scipy.special.chdtri(freedom, _FALSE_ALARMS / len(innovations)) - freedom
    statistic = _summed_squares(features, innovations, lags) / (len(innovations) - np.abs(lags))
    return (statistic - freedom) / (_MARGIN * chance)


def _summed_squares(features: Array, innovations: Array, lags: NDArray[np.intp]) -> Array:
    """Return Σ_ij (Σ_t features[t + lag, i] innovations[t, j])² for each lag."""
    size = scipy.fft.next_fast_len(len(innovations) + np.abs(lags).max(), real=True)
    spectra = scipy.fft.rfft(features.T.astype(np.float32), size)
    total = np.zeros(size)
    for spectrum in scipy.fft.rfft(innovations.T.astype(np.float32), size):
        total += (scipy.fft.irfft(spectra * spectrum.conj(), size) ** 2).sum(axis=0)
    return total[lags]


def whitener(columns: Array, limit: int) -> Array:
    """Return the map from centered columns to at most ``limit`` components, each of variance 1."""
    varies = np.ptp(columns, axis=0) > _ROUNDING * np.abs(columns).max(axis=0)
    centered = columns[:, varies] - columns[:, varies].mean(axis=0)
    scales = centered.std(axis=0)
    axes = _principal_axes(centered / scales, _REDUNDANT)[:, :limit]
    matrix = np.zeros((len(varies), axes.shape[1]))
    matrix[varies] = axes / scales[:, None]
    return matrix


def whitened(columns: Array, limit: int) -> Array:
    """Return those components."""
    return (columns - columns.mean(axis=0)) @ whitener(columns, limit)


def _principal_axes(columns: Array, least_variance: float) -> Array:
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    kept = np.flatnonzero(variances > least_variance)[::-1]
    return axes[:, kept] / np.sqrt(variances[kept])


def _components(columns: Array, least_variance: float) -> Array:
    return columns @ _principal_axes(columns, least_variance)


def _innovations(inputs: Array) -> Array:
    """Return what each input adds to its past, since a device may echo what is predictable."""
    depth = int(np.clip(len(inputs) // (_STEPS_A_WEIGHT * inputs.shape[1]), 1, _HISTORY))
    past = [inputs[depth - lag : -lag] for lag in range(1, depth + 1)]
    design = np.hstack([np.ones((len(past[0]), 1)), *past, past[0] ** 2, past[0] ** 3])
    new = _components(_unexplained(inputs[depth:], design), _PREDICTABLE)
    return np.pad(new, ((depth, 0), (0, 0)))


def _unexplained(columns: Array, design: Array) -> Array:
    return columns - design @ np.linalg.lstsq(design, columns)[0]

"""What the filter's posterior leaves out: the errors of the learned response, and any misfit."""

from typing import NamedTuple

import numpy as np

from qreverb.core import Array
from qreverb.core.compiled import kernel
from qreverb.learning.misfit import HIDDEN_SHIFT, HIDDEN_SPREAD, LIMIT, Marks, Watch, surprising
from qreverb.smoothing.kalman import Findings
from qreverb.smoothing.response import Response

_MEMORY = 32  # steps, of the typical regressors
# A run meets one draw of the response's errors, not their mean. This margin covers most draws.
_UNLUCKY = 3
_LEAST_BRIGHTNESS = 0.1  # over the calibration's. Dimmer steps are held to no smaller errors.


class Doubts(NamedTuple):
    """Each has a value for each step.

    Attributes:
        misfit: 1 if the step fits.
        widening: The factor on the posterior's covariance.
        lasting: The variance of the response's errors that do not average out, over the noise's.
        shown: The same, as the residuals show it.
    """

    misfit: Array
    widening: Array
    lasting: Array
    shown: Array


class Leverage(NamedTuple):
    """The errors of the learned weights, in units of the calibration's noise.

    Attributes:
        matrix: A row for each regressor.
        of_inputs: What they add to a step whose inputs are all unknown.
        usual: What they add to a step like the calibration's. The noise includes that.
    """

    matrix: Array
    of_inputs: float
    usual: float

    @classmethod
    def of(cls, matrix: Array, response: Response) -> Leverage:
        length, size, _ = response.window.shape
        by_lag = np.square(matrix[: length * size]).reshape(length, -1).sum(axis=1)
        # Recent means nearly repeat the older inputs. The weights of the two are then far off,
        # but cancel for all inputs that fit those means.
        of_inputs = by_lag.sum() if response.recent is None else length * by_lag[-1]
        return cls(matrix, of_inputs, len(matrix) * np.square(matrix[-1]).sum())


class Audit(NamedTuple):
    """Running statistics of a series.

    Attributes:
        typical: The recent mean of the regressors x: the window, the summaries and 1.
        watch: That of the residuals.
        marks: The count of steps that did not fit.
    """

    typical: Array
    watch: Watch
    marks: Marks

    @classmethod
    def start(cls, response: Response, n_residuals: int) -> Audit:
        typical = np.zeros(response.window[..., 0].size + len(response.weights) + 1)
        typical[-1] = 1 / _MEMORY  # The calibration's mean counts as one step.
        return cls(typical, Watch.start(n_residuals), Marks())

    def typical_input(self, response: Response) -> Array:
        """Return the recent mean of the inputs' coordinates."""
        length, size, _ = response.window.shape
        return self.typical[: length * size].reshape(length, size).mean(axis=0) / self.typical[-1]

    def follow(
        self,
        found: Findings,
        level: Array,
        echoing: Array,
        leverage: Leverage | None,
        strayed: float,
    ) -> tuple[Doubts, Audit]:
        """Return the doubts about the next steps, and the statistics after them.

        The errors of the learned weights add |x @ ``leverage.matrix``|² times the calibration's
        noise to a step. The part that the typical x brings is the same at every step. ``level``
        is each step's mean variance, and ``strayed`` the misfit of the gains.
        """
        steps, _, size, _ = found.posterior.shape
        n_features, means = found.residuals.shape[1], found.posterior[..., -1]
        if found.gains.size:
            means = means - (found.posterior[..., size:-1] @ found.gains[:, None, :, -1:])[..., 0]
        regressors = np.concatenate([means[:, ::-1].reshape(steps, -1), echoing], axis=1)
        fading = (1 - 1 / _MEMORY) ** np.arange(steps, -1, -1)
        typical = fading[0] * self.typical + fading[1:] @ regressors / _MEMORY
        (present, lasting), usual = np.zeros((2, steps)), 0.0
        if leverage is not None:
            errors, sums = regressors @ leverage.matrix, self.typical @ leverage.matrix
            _squares(errors, sums, self.typical[-1], present, lasting)
            # What the filter has not resolved of the inputs meets those errors too.
            unresolved = np.einsum("tii->t", found.posterior[:, 0, :, :size]) / size
            present += unresolved * leverage.of_inputs
            usual = leverage.usual
        bright = np.maximum(level, _LEAST_BRIGHTNESS) ** 2
        noise = bright * found.inflations

        signs, watch = self.watch.follow(found.residuals)
        visible = max(n_features - size - found.gains.shape[1], 1)
        shift = np.maximum(signs.shift - _UNLUCKY * visible * lasting / noise, 0)
        spread = np.maximum(signs.spread - signs.shift - _UNLUCKY * present / noise, 0)
        changed, noisy = HIDDEN_SHIFT * shift / visible + strayed, HIDDEN_SPREAD * spread / visible
        unfamiliar = _UNLUCKY * np.maximum(present - usual, 0) / bright
        surprise = found.squares / (surprising(n_features) * (1 + present / noise))
        glitch = np.where(surprise > 1, LIMIT * surprise, 0)
        misfit, marks = self.marks.judge(
            changed * found.inflations, noisy * found.inflations + glitch, unfamiliar
        )
        # The inflation has met the response's errors too, where the residuals show them.
        widening = np.maximum((1 + unfamiliar) / found.inflations, 1) + changed + noisy
        shown = _UNLUCKY**2 * shift * noise / visible
        return Doubts(misfit, widening, _UNLUCKY * lasting, shown), Audit(typical, watch, marks)


@kernel
def _squares(rows: Array, sums: Array, weight: float, present: Array, lasting: Array) -> None:
    """Write the squared length of each row, and of their running mean, ``sums`` / ``weight``."""
    for t in range(len(rows)):
        own, mean = 0.0, 0.0
        for i in range(len(sums)):
            sums[i] += (rows[t, i] - sums[i]) / _MEMORY
            own += rows[t, i] * rows[t, i]
            mean += sums[i] * sums[i]
        weight += (1 - weight) / _MEMORY
        present[t], lasting[t] = own, mean / (weight * weight)

"""What every reservoir does."""

import abc
from typing import Any

from numpy.typing import ArrayLike

from qreverb.core import checks
from qreverb.core.checks import Array
from qreverb.core.description import Description
from qreverb.errors import InputError


class Reservoir(Description, abc.ABC):
    """A frozen description of a driven system. Running it changes nothing.

    To write your own, subclass this as a frozen dataclass and implement ``run``. Call the field
    that fixes its random draws ``seed``, and ``evaluate`` will redraw it for each realization.
    ``qreverb.testing.check_reservoir`` tests the result.

    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class RunningSum(qr.Reservoir):
    ...     def run(self, inputs, state=None):
    ...         sums = np.cumsum(np.append(state or 0.0, inputs))
    ...         return sums[1:, None], sums[-1]
    >>> RunningSum().transform([1, 2, 3]).ravel()
    array([1., 3., 6.])
    """

    @property
    def takes_states(self) -> bool:
        """Whether the inputs must be covariance matrices of Gaussian states."""
        return False

    @property
    def takes_qubits(self) -> bool:
        """Whether each input becomes a qubit: a number from 0 to 1 and no other, or its state."""
        return False

    @property
    def input_range(self) -> tuple[float, float] | None:
        """Where models scale classical inputs to, or None to have them as given.

        Inputs of one sign suit most physical systems, whose readings lose the sign of the drive.
        """
        return 0.0, 1.0

    @property
    def expects_vacuum_units(self) -> bool:
        """Whether its gains are set for properties of states, which a cascade leaves unscaled."""
        return False

    @abc.abstractmethod
    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, Any]:
        """Return the features of one series, shape (T, n_features), and the state after it.

        The state holds all that evolves, the position in the noise too. Pass it back to
        continue: chunks then equal a whole run. None stands for ``start()``.

        >>> network, inputs = qr.EchoStateNetwork(seed=0), np.linspace(0, 1, 10)
        >>> early, state = network.run(inputs[:6])
        >>> late, state = network.run(inputs[6:], state)
        >>> np.allclose(np.vstack([early, late]), network.transform(inputs))
        True
        """

    def start(self, series: int = 0) -> Any:
        """Return the state at rest. Each value of ``series`` has its own measurement noise.

        >>> loop, inputs = qr.GaussianLoop(seed=0), qr.states.random(5, seed=0)
        >>> first, second = (loop.run(inputs, loop.start(series))[0] for series in (0, 1))
        >>> np.array_equal(first, second)
        False
        """
        return None

    def transform(self, inputs: Any) -> Any:
        """Return the features of ``inputs``, run from rest.

        Args:
            inputs: One series, with time on axis 0, or a list of arrays for several.

        Returns:
            An array of shape (T, n_features), or a list of them.

        >>> network = qr.EchoStateNetwork(n_units=20, seed=0)
        >>> [features.shape for features in network.transform([np.ones(5), np.ones(8)])]
        [(5, 20), (8, 20)]
        """
        if checks.is_several(inputs):
            return [self.run(one, self.start(index))[0] for index, one in enumerate(inputs)]
        return self.run(inputs)[0]

    def _resume[State](self, state: Any, kind: type[State]) -> State:
        """Return the state to run from."""
        if state is None:
            return self.start()
        if not isinstance(state, kind):
            raise InputError(
                f"state must be None or come from {type(self).__name__}.run, "
                f"got {type(state).__name__}"
            )
        return state


def check_is_reservoir(name: str, value: Any) -> Reservoir:
    """Refuse what is not a reservoir, before it fails somewhere less clear."""
    if not isinstance(value, Reservoir):
        raise InputError(
            f"{name} must be a reservoir (an instance of a subclass of qreverb.Reservoir), "
            f"got {type(value).__name__}"
        )
    return value

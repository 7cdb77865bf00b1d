"""The engine lets an instrument disturb the system that it reads."""

from dataclasses import dataclass

import numpy as np
import pytest
import qutip

import qreverb as qr
from qreverb.core.description import parameters
from qreverb.quantum.instruments import Instrument

MODES = {"frequencies": (0.1, -0.2), "coupling": 0.3, "decay": 0.4, "drive": 0.2, "hold": 2}


class Projective(Instrument):
    """Measures in the basis after each hold, which on average removes all coherence."""

    def measure(self, advance, holds, state, rng):
        readings = [advance(holds._replace(inputs=holds.inputs[:0]), state)[0]]
        for row in holds.inputs:
            means, state = advance(holds._replace(inputs=row[None]), state)
            state = state._replace(values=np.diag(state.values.diagonal()))
            readings.append(means)
        return np.concatenate(readings), state


@dataclass(frozen=True, kw_only=True, eq=False)
class Watched(qr.OpenSystem):
    instrument = Projective()


def test_back_action_agrees_with_qutip():
    inputs, jump = np.random.default_rng(0).random(12), 0.4 * qutip.sigmam()
    system = Watched(hamiltonian=qutip.sigmaz(), drives=qutip.sigmax(), jumps=jump, hold=0.9)
    state, expected = qutip.fock_dm(2, 0), []
    for value in inputs:
        generator = qutip.liouvillian(qutip.sigmaz() + value * qutip.sigmax(), [jump])
        expected.append((0.9 * generator).expm()(state).diag().real)
        state = qutip.Qobj(np.diag(expected[-1]))
    np.testing.assert_allclose(system.transform(inputs), expected, atol=1e-9)
    undisturbed = qr.OpenSystem(**parameters(system))
    assert np.abs(undisturbed.transform(inputs) - expected).max() > 0.1
    qr.testing.check_reservoir(system, inputs)


@pytest.mark.parametrize("settings", [{}, {"kerr": -0.1}, {"cutoff": 4}])
def test_the_state_at_rest_is_the_vacuum(settings):
    modes = qr.CoupledOscillators(**MODES, **settings)
    np.testing.assert_array_equal(modes.density_matrix(modes.start(), 2), np.diag([1, 0, 0, 0]))

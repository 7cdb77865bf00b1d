"""The types that a saved model can hold, by the tags that the file knows them by.

The tags, and the names of each type's arguments, are the file format. A class can be renamed or
moved freely. To change what its arguments mean, raise ``saving.FORMAT`` and add a migration.
"""

from qreverb.classical import delay_line, echo_state, weights
from qreverb.core import composites, memoryless, stages
from qreverb.gaussian import encoding, loop, network
from qreverb.gaussian.system import ChannelState
from qreverb.learning import (
    cascade,
    classifier,
    columns,
    fit,
    forecasting,
    measured,
    misfit,
    monitor,
    readouts,
    regression,
    reservoir_computer,
    stream,
    trained,
)
from qreverb.quantum import open_system, oscillators, qubits
from qreverb.quantum.system import DrivenState
from qreverb.smoothing import (
    adaptation,
    audit,
    delays,
    filter,
    gains,
    posterior,
    prior,
    response,
    smoother,
)

TAGS: dict[str, type] = {
    "reservoir_computer": reservoir_computer.ReservoirComputer,
    "cascade": cascade.Cascade,
    "classifier": classifier.Classifier,
    "smoother": smoother.Smoother,
    "least_squares": readouts.LeastSquares,
    "ridge": readouts.Ridge,
    "validated_ridge": readouts.ValidatedRidge,
    "stream": stream.Stream,
    "smoother_stream": smoother.SmootherStream,
    "fit": fit.Fit,
    "trained": trained.Trained,
    "columns": columns.Columns,
    "history": forecasting.History,
    "statistics": readouts.Statistics,
    "summary": regression.Summary,
    "pipeline": stages.Pipeline,
    "stage": stages.Stage,
    "chain": composites.Chain,
    "side_by_side": composites.SideBySide,
    "identity": memoryless.Identity,
    "scaler": memoryless.Scaler,
    "linear": memoryless.Linear,
    "running_mean": classifier.RunningMean,
    "measured": measured.Measured,
    "delay_line": delay_line.DelayLine,
    "echo_state_network": echo_state.EchoStateNetwork,
    "network_state": echo_state.NetworkState,
    "weights": weights.Weights,
    "gaussian_loop": loop.GaussianLoop,
    "gaussian_network": network.GaussianNetwork,
    "channel_state": ChannelState,
    "encoded": encoding.Encoded,
    "as_states": encoding.AsStates,
    "coupled_oscillators": oscillators.CoupledOscillators,
    "coupled_qubits": qubits.CoupledQubits,
    "open_system": open_system.OpenSystem,
    "driven_state": DrivenState,
    "filter": filter.KalmanFilter,
    "kalman_state": filter.KalmanState,
    "whitening": response.Whitening,
    "response": response.Response,
    "noise": response.Noise,
    "prior": prior.Prior,
    "run_prior": adaptation.RunPrior,
    "gains": gains.Gains,
    "gain_state": gains.GainState,
    "audit": audit.Audit,
    "watch": misfit.Watch,
    "marks": misfit.Marks,
    "monitor": monitor.Monitor,
    "residual_check": monitor.Check,
    "at_delays": delays.AtDelays,
    "delay_state": delays.DelayState,
    "posterior_mean": posterior.PosteriorMean,
}

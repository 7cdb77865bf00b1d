"""Planning an experiment: the smoother's error without sampling, and loops that minimize it."""

from qreverb.design.optimization import optimize_loop
from qreverb.design.prediction import predict_error, shots_needed

__all__ = ["optimize_loop", "predict_error", "shots_needed"]

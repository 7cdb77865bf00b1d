"""The smoother: a learned linear response, a prior on the inputs, and a Kalman filter."""

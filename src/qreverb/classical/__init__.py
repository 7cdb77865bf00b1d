"""Classical reservoirs: the echo state network and the delay line."""

"""Models: reservoirs with trained readouts."""

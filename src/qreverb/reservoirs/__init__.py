"""Reservoirs: fixed dynamical systems that turn a series of inputs into features."""

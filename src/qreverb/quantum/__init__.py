"""Driven quantum systems. Each is an evolution, read by an instrument."""

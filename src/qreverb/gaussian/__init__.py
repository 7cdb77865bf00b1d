"""Gaussian states, and the systems that they feed: each is a channel and a detection."""

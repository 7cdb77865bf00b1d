"""Numerical kernels. They take arrays and numbers that their callers have validated."""

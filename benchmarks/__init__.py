"""Timings beside the fastest peers. Run them all with ``python -m benchmarks``."""

"""Forecasts of a real series, by the method that its own past speaks for."""

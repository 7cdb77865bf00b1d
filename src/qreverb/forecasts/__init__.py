"""Forecasts of a real series, by the method that its own past speaks for."""

METHODS = (
    *("delay_line_changes", "esn_changes", "last_value", "last_season"),
    *("constant", "polynomial", "delay_line", "esn"),
)
"""The favorite comes first. They stand here so that the command's help loads no library."""

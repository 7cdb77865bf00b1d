"""The figures of the two papers, and a test of each claim that they make.

Each figure is a module of the same shape (see ``Recipe``), written on the public API alone.
"""

from qreverb.papers.report import FIGURES, reproduce

__all__ = ["FIGURES", "reproduce"]

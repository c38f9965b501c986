"""Factorisations: arrowhead matrices for NumPy code, and LAPACK for compiled code."""

from gampymc.linalg.arrow import Arrow, Factor

__all__ = ["Arrow", "Factor"]

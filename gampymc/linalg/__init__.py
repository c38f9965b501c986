"""Factorisations: arrowhead matrices for NumPy code, and LAPACK for compiled code."""

from gampymc.linalg.arrow import Arrow, Factor
from gampymc.linalg.diagonal import block_diagonal

__all__ = ["Arrow", "Factor", "block_diagonal"]

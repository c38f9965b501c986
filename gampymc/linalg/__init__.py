"""Sums over rows, and the solver. No other package knows how a matrix is stored."""

from gampymc.linalg.diagonal import block_diagonal
from gampymc.linalg.symmetric import Cholesky, Entries, Symmetric

__all__ = ["Cholesky", "Entries", "Symmetric", "block_diagonal"]

"""The design matrix, seen only through sums over blocks of rows."""

from gampymc.design.blocks import Block, Design
from gampymc.design.matrices import DenseMatrix, SparseMatrix, stack

__all__ = ["Block", "DenseMatrix", "Design", "SparseMatrix", "stack"]

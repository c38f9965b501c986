"""SciPy's BLAS and LAPACK, called in place from compiled code.

Matrices are C-ordered, so Fortran sees their transposes. They use their lower triangle, unless
`upper` is set. The routines are linked by name and not by address, so that their callers can be
cached on disk.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import carray, types
from numba.extending import get_cython_function_address, intrinsic

from gampymc.arrays import Floats
from gampymc.jit import kernel


def _link(library: str, name: str, arguments: int) -> Any:
    symbol = f"gampymc_{name}"
    add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * arguments))


_dpotrf = _link("lapack", "dpotrf", 5)
_dpotri = _link("lapack", "dpotri", 5)
_dtrtri = _link("lapack", "dtrtri", 6)
_dsyrk = _link("blas", "dsyrk", 10)
_dgemv = _link("blas", "dgemv", 11)
_dgemm = _link("blas", "dgemm", 13)
_dtrsv = _link("blas", "dtrsv", 8)
_dtrsm = _link("blas", "dtrsm", 11)

_U, _L, _N, _T, _R = np.frombuffer(b"ULNTR", np.uint8)


@intrinsic
def _ref(context: Any, value: Any) -> Any:
    """A pointer to a copy of a scalar, as Fortran takes its arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():  # or a loop would fill the stack
            slot = builder.alloca(arguments[0].type)
        builder.store(arguments[0], slot)
        return builder.bitcast(slot, context.get_value_type(types.voidptr))

    return types.voidptr(value), generate


@kernel
def cholesky(matrix: Floats, upper: bool = False) -> bool:
    """Overwrite the triangle with its Cholesky factor, and say whether there is one."""
    n, info = np.int32(len(matrix)), _ref(np.int32(0))
    if n:
        _dpotrf(_ref(_L if upper else _U), _ref(n), matrix.ctypes, _ref(n), info)
    return carray(info, 1, np.int32)[0] == 0


@kernel
def invert_factored(upper: Floats) -> None:
    """Overwrite an upper Cholesky factor with that triangle of its matrix's inverse."""
    n = np.int32(len(upper))
    if n:
        _dpotri(_ref(_L), _ref(n), upper.ctypes, _ref(n), _ref(np.int32(0)))


@kernel
def invert_lower(lower: Floats) -> None:
    """Overwrite a lower triangular matrix with its inverse."""
    n = np.int32(len(lower))
    if n:
        _dtrtri(_ref(_U), _ref(_N), _ref(n), lower.ctypes, _ref(n), _ref(np.int32(0)))


@kernel
def add_gram(matrix: Floats, scale: float, rows: Floats) -> None:
    """Add scale · rows' rows to the lower triangle."""
    n, k = np.int32(len(matrix)), np.int32(len(rows))
    if n and k:
        _dsyrk(
            _ref(_U), _ref(_N), _ref(n), _ref(k), _ref(scale),
            rows.ctypes, _ref(n), _ref(1.0), matrix.ctypes, _ref(n),
        )  # fmt: skip


@kernel
def add_product(out: Floats, scale: float, left: Floats, transpose: bool, right: Floats) -> None:
    """Add scale · left @ right, or scale · left' @ right, to the matrix `out`."""
    rows, columns, one = np.int32(left.shape[0]), np.int32(left.shape[1]), np.int32(1)
    m, inner, k = np.int32(len(out)), np.int32(len(right)), np.int32(out.shape[1])
    if left.size and k == 1:
        _dgemv(
            _ref(_N if transpose else _T), _ref(columns), _ref(rows), _ref(scale), left.ctypes,
            _ref(columns), right.ctypes, _ref(one), _ref(1.0), out.ctypes, _ref(one),
        )  # fmt: skip
    elif left.size and k:
        _dgemm(
            _ref(_N), _ref(_T if transpose else _N), _ref(k), _ref(m), _ref(inner), _ref(scale),
            right.ctypes, _ref(k), left.ctypes, _ref(columns), _ref(1.0), out.ctypes, _ref(k),
        )  # fmt: skip


@kernel
def solve_triangular(matrix: Floats, upper: bool, transpose: bool, right: Floats) -> None:
    """Overwrite the matrix `right` with T⁻¹ right, or T⁻ᵀ right, for the triangle T."""
    n, k, half = np.int32(len(matrix)), np.int32(right.shape[1]), _L if upper else _U
    if n and k == 1:
        _dtrsv(
            _ref(half), _ref(_N if transpose else _T), _ref(_N), _ref(n),
            matrix.ctypes, _ref(n), right.ctypes, _ref(k),
        )  # fmt: skip
    elif n and k:
        _dtrsm(
            _ref(_R), _ref(half), _ref(_T if transpose else _N), _ref(_N), _ref(k), _ref(n),
            _ref(1.0), matrix.ctypes, _ref(n), right.ctypes, _ref(k),
        )  # fmt: skip

"""SciPy's BLAS and LAPACK, called in place from compiled code.

Matrices are C-ordered and use their lower triangle, which Fortran sees as the upper one. The
routines are linked by name and not by address, so that their callers can be cached on disk.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.core.cgutils import alloca_once_value, voidptr_t
from numba.extending import get_cython_function_address, intrinsic

from gampymc.arrays import Floats
from gampymc.jit import jit


def _link(library: str, name: str, arguments: int) -> Any:
    symbol = f"gampymc_{name}"
    add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * arguments))


_dpotrf = _link("lapack", "dpotrf", 5)
_dtrtri = _link("lapack", "dtrtri", 6)
_dsyrk = _link("blas", "dsyrk", 10)

_UPPER, _PLAIN = np.uint8(ord("U")), np.uint8(ord("N"))


@intrinsic
def _ref(context: Any, value: Any) -> Any:
    """A pointer to a copy of a scalar, as Fortran takes its arguments."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(alloca_once_value(builder, arguments[0]), voidptr_t)

    return types.voidptr(value), generate


@jit()
def cholesky(matrix: Floats) -> bool:
    """Overwrite the lower triangle with its Cholesky factor, and say whether there is one."""
    n, info = np.int32(len(matrix)), np.zeros(1, np.int32)
    if n:
        _dpotrf(_ref(_UPPER), _ref(n), matrix.ctypes, _ref(n), info.ctypes)
    return info[0] == 0


@jit()
def invert_lower(lower: Floats) -> None:
    """Overwrite a lower triangular matrix with its inverse."""
    n = np.int32(len(lower))
    if n:
        _dtrtri(_ref(_UPPER), _ref(_PLAIN), _ref(n), lower.ctypes, _ref(n), _ref(np.int32(0)))


@jit()
def add_gram(matrix: Floats, scale: float, rows: Floats) -> None:
    """Add scale · rows' rows to the lower triangle."""
    n, k = np.int32(len(matrix)), np.int32(len(rows))
    if n and k:
        _dsyrk(
            _ref(_UPPER), _ref(_PLAIN), _ref(n), _ref(k), _ref(scale),
            rows.ctypes, _ref(n), _ref(1.0), matrix.ctypes, _ref(n),
        )  # fmt: skip

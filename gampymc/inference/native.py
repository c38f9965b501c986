"""The compiled criterion as a nutpie model, so that chains run side by side without the GIL.

nutpie calls a C function with one pointer of our own. It points to a table with the address and
shape of each array, so that a single function, compiled once and cached, serves every model.
"""

from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types
from numba.core.cgutils import voidptr_t
from numba.extending import intrinsic
from nutpie.compile_pymc import CompiledPyMCModel

from gampymc.arrays import Floats, Integers
from gampymc.laplace.hyperprior import Hyperprior
from gampymc.laplace.kernel import Arrays, differentiate
from gampymc.laplace.marginal import Marginal

_DOUBLES = types.CPointer(types.double)
_ENTRIES = len(Arrays._fields) + len(Hyperprior._fields) + 2


def whitened_model(marginal: Marginal, centre: Floats, scale: Floats) -> Any:
    """The model of `position`, where ρ = centre + scale @ position."""
    fields = (*marginal.arrays, *marginal.hyperprior, centre, scale)
    arrays = {str(i): np.ascontiguousarray(field) for i, field in enumerate(fields)}
    table = np.array([[a.ctypes.data, len(a), a.shape[-1]] for a in arrays.values()], np.int64)
    size = len(centre)
    return CompiledPyMCModel(
        compiled_logp_func=_log_density,
        compiled_expand_func=_record,
        initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        user_data=table,
        shared_data=arrays,  # keeps them alive
        n_expanded=size,
        shape_info=(["position"], [slice(size)], [(size,)]),
        _n_dim=size,
        _shapes={"position": (size,)},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
        dims={},
        _coords={},
        reparameterized_names=[],
    )


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], voidptr_t)

    return types.voidptr(address), generate


@njit(cache=True, nogil=True)
def _vector(entry: Integers, dtype: Any) -> Any:
    return carray(_pointer(entry[0]), entry[1], dtype)


@njit(cache=True, nogil=True)
def _matrix(entry: Integers, dtype: Any) -> Any:
    return carray(_pointer(entry[0]), (entry[1], entry[2]), dtype)


@cfunc(types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _log_density(size: int, position: Any, gradient: Any, value: Any, table: Any) -> int:
    t, f, i = carray(table, (_ENTRIES, 3), np.int64), np.float64, np.int64
    arrays = Arrays(
        _matrix(t[0], f), _matrix(t[1], f), _vector(t[2], f), _vector(t[3], f), _vector(t[4], f),
        _vector(t[5], f)[0], _vector(t[6], f)[0], _vector(t[7], f), _matrix(t[8], f),
        _matrix(t[9], i), _matrix(t[10], f), _vector(t[11], f),
    )  # fmt: skip
    prior = Hyperprior(
        _vector(t[12], f), _vector(t[13], i), _vector(t[14], f), _vector(t[15], f),
        _vector(t[16], f), _vector(t[17], f), _vector(t[18], f), _matrix(t[19], f),
    )  # fmt: skip
    rho, scale = _vector(t[20], f).copy(), _matrix(t[21], f)
    for a in range(len(rho)):
        for b in range(len(rho)):
            rho[a] += scale[a, b] * position[b]
    criterion, slope, _ = differentiate(arrays, prior, rho)
    value[0] = total = -criterion
    for b in range(len(rho)):
        gradient[b] = 0.0
        for a in range(len(rho)):
            gradient[b] -= slope[a] * scale[a, b]
        total += gradient[b]
    return 0 if np.isfinite(total) else 1  # a positive code is a divergence, not a failure


@cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _record(size: int, recorded: int, position: Any, out: Any, table: Any) -> int:
    for k in range(size):
        out[k] = position[k]
    return 0

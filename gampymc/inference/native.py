"""The compiled criterion as a nutpie model, so that chains run side by side without the GIL.

nutpie calls a C function with one pointer of our own. It points to a table with the address and
shape of each array, so that a single function, compiled once and cached, serves every model.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, njit, types
from numba.core.cgutils import voidptr_t
from numba.extending import intrinsic
from nutpie.compile_pymc import CompiledPyMCModel

from gampymc.arrays import Floats, Integers
from gampymc.laplace.hyperprior import Hyperprior
from gampymc.laplace.kernel import Arrays, differentiate

_DOUBLES = types.CPointer(types.double)
_ENTRIES = len(Arrays._fields) + len(Hyperprior._fields) + 3


class Whitened(NamedTuple):
    """The density of `position`, where ρ = centre + scale @ position; `walls` keep it to a mode."""

    arrays: Arrays
    prior: Hyperprior
    centre: Floats
    scale: Floats
    walls: Floats


@njit(cache=True, nogil=True)
def log_density(target: Whitened, position: Floats) -> tuple[float, Floats]:
    """The log density and its gradient."""
    rho = target.centre + target.scale @ position
    criterion, slope, _ = differentiate(target.arrays, target.prior, rho)
    if len(target.walls) > 1:
        scores = target.walls @ np.append(rho, 1.0)
        shares = np.exp(scores - scores.max())
        criterion += scores.max() + np.log(shares.sum())
        slope += (shares @ target.walls)[:-1] / shares.sum()
    return -criterion, -(slope @ target.scale)


def nutpie_model(target: Whitened) -> Any:
    fields = (*target.arrays, *target.prior, *target[2:])
    arrays = {str(i): np.ascontiguousarray(field) for i, field in enumerate(fields)}
    table = np.array([[a.ctypes.data, len(a), a.shape[-1]] for a in arrays.values()], np.int64)
    size = len(target.centre)
    return CompiledPyMCModel(
        compiled_logp_func=_callback,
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
def _callback(size: int, position: Any, gradient: Any, value: Any, table: Any) -> int:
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
    target = Whitened(arrays, prior, _vector(t[20], f), _matrix(t[21], f), _matrix(t[22], f))
    value[0], slope = log_density(target, carray(position, len(target.centre)))
    for k in range(size):
        gradient[k] = slope[k]
    return (
        0 if np.isfinite(value[0] + slope.sum()) else 1
    )  # a positive code is a divergence, not a failure


@cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _record(size: int, recorded: int, position: Any, out: Any, table: Any) -> int:
    for k in range(size):
        out[k] = position[k]
    return 0

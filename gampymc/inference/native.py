"""Compiled densities as nutpie models, so that chains run side by side without the GIL.

nutpie calls a C function with one pointer of our own. It points to the model's arrays, so that a
single function, compiled once and cached, serves every model.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, typeof, types
from nutpie.compile_pymc import CompiledPyMCModel

from gampymc.arrays import Floats, Integers
from gampymc.backend import density
from gampymc.backend.density import Whitening
from gampymc.backend.pointers import DOUBLES, pointer_like, size_of
from gampymc.inference import profiles
from gampymc.inference.profiles import Profiles
from gampymc.jit import jit, stamped
from gampymc.laplace.kernel import Arrays, differentiate
from gampymc.latent.hyperprior import Hyperprior


class Density(NamedTuple):
    """`function(target, position)` gives a log density and its gradient; so does `callback`, to C.

    A target is a tuple of arrays, numbers and other such tuples.
    """

    function: Callable[[Any, Floats], tuple[float, Floats]]
    callback: Callable[..., int]


@jit()
def _marginal_density(
    target: tuple[Whitening, Arrays, Hyperprior], position: Floats
) -> tuple[float, Floats]:
    whitening, arrays, prior = target
    rho = whitening.centre + whitening.scale @ position
    value, gradient, _ = differentiate(arrays, prior, rho)
    return _within_mode(whitening, rho, value, gradient)


@jit()
def _profiled_density(target: tuple[Whitening, Profiles], position: Floats) -> tuple[float, Floats]:
    whitening, approximation = target
    rho = whitening.centre + whitening.scale @ position
    value, gradient = profiles.differentiate(approximation, rho)
    return _within_mode(whitening, rho, value, gradient)


@jit()
def _within_mode(
    whitening: Whitening, rho: Floats, value: float, gradient: Floats
) -> tuple[float, Floats]:
    """From the criterion at ρ to one mode's part of the log density, in whitened coordinates."""
    _, scale, mode_partition = whitening
    cost, slope = density.partition(mode_partition, rho)
    return -(value + cost), -((gradient + slope) @ scale)


def nutpie_model(compiled: Density, target: Any, size: int) -> Any:
    return CompiledPyMCModel(
        compiled_logp_func=_callback(compiled.callback, typeof(target)),
        compiled_expand_func=_record,
        initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        user_data=borrow(target),
        shared_data={"target": target},  # keeps its arrays alive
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


def borrow(target: tuple[Any, ...]) -> Integers:
    """Memory in which Numba has stored these nested tuples, for a C callback to point to.

    The arrays are borrowed: the caller keeps them alive, and threads share no reference counts.
    """
    memory = np.zeros(_store(target, 0) // 8 + 1, np.int64)
    _store(target, memory.ctypes.data)
    return memory


@jit(_nrt=False)  # without Numba's runtime, arrays arrive with no reference count
def _store(target: Any, address: int) -> int:
    """Copy `target` to the address, unless that is null, and give its size in bytes."""
    if address:
        pointer_like(target, address)[0] = target
    return size_of(target)


@cache
def _callback(function: Callable[..., int], target: types.Type) -> Any:
    signature = types.int64(types.int64, DOUBLES, DOUBLES, DOUBLES, types.CPointer(target))
    return cfunc(signature, cache=True)(function)


@jit()
def _report(result: tuple[float, Floats], gradient: Any, value: Any) -> int:
    """Write a result for nutpie, to which a positive code is a divergence and not a failure."""
    value[0], slope = result
    for k in range(len(slope)):
        gradient[k] = slope[k]
    return 0 if np.isfinite(value[0] + slope.sum()) else 1


@stamped
def _marginal(size: int, position: Any, gradient: Any, value: Any, target: Any) -> int:
    return _report(_marginal_density(target[0], carray(position, size)), gradient, value)


@stamped
def _profiled(size: int, position: Any, gradient: Any, value: Any, target: Any) -> int:
    return _report(_profiled_density(target[0], carray(position, size)), gradient, value)


@stamped
def _joint(size: int, position: Any, gradient: Any, value: Any, target: Any) -> int:
    return _report(density.log_density(target[0], carray(position, size)), gradient, value)


MARGINAL = Density(_marginal_density, _marginal)
PROFILED = Density(_profiled_density, _profiled)
JOINT = Density(density.log_density, _joint)


@cfunc(types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, types.voidptr), cache=True)
@stamped
def _record(size: int, recorded: int, position: Any, out: Any, target: Any) -> int:
    for k in range(size):
        out[k] = position[k]
    return 0

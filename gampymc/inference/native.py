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

from gampymc.arrays import Floats
from gampymc.backend import density
from gampymc.backend.pointers import DOUBLES, borrow
from gampymc.jit import jit, stamped
from gampymc.laplace.kernel import Arrays, differentiate
from gampymc.latent.hyperprior import Hyperprior


class Density(NamedTuple):
    """`function(target, position)` gives a log density and its gradient; so does `callback`, to C.

    A target is a named tuple of arrays, numbers and other such tuples.
    """

    function: Callable[[Any, Floats], tuple[float, Floats]]
    callback: Callable[..., int]


class Whitened(NamedTuple):
    """The density of `position`, where ρ = centre + scale @ position; `walls` keep it to a mode."""

    arrays: Arrays
    prior: Hyperprior
    centre: Floats
    scale: Floats
    walls: Floats


@jit()
def log_density(target: Whitened, position: Floats) -> tuple[float, Floats]:
    """The log density and its gradient."""
    rho = target.centre + target.scale @ position
    criterion, slope, _ = differentiate(target.arrays, target.prior, rho)
    wall, steepness = density.partition(target.walls, rho)
    return -(criterion + wall), -((slope + steepness) @ target.scale)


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
    return _report(log_density(target[0], carray(position, size)), gradient, value)


@stamped
def _joint(size: int, position: Any, gradient: Any, value: Any, target: Any) -> int:
    return _report(density.log_density(target[0], carray(position, size)), gradient, value)


MARGINAL, JOINT = Density(log_density, _marginal), Density(density.log_density, _joint)


@cfunc(types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, types.voidptr), cache=True)
@stamped
def _record(size: int, recorded: int, position: Any, out: Any, target: Any) -> int:
    for k in range(size):
        out[k] = position[k]
    return 0

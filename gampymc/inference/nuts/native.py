"""Compiled densities as nutpie models, so that chains run side by side without the GIL.

nutpie calls a C function with one pointer of our own. It points to the model's `Program`, so that
a single function, compiled once and cached, serves every model.
"""

from typing import Any

import numpy as np
from numba import carray, cfunc, typeof, types
from nutpie.compile_pymc import CompiledPyMCModel

from gampymc.backend.pointers import DOUBLES, borrow
from gampymc.backend.tape import Tape, evaluate
from gampymc.jit import stamped

_PROGRAM = types.CPointer(typeof((np.empty(0), np.empty((0, 2), np.int64))))


def nutpie_model(tape: Tape) -> Any:
    size = len(tape.position)
    return CompiledPyMCModel(
        compiled_logp_func=_log_density,
        compiled_expand_func=_record,
        initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        user_data=borrow(tape.program),
        shared_data={"tape": tape},  # keeps its arrays alive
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


@cfunc(types.int64(types.int64, DOUBLES, DOUBLES, DOUBLES, _PROGRAM), cache=True)
@stamped
def _log_density(size: int, position: Any, gradient: Any, value: Any, program: Any) -> int:
    """To nutpie, a positive code is a divergence and not a failure."""
    value[0], _, by = evaluate(program[0], carray(position, size))
    total = value[0]
    for k in range(size):
        gradient[k] = by[k]
        total += by[k]
    return 0 if np.isfinite(total) else 1


@cfunc(types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, types.voidptr), cache=True)
@stamped
def _record(size: int, recorded: int, position: Any, out: Any, target: Any) -> int:
    for k in range(size):
        out[k] = position[k]
    return 0

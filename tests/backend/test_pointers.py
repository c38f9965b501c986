from ctypes import CFUNCTYPE, c_double, c_void_p
from typing import NamedTuple

import numpy as np
from numba import cfunc, typeof, types

from gampymc.backend.pointers import lay_out


class Inner(NamedTuple):
    flags: np.ndarray
    scale: float


class Outer(NamedTuple):
    count: int
    inner: Inner
    nothing: np.ndarray
    cube: np.ndarray


def test_compiled_code_reads_any_fields_through_a_pointer():
    cube = np.arange(60.0).reshape(3, 4, 5)[:, ::2]
    target = Outer(-7, Inner(np.array([False, True]), 0.25), np.empty((0, 3)), cube)

    def read(pointer):
        own = pointer[0]
        scale = own.inner.flags[1] * own.inner.scale
        return own.count + scale * own.cube[2, 1, 3] + own.nothing.shape[1]

    compiled, words = cfunc(types.double(types.CPointer(typeof(target))))(read), lay_out(target)
    assert CFUNCTYPE(c_double, c_void_p)(compiled.address)(words.ctypes.data) == read([target])

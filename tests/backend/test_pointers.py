import sys
from ctypes import CFUNCTYPE, c_double, c_void_p
from typing import NamedTuple

import numpy as np
from numba import cfunc, typeof, types

from gampymc.backend.pointers import borrow


class Inner(NamedTuple):
    flags: np.ndarray
    narrow: np.int32
    scale: float


class Outer(NamedTuple):
    count: int
    inner: Inner
    nothing: np.ndarray
    cube: np.ndarray


def test_compiled_code_reads_any_fields_through_a_pointer():
    cube = np.arange(60.0).reshape(3, 4, 5)[:, ::2]
    inner = Inner(np.array([False, True]), np.int32(3), 0.25)
    target = Outer(-7, inner, np.empty((0, 3)), cube)

    def read(pointer):
        own = pointer[0]
        scale = own.inner.flags[1] * own.inner.scale * own.inner.narrow
        return own.count + scale * own.cube[2, 1, 3] + own.nothing.shape[1]

    compiled, words = cfunc(types.double(types.CPointer(typeof(target))))(read), borrow(target)
    assert CFUNCTYPE(c_double, c_void_p)(compiled.address)(words.ctypes.data) == read([target])


def test_borrowed_arrays_are_not_counted():
    array = np.arange(3.0)
    before, memory = sys.getrefcount(array), borrow((array,))
    assert sys.getrefcount(array) == before
    assert memory[0] == 0, "Numba's `_nrt=False` no longer leaves out the reference count."

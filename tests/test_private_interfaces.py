"""What we use of our dependencies beyond their documented interfaces.

A failure here means that a dependency has changed. Each test names the one file to mend.
"""

import ctypes
import dataclasses
import re
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba import cfunc, njit, typeof, types

import gampymc as gm
from gampymc.backend.pointers import _store, borrow
from gampymc.inference.nuts import native
from gampymc.priors import default_transform

PACKAGE = Path(gm.__file__).parent
HOMES = {
    r"nutpie\.compile_pymc": "inference/nuts/native.py",
    r"_nrt=": "backend/pointers.py",
    r"\.vm\.jit_fn": "backend/likelihood.py",
    r"numba\.core\.compiler_lock": "parallel.py",
    r"numba\.core\.(codegen|registry|compiler )": "compiler.py",
    r"clear_controlling_thread": "parallel.py",
    r"_default_transform": "priors/support.py",
    r"_HurdleRV": "priors/user.py",
    r"\._meta\b": "results/lazy.py",
}


@pytest.mark.parametrize(("name", "home"), HOMES.items())
def test_each_has_one_home(name, home):
    users = [path for path in PACKAGE.rglob("*.py") if re.search(name, path.read_text("utf-8"))]
    assert users == [PACKAGE / home]


def test_native_fills_every_field_of_nutpies_compiled_model():
    from nutpie.compile_pymc import CompiledPyMCModel

    fields = dataclasses.fields(CompiledPyMCModel)
    required = {field.name for field in fields if field.default is dataclasses.MISSING}
    given = set(re.findall(r"^ +(\w+)=", Path(native.__file__).read_text("utf-8"), re.MULTILINE))
    assert required <= given <= {field.name for field in fields}


def test_pointers_lends_nested_tuples_to_a_c_callback():
    cube = np.arange(60.0).reshape(3, 4, 5)[:, ::2]
    named = namedtuple("Named", "flags narrow scale")
    target = (-7, named(np.array([False, True]), np.int32(3), 0.25), np.empty((0, 3)), cube)

    def read(pointer):
        count, (flags, narrow, scale), nothing, cube = pointer[0]
        return count + flags[1] * narrow * scale * cube[2, 1, 3] + nothing.shape[1]

    compiled = cfunc(types.double(types.CPointer(typeof(target))))(read)
    memory = borrow(target)
    call = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(compiled.address)
    assert call(memory.ctypes.data) == read([target])
    assert "Named" not in str(_store.signatures)


def test_pointers_lends_arrays_with_no_reference_count():
    array = np.arange(3.0)
    before, memory = sys.getrefcount(array), borrow((array,))
    assert sys.getrefcount(array) == before and memory[0] == 0


def test_likelihood_calls_pytensors_compiled_function_from_numba():
    x = pt.dvector()
    compiled = pm.compile([x], [pt.exp(x).sum(), 2 * x], mode="NUMBA").vm.jit_fn
    total, doubled = njit(lambda x: compiled(x))(np.array([0.0, 1.0]))
    assert total == pytest.approx(1 + np.e) and doubled.tolist() == [0, 2]


def test_parallel_finds_the_lock_that_numba_holds_while_it_compiles():
    from numba.core.compiler_lock import global_compiler_lock
    from numba.extending import overload

    held = []

    def probe():
        pass

    @overload(probe)
    def _():
        held.append(global_compiler_lock.is_locked())
        return lambda: None

    njit(lambda: probe())()
    assert all(held) and held


def test_priors_finds_pymcs_default_transform_and_its_hurdles():
    from pymc.distributions.mixture import _HurdleRV

    assert default_transform(pm.HalfNormal.dist()).name == "log"
    assert default_transform(pm.Normal.dist()) is None
    assert isinstance(pm.HurdleGamma.dist(psi=0.5, alpha=1, beta=1).owner.op, _HurdleRV)


def test_lazy_finds_a_dask_frames_empty_likeness():
    frame = pd.DataFrame({"x": [0.5, 1.5]})
    meta = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=1)._meta
    pd.testing.assert_frame_equal(meta, frame[:0])

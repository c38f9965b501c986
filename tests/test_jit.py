"""No edit leaves a stale kernel in use, and one that concerns no kernel compiles nothing."""

import gc
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gampymc as gm
from gampymc.backend import conditionals, field_conditionals, steps, sufficient, tape
from gampymc.compiler import Kernel
from gampymc.inference.nuts import native
from gampymc.inference.nuts import over_rho as nuts

PACKAGE = Path(gm.__file__).parent

# A kernel, a callee that it reaches through a package, and a constant and a tuple beyond that.
SOURCES = {
    "outer.py": """
from gampymc.jit import jit
from gampymc.room import (
    inner,
)

@jit()
def total(pair):
    return inner.scaled(pair.a)
""",
    "room/__init__.py": "",
    "room/inner.py": """
from gampymc.jit import jit
from gampymc.settings import SCALE

@jit(separate=True)
def scaled(value):
    return SCALE * shifted(value)

@jit()
def shifted(value, by=0):
    return value + by
""",
    "settings.py": """
from collections import namedtuple

SCALE = 2
Pair = namedtuple("Pair", "a b")
""",
    "unrelated.py": "VALUE = 1",
    "__init__.py": "",
}
SCRIPT = """
from gampymc import outer, settings, unrelated
print(outer.total(settings.Pair(a=1, b=5)), len(outer.total.stats.cache_hits))
"""
CALLERS = """
import numpy as np
from numba import cfunc
from gampymc.compiler import Callback
from gampymc.jit import jit, stamped
from gampymc.room.inner import scaled

@cfunc("float64(float64)", cache=True, pipeline_class=Callback)
@stamped
def callback(value):
    return scaled(value)

@jit()
def zeros(size):
    return np.zeros(size)

@jit()
def first(size):
    return zeros(size)[0]

print(callback.ctypes(1.5), first(2), zeros(1), callback.cache_hits, len(zeros.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    package = tmp_path / "gampymc"
    (package / "room").mkdir(parents=True)
    for name in ("jit.py", "compiler.py"):
        shutil.copy(PACKAGE / name, package)
    for name, source in SOURCES.items():
        (package / name).write_text(source)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return package


def test_callers_load_from_disk_before_the_kernels_that_they_call(package, tmp_path):
    (package / "callers.py").write_text(CALLERS)
    command = [sys.executable, "-B", "-c", "import gampymc.callers"]
    for printed in (b"3.0 0.0 [0.] 0 0", b"3.0 0.0 [0.] 1 1"):
        assert subprocess.check_output(command, cwd=tmp_path).strip() == printed


def test_an_edit_recompiles_the_kernels_that_depend_on_it(package, tmp_path):
    def after(name, old, new):
        """The result in a new process, and whether that came from the cache."""
        (package / name).write_text((package / name).read_text().replace(old, new))
        printed = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path)
        return tuple(map(int, printed.split()))

    assert after("unrelated.py", "1", "2") == (2, False)
    assert after("unrelated.py", "2", "3") == (2, True)
    assert after("room/inner.py", "by=0", "by=1") == (4, False)
    assert after("settings.py", "SCALE = 2", "SCALE = 7") == (14, False)
    assert after("settings.py", "a b", "b a") == (14, False)


def test_every_kernel_is_stamped():
    functions = [each.py_func for each in gc.get_objects() if type(each) is Kernel]
    for module in (conditionals, field_conditionals, nuts, steps, sufficient, tape):
        found = filter(inspect.isfunction, vars(module).values())
        functions += [f for f in found if list(inspect.signature(f).parameters)[1:] == ["x", "by"]]
    functions += [native._log_density, native._record]
    ours = [f for f in functions if str(f.__module__).startswith("gampymc")]
    names = [f.__qualname__ for f in ours if "<locals>" not in f.__qualname__]
    assert len(names) > 50 and all(re.search(r"_[0-9a-f]{12}$", name) for name in names)

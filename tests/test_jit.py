"""No edit leaves a stale kernel in use, and one that concerns no kernel compiles nothing."""

import gc
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gampymc as gm
from gampymc.backend import conditionals, field_conditionals, steps, sufficient, tape
from gampymc.inference import native, nuts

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

@jit()
def scaled(value):
    return SCALE * value + 0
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


def test_an_edit_recompiles_the_kernels_that_depend_on_it(tmp_path, monkeypatch):
    package = tmp_path / "gampymc"
    (package / "room").mkdir(parents=True)
    shutil.copy(PACKAGE / "jit.py", package)
    for name, source in SOURCES.items():
        (package / name).write_text(source)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def after(name, old, new):
        """The result in a new process, and whether that came from the cache."""
        (package / name).write_text((package / name).read_text().replace(old, new))
        printed = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path)
        return tuple(map(int, printed.split()))

    assert after("unrelated.py", "1", "2") == (2, False)
    assert after("unrelated.py", "2", "3") == (2, True)
    assert after("room/inner.py", "+ 0", "+ 1") == (3, False)
    assert after("settings.py", "SCALE = 2", "SCALE = 7") == (8, False)
    assert after("settings.py", "a b", "b a") == (8, False)


def test_every_kernel_is_stamped():
    functions = [
        each.py_func for each in gc.get_objects() if type(each).__name__ == "CPUDispatcher"
    ]
    for module in (conditionals, field_conditionals, nuts, steps, sufficient, tape):
        found = filter(inspect.isfunction, vars(module).values())
        functions += [f for f in found if list(inspect.signature(f).parameters)[1:] == ["x", "by"]]
    functions += [native._log_density, native._record]
    ours = [f for f in functions if str(f.__module__).startswith("gampymc")]
    names = [f.__qualname__ for f in ours if "<locals>" not in f.__qualname__]
    assert len(names) > 50 and all(re.search(r"_[0-9a-f]{12}$", name) for name in names)

"""Numba kernels whose cache on disk is never stale.

Numba checks only the file that defines a kernel, yet builds in callees, constants and the layout of
named tuples from other files. So a kernel's name, under which it is cached, ends in a digest of its
module and of every module of ours that it imports, directly or not.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from gampymc.compiler import Kernel

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"(?:from|import) (gampymc[\w.]*)(?: import (\([^)]*|.*))?")


def jit(separate: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached on disk and without the GIL. Division by zero is as in NumPy."""
    options = {"error_model": "numpy", "fastmath": False, **options}
    return lambda function: Kernel(stamped(function), separate, **options)


# These may reorder sums. Numba compiles its own `np.zeros` and the like once a set of options.
kernel = jit(fastmath={"reassoc", "contract"})
separate = jit(separate=True, fastmath={"reassoc", "contract"})


def stamped[F: Callable[..., Any]](function: F) -> F:
    """The function, renamed for its sources as they are now, while it is being imported."""
    path = Path(function.__code__.co_filename)
    function.__qualname__ += f"_{_digest(path, path.stat().st_mtime_ns)}"
    return function


@cache
def _digest(path: Path, modified: int) -> str:
    """The time is in the key of this cache and the next for the sake of `importlib.reload`."""
    sources, waiting = {}, [path]
    while waiting:
        if (each := waiting.pop()) not in sources:
            sources[each], imported = _read(each, each.stat().st_mtime_ns)
            waiting += imported
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]


@cache
def _read(path: Path, modified: int) -> tuple[bytes, list[Path]]:
    """A file's hash, and the files of ours that it imports."""
    source = path.read_bytes()
    files: list[Path] = []
    for module, names in _IMPORT.findall(source.decode()):
        stem = _ROOT.joinpath(*module.split("."))
        members = re.findall(r"\w+", names) if stem.is_dir() else []
        for each in (stem, *(stem / name for name in members)):
            files += filter(Path.is_file, [each.with_suffix(".py"), each / "__init__.py"])
    return hashlib.sha256(source).digest(), files

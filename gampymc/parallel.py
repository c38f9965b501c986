"""Work on all cores: our own threads over blocks, with BLAS held to one thread inside them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from numba import config
from threadpoolctl import ThreadpoolController

CORES: int = config.NUMBA_NUM_THREADS

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0
_alone = ContextVar("alone", default=False)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last holder restores it."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@contextmanager
def one_core() -> Iterator[None]:
    """Start no threads from this one: for a task whose scheduler shares out the cores itself."""
    token = _alone.set(True)
    try:
        with one_blas_thread():
            yield
    finally:
        _alone.reset(token)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on all cores, in order. It pays where `function` releases the GIL."""
    if len(items) <= 1 or _alone.get():
        yield from map(function, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(CORES) as pool:
        yield from pool.map(function, items)


def slices(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of at most `most`. There is always one."""
    count = max(1, -(-length // max(1, most)))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]

"""Work on all cores: our own threads over blocks, with BLAS held to one thread inside them."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from numba import config
from threadpoolctl import ThreadpoolController

CORES: int = config.NUMBA_NUM_THREADS

_controller = cache(ThreadpoolController)
_alone = ContextVar("alone", default=False)


class _Cores:
    """The BLAS limit, which is process-wide, and how many hold it."""

    lock = threading.Lock()
    holders = 0
    limit: Any


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The threads that all the holders share. A forked process has none of its parent's."""
    return ThreadPoolExecutor(CORES, initializer=_alone.set, initargs=(True,))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, and keep our threads between maps, until the last holder ends."""
    with _Cores.lock:
        if _Cores.holders == 0:
            _Cores.limit = _controller().limit(limits=1, user_api="blas")
        _Cores.holders += 1
        pool = _pool(os.getpid())
    try:
        yield
    finally:
        with _Cores.lock:
            _Cores.holders -= 1
            if last := _Cores.holders == 0:
                _Cores.limit.restore_original_limits()
                _pool.cache_clear()
        if last:
            pool.shutdown()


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
    with one_blas_thread():
        yield from _pool(os.getpid()).map(function, items)


def slices(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of at most `most`. There is always one."""
    count = max(1, -(-length // max(1, most)))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]

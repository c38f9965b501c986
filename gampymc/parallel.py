"""Work on all cores: our own threads over blocks, with BLAS held to one thread inside them."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from numba import config
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

CORES: int = config.NUMBA_NUM_THREADS

type Limits = dict[LibController, int]

_alone = ContextVar("alone", default=False)


def fork_safe(lock: Any, in_child: Callable[[], None] = lambda: None) -> Any:
    """Make a fork wait for the lock, which no thread of the child would ever release."""
    if hasattr(os, "register_at_fork"):
        release = lock.release
        os.register_at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)
        os.register_at_fork(after_in_child=in_child)
    return lock


@cache
def _libraries(per_thread: bool) -> list[LibController]:
    """The BLAS libraries whose limit is each thread's own, or those whose limit is shared."""
    blas = ThreadpoolController().select(user_api="blas")
    own = blas.select(internal_api="mkl").lib_controllers
    openblas = blas.select(internal_api="openblas").lib_controllers
    own += [each for each in openblas if each.threading_layer == "openmp"]
    return [each for each in blas.lib_controllers if (each in own) == per_thread]


def _set_limits(limits: Limits) -> None:
    # threadpoolctl obeys only the first thread that set OpenBLAS's limit, until that is cleared.
    for library, threads in limits.items():
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(threads)
        OpenBLASController.clear_controlling_thread()


def _limit(per_thread: bool) -> Limits:
    """Hold these libraries to one thread, and give the limits that they had."""
    before = {each: n for each in _libraries(per_thread) if (n := each.num_threads) != 1}
    _set_limits(dict.fromkeys(before, 1))
    return before


def _restore(before: Limits) -> None:
    """Undo `_limit`, except where somebody else has set another limit since."""
    _set_limits({each: n for each, n in before.items() if each.num_threads == 1})


def _start_worker() -> None:
    _alone.set(True)
    _limit(per_thread=True)


@cache
def _pool() -> ThreadPoolExecutor:
    """The threads that all the holders share."""
    return ThreadPoolExecutor(CORES, initializer=_start_worker)


def _forked() -> None:
    """A child has only the thread that forked, so the others' holds have ended.

    BLAS then stays at one thread: another may have held the lock that raising the limit takes.
    """
    _pool.cache_clear()
    for hold, thread in list(_holds.items()):
        if thread != threading.get_ident():
            del _holds[hold]
            _shared_limits.clear()


def _release(hold: object) -> bool:
    """End a hold, and say whether it was the last."""
    if last := _holds.pop(hold, None) is not None and not _holds:
        _restore(_shared_limits)
        _shared_limits.clear()
        _pool.cache_clear()
    return last


_holds: dict[object, int] = {}  # with the thread of each
_shared_limits: Limits = {}  # from before the first hold
# Reentrant, since the garbage collector may close an abandoned `thread_map` at any moment.
_lock = fork_safe(threading.RLock(), _forked)
fork_safe(global_compiler_lock)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, and keep our threads between maps, until the last holder ends."""
    hold = object()
    with _lock:
        _holds[hold] = threading.get_ident()
        if len(_holds) == 1:
            _shared_limits.update(_limit(per_thread=False))
        own, pool = _limit(per_thread=True), _pool()
    try:
        yield
    finally:
        with _lock:
            _restore(own)
            last = _release(hold)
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
    """`map` on all cores, in order, under the caller's `np.errstate`.

    It pays where `function` releases the GIL.
    """
    if len(items) <= 1 or _alone.get():
        yield from map(function, items)
        return
    with one_blas_thread():
        yield from _pool().map(np.errstate(**np.geterr())(function), items)


def slices(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into near-equal slices of at most `most`. There is always one."""
    count = max(1, -(-length // max(1, most)))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]

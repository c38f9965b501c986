"""The BLAS limit, whichever threads hold it, and forks beside them."""

import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import njit
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import ThreadpoolController, threadpool_limits

from gampymc.parallel import one_blas_thread, thread_map


def limits(_=None):
    return {each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture(autouse=True)
def two_threads():
    """Set from the main thread, which threadpoolctl then takes to be in control."""
    with threadpool_limits(2):
        if limits() != {2}:
            pytest.skip("This BLAS has no limit to set.")
        yield


def test_the_limit_holds_in_any_thread_until_the_last_holder_ends():
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(first.__enter__).result()
        assert a.submit(limits).result() == {1}
        b.submit(second.__enter__).result()
        a.submit(first.__exit__, None, None, None).result()
        assert b.submit(lambda: list(thread_map(limits, [0, 1]))).result() == [{1}, {1}]
        b.submit(second.__exit__, None, None, None).result()
        assert limits() == {2}
        with threadpool_limits(1):  # The threads live on, but are not in control.
            assert limits() == {1}


def test_a_limit_that_the_user_lifts_meanwhile_stays_lifted():
    hold = one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        with threadpool_limits(3):
            other.submit(hold.__enter__).result()
        other.submit(hold.__exit__, None, None, None).result()
    assert limits() == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_child_forked_beside_a_thread_that_compiles_keeps_one_blas_thread_and_compiles():
    started, forked = threading.Event(), threading.Event()

    def fit():
        with one_blas_thread():
            with global_compiler_lock:
                started.set()
                time.sleep(0.2)
            forked.wait(60)

    def work():
        assert limits() == {1}
        assert list(thread_map(limits, [0, 1])) == [{1}, {1}] and limits() == {1}
        assert njit(lambda: 1)() == 1

    (thread := threading.Thread(target=fit)).start()
    started.wait()
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    forked.set()
    thread.join()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_threads_keep_the_callers_floating_point_settings():
    with np.errstate(over="ignore", divide="raise"):
        assert list(thread_map(lambda _: np.geterr(), range(3))) == [np.geterr()] * 3

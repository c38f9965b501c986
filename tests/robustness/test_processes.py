"""Fits beside other work: threads, processes, interrupts, and state that is not ours."""

import _thread
import copy
import multiprocessing
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pymc as pm
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gampymc as gm
from gampymc.inference.nuts import samplers
from gampymc.parallel import one_blas_thread, thread_map
from tests.robustness.samples import base, sample

JOBS = [
    (gm.GAM("y ~ s(x) + re(h)"), sample(), "nuts"),
    (gm.GAM("y ~ s(x) + g", "poisson"), sample("poisson"), "auto"),
    (gm.GAM("y ~ s(x)"), base(), "auto"),
]


def fitted(model, data, inference):
    return model.fit(data, inference=inference, progressbar=False)


def assert_identical(fits, expected):
    for fit, other in zip(fits, expected, strict=True):
        np.testing.assert_allclose(fit.predict_draws(), other.predict_draws(), rtol=1e-8)


@pytest.fixture(scope="module")
def alone():
    return [fitted(*job) for job in JOBS]


def test_fits_in_threads_are_those_made_alone(alone):
    with ThreadPoolExecutor(6) as pool:
        assert_identical(pool.map(fitted, *zip(*JOBS * 2, strict=True)), alone * 2)


def test_fits_come_back_from_joblib_workers(alone):
    calls = [joblib.delayed(model.fit)(data, inference=how) for model, data, how in JOBS[1:]]
    assert_identical(joblib.Parallel(2)(calls), alone[1:])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_process_that_is_forked_during_a_fit_starts_threads_of_its_own():
    with one_blas_thread():
        list(thread_map(time.sleep, [0.02] * 4))
        child = multiprocessing.get_context("fork").Process(
            target=lambda: list(thread_map(abs, [1, 2, 3]))
        )
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_fit_leaves_random_state_and_blas_as_they_were():
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        threads = [pool["num_threads"] for pool in threadpool_info()]
        return legacy[1].tolist(), legacy[2], random.getstate(), threads, np.geterr()

    fitted(*JOBS[0])  # loads every library
    with threadpool_limits(2):
        before = state()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda job: fitted(*job).predict_draws(kind="observation"), JOBS))
        with pytest.raises(gm.GAMError):
            gm.GAM("y ~ s(x)").fit(base().assign(x=1))
        assert state() == before


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_models_and_fits_can_be_copied(clone):
    algebra = gm.Scalar() + gm.ExpSquared1d(np.linspace(0, 1, 30), 0.2, 1)(gm.x["x"])
    stated = gm.GAM("y ~ s(x)", priors={"s(x)": pm.HalfCauchy.dist(5), "sigma": 0.2})
    for model in (gm.GAM(algebra), stated):
        fit = model.fit(base(), "y")
        fit.summary(), fit.idata, fit.predict()  # fills its caches
        assert_identical([clone(model).fit(base(), "y"), clone(fit)], [fit, fit])


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_nuts_and_its_threads(alone, interruptible, monkeypatch):
    sent, bar = [], samplers.bar

    def interrupt():
        sent.append(time.monotonic())
        _thread.interrupt_main()

    def bar_then_interrupt(*arguments):
        threading.Timer(0.3, interrupt).start()
        return bar(*arguments)

    monkeypatch.setattr(samplers, "bar", bar_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        JOBS[0][0].fit(JOBS[0][1], inference="nuts", draws=1_000_000, progressbar=False)
    assert time.monotonic() - sent[0] < 3
    time.sleep(0.3)
    busy = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - busy < 0.05


def test_two_processes_share_a_cold_cache_beside_a_read_only_install(tmp_path):
    site = tmp_path / "site"
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(gm.__file__).parent, site / "gampymc", ignore=ignore)
    for module in package.rglob("__init__.py"):  # permissions would not stop root
        module.with_name("__pycache__").touch()
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | home
    script = (  # a whole fit would compile for most of a minute
        "import gampymc as gm;"
        "print(gm.__file__, *gm.BSpline1d([0, 1, 2], 2)(gm.x).design_matrix([0.25])[0])"
    )
    command = [sys.executable, "-c", script]
    start = partial(subprocess.Popen, command, cwd=site, env=environment, stdout=subprocess.PIPE)
    for process in (start(), start()):
        printed = process.communicate(timeout=300)[0].decode()
        assert printed.strip() == f"{package / '__init__.py'} 0.75 0.25 0.0"
    assert list(tmp_path.rglob("*.nbi")) and not list(site.rglob("*.nbi"))

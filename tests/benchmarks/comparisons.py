"""The sections that put gampymc beside its peers. Each yields records."""

import sys
import tempfile
import time

from tests.benchmarks.contenders import SAMPLERS
from tests.benchmarks.harness import Record, peak_megabytes
from tests.benchmarks.problems import grouped, larger_models, process_and_line, reference
from tests.benchmarks.processes import race, run

FAMILIES = ("gaussian", "poisson", "bernoulli")
OURS = ("`laplace`", "`fit`")
DISCRETE = ("bam discrete", "bam discrete, 2 threads")
MGCV = ("gam REML", "bam", *DISCRETE)
OTHERS = ("gamfit", "pyGAM grid search")

IMPORT, MCYCLE = "import pymc, arviz", "import and fit `mcycle`"
FIT_MCYCLE = """
import gampymc as gm, pandas as pd
gm.GAM("accel ~ s(times)").sample(pd.read_csv("examples/data/mcycle.csv"))
"""


def small(effort):
    for rows in (400, 10_000):
        for family in FAMILIES:
            yield from race(reference(family, rows), OURS + MGCV + OTHERS, effort, limit=20)


def million(effort):
    for family in FAMILIES:
        yield from race(reference(family, 1_000_000), OURS + DISCRETE, effort, budget=4)


def draws(effort):
    for family, rows in [("gaussian", 400), ("poisson", 400), ("gaussian", 10_000)]:
        yield from race(reference(family, rows), ("`fit`", *SAMPLERS), effort)


def predictions(effort):
    yield from race(
        reference("gaussian", 100_000), ("`predict_interval`", "predict(se.fit)"), effort, budget=2
    )
    yield from race(process_and_line(10_000), ("`fit`, `predict`", "gammy BayesPy"), effort)
    yield from race(
        process_and_line(100_000), ("`fit`, `predict`, noise pinned", "gammy NumPy"), effort
    )


def _process(name, code, **variables):
    """The time from a new process's start to its end, and its whole peak memory."""
    start = time.perf_counter()
    done = run(
        [sys.executable, "-c", f"{code}\nprint(open('/proc/self/status').read())"], **variables
    )
    elapsed = time.perf_counter() - start
    done.check_returncode()
    return Record("startup", 133, name, elapsed, peak_megabytes(done.stdout))


def _first_fit():
    with tempfile.TemporaryDirectory() as empty:
        return _process("the same, with an empty kernel cache", FIT_MCYCLE, NUMBA_CACHE_DIR=empty)


def startup(effort):
    """The three take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [
        (_process(IMPORT, IMPORT), _process(MCYCLE, FIT_MCYCLE), _first_fit())
        for _ in range(1 if effort.quick else 4)
    ]
    for runs in zip(*rounds, strict=True):
        yield min(runs, key=lambda record: record.seconds)


def terms(effort):
    for problem in larger_models(10_000):
        yield from race(problem, (*OURS, "gam REML", "bam discrete"), effort, limit=60)


def long(effort):
    for problem in (reference("poisson", 5000), reference("bernoulli", 5000), grouped(5000)):
        yield from race(problem, ("`fit`", *SAMPLERS), effort, limit=600)

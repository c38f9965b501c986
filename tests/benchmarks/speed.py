"""Speed beside the peers, on the same data and basis sizes, as a Markdown table.

    python -m tests.benchmarks.speed [section ...]

It needs `Rscript` with mgcv, gammy for the section `algebra`, and an idle machine.
"""

import logging
import multiprocessing
import resource
import subprocess
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import gampymc as gm
from tests.benchmarks.harness import (
    MGCV,
    additive_data,
    best_time,
    draw_rows,
    joint_nuts,
    our_draws,
    seconds,
    time_r,
    timed,
)
from tests.simulate import reference_data, reference_formula


def for_r(formula):
    return formula.replace("k=20", 'k=20, bs="ps"')


def laplace():
    formula = reference_formula()
    for n in (400, 10_000, 1_000_000):
        for family in ("gaussian", "poisson", "bernoulli"):
            data, model = reference_data(n, family, seed=7), gm.GAM(formula, family)
            calls = {name: call for name, call in MGCV.items() if n < 1e6 or "discrete" in name}
            theirs = time_r(data, for_r(formula), family, calls)
            ours, fastest = best_time(partial(model.laplace, data)), min(theirs, key=theirs.get)
            call = f"{family}, {n:,} rows"
            if n < 1e6:
                yield timed(f"`laplace`, {call}", ours, "gam REML", theirs["gam REML"], 2)
            yield timed(f"`laplace`, {call}", ours, fastest, theirs[fastest], 2 if n < 1e6 else 10)
            if n == 1e6:
                ours = best_time(partial(model.sample, data, progressbar=False))
                yield timed(f"`fit`, {call}", ours, fastest, theirs[fastest], 2)


def draws():
    for family, n, terms, inference, target in [
        ("gaussian", 400, 3, "importance", 100),
        ("gaussian", 400, 4, "nuts", 20),
        ("gaussian", 10_000, 4, "auto", 100),
        ("poisson", 5000, 4, "auto", 30),
        ("bernoulli", 5000, 4, "auto", 30),
    ]:
        data, model = reference_data(n, family, seed=7), gm.GAM(reference_formula(terms), family)
        ours, call = our_draws(model, data, inference=inference), f"{family}, {n:,} rows"
        yield from draw_rows(f"`fit`, {call}", ours, joint_nuts(model, data), target)


def terms():
    rng, data = np.random.default_rng(0), additive_data(10_000, 20)
    data["h"] = pd.Categorical(rng.integers(10, size=len(data)))
    surface = data.assign(y=rng.normal(2 * np.sin(4 * data.x0) * np.cos(3 * data.x1)))
    levels = data.assign(y=rng.normal(np.sin(6 * data.x0 + data.h.cat.codes)))
    for name, formula, frame in [
        ("`te(a, b)`", "y ~ te(x0, x1, k=8)", surface),
        ("20 smooths", "y ~ " + " + ".join(f"s(x{i}, k=10)" for i in range(20)), data),
        ("by 10 levels", "y ~ h + s(x0, by=h, k=20)", levels),
    ]:
        model = gm.GAM(formula)
        theirs = time_r(frame, formula, "gaussian", {"": MGCV["gam REML"]})[""]
        ours = best_time(partial(model.laplace, frame))
        yield timed(f"`laplace`, {name}, 10,000 rows", ours, "gam REML", theirs, 2)
        route, ess, elapsed = our_draws(model, frame)
        yield timed(f"`fit`, {name}, by {route}, ESS {ess:.0f}", elapsed, "gam REML", theirs)


def _grouped(levels):
    rng = np.random.default_rng(0)
    x, g = rng.uniform(size=10 * levels), rng.integers(levels, size=10 * levels)
    y = rng.normal(np.sin(6 * x) + rng.normal(size=levels)[g])
    return gm.GAM("y ~ s(x, k=20) + re(g)"), pd.DataFrame({"x": x, "g": g, "y": y})


def _peak_gigabytes(levels):
    model, data = _grouped(levels)
    model.sample(data, progressbar=False)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def groups():
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
        peak = fresh.submit(_peak_gigabytes, 5000).result()
    ours = {levels: our_draws(*_grouped(levels)) for levels in (500, 5000)}
    call = f"`fit`, 5,000 levels ({peak:.1f} GB; {seconds(ours[500][2])} for 500)"
    yield from draw_rows(call, ours[5000], joint_nuts(*_grouped(5000)), 10)


def algebra():
    import gammy

    def build(library):
        x, grid = library.arraymapper.x if library is gammy else gm.x, np.linspace(0, 1, 100)
        smooth = library.ExpSquared1d(grid, corrlen=0.05, sigma=1, energy=0.9999)
        return smooth(x) + library.Scalar() * x + library.Scalar()

    for n, name, ours, theirs, target in [
        (100_000, "NumPy", {"sigma": 0.3}, partial(gammy.numpy.GAM, tau=gammy.numpy.Delta(11)), 2),
        (10_000, "BayesPy", None, gammy.bayespy.GAM, 1),
    ]:
        t = np.random.default_rng(0).uniform(size=n)
        y = np.random.default_rng(1).normal(np.sin(20 * t) + t, 0.3)
        times = [
            best_time(lambda make=make, t=t, y=y: make().fit(t, y).predict(t))
            for make in (
                lambda priors=ours: gm.GAM(build(gm), priors=priors),
                lambda model=theirs: model(build(gammy)),
            )
        ]
        yield timed(
            f"algebra, fit and predict, {n:,} rows", times[0], f"gammy {name}", times[1], target
        )


def predict():
    data, formula = reference_data(100_000, seed=7), reference_formula()
    fit = gm.GAM(formula).fit(data[:2000])
    setup = 'b <- gam(f, family, d[1:2000, ], method = "REML")'
    theirs = time_r(data, for_r(formula), "gaussian", {"": "predict(b, d, se.fit = TRUE)"}, setup)
    ours = best_time(partial(fit.predict_interval, data))
    yield timed("`predict_interval`, 100,000 rows", ours, "predict(se.fit)", theirs[""], 2)


def startup():
    def run(code):
        return best_time(
            partial(subprocess.run, [sys.executable, "-c", code], capture_output=True), 9
        )

    fit = "gm.GAM('accel ~ s(times)').sample(pd.read_csv('examples/data/mcycle.csv'))"
    ours, theirs = run(f"import gampymc as gm, pandas as pd; {fit}"), run("import pymc, arviz")
    yield timed("a new process fits `mcycle`", ours, "import pymc, arviz", theirs, 0.67)


def routes():
    for family in ("gaussian", "poisson", "bernoulli"):
        model = gm.GAM(reference_formula(), family)
        taken = Counter(
            model.fit(reference_data(400, family, seed)).inference for seed in range(50)
        )
        yield f"| routes, {family}, 50 data sets of 400 rows | {dict(taken)} | | | | |"


SECTIONS = [laplace, draws, terms, groups, algebra, predict, startup, routes]

if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gm.GAMWarning)
    print("| Call | gampymc | Peer | Its result | Ratio | Goal |\n|---|---|---|---|---|---|")
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            for row in section():
                print(row, flush=True)

"""Time families, autocorrelated errors and distributed lags beside mgcv's point fit.

    python -m tests.benchmarks.point_fits [name ...]

A name selects the cases that start with it. Both sides use their default bases, but for the lags,
where mgcv gets as many functions as we start with. It needs R.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import gampymc as gm
from tests.acceptance.smooths.recipe import flat
from tests.benchmarks.harness import measure
from tests.benchmarks.mixed import figures_in_r
from tests.families.simulated import four_smooths
from tests.fields import lagged
from tests.simulate import gu_wahba

BUDGET, LIMIT = 1, 300  # seconds
SMOOTHS, SERIES, PHI = "s(x0) + s(x1) + s(x2) + s(x3)", "y ~ s(t) + s(x)", 0.7

# Each family in mgcv, and its further formulas.
FAMILIES = {
    "tweedie": ("tw()", []),
    "wald": ('inverse.gaussian("log")', []),
    "cumulative": ("ocat(R = 5)", []),
    "categorical": ("multinom(2)", [f"~ {SMOOTHS}"]),
    "hurdle_poisson": ("ziplss()", ["~ 1"]),
    "gev": ("gevlss()", ["~ 1"] * 2),
    "shash": ("shash()", ["~ 1"] * 3),
}


class Case(NamedTuple):
    """`peer` is a call in R on `d`, which holds the data as `as_frame` lays them out."""

    name: str
    model: gm.GAM
    simulate: Callable
    sizes: tuple[int, ...]
    peer: str
    as_frame: Callable = pd.DataFrame


def lifetimes(rows):
    """Weibull times under Gu and Wahba's functions, of which about a third are censored."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(4, rows))
    life = (rng.exponential(size=rows) * np.exp((7.9 - gu_wahba(x).sum(axis=0)) / 4)) ** (1 / 1.5)
    limit = rng.uniform(0, 3, rows)
    times = {"time": np.minimum(life, limit), "event": (life <= limit).astype(int)}
    return pd.DataFrame({f"x{i}": x[i] for i in range(4)} | times)


def series(rows):
    rng, t = np.random.default_rng(0), np.arange(rows)
    x, noise = rng.random(rows), lfilter([np.sqrt(1 - PHI**2)], [1, -PHI], rng.normal(size=rows))
    return pd.DataFrame({"t": t, "x": x, "y": np.sin(6 * t / rows) + np.exp(x) + noise})


def reml(formula, family, data="d"):
    return f'gam({formula}, {family}, {data}, method = "REML")'


def cases():
    first, sizes = f"y ~ {SMOOTHS}", (400, 10_000)
    for name, (family, further) in FAMILIES.items():
        peer = reml(f"list({', '.join([first, *further])})" if further else first, family)
        yield Case(name, gm.GAM(first, name), partial(four_smooths, name), sizes, peer)
    cox = gm.GAM(f"Surv(time, event) ~ {SMOOTHS}", "cox")
    yield Case("cox", cox, lifetimes, sizes, reml(f"time ~ {SMOOTHS}", "cox.ph", "d, event"))

    errors = gm.GAM(f"{SERIES} + ar(t)")
    gamm = f'gamm({SERIES}, data = d, correlation = nlme::corAR1(form = ~t), method = "REML")'
    yield Case("ar, beside gamm", errors, series, (2000,), gamm)
    bam = f"bam({SERIES}, data = d, rho = {PHI}, discrete = TRUE)"
    yield Case("ar, beside bam given rho", errors, series, (1_000_000,), bam)

    matrices = (f'{name} = as.matrix(d[startsWith(names(d), "{name}.")])' for name in ("X", "lag"))
    columns = f"list(y = d$y, count = d$count, {', '.join(matrices)})"
    for formula, family, k in [
        ("y ~ s(lag, by=X)", "gaussian", 20),
        ("count ~ s(lag, by=X)", "poisson", 20),
        ("count ~ te(X, lag)", "poisson", 8),
    ]:
        peer = reml(f'{formula[:-1]}, k = {k}, bs = "cr")', family, columns)
        model = gm.GAM(formula, family)
        yield Case(f"lags, `{formula}`", model, lambda n: lagged(n, 30), (5000,), peer, flat)


def mgcv_seconds(frame, call):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        return figures_in_r(path, "", call, BUDGET, LIMIT)["seconds"]


def race(case, rows):
    data = case.simulate(rows)
    peer = mgcv_seconds(case.as_frame(data), case.peer)
    cells = [case.name, f"{rows:,}", f"{peer:.3g} s"]
    for method in (case.model.laplace, partial(case.model.fit, progressbar=False)):
        method(data)  # loads the compiled code
        seconds = measure(partial(method, data), BUDGET)[1]["seconds"]
        cells.append(f"{seconds:.3g} s, {peer / seconds:.1f}×")
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    print("| Model | Rows | mgcv | `laplace` | `fit` |\n|---|--:|--:|--:|--:|")
    for case in cases():
        if case.name.startswith(tuple(sys.argv[1:]) or ""):
            for rows in case.sizes:
                race(case, rows)

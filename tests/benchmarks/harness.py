"""Timing, and the peers' side of the speed benchmarks."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

R_FAMILIES = {"gaussian": "gaussian()", "poisson": "poisson()", "bernoulli": "binomial()"}
MGCV = {
    "gam REML": 'gam(f, family, d, method = "REML")',
    "bam": "bam(f, family, d)",
    "bam discrete": "bam(f, family, d, discrete = TRUE)",
    "bam discrete, 2 threads": "bam(f, family, d, discrete = TRUE, nthreads = 2)",
}


@dataclass(frozen=True)
class Row:
    """One comparison. `ratio` is how many times better we are."""

    call: str
    ours: str
    peer: str
    theirs: str
    ratio: float
    target: float | None = None

    def __str__(self):
        target = "" if self.target is None else f"{self.target:g}×"
        missed = " **missed**" if self.target and self.ratio < self.target else ""
        ratio = f"{self.ratio:.0f}×" if self.ratio >= 10 else f"{self.ratio:.2g}×"
        cells = self.call, self.ours, self.peer, self.theirs, ratio, target + missed
        return f"| {' | '.join(cells)} |"


def seconds(value):
    return f"{1000 * value:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def timed(call, ours, peer, theirs, target=None):
    return Row(call, seconds(ours), peer, seconds(theirs), theirs / ours, target)


def best_time(function, budget=2.0):
    """The least time of a call, repeated for about `budget` seconds and at least twice."""
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 15):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def time_r(data, formula, family, calls, setup=""):
    """The least time of each R call on `d`. A call is repeated if it takes under two seconds."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        numbers = data.apply(lambda c: c.cat.codes if c.dtype == "category" else c)
        numbers.to_numpy(float).T.tofile(path)
        names = ", ".join(f'"{name}"' for name in data)
        script = f"""
            suppressMessages(library(mgcv))
            d <- as.data.frame(matrix(readBin("{path}", "double", {data.size}), {len(data)}))
            names(d) <- c({names})
            for (name in intersect(names(d), c("g", "h"))) d[[name]] <- factor(d[[name]])
            f <- {formula}; family <- {R_FAMILIES[family]}; {setup}
            best <- function(call) {{
                times <- c()
                while (sum(times) < 2 && length(times) < 15)
                    times <- c(times, system.time(eval(call))[3])
                cat(min(times), "\\n")
            }}
        """ + "".join(f"best(quote({call}))\n" for call in calls.values())
        done = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return dict(zip(calls, map(float, done.stdout.split()), strict=True))


def smallest_ess(idata, most=200):
    """The smallest bulk ESS in the posterior, over at most `most` elements of each variable."""
    posterior = idata["posterior"].to_dataset()
    some = {dim: slice(most) for dim in posterior.dims if dim not in ("chain", "draw")}
    return min(float(values.min()) for values in az.ess(posterior.isel(some)).values())


def our_draws(model, data, **options):
    """The route, smallest ESS and time of a whole call, InferenceData included."""
    fits = []

    def call():
        fits[:] = [model.fit(data, progressbar=False, **options)]
        return fits[0].idata

    elapsed = best_time(call)
    return fits[0].inference, smallest_ess(fits[0].idata), elapsed


def joint_nuts(model, data, warm=True, **options):
    """The smallest ESS of `pm.sample` with nutpie, and its time with and without compilation."""
    joint = model.to_pymc(data)
    options |= {"model": joint, "nuts_sampler": "nutpie", "quiet": True, "random_seed": 0}
    if warm:
        pm.sample(**options | {"draws": 5, "tune": 5}, compute_convergence_checks=False)
    start = time.perf_counter()
    idata = pm.sample(**options, chains=4, cores=2, compute_convergence_checks=False)
    elapsed = time.perf_counter() - start
    return smallest_ess(idata), elapsed, float(idata["posterior"].attrs["sampling_time"])


def draw_rows(call, ours, theirs, target):
    """Rows for effective draws a second, from `our_draws` and `joint_nuts`."""
    (route, ess, elapsed), (their_ess, whole, sampling) = ours, theirs
    for peer, spent, aim in [("joint NUTS", whole, target), ("less compiling", sampling, None)]:
        yield Row(
            f"{call}, by {route}",
            f"ESS {ess:.0f} in {seconds(elapsed)}",
            peer,
            f"ESS {their_ess:.0f} in {seconds(spent)}",
            ess / elapsed / (their_ess / spent),
            aim,
        )


def additive_data(n, smooths, seed=0):
    """Columns x0, x1, ... whose effects are waves of growing frequency."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(smooths, n))
    signal = np.sin((2 + np.arange(smooths) / 2)[:, None] * x).sum(axis=0)
    return pd.DataFrame({f"x{i}": x[i] for i in range(smooths)} | {"y": rng.normal(signal)})

"""Time `mrf` on Poisson counts, beside mgcv's full-rank fit and BYM2 written with `pm.ICAR`.

    python -m tests.benchmarks.maps [--regions 3000] [--count 10] [--only laplace fit mgcv pymc]

Each contender has a process of its own, and its memory is that process's peak. The ESS is the least
bulk ESS, and R-hat the greatest, among the sd, the mix, the two coefficients and 100 regions. PyMC
draws for long enough to converge, and its time leaves out its compilation, which is stated. At
3,000 regions mgcv takes many minutes, and at 1,000 under one. For the memory, run
`--regions 30000 --only fit`.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import gampymc as gm
from tests.benchmarks.harness import measure, peak_megabytes
from tests.benchmarks.mixed import figures, figures_in_r
from tests.maps import icar, neighbours, random_map

LIMIT = 3600  # seconds
PYMC_DRAWS = 4000  # a chain, for an ESS of about 500 at 3,000 regions
GOALS = {"mgcv": 10, "pymc": 20}
FORMULA = "y ~ x + mrf(region, graph=W) + offset(log(expected))"
MGCV = (
    'gam(y ~ x + s(region, bs = "mrf", xt = list(nb = with(read.csv("{}"), split(b + 1, a))))'
    ' + offset(log(expected)), poisson, d, method = "REML")'
)


def simulate(regions, count, spatial=0.12, noise=0.25):
    """A risk that is a few waves plus noise, with about `count` cases expected in a region."""
    rng = np.random.default_rng(0)
    centres, adjacency = random_map(regions, rng)
    waves = np.sin(centres @ rng.normal(0, 12, (2, 20)) + rng.uniform(0, 7, 20)).sum(axis=1)
    x, expected = rng.normal(size=regions), rng.gamma(3, count / 3, regions)
    y = rng.poisson(expected * np.exp(0.3 * x + spatial * waves + rng.normal(0, noise, regions)))
    return pd.DataFrame({"region": range(regions), "x": x, "expected": expected, "y": y}), adjacency


def convergence(posterior, names, effect):
    from arviz_stats.base import array_stats

    some = posterior[effect].to_numpy()[..., :100]
    draws = np.dstack([*(posterior[name] for name in names), some])
    return {
        "ess": float(array_stats.ess(draws, chain_axis=0, draw_axis=1).min()),
        "r_hat": float(array_stats.rhat(draws, chain_axis=0, draw_axis=1).max()),
    }


def ours(call, regions, count):
    """A first call on a smaller map loads the code."""
    for size in (min(regions, 1000), regions):
        data, adjacency = simulate(size, count)
        model = gm.GAM(FORMULA, "poisson", constants={"W": neighbours(adjacency, range(size))})
        method, options = getattr(model, call), {"progressbar": False} if call == "fit" else {}
        result, found = measure(lambda: method(data, **options), 0, LIMIT)  # noqa: B023
    found["megabytes"] = peak_megabytes(Path("/proc/self/status").read_text())
    if call == "fit":
        names = ["mrf(region)_sd", "mrf(region)_mix", "Intercept", "x"]
        found |= convergence(result.idata.posterior, names, "mrf(region)")
        found["route"] = result.inference
    return found


def bym2_model(data, adjacency, sd_prior):
    """Only 100 regions' effects are recorded."""
    import pymc as pm

    with pm.Model() as model:
        sd, mix, regions = model.register_rv(sd_prior, "sd"), pm.Beta("mix", 1, 1), len(data)
        both = mix**0.5 * icar("s", adjacency) + (1 - mix) ** 0.5 * pm.Normal("v", shape=regions)
        eta = pm.Normal("Intercept", 0, 2.5) + pm.Normal("x", 0, 2.5) * data.x.to_numpy()
        pm.Deterministic("effect", sd * both[:100])
        rate = data.expected.to_numpy() * pm.math.exp(eta + sd * both)
        pm.Poisson("y", rate, observed=data.y.to_numpy())
    return model


def written(regions, count):
    import nutpie
    import pymc as pm

    model = bym2_model(*simulate(regions, count), pm.HalfCauchy.dist(1))
    start = time.perf_counter()
    compiled, ready = nutpie.compile_pymc_model(model), time.perf_counter()
    trace = nutpie.sample(compiled, draws=PYMC_DRAWS, chains=4, seed=0, progress_bar=False)
    return {
        "seconds": time.perf_counter() - ready,
        "megabytes": peak_megabytes(Path("/proc/self/status").read_text()),
        "route": f"nutpie, after {ready - start:.1f} s of compiling",
    } | convergence(trace.posterior, ["sd", "mix", "Intercept", "x"], "effect")


def mgcv(regions, count):
    data, adjacency = simulate(regions, count)
    with tempfile.TemporaryDirectory() as folder:
        rows, pairs = Path(folder, "rows.csv"), Path(folder, "pairs.csv")
        data.to_csv(rows, index=False)
        ends = dict(zip("ab", sparse.coo_array(adjacency).coords, strict=True))
        pd.DataFrame(ends).to_csv(pairs, index=False)
        return figures_in_r(rows, "region", MGCV.format(pairs), 0, LIMIT)


def main(regions, count, contenders):
    print("| Call | Time | Peak memory | ESS | R-hat | Route |\n|---|--:|--:|--:|--:|---|")
    found, sizes = {}, ["--regions", str(regions), "--count", str(count)]
    for name in contenders:
        child = [sys.executable, "-m", __spec__.name, *sizes, "--child", name]
        own = found[name] = mgcv(regions, count) if name == "mgcv" else figures(child)
        cells = f"{own['seconds']:.3g} s", f"{own['megabytes']:.0f} MB", f"{own.get('ess', 0):.0f}"
        r_hat, route = own.get("r_hat", np.nan), own.get("route", "")
        print(f"| {name} | {' | '.join(cells)} | {r_hat:.3f} | {route} |", flush=True)
    for peer, goal in GOALS.items():
        if {peer, "fit"} <= set(found):
            ratio = found[peer]["seconds"] / found["fit"]["seconds"]
            if peer == "pymc":
                ratio *= found["fit"].get("ess", np.nan) / found[peer].get("ess", np.nan)
            print(f"`fit` over {peer}: {ratio:.1f}× (goal {goal}×)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", type=int, default=3000)
    parser.add_argument("--count", type=float, default=10)
    parser.add_argument("--only", nargs="+", default=["laplace", "fit", "mgcv", "pymc"])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    size = options.regions, options.count
    if options.child:
        print(json.dumps(written(*size) if options.child == "pymc" else ours(options.child, *size)))
    else:
        main(*size, options.only)

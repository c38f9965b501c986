"""Time mixed models beside lme4 and mgcv, and at ten times their levels.

    python -m tests.benchmarks.mixed [--only InstEval crossed fs by nested] [--no-scaling]

Each contender has a process of its own, and its memory is that process's peak. `fit` is the whole
checked posterior, and the peers give a point fit. All use their default bases. It needs R.
"""

import argparse
import json
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gampymc as gm
from tests.benchmarks.harness import measure, peak_megabytes
from tests.benchmarks.processes import run

BUDGET, LIMIT = 4, 300  # seconds


def from_lme4(name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        script = f"write.csv(lme4::{name}, commandArgs(TRUE), row.names = FALSE)"
        run(["Rscript", "-e", script, path]).check_returncode()
        return pd.read_csv(path)


def two_factors(levels, nested):
    """20 rows a level of `a`. `b` is crossed with it at random, or has a tenth of its levels."""
    rng, n = np.random.default_rng(0), 20 * levels
    x, (a, b) = rng.uniform(size=n), rng.integers(levels, size=(2, n))
    b = a // 10 if nested else b
    effects = rng.normal(size=levels)[a] + 0.5 * rng.normal(size=levels)[b]
    y = np.sin(2 * np.pi * x) + effects + rng.normal(size=n)
    return pd.DataFrame({"x": x, "a": a, "b": b, "y": y})


def curves(levels, rows):
    """A common curve, and for each level its own height and a wave of its own size and phase."""
    rng, g = np.random.default_rng(0), np.arange(levels * rows) % levels
    x, (height, size, phase) = rng.uniform(size=len(g)), rng.normal(size=(3, levels))[:, g]
    mean = np.sin(2 * np.pi * x) + height + 0.5 * size * np.sin(2 * np.pi * x + phase)
    return pd.DataFrame({"x": x, "g": g, "y": mean + 0.5 * rng.normal(size=len(g))})


class Case(NamedTuple):
    """`peers` are calls in R, made at the first number of `levels`.

    `goals` say how many times as fast as the fastest of them each of our calls should be.
    """

    formula: str
    simulate: Callable
    factors: str
    levels: tuple[int, ...]
    peers: dict[str, str]
    goals: dict[str, float]


TWO = "y ~ s(x) + re(a) + re(b)"
LMER = {"lmer": "lmer(y ~ bs(x, df = 9) + (1 | a) + (1 | b), d)"}
FS = 'y ~ s(x) + s(x, g, bs="fs")'
CASES = {
    "InstEval": Case(
        "y ~ service + re(s) + re(d) + re(dept)",
        lambda _: from_lme4("InstEval"),
        "service s d dept",
        (2972,),
        {"lmer": "lmer(y ~ service + (1 | s) + (1 | d) + (1 | dept), d)"},
        {"laplace": 2, "fit": 1},
    ),
    "crossed": Case(TWO, partial(two_factors, nested=False), "a b", (1000,), LMER, {"fit": 1}),
    "fs": Case(
        FS,
        partial(curves, rows=20),
        "g",
        (150, 500, 5000),
        {"bam": f"bam({FS}, data = d)", "bam discrete": f"bam({FS}, data = d, discrete = TRUE)"},
        {"fit": 5},
    ),
    "by": Case(
        "y ~ g + s(x, by=g)",
        partial(curves, rows=100),
        "g",
        (30, 10, 100),
        {"gam REML": 'gam(y ~ g + s(x, by = g), data = d, method = "REML")'},
        {"fit": 2},
    ),
    "nested": Case(TWO, partial(two_factors, nested=True), "a b", (1000, 10_000), LMER, {}),
}


def ours(path, name, call):
    """Measure one of our calls in this process. A first one loads the code that it needs."""
    case, data = CASES[name], pd.read_csv(path)
    factors, model = case.factors.split(), gm.GAM(case.formula)
    method = partial(model.fit, progressbar=False) if call == "fit" else model.laplace
    routes = []

    def once():
        routes.append(getattr(method(data), "inference", None))

    data = data.astype(dict.fromkeys(factors, "category"))
    with warnings.catch_warnings(action="ignore"):
        measure(once, 0, LIMIT)
        seconds = measure(once, BUDGET, LIMIT)[1]["seconds"]
    megabytes = peak_megabytes(Path("/proc/self/status").read_text())
    return {"seconds": seconds, "megabytes": megabytes, "route": routes[-1]}


def figures(command, **variables):
    done = run(command, **variables)
    if done.returncode:
        print(done.stderr[-2000:], file=sys.stderr)
        return {"seconds": np.nan, "megabytes": np.nan, "route": "failed, or over the limit"}
    return json.loads(done.stdout.splitlines()[-1])


def figures_in_r(path, factors, call, budget, limit):
    """Those of an R call on `d`, the CSV file at `path`. R is fastest with one BLAS thread."""
    script = Path(__file__).with_suffix(".R")
    command = ["Rscript", script, path, factors, call, str(budget), str(limit)]
    return figures(command, OPENBLAS_NUM_THREADS="1")


def race(name, levels, path):
    """Print a line for each contender, and give their times."""
    case, times = CASES[name], {}
    case.simulate(levels).to_csv(path, index=False)
    for contender, call in [*case.peers.items()] * (levels == case.levels[0]):
        found = figures_in_r(path, case.factors, call, BUDGET, LIMIT)
        times[contender] = report(name, levels, contender, found)
    peer = np.fmin.reduce([np.nan, *times.values()])
    for call in ("laplace", "fit"):
        found = figures([sys.executable, "-m", __spec__.name, "--child", path, name, call])
        ratio, verdict = peer / found["seconds"], ""
        if np.isfinite(ratio):
            verdict = f"{ratio:.2f}×"
            if goal := case.goals.get(call):
                verdict += f" (goal {goal}×, {'met' if ratio >= goal else '**missed**'})"
        times[call] = report(name, levels, f"`{call}`", found, verdict)
    return times


def report(name, levels, contender, found, verdict=""):
    seconds, megabytes = f"{found['seconds']:.3g} s", f"{found['megabytes']:.0f} MB"
    cells = name, f"{levels:,}", contender, seconds, megabytes, found.get("route") or "", verdict
    print(f"| {' | '.join(cells)} |", flush=True)
    return found["seconds"]


def main(names, scaling):
    print("| Model | Levels | Call | Time | Peak memory | Route | Speed over the fastest peer's |")
    print("|---|--:|---|--:|--:|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        times = {
            (name, levels): race(name, levels, Path(folder, "data.csv"))
            for name in names
            for levels in CASES[name].levels[: None if scaling else 1]
        }
    print("\n| Model | Levels | `laplace` takes | `fit` takes |\n|---|---|--:|--:|")
    for (name, levels), few in times.items():
        if many := times.get((name, 10 * levels)):
            ratios = " | ".join(f"{many[call] / few[call]:.1f}×" for call in ("laplace", "fit"))
            print(f"| {name} | {levels:,} to {10 * levels:,} | {ratios} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--no-scaling", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(ours(*options.child)))
    else:
        main(options.only, not options.no_scaling)

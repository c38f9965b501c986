"""Time ordinary models whose Laplace step is quick and whose posterior is hard, beside R.

    python -m tests.benchmarks.cliffs [--only toenail grouseticks ...] [--no-peers]

`fit` is the whole checked posterior, and each peer gives a point fit. It needs R with lme4.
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
from scipy.special import expit

import gampymc as gm
from tests.benchmarks.harness import measure
from tests.benchmarks.mixed import figures, figures_in_r, from_lme4

BUDGET, LIMIT = 2, 300  # seconds


def toenail():
    data = from_lme4("toenail")
    return data.assign(y=(data["outcome"] == "moderate or severe").astype(int))


def smooths(count):
    """Every other covariate has no effect."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(count, 2000))
    mean = sum(np.sin((3 + j / 3) * x[j] + j) for j in range(0, count, 2))
    return pd.DataFrame({f"x{j}": x[j] for j in range(count)} | {"y": rng.normal(mean)})


def binary_groups(groups=10_000):
    rng, g = np.random.default_rng(0), np.arange(3 * groups) // 3
    x = rng.uniform(size=len(g))
    chance = expit(np.sin(2 * np.pi * x) - 0.5 + 1.5 * rng.normal(size=groups)[g])
    return pd.DataFrame({"x": x, "g": g, "y": rng.binomial(1, chance)})


def visits(family, subjects):
    """Five for each subject, whose intercept and slope are correlated."""
    rng, (g, x) = np.random.default_rng(0), np.divmod(np.arange(5 * subjects), 5)
    level, slope = rng.multivariate_normal([-0.5, 0.5], [[1.5, 0.3], [0.3, 0.6]], subjects)[g].T
    eta = level + slope * (x / 2 - 1)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return pd.DataFrame({"x": x, "g": g, "y": y})


def piecewise():
    """A row for each subject in each interval between events, with the time at risk as offset."""
    rng, subjects = np.random.default_rng(0), 290
    x = rng.uniform(size=(5, subjects))
    time = rng.exponential(np.exp(-np.sin(4 * x[0]) - 2 * x[1] - 4 * (x[2] - 0.5) ** 2))
    ends = np.sort(time)[np.r_[:134, 135, 137, 139]]
    starts = np.append(0, ends[:-1])
    who, interval = np.nonzero(time[:, None] > starts)
    exposure = np.minimum(time[who], ends[interval]) - starts[interval]
    columns = {"g": interval, "o": np.log(exposure), "y": 1 * (time[who] <= ends[interval])}
    return pd.DataFrame({f"x{j}": x[j, who] for j in range(5)} | columns)


def rare_events():
    rng, n = np.random.default_rng(0), 20_000
    x, g = rng.uniform(size=n), rng.integers(150, size=n)
    rate = 0.011 * np.exp(np.sin(2 * np.pi * x) + 0.4 * rng.normal(size=150)[g])
    return pd.DataFrame({"x": x, "g": g, "y": rng.poisson(rate)})


def surfaces():
    """Each level's counts crowd about a place of its own, and are mostly zero away from it."""
    rng, g = np.random.default_rng(0), np.arange(670) % 6
    (a, b), (left, top) = rng.uniform(size=(2, len(g))), rng.uniform(size=(2, 6))[:, g]
    rate = np.exp(2.5 - 12 * ((a - left) ** 2 + (b - top) ** 2))
    return pd.DataFrame({"a": a, "b": b, "g": g, "y": rng.poisson(rate)})


def separated(seed=0):
    """In two of four levels, a threshold in x gives the outcome."""
    rng, g = np.random.default_rng(seed), np.arange(240) % 4
    x = rng.uniform(size=len(g))
    y = np.where(g < 2, x > 0.4 + 0.2 * g, rng.uniform(size=len(g)) < expit(2 * np.sin(5 * x)))
    return pd.DataFrame({"x": x, "g": g, "y": 1 * y})


def ripples():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 2000))
    return pd.DataFrame({"a": a, "b": b, "y": rng.normal(np.sin(18 * a) * np.cos(15 * b), 0.3)})


class Case(NamedTuple):
    """`goal` is the most that `fit` should take: in the `peer`'s times, or else in seconds."""

    formula: str
    family: str
    data: Callable[[], pd.DataFrame]
    factors: str
    peer: str | None
    goal: float

    def model(self):
        return gm.GAM(self.formula, self.family)

    def typed(self, data):
        return data.astype(dict.fromkeys(self.factors.split(), "category"))


def _smooths(count):
    return " + ".join(f"s(x{j})" for j in range(count))


def _gaussian(count):
    formula = f"y ~ {_smooths(count)}"
    peer = f'gam({formula}, data = d, method = "REML")'
    return Case(formula, "gaussian", partial(smooths, count), "", peer, 1)


def _counts(formula, data, goal):
    peer = f"bam({formula}, poisson, d, discrete = TRUE)"
    return Case(formula, "poisson", data, "g", peer, goal)


def _slopes(family, subjects):
    formula = "y ~ x + (1 + x | g)"
    peer = f"glmer({formula}, d, {family.replace('bernoulli', 'binomial')})"
    return Case(formula, family, partial(visits, family, subjects), "g", peer, 20)


TOENAIL = "y ~ time * treatment + (1 | patientID)"
TICKS = "TICKS ~ YEAR + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)"
SEPARATED = Case("y ~ g + s(x, by=g)", "bernoulli", separated, "g", None, 10)
CASES = {
    "20 smooths": _gaussian(20),
    "30 smooths": _gaussian(30),
    "toenail": Case(
        TOENAIL,
        "bernoulli",
        toenail,
        "patientID treatment",
        f"glmer({TOENAIL}, d, binomial, nAGQ = 25)",
        2,
    ),
    "binary groups": Case(
        "y ~ s(x) + re(g)",
        "bernoulli",
        binary_groups,
        "g",
        "glmer(y ~ bs(x, df = 9) + (1 | g), d, binomial, nAGQ = 25)",
        1,
    ),
    "binary_slopes": _slopes("bernoulli", 300),
    "count_slopes": _slopes("poisson", 300),
    "2,000 binary slopes": _slopes("bernoulli", 2000),
    "2,000 count slopes": _slopes("poisson", 2000),
    "grouseticks": Case(
        TICKS,
        "poisson",
        partial(from_lme4, "grouseticks"),
        "YEAR BROOD INDEX LOCATION",
        f"glmer({TICKS}, d, poisson)",
        10,
    ),
    "piecewise": _counts(f"y ~ g + {_smooths(5)} + offset(o)", piecewise, 20),
    "rare events": _counts("y ~ g + s(x)", rare_events, 20),
    "surfaces": _counts("y ~ g + te(a, b, by=g)", surfaces, 2),
    "separated": SEPARATED,
    "hidden_tail": SEPARATED._replace(data=partial(separated, 3)),  # its plain k̂ mostly passes
    "ripples": Case("y ~ gp(a, b)", "gaussian", ripples, "", None, 10),
}


def ours(path, name):
    """Measure `fit` in this process. A first call loads the code that it needs."""
    case, fits = CASES[name], []
    data = case.typed(pd.read_csv(path))

    def once():
        fits[:] = [case.model().fit(data, progressbar=False)]

    with warnings.catch_warnings(action="ignore"):
        measure(once, 0, LIMIT)
        seconds = measure(once, BUDGET, LIMIT)[1]["seconds"]
    return {"seconds": seconds, "route": fits[0].posterior.problem or fits[0].inference}


def race(name, path, peers):
    case, peer = CASES[name], np.nan
    case.data().to_csv(path, index=False)
    if case.peer and peers:
        peer = figures_in_r(path, case.factors, case.peer, BUDGET, LIMIT)["seconds"]
    found = figures([sys.executable, "-m", __spec__.name, "--child", path, name])
    goal = case.goal * (peer if case.peer else 1)
    verdict = "met" if found["seconds"] <= goal else "**missed**" * bool(np.isfinite(goal))
    times = (
        f"{each:.3g} s" if np.isfinite(each) else "" for each in (peer, goal, found["seconds"])
    )
    print(f"| {' | '.join([name, *times, found['route'], verdict])} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(ours(*options.child)))
    else:
        print("| Model | The peer | Goal | `fit` | Route | |\n|---|--:|--:|--:|---|---|")
        with tempfile.TemporaryDirectory() as folder:
            for each in options.only:
                race(each, Path(folder, "data.csv"), not options.no_peers)

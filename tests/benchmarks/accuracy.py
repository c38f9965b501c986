"""Held-out RMSE and log score beside mgcv's REML defaults, on the same splits.

    python -m tests.benchmarks.accuracy [--half tuning] [--data real] [--cache DIRECTORY]

It needs `Rscript` on the PATH, with mgcv and MASS. The defaults were chosen on the tuning half
alone, so judge them by the reporting half.
"""

import argparse
import hashlib
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import gampymc as gm
from tests.simulate import gu_wahba

HALVES = ("tuning", "reporting")
FOLDS, REPEATS = 5, 2
REPLICATES, NEW_ROWS = 10, 200


@dataclass(frozen=True)
class Real:
    """A data frame, as an R expression with a column y, under repeated cross-validation."""

    name: str
    frame: str
    terms: str
    family: str = "gaussian"

    @property
    def mgcv_terms(self):
        return self.terms

    def splits(self, half, cache):
        rows = run_r(cache, "export", self.frame)
        rng = np.random.default_rng(0)
        folds = [rng.permutation(len(rows)) % FOLDS for _ in range(REPEATS)]
        return [
            rows.assign(train=(fold != held).astype(int), target=rows["y"])
            for fold in folds
            for held in range(FOLDS)
        ]


@dataclass(frozen=True)
class Simulated:
    """A known function of uniform x (4, n), plus noise. Its RMSE is against the true mean."""

    name: str
    truth: Callable
    rows: int
    noise: float
    terms: str = "s(x0)"
    mgcv_terms: str = "s(x0)"
    shown: Callable = np.asarray  # What the model sees of x.
    family: str = "gaussian"

    def splits(self, half, cache):
        rng = np.random.default_rng(HALVES.index(half))
        return [self._replicate(rng) for _ in range(REPLICATES)]

    def _replicate(self, rng):
        n = self.rows + NEW_ROWS
        x = rng.uniform(size=(4, n))
        mean = self.truth(x)
        draw = {
            "gaussian": lambda: rng.normal(mean, self.noise),
            "poisson": lambda: rng.poisson(mean),
            "bernoulli": lambda: rng.binomial(1, mean),
        }
        columns = {f"x{i}": values for i, values in enumerate(self.shown(x))}
        train = (np.arange(n) < self.rows).astype(int)
        return pd.DataFrame(columns).assign(y=draw[self.family](), train=train, target=mean)


def series(name):
    return f"data.frame(y = c({name}), t = c(time({name})))"


# Pairs of similar data sets: the first of each is for tuning, and the second for reporting.
REAL = [
    Real("mcycle", "transform(mcycle, y = accel)", "s(times)"),
    Real("GAGurine", "transform(GAGurine, y = log(GAG))", "s(Age)"),
    Real("cars", "transform(cars, y = dist)", "s(speed)"),
    Real("mammals", "transform(mammals, y = log(brain), size = log(body))", "s(size)"),
    Real("geyser", "transform(geyser, y = duration)", "s(waiting)"),
    Real("faithful", "transform(faithful, y = eruptions)", "s(waiting)"),
    Real("Nile", series("Nile"), "s(t)"),
    Real("nhtemp", series("nhtemp"), "s(t)"),
    Real("trees", "transform(trees, y = log(Volume))", "s(Girth) + s(Height)"),
    Real("mtcars", "transform(mtcars, y = mpg)", "s(hp) + s(wt)"),
    Real("swiss", "transform(swiss, y = Fertility)", "s(Agriculture) + s(Education) + s(Catholic)"),
    Real("LifeCycleSavings", "transform(LifeCycleSavings, y = sr)", "s(pop15) + s(dpi) + s(ddpi)"),
    Real("rock", "transform(rock, y = log(perm))", "s(area) + s(peri) + s(shape)"),
    Real("UScrime", "transform(UScrime, y = log(y))", "s(Po1) + s(Ineq) + s(Ed)"),
    Real("Cars93", "with(Cars93, data.frame(y = log(Price), Horsepower, Weight, RPM))",
         "s(Horsepower) + s(Weight) + s(RPM)"),
    Real("airquality", "transform(airquality, y = log(Ozone))", "s(Solar.R) + s(Wind) + s(Temp)"),
    Real("attenu", "with(attenu, data.frame(y = log(accel), mag, dist))", "s(mag) + s(dist)"),
    Real("gilgais", "transform(gilgais, y = log(c80))", "s(pH00) + s(e00) + s(c30)"),
    Real("cpus", "transform(cpus, y = log(perf))", "s(syct) + s(mmax) + s(cach)"),
    Real("Boston", "transform(Boston, y = log(medv))", "s(lstat) + s(rm) + s(crim) + s(dis)"),
    Real("topo", "with(topo, data.frame(y = z, east = x, north = y))", "s(east, north)"),
    Real("quakes, depth", "transform(quakes, y = depth)", "s(long, lat)"),
    Real("whiteside", "transform(whiteside, y = Gas)", "Insul + s(Temp, by=Insul)"),
    Real("cats, heart", "transform(cats, y = Hwt)", "Sex + s(Bwt, by=Sex)"),
    Real("airquality, heat", "transform(airquality, y = Temp)", "te(Wind, Solar.R)"),
    Real("crabs", "transform(crabs, y = BD)", "te(FL, RW)"),
    Real("discoveries", series("discoveries"), "s(t)", "poisson"),
    Real("Seatbelts", series("Seatbelts[, 'VanKilled']"), "s(t)", "poisson"),
    Real("Traffic", "Traffic", "limit + s(day)", "poisson"),
    Real("quakes, stations", "transform(quakes, y = stations)", "s(mag) + s(depth)", "poisson"),
    Real("birthwt", "transform(birthwt, y = low)", "smoke + s(age) + s(lwt)", "bernoulli"),
    Real("Melanoma", "transform(Melanoma, y = 1 * (status == 1))", "ulcer + s(thickness) + s(age)",
         "bernoulli"),
    Real("Pima.tr", "transform(Pima.tr, y = 1 * (type == 'Yes'))", "s(glu) + s(bmi) + s(age)",
         "bernoulli"),
    Real("cats, sex", "transform(cats, y = 1 * (Sex == 'M'))", "s(Bwt) + s(Hwt)", "bernoulli"),
    Real("synth.tr", "transform(synth.tr, y = yc)", "s(xs) + s(ys)", "bernoulli"),
    Real("fgl", "transform(fgl, y = 1 * (type == 'WinF'))", "s(RI) + s(Al)", "bernoulli"),
]  # fmt: skip


def signal(x):
    return gu_wahba(x).sum(axis=0) - 7.9


def wave(x, cycles):
    return np.sin(2 * np.pi * cycles * x[0])


FOUR = "s(x0) + s(x1) + s(x2) + s(x3)"
FINE = "s(x0, k=60, bs='ps')"  # mgcv's default basis misses these waves even with k=60.

# Both halves have all of these, with different seeds.
SIMULATED = [
    Simulated("null", lambda x: 0 * x[0], 100, 1.0),
    Simulated("line", lambda x: 2 * x[0], 100, 1.0),
    Simulated("Gu-Wahba", signal, 200, 2.0, FOUR, FOUR),
    Simulated("Gu-Wahba, counts", lambda x: np.exp(0.5 + signal(x) / 5), 200, 0, FOUR, FOUR,
              family="poisson"),
    Simulated("Gu-Wahba, binary", lambda x: stats.logistic.cdf(signal(x) / 2), 400, 0, FOUR, FOUR,
              family="bernoulli"),
    Simulated("sin 30πx, noise 0.5", lambda x: wave(x, 15), 200, 0.5, mgcv_terms=FINE),
    Simulated("sin 30πx, noise 1", lambda x: wave(x, 15), 200, 1.0, mgcv_terms=FINE),
    Simulated("sin 2πx + 0.3 sin 30πx", lambda x: wave(x, 1) + 0.3 * wave(x, 15), 300, 0.3,
              mgcv_terms=FINE),
    Simulated("log-normal x", lambda x: wave(x, 1), 200, 0.3,
              shown=lambda x: stats.lognorm.ppf(x, 1.5)),
]  # fmt: skip


def run_r(cache, *arguments):
    """The table that accuracy.R writes for these arguments, which is computed only once."""
    script = Path(__file__).with_suffix(".R")
    out = cached(cache, script.read_text() + repr(arguments))
    if not out.exists():
        subprocess.run(["Rscript", script, *arguments, out], check=True)
    return pd.read_csv(out)


def cached(cache, key):
    return cache / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.csv"


def by_mgcv(case, splits, cache):
    """The predictive `mean` and log `score` of each held-out row."""
    text = pd.concat([rows.assign(split=i) for i, rows in enumerate(splits)]).to_csv(index=False)
    (path := cached(cache, text)).write_text(text)
    family = {"bernoulli": "binomial"}.get(case.family, case.family)
    return run_r(cache, "fit", f"y ~ {case.mgcv_terms}", family, str(path))


def by_gampymc(case, splits, inference):
    """As `by_mgcv`."""
    model, results = gm.GAM(f"y ~ {case.terms}", case.family), []
    for rows in splits:
        train, test = rows[rows["train"] == 1], rows[rows["train"] == 0]
        fit = model.fit(train, inference=inference, progressbar=False)
        y, means = test["y"].to_numpy(), fit.predict_draws(test).to_numpy()
        if case.family == "gaussian":
            logs = stats.norm.logpdf(y, means, fit.idata.posterior["sigma"].to_numpy()[..., None])
        else:
            logs = getattr(stats, case.family).logpmf(y, means)
        score = logsumexp(logs, axis=(0, 1)) - np.log(logs[..., 0].size)
        results.append(pd.DataFrame({"mean": fit.predict(test), "score": score}))
    return pd.concat(results, ignore_index=True)


def compare(case, half, cache, inference):
    """One row of the table. The log score is in nats a row, and higher is better."""
    print(case.name, file=sys.stderr)
    splits = case.splits(half, cache)
    target = np.concatenate([rows["target"][rows["train"] == 0] for rows in splits])
    ours, theirs = by_gampymc(case, splits, inference), by_mgcv(case, splits, cache)
    rmse = [np.sqrt(np.mean((each["mean"] - target) ** 2)) for each in (ours, theirs)]
    return {
        "data": case.name,
        "family": case.family,
        "RMSE": rmse[0],
        "mgcv RMSE": rmse[1],
        "ratio": rmse[0] / rmse[1],
        "log score": ours["score"].mean(),
        "mgcv log score": theirs["score"].mean(),
        "gain": ours["score"].mean() - theirs["score"].mean(),
    }


def report(title, rows):
    table = pd.DataFrame(rows)
    ratio, gain = table["ratio"], table["gain"]
    print(f"\n{title}\n\n{table.to_string(index=False, float_format='{:.4f}'.format)}")
    print(
        f"RMSE ratio: geometric mean {stats.gmean(ratio):.3f}, median {ratio.median():.3f}, "
        f"worst {ratio.max():.3f}. Gain in log score: mean {gain.mean():+.3f}, "
        f"median {gain.median():+.3f}, worst {gain.min():+.3f}.",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--half", choices=HALVES, help="both by default")
    parser.add_argument("--data", choices=("real", "simulated"), help="both by default")
    parser.add_argument("--cache", type=Path, help="a directory that keeps R's results")
    parser.add_argument("--inference", default="auto")
    options = parser.parse_args()
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        for half in [options.half] if options.half else HALVES:
            cases = {"real": REAL[HALVES.index(half) :: 2], "simulated": SIMULATED}
            for kind in [options.data] if options.data else cases:
                rows = [compare(case, half, cache, options.inference) for case in cases[kind]]
                report(f"The {half} half, {kind} data", rows)


if __name__ == "__main__":
    main()

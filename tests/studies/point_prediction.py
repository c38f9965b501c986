"""Held-out deviance of point predictions under unbounded links, beside mgcv.

    python -m tests.studies.point_prediction [choose|report] [replicates]

It needs `Rscript` with mgcv, MASS and lme4, which also hold the real data. The rule was chosen on
the cases of "choose". All candidates are scored on the same draws.
"""

import io
import logging
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import xlogy

import gampymc as gm

# Our family and link, and mgcv's.
FAMILIES = {
    "poisson": ("poisson", "log", "poisson()"),
    "nb": ("negativebinomial", "log", "nb()"),
    "gamma": ("gamma", "log", "Gamma('log')"),
    "inverse": ("gamma", "inverse", "Gamma('inverse')"),
}


def from_r(code, frame=None):
    """The value of some R code, which knows `frame` as d."""
    read = "" if frame is None else "d <- read.csv('stdin');"
    command = ["Rscript", "-e", f"{read} write.csv({{{code}}}, row.names = FALSE)"]
    text = None if frame is None else frame.to_csv(index=False)
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return pd.read_csv(io.StringIO(done.stdout))


def simulated(mean, n, gamma=False, beyond=0.0):
    """n rows to fit, and 1,000 to score, which reach `beyond` the range of the others."""

    def make(rng):
        x = np.r_[rng.beta(2, 2, n), rng.beta(2, 2, 1000) * (1 + beyond)]
        y = rng.gamma(2, mean(x) / 2) if gamma else rng.poisson(mean(x))
        return pd.DataFrame({"x": x, "y": y, "fitted": np.arange(len(x)) < n})

    return make


def grouped(sd, groups):
    """Counts of five rows a group to fit, and of 1,000 new groups to score."""

    def make(rng):
        g = np.r_[np.repeat(np.arange(groups), 5), groups + np.arange(1000)]
        x = rng.random(len(g))
        y = rng.poisson(np.exp(x + rng.normal(0, sd, groups + 1000)[g]))
        return pd.DataFrame({"x": x, "g": g, "y": y, "fitted": g < groups})

    return make


def real(table, x, y, n):
    """n random rows to fit, and the others to score."""

    def make(rng):
        data = from_r(f"na.omit(with({table}, data.frame(x = {x}, y = {y})))")
        return data.assign(fitted=rng.permutation(len(data)) < n)

    return make


def bump(x, at, width):
    return np.exp(-(((x - at) / width) ** 2) / 2)


CASES = {
    "choose": {
        "one bump": ("nb", simulated(lambda x: 0.15 * bump(x, 0.6, 0.05), 500)),
        "decay": ("poisson", simulated(lambda x: 3 * np.exp(-12 * x), 200)),
        "wave, beyond": (
            "poisson",
            simulated(lambda x: np.exp(2 * np.sin(9 * x) - 2), 100, beyond=0.3),
        ),
        "gamma wave": ("gamma", simulated(lambda x: np.exp(2 * np.sin(7 * x)), 25, True)),
        "gamma rise": ("inverse", simulated(lambda x: 1 / (1.05 - x), 40, True)),
        "new groups, sd 1": ("poisson", grouped(1.0, 12)),
        "new groups, sd 2": ("poisson", grouped(2.0, 30)),
        "ships": ("nb", real("subset(MASS::ships, service > 0)", "log(service)", "incidents", 17)),
        "ozone": ("inverse", real("airquality", "Wind", "Ozone", 30)),
    },
    "report": {
        "two bumps": ("poisson", simulated(lambda x: bump(x, 0.3, 0.03) + bump(x, 0.6, 0.03), 150)),
        "window": ("nb", simulated(lambda x: 0.05 * (np.abs(x - 0.4) < 0.08), 800)),
        "rare and flat": ("poisson", simulated(lambda x: 0.02 + 0 * x, 300)),
        "gamma peak, beyond": (
            "gamma",
            simulated(lambda x: 1 + 20 * bump(x, 0.5, 0.1), 40, True, 0.3),
        ),
        "new groups, sd 1.5": ("poisson", grouped(1.5, 20)),
        "ticks": ("nb", real("lme4::grouseticks", "HEIGHT", "TICKS", 30)),
        "shocks": ("poisson", real("quakes", "stations", "pmax(0, round(10 * mag) - 52)", 150)),
        "brains": ("gamma", real("MASS::mammals", "log(body)", "brain", 15)),
        "prices": ("inverse", real("MASS::Cars93", "Horsepower", "Price", 20)),
    },
}


def fitted(family, data):
    name, link, _ = FAMILIES[family]
    formula = "y ~ s(x, k=10)" + " + re(g)" * ("g" in data)
    return gm.GAM(formula, name, link=link).fit(data[data.fitted], progressbar=False)


def mgcv(family, data):
    """Its predictions of the held-out rows, with no effect for a new group."""
    groups = " + s(g, bs = 're')" * ("g" in data)
    code = f"""
        library(mgcv)
        d$g <- factor(if (is.null(d$g)) 0 else d$g * d$fitted)
        b <- gam(y ~ s(x, k = 10){groups}, {FAMILIES[family][2]}, d[d$fitted == 1, ],
                       method = 'REML')
        data.frame(mu = c(predict(b, d[d$fitted == 0, ], 'response', exclude = 's(g)')))
    """
    try:
        return from_r(code, data.astype({"fitted": int}))["mu"].to_numpy()
    except subprocess.CalledProcessError:
        return np.nan


def deviance(family, y, mu):
    """Poisson's or the gamma's. A mean beyond the inverse link's pole counts as the least y."""
    if family in ("poisson", "nb"):
        return 2 * np.mean(xlogy(y, y / mu) - y + mu)
    ratio = y / np.where(mu < 0, y.min(), mu)
    return 2 * np.mean(ratio - 1 - np.log(ratio))


def scores(family, data, fit):
    """Each candidate's held-out deviance."""
    held = data[~data.fitted]
    draws = fit.predict_draws(held).to_numpy().reshape(-1, len(held))
    mean = draws.mean(axis=0)
    candidates = {
        "median": np.median(draws, axis=0),
        "predict": fit.predict(held),
        "mean": mean,
        "mean within quartiles": np.clip(mean, *np.quantile(draws, [0.25, 0.75], axis=0)),
        "winsorised": np.clip(draws, *np.quantile(draws, [0.01, 0.99], axis=0)).mean(axis=0),
        "mgcv": mgcv(family, data),
    }
    return {name: deviance(family, held.y.to_numpy(), mu) for name, mu in candidates.items()}


def report(found):
    """The geometric mean and the worst of each candidate's deviance over the median's."""
    table = pd.DataFrame(found).T
    logs = np.log(table.div(table["median"], axis=0)).drop(columns="median")
    summary = pd.DataFrame({"all": logs.mean(), "worst": logs.max()}).T
    ratios = np.exp(pd.concat([logs.groupby(level=0, sort=False).mean(), summary]))
    print(ratios.to_string(float_format="{:.3g}".format))
    print(f"{len(table)} fits, of which mgcv failed in {table['mgcv'].isna().sum()}")


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gm.GAMWarning)
    found = {}
    for case, (family, make) in CASES[sys.argv[1] if len(sys.argv) > 1 else "report"].items():
        for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 5):
            data = make(np.random.default_rng(seed))
            found[case, seed] = scores(family, data, fitted(family, data))
    report(found)

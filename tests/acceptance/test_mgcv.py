"""The Laplace step against mgcv's REML fits to real data, which `mgcv/recipe.R` stored.

Under a nearly flat prior on ρ, the criterion is REML. Our splines take the knots of mgcv's
`bs="cr"`, but are not held straight at their ends. So the two agree to a fraction of a standard
error, and not to rounding.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import gampymc as gm
from tests.acceptance.agreement import example

STORE = Path(__file__).with_name("mgcv")


def load(name):
    if name == "seatbelts":
        return example(name).assign(t=np.arange(1, 193), month=np.tile(np.arange(1, 13), 16))
    if name == "twelve_chicks":
        return example("chickweight").query("Chick <= 12")
    return (
        example(name) if name in ("mcycle", "chickweight") else pd.read_csv(STORE / f"{name}.csv")
    )


def cr(source, column, k):
    """The knots of mgcv's `bs="cr"`: quantiles of the distinct values."""
    return np.quantile(np.unique(load(source)[column]), np.linspace(0, 1, k)).tolist()


def s(source, column, k=20, options=""):
    return f"s({column}, knots={cr(source, column, k)}{options})"


def margins(k):
    return f"lstat, rm, knots=({cr('boston', 'lstat', k)}, {cr('boston', 'rm', k)})"


CRASH = f"accel ~ {s('mcycle', 'times')}"
DEATHS = f"DriversKilled ~ law + {s('seatbelts', 't')} + s(month, period=12, knots={[*range(12)]})"
LSTAT_RM = f"{s('boston', 'lstat', 10)} + {s('boston', 'rm', 10)}"
BY_DIET = s("chickweight", "Time", 10, ", by=C(Diet)")

MODELS = {
    "gaussian": ("mcycle", gm.GAM(CRASH)),
    "bernoulli": ("pima", gm.GAM(f"type['Yes'] ~ glu + {s('pima', 'age', 10)}", "bernoulli")),
    "binomial": (
        "menarche",
        # This curve is steep, and mgcv has no prior on a spline's line. The slope frees ours.
        gm.GAM(
            f"p(Menarche, Total) ~ Age + {s('menarche', 'Age')}",
            "binomial",
            link="cloglog",
            priors={"Age": pm.Normal.dist(0, 100)},
        ),
    ),
    "poisson": ("seatbelts", gm.GAM(f"{DEATHS} + offset(log(kms))", "poisson")),
    "negativebinomial": ("seatbelts", gm.GAM(DEATHS, "negativebinomial")),
    "gamma": ("boston", gm.GAM(f"medv ~ {s('boston', 'lstat')} + {s('boston', 'rm')}", "gamma")),
    "beta": ("boston", gm.GAM(f"I(lstat / 100) ~ {s('boston', 'medv')}", "beta")),
    "t": ("mcycle", gm.GAM(CRASH, "t")),
    "location_scale": ("mcycle", gm.GAM([CRASH, f"sigma ~ {s('mcycle', 'times', 10)}"])),
    "by_factor": ("chickweight", gm.GAM(f"log(weight) ~ {BY_DIET} + re(Chick) + re(Chick, Time)")),
    "by_number": ("boston", gm.GAM(f"medv ~ {s('boston', 'lstat', 20, ', by=rm')}")),
    "knots": ("mcycle", gm.GAM("accel ~ s(times, knots=[12, 15, 18, 21, 25, 30, 35, 45])")),
    "surface": ("topo", gm.GAM("z ~ s(x, y, k=52)")),
    "te": ("boston", gm.GAM(f"log(medv) ~ te({margins(7)})")),
    "ti": ("boston", gm.GAM(f"log(medv) ~ {LSTAT_RM} + ti({margins(6)})")),
    "fs": ("twelve_chicks", gm.GAM("weight ~ s(Time, k=12) + fs(Time, Chick, k=12)")),
    "gp": ("mcycle", gm.GAM("accel ~ gp(times, kernel='matern32', corrlen=8)")),
}


def reference(file, name):
    return pd.read_csv(STORE / file).query("name == @name")


def reml(model, data):
    hypers = model.laplace(data).solution.structure.hypers
    priors = {hyper.name: pm.LogNormal.dist(0, 10) for hyper in hypers}
    return replace(model, priors=priors | (model.priors or {})).laplace(data)


@pytest.mark.parametrize("name", MODELS)
def test_fitted_values_and_edf_are_mgcvs(name):
    source, model = MODELS[name]
    data, links, edf = load(source), reference("links.csv", name), reference("edf.csv", name)
    fit = reml(model, data)

    link = fit.solution.structure.family.link.apply(fit.predict(data.iloc[links.row]))
    gaps = np.abs(link - links.link) / links.se
    ours = [value for label, value in fit.edf.items() if "(" in label and label != "C(Diet)"]
    ours[0] += fit.edf.get("Age", 0)
    theirs = edf.groupby(edf.term.str.replace(r":Diet\d", "", regex=True), sort=False).edf.sum()
    if name in ("te", "ti"):
        # mgcv sums a margin's roughness over the other margin's knots, and we over its data.
        assert gaps.max() < 1
        assert sum(ours) == pytest.approx(theirs.sum(), rel=0.2)
    else:
        assert gaps.max() < 0.35
        assert ours == pytest.approx(theirs.tolist(), rel=0.12)

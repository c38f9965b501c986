"""Small fits that the tests of results share."""

import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gampymc as gm


def _table():
    rng, n = np.random.default_rng(0), 200
    x = np.linspace(0, 1, n)
    f = np.sin(2 * np.pi * x)
    p, g, site = 1 / (1 + np.exp(-f)), rng.choice(["a", "b"], n), rng.integers(0, 12, n)
    t, trials, w = rng.uniform(1, 5, n), rng.integers(5, 40, n), rng.uniform(0.5, 4, n)
    columns = {"x": x, "z": rng.uniform(2, 4, n), "g": g, "t": t, "trials": trials, "w": w}
    return pd.DataFrame(columns).assign(
        site=[f"s{each}" for each in site],
        y=f + rng.normal(0, 0.2, n),
        by_level=np.where(g == "a", f, 4 - f) + rng.normal(0, 0.1, n),
        grouped=f + rng.normal(0, 1, 12)[site] + rng.normal(0, 0.2, n),
        weighed=f + rng.normal(0, 0.3 / np.sqrt(w)),
        spread=f + rng.normal(0, 0.1 * np.exp(2 * x)),
        heavy=f + 0.2 * rng.standard_t(12, n),
        count=rng.poisson(t * np.exp(1 + f)),
        clumped=rng.negative_binomial(4, 4 / (4 + np.exp(2 + f))),
        positive=rng.gamma(3, np.exp(f) / 3),
        share=rng.beta(15 * p, 15 * (1 - p)),
        successes=rng.binomial(trials, p),
        event=rng.random(n) < p,
    )


MODELS = {
    "base": ("y ~ s(x)", "gaussian", {}),
    "by": ("by_level ~ s(x, by=g)", "gaussian", {}),
    "groups": ("grouped ~ s(x) + g + re(site)", "gaussian", {}),
    "weighted": ("weighed ~ s(x)", "gaussian", {"weights": "w"}),
    "process": ("y ~ gp(x, corrlen=0.2)", "gaussian", {}),
    "scale": (["spread ~ s(x, k=8)", "sigma ~ x"], "gaussian", {"inference": "plugin"}),
    "t": ("heavy ~ s(x, k=8)", "t", {"inference": "plugin"}),
    "poisson": ("count ~ s(x) + g + offset(log(t))", "poisson", {"inference": "importance"}),
    "negativebinomial": ("clumped ~ s(x, k=8)", "negativebinomial", {"inference": "plugin"}),
    "gamma": ("positive ~ s(x, k=8)", "gamma", {"inference": "plugin"}),
    "beta": ("share ~ s(x, k=8)", "beta", {"inference": "plugin"}),
    "binomial": ("p(successes, trials) ~ s(x, k=8)", "binomial", {"inference": "plugin"}),
    "bernoulli": ("event ~ s(x, k=8)", "bernoulli", {"inference": "plugin"}),
}


def _quietly(formula, data, y=None, *, family="gaussian", priors=None, link=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gm.GAMWarning)
        model = gm.GAM(formula, family, link=link, priors=priors)
        return model.fit(data, y, progressbar=False, **options)


@pytest.fixture(scope="session")
def lab():
    """`data`; `fit(name)`, one of MODELS, fitted once; `new(formula, data)`, with no warnings."""
    data = _table()

    @cache
    def fit(name):
        formula, family, options = MODELS[name]
        return _quietly(formula, data, family=family, **options)

    return SimpleNamespace(data=data, fit=fit, new=_quietly)

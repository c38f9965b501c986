"""Long NUTS runs and mgcv's fits for the families of zeros, categories and skew.

    python -m tests.acceptance.family_references [name ...]

The runs go to `nuts/` with their data, as those of `references.py` do. Then, in `mgcv/`,
`Rscript families.R` fits the same data.
"""

import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import gampymc as gm
from gampymc.families import Response, get_family
from gampymc.families.categories import Cumulative
from gampymc.families.tweedie import Tweedie
from tests.acceptance.references import (
    CURVE,
    CURVE_PRIORS,
    SLOW_CURVE,
    Case,
    dispersion_priors,
    spline_predictor,
    store,
)
from tests.families.simulated import RESPONSES

ROWS = 600
POSITIVE, SHARE = (pm.LogNormal, 0, 1.5), (pm.Beta, 2, 2)


def tweedie(y, eta, sigma, power):
    """The first 30 numbers of amounts, which hold all the probability of these data."""
    phi, j, positive = sigma**2, np.arange(1, 31)[:, None], y > 0
    count = pt.exp((2 - power) * eta) / (phi * (2 - power))
    rate, shape = (
        pt.exp((1 - power) * eta[positive]) / (phi * (power - 1)),
        (2 - power) / (power - 1),
    )
    level = pt.log(count[positive]) + shape * pt.log(rate * y[positive])
    terms = j * level - pt.gammaln(j + 1) - pt.gammaln(j * shape)
    pm.Potential("y", (pt.logsumexp(terms, 0) - rate * y[positive]).sum() - count.sum())


def cumulative(y, eta, gap1, gap2, gap3):
    cutpoints = pt.stack([-gap1, 0, gap2, gap2 + gap3])
    pm.OrderedLogistic("y", eta, cutpoints, compute_p=False, observed=y - 1)


def categorical(y, eta, mu2):
    pm.Categorical("y", logit_p=pt.stack([0 * eta, eta, mu2], axis=1), observed=y)


def our_own(name):
    """A distribution that PyMC lacks. The families' tests hold its density to SciPy's."""
    return lambda y, eta, **own: get_family(name).observe("y", eta, own, Response(y, y * 0 + 1))


def builtin(kind):
    return lambda y, eta, **own: kind("y", mu=eta.exp(), **own, observed=y)


def hurdle_gamma(y, eta, alpha, psi):
    pm.HurdleGamma("y", psi, alpha=alpha, beta=alpha / eta.exp(), observed=y)


def hurdle_poisson(y, eta, psi):
    pm.HurdlePoisson("y", pt.sigmoid(psi), eta.exp(), observed=y)


# By family: the likelihood in PyMC, and each parameter's prior, or None where it has a formula.
MODELS = {
    "tweedie": (tweedie, {"sigma": POSITIVE, "power": (pm.Uniform, 1.1, 1.9)}),
    "wald": (builtin(pm.Wald), {"lam": POSITIVE}),
    "zero_inflated_poisson": (builtin(pm.ZeroInflatedPoisson), {"psi": SHARE}),
    "zero_inflated_negativebinomial": (
        builtin(pm.ZeroInflatedNegativeBinomial),
        {"alpha": POSITIVE, "psi": SHARE},
    ),
    "hurdle_poisson": (hurdle_poisson, {"psi": None}),
    "hurdle_gamma": (hurdle_gamma, {"alpha": POSITIVE, "psi": SHARE}),
    "ordered_beta": (our_own("ordered_beta"), dict.fromkeys(["kappa", "zeros", "ones"], POSITIVE)),
    "gev": (our_own("gev"), {"sigma": POSITIVE, "xi": (pm.Normal, 0, 0.5)}),
    "shash": (
        our_own("shash"),
        {"sigma": POSITIVE, "epsilon": (pm.Normal, 0, 1), "delta": (pm.LogNormal, 0, 0.5)},
    ),
    "cumulative": (cumulative, dict.fromkeys(["gap1", "gap2", "gap3"], POSITIVE)),
    "categorical": (categorical, {"mu2": None}),
}
SETTLED = {"tweedie": Tweedie(reference=1.0), "cumulative": Cumulative(anchor=1)}


def model(name):
    formulas, priors = [f"y ~ {CURVE}"], dict(CURVE_PRIORS)
    for key, prior in MODELS[name][1].items():
        formulas += [] if prior else [f"~ {SLOW_CURVE}"]
        priors |= {key: prior[0].dist(*prior[1:])} if prior else dispersion_priors(key)
    return gm.GAM(formulas, SETTLED.get(name, name), priors=priors)


def run(name):
    (observe, priors), x = MODELS[name], np.linspace(0, 1, ROWS)
    y = RESPONSES[name](np.random.default_rng(list(name.encode())), np.sin(2 * np.pi * x))
    data = pd.DataFrame({"x": x, "y": y}).round(5)
    centred = {"mu": 3, "psi": 0, "mu2": 1}
    curve = spline_predictor(Case(model(name), None, None, centred=centred), data)
    with pm.Model() as plain:
        own = {key: p[0](key, *p[1:]) if p else curve(key) for key, p in priors.items()}
        observe(data.y.to_numpy(), curve("mu"), **own)
    options = {"tune": 600, "chains": 2, "cores": 1, "target_accept": 0.9, "progressbar": False}
    trace = pm.sample(3000, model=plain, random_seed=1, **options)
    quantities = {}
    for key, draws in trace.posterior.to_dataset().items():
        if priors.get(key) is POSITIVE:
            quantities[f"log {key}"] = np.log(draws)
        elif key.endswith("link") or key in priors:
            quantities[key] = draws
    store(name, data, quantities, int(trace.sample_stats["diverging"].sum()))


if __name__ == "__main__":
    for wanted in sys.argv[1:] or MODELS:
        run(wanted)

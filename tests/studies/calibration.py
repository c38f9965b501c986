"""Simulation-based calibration of the default ladder.

    python -m tests.studies.calibration FAMILY [data sets]

Each data set is drawn from the prior. If the posterior is right, the truth's rank among the draws
is uniform, on each route separately too, since the route depends only on the data.
"""

import logging
import sys
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import expit

import gampymc as gm
from gampymc.families.categories import Categorical, Cumulative
from gampymc.families.tweedie import Tweedie
from gampymc.latent.model import unfitted
from tests.families.simulated import RESPONSES

FORMULA = "y ~ s(a, k=10) + s(b, k=10, period=1)"
ROWS = {"gaussian": 60, "poisson": 100, "bernoulli": 200} | dict.fromkeys(RESPONSES, 200)
LIFETIMES = ("weibull", "lognormal", "cox")  # which are censored at random
ROWS |= dict.fromkeys(LIFETIMES, 150)
SETTLED = {  # so that nothing is learned from the response
    "tweedie": Tweedie(reference=1.0),
    "cumulative": Cumulative(categories=(1, 2, 3, 4, 5), anchor=1),
    "categorical": Categorical(categories=(0, 1, 2)),
}
RANKS = 100
AT = [0, 1, 2]  # the rows whose function values are ranked


def own_prior(parameter):
    """A stated prior for a parameter of one of the `RESPONSES`, and a draw from it."""
    lower, upper = parameter.bounds
    if np.isinf(lower):
        return pm.Normal.dist(0, 0.2), lambda rng: rng.normal(0, 0.2)
    if np.isinf(upper):
        median = np.log(5) * (parameter.name in ("lam", "alpha", "kappa"))
        return pm.LogNormal.dist(median, 0.3), lambda rng: rng.lognormal(median, 0.3)
    ends = lower + 0.2, upper - 0.2
    return pm.Uniform.dist(*ends), lambda rng: rng.uniform(*ends)


def simulator(family):
    """The model, and a function from a seed to a data set and its true quantities."""
    centre = 2.0 if family == "poisson" else 0.0
    priors = {"Intercept": pm.Normal.dist(centre, 0.5)}
    priors |= {label: pm.HalfNormal.dist(1) for label in ("s(a)", "s(b)")}
    priors |= {"sigma": pm.LogNormal.dist(-0.5, 0.5)} if family == "gaussian" else {}
    law = gm.families.get_family(SETTLED.get(family, "weibull" if family == "cox" else family))
    own = {p.name: own_prior(p) for p in law.parameters if family in (*RESPONSES, *LIFETIMES)}
    own = {"alpha": (1.0, lambda _: 1.0)} if family == "cox" else own
    formula = FORMULA
    if family == "categorical":
        formula, own = [FORMULA, "~ 1"], {"mu2_Intercept": own["mu2"]}
    priors |= {name: prior for name, (prior, _) in own.items()}
    model, n = gm.GAM(formula, law, priors=priors), ROWS[family]
    frame = pd.DataFrame(np.random.default_rng(0).random((n, 2)), columns=["a", "b"])
    some = np.arange(n) % 2 + (family in LIFETIMES)
    if family in RESPONSES:
        some = RESPONSES[family](np.random.default_rng(0), np.zeros(n))
    problem = model._pose(frame.assign(y=some), None, None)
    structure = unfitted(problem)
    basis = np.hstack(
        [t.basis.rows(problem.observations.table).dense() for t in structure.terms["mu"]]
    )
    # The slope of s(a) always has the default prior. For Gaussian data that follows sd(y), and is
    # at least a hundred times as wide as the likelihood here, so the mismatch does not show.
    precisions, strengths = structure.penalty.fixed, structure.penalty.strengths

    def simulate(seed):
        rng = np.random.default_rng([1, seed])
        sds, sigma = np.abs(rng.normal(size=2)), rng.lognormal(-0.5, 0.5)
        eta = (
            basis
            @ structure.coefficients(rng.normal(0, (precisions + sds**-2 @ strengths) ** -0.5))[
                : basis.shape[1]
            ]
        )
        truth = {f"f{i}": eta[i] for i in AT} | {"s(a)_sd": sds[0], "s(b)_sd": sds[1]}
        if own:
            values = {name: draw(rng) for name, (_, draw) in own.items()}
            y = law.random(rng, law.link.inverse(eta), *values.values())
            return frame.assign(y=y), truth | values
        if family == "gaussian":
            return frame.assign(y=rng.normal(eta, sigma)), truth | {"sigma": sigma}
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
        return frame.assign(y=y), truth

    def censored(seed):
        data, truth = simulate(seed)
        limit = np.random.default_rng([2, seed]).lognormal(0.5, 1, n)
        if family == "cox":  # The log hazard is −η, and only its differences have a stated prior.
            ratios = {f"f{i}": truth[f"f{AT[-1]}"] - truth[f"f{i}"] for i in AT[:-1]}
            truth = ratios | {name: truth[name] for name in ("s(a)_sd", "s(b)_sd")}
        return data.assign(y=np.minimum(data.y, limit), event=data.y <= limit), truth

    if family not in LIFETIMES:
        return model, simulate
    formula = formula.replace("y", "Surv(y, event)", 1)
    stated = {label: priors[label] for label in ("s(a)", "s(b)")} if family == "cox" else priors
    return gm.GAM(formula, family, priors=stated), censored


def ranks(family, count):
    """One row a data set: the route, and each true value's rank among evenly thinned draws."""
    (model, simulate), rows = simulator(family), []
    for seed in range(count):
        data, truth = simulate(seed)
        fit = model.fit(data, random_seed=seed, progressbar=False)
        eta = fit.predict_draws(data.iloc[AT].assign(y=1.0), kind="link").values
        eta = eta - eta[..., -1:] if family == "cox" else eta
        draws = {f"f{i}": eta[..., j] for j, i in enumerate(AT)}
        draws |= {name: fit.idata.posterior[name].values for name in truth if name not in draws}
        kept = np.linspace(0, eta[..., 0].size - 1, RANKS - 1).astype(int)
        row = {name: (draws[name].ravel()[kept] < value).sum() for name, value in truth.items()}
        rows.append(row | {"route": fit.inference})
    return pd.DataFrame(rows)


def band_test(ranks, simulations=2000):
    """The level of the widest simultaneous ECDF band that the ranks leave: a p-value."""
    n, levels = len(ranks), np.arange(1, RANKS) / RANKS
    counts = np.random.default_rng(0).multinomial(n, np.full(RANKS, 1 / RANKS), simulations)
    below = np.vstack([np.bincount(ranks, minlength=RANKS), counts]).cumsum(axis=1)[:, :-1]
    pointwise = np.minimum(stats.binom.cdf(below, n, levels), stats.binom.sf(below - 1, n, levels))
    extreme = pointwise.min(axis=1)
    return (extreme <= extreme[0]).mean()


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", "The basis of")
    table = ranks(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 500)
    for route, part in [("all", table), *table.groupby("route")]:
        values = " | ".join(f"{band_test(part[name]):.3f}" for name in table.columns[:-1])
        print(f"| {sys.argv[1]} | {route} | {len(part)} | {values} |")

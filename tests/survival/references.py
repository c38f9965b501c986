"""Censored models written twice, as a GAM and in plain PyMC, and long NUTS runs on the second.

    python -m tests.survival.references [name ...]

See `tests.acceptance.references`, beside whose summaries these are stored. The cox model is
written in continuous time, with each row's hazard integrated by Gauss-Legendre quadrature.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
from numpy.polynomial.legendre import leggauss

import gampymc as gm
from tests.acceptance.references import (
    CURVE,
    CURVE_PRIORS,
    Case,
    compared_rows,
    long_nuts,
    spline_predictor,
    store,
)

SHAPE = {"mu": 0.5, "sigma": 1}
TIMES = [0.5, 1.0, 2.0]
CURVE_AT = 0.75  # the x whose survival curve is compared


def lives(rng, n=300):
    """Weibull lives, seen from a late entry to a random limit, and through a yearly visit."""
    x, entry, limit = rng.uniform(size=n), rng.uniform(0, 0.4, n), rng.uniform(0.5, 4, n)
    life = (entry**1.5 + rng.exponential(size=n) / np.exp(np.sin(2 * np.pi * x) - 0.5)) ** (1 / 1.5)
    time, event = np.minimum(life, limit), 1 * (life <= limit)
    data = {
        "x": x,
        "entry": entry,
        "time": time + 1e-4,
        "event": event,
        "low": np.floor(2 * life) / 2,
    }
    data |= {"count": np.minimum(rng.poisson(3 * np.exp(np.sin(2 * np.pi * x) / 2)), 5)}
    frame = pd.DataFrame(data).round(5)
    return frame.assign(status=np.where(frame["count"] == 5, "right", "none"))


def weibull_late_entry(data, curve):
    alpha = pm.LogNormal("alpha", **SHAPE)
    scale = pm.math.exp(curve("mu")) / pm.math.gamma(1 + 1 / alpha)
    time, entry = data.time.values / scale, data.entry.values / scale
    hazard = alpha / scale * time ** (alpha - 1)
    pm.Potential("y", data.event.values * pm.math.log(hazard) - time**alpha + entry**alpha)


def lognormal_intervals(data, curve):
    sigma, eta = pm.LogNormal("sigma", **SHAPE), curve("mu")
    ends = np.log([np.maximum(data.low, 1e-30), data.low + 0.5])
    lower, upper = (pm.math.invprobit((end - eta) / sigma) for end in ends)
    pm.Potential("y", pm.math.log(upper - lower))


def gamma_censored(data, curve):
    alpha = pm.LogNormal("alpha", **SHAPE)
    law = pm.Gamma.dist(alpha, alpha / pm.math.exp(curve("mu")))
    limit = np.where(data.event, 1e3, data.time)
    pm.Censored("y", law, lower=None, upper=limit, observed=data.time)


def poisson_top_coded(data, curve):
    law = pm.Poisson.dist(pm.math.exp(curve("mu")))
    pm.Censored("y", law, lower=None, upper=5, observed=data["count"])


def cox_late_entry(data, _):
    solution = CASES["cox_late_entry"].model.laplace(data).solution
    table, weights = solution.problem.observations.table, {}
    for part in solution.structure.parts[1:]:
        prior, sd = part.shrinkage, pm.HalfCauchy(f"{part.name}_sd", 2)
        scales = (prior.fixed + prior.penalties[0] / sd**2) ** -0.5
        standard = pm.Normal(f"{part.name}_fast", shape=len(prior.fixed) - 1)
        slope = pm.Normal(f"{part.name}_slope", 0, scales[:1])
        weights[part.name] = prior.root, pm.math.concatenate([slope, standard * scales[1:]])

    def term(label, column, values):
        rows = table.take(np.zeros(np.size(values), int))
        rows = replace(
            rows, columns={column: replace(rows.columns[column], values=np.ravel(values))}
        )
        root, coordinates = weights[label]
        basis = solution.structure.term(label).basis.rows(rows).dense() @ root
        return pm.math.dot(basis, coordinates).reshape(np.shape(values))

    def baseline_between(starts, stops):
        nodes, masses = leggauss(10)
        times = starts[:, None] + np.outer(stops - starts, (1 + nodes) / 2)
        return pm.math.exp(term("s(log(time))", "time", times)) @ masses * (stops - starts) / 2

    intercept = pm.Normal("Intercept", 0, 5)
    level = intercept + term("s(x)", "x", data.x.values)
    logs = level + term("s(log(time))", "time", data.time.values)
    exposed = baseline_between(data.entry.values, data.time.values)
    pm.Potential("y", data.event.values * logs - pm.math.exp(level) * exposed)
    pm.Deterministic("mu link", logs[compared_rows(data)])
    since = baseline_between(np.full(len(TIMES), data.entry.min()), np.array(TIMES))
    rate = pm.math.exp(intercept + term("s(x)", "x", np.array([CURVE_AT])))
    pm.Deterministic("survival", pm.math.exp(-rate * since))


def case(observe, left, family, priors):
    model = gm.GAM(f"{left} ~ {CURVE}", family, priors=CURVE_PRIORS | priors)
    return observe.__name__, Case(model, lives, observe)


SHAPE_PRIOR = pm.LogNormal.dist(**SHAPE)
CASES = dict(
    [
        case(weibull_late_entry, "Surv(entry, time, event)", "weibull", {"alpha": SHAPE_PRIOR}),
        case(lognormal_intervals, "interval(low, low + 0.5)", "lognormal", {"sigma": SHAPE_PRIOR}),
        case(gamma_censored, "Surv(time, event)", "gamma", {"alpha": SHAPE_PRIOR}),
        case(poisson_top_coded, "censored(count, status)", "poisson", {}),
        case(
            cox_late_entry,
            "Surv(entry, time, event)",
            "cox",
            {"s(log(time))": pm.HalfCauchy.dist(2)},
        ),
    ]
)


def run(name):
    spec = CASES[name]
    data = spec.simulate(np.random.default_rng(list(name.encode())))
    with pm.Model() as model:
        spec.observe(data, spline_predictor(spec, data))
    posterior, divergences = long_nuts(model, 1500)
    quantities = {key: posterior[key] for key in ("mu link", "survival") if key in posterior}
    for key, draws in posterior.items():
        if key.endswith("_sd") or key in ("sigma", "alpha"):
            quantities[f"log {key}"] = np.log(draws)
    store(name, data, quantities, divergences)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or CASES:
        run(wanted)

"""Each family, term type and method on its own, small and large."""

from functools import partial

import numpy as np
import pandas as pd

import gampymc as gm
from gampymc import x
from tests.benchmarks.harness import Record, measure
from tests.simulate import reference_data, reference_formula, respond

SIZES = (300, 10_000, 100_000)
TWO = "y ~ s(x0) + s(x1)"
GRID = np.linspace(0, 1, 50)
FAMILIES = ("gaussian", "t", "bernoulli", "poisson", "negativebinomial", "gamma", "beta")


def simulate(n, signal=None, family="gaussian"):
    """Data for any of the models: x0, x1, factors g (50 levels) and h (4), and binomial counts."""
    rng = np.random.default_rng(11)
    data = pd.DataFrame({"x0": rng.uniform(size=n), "x1": rng.uniform(size=n)})
    data["g"], data["h"] = (pd.Categorical(rng.integers(k, size=n)) for k in (50, 4))
    mean = 3 * (signal or _curves)(data).to_numpy()
    if family == "binomial":
        return data.assign(y=sum(respond("bernoulli", mean, rng) for _ in range(5)), trials=5)
    if family == "varying":
        return data.assign(y=rng.normal(mean, np.exp(np.sin(4 * data.x0))))
    return data.assign(y=respond(family, mean, rng))


def _curve(data):
    return np.sin(2 * np.pi * data.x0)


def _curves(data):
    return _curve(data) + np.cos(5 * data.x1)


def _surface(data):
    return _curves(data) + np.sin(4 * data.x0) * np.cos(3 * data.x1)


def _shifted(data):
    return np.sin(6 * data.x0 + data.h.cat.codes)


def _levels(data):
    return _curve(data) + np.sin(data.g.cat.codes.astype(float))


def cases():
    """By name: a model, its `simulate(n)`, and the options of `fit`."""
    for family in FAMILIES:
        yield f"`{family}`", gm.GAM(TWO, family), partial(simulate, family=family), {}
    counts = gm.GAM(TWO.replace("y", "p(y, trials)"), "binomial")
    yield "`binomial`", counts, partial(simulate, family="binomial"), {}
    for terms, signal in [
        ("x0 + h", _shifted),
        ("s(x0, period=1)", _curve),
        ("s(x0, by=h)", _shifted),
        ("s(x0, by=x1)", lambda data: _curve(data) * data.x1),
        ("s(x0, x1)", _surface),
        ("te(x0, x1)", _surface),
        ("s(x0) + s(x1) + ti(x0, x1)", _surface),
        ("s(x0) + re(g)", _levels),
        ("fs(x0, h)", _shifted),
        ("gp(x0, corrlen=0.3)", _curve),
        ("gp(x0)", _curve),
    ]:
        yield f"`{terms}`", gm.GAM(f"y ~ {terms}"), partial(simulate, signal=signal), {}
    kernel, spline = gm.ExpSquared1d(GRID, 0.25, 1, energy=0.9999), gm.BSpline1d(GRID[::3])
    for name, formula, signal in [
        ("`ExpSquared1d + BSpline1d`", kernel(x["x0"]) + spline(x["x1"]), _curves),
        ("`Kron` of kernels", gm.Kron(kernel(x["x0"]), kernel(x["x1"])), _surface),
    ]:
        yield name, gm.GAM(formula), partial(simulate, signal=signal), {"y": "y"}
    varying = partial(simulate, family="varying")
    yield "`sigma ~ s(x0)`", gm.GAM([TWO, "sigma ~ s(x0)"]), varying, {}
    for method in ("plugin", "importance", "quadrature", "nuts", "joint_nuts"):
        yield f'`inference="{method}"`', gm.GAM(TWO), simulate, {"inference": method}


def models(effort):
    for name, model, simulated, options in cases():
        fit = partial(model.fit, draws=effort.draws, progressbar=False, **options)
        for rows in SIZES[:2] if "joint_nuts" in name else SIZES:
            call = partial(fit, simulated(effort.rows(rows)))
            if rows == SIZES[0]:
                call()
            fitted, cost = measure(call, effort.budget(0.3))
            yield Record(name, rows, "`fit`", **cost, route=fitted.inference)


def routes(effort):
    for family in ("gaussian", "poisson", "bernoulli"):
        model = gm.GAM(reference_formula(), family)
        for seed in range(2 if effort.quick else 50):
            fitted = model.fit(reference_data(400, family, seed), progressbar=False)
            yield Record(family, 400, f"seed {seed}", route=fitted.inference)

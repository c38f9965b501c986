"""False alarms of the residual tests on right models, and their power on wrong ones.

    python -m tests.studies.misfit [replicates] [rows...]

An alarm is any failed test in `check().residuals`. Every warning of `fit` is one of those.
"""

import json
import logging
import re
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import gampymc as gm

MISFIT = r"Rows are|The response|The residuals|There are too many zeros"


def covariates(rng, n):
    x, groups = rng.random(n), np.arange(n) // 3
    columns = {
        "x": x,
        "t": np.arange(n) / n,
        "dose": rng.integers(0, 12, n) / 12,
        "g": groups,
        "arm": rng.choice(["a", "b"], n),
        "m": rng.integers(1, 20, n),
        "w": rng.uniform(0.3, 3, n),
    }
    return pd.DataFrame(columns).assign(f=np.sin(6 * x), u=rng.normal(size=n)[groups])


def red(rng, n, correlation):
    """AR(1) noise of variance 1."""
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=n + 100))
    return noise[100:]


def over(rng, mean, alpha):
    return rng.poisson(rng.gamma(alpha, mean / alpha))


# The formula, the family, and y from a generator and the covariates. Column w weighs "weighted".
RIGHT = {
    "gaussian": ("y ~ s(x)", "gaussian", lambda r, d: r.normal(d.f, 0.5)),
    "series": ("y ~ s(t) + s(x)", "gaussian", lambda r, d: r.normal(d.f + np.sin(9 * d.t), 0.3)),
    "rounded": ("y ~ s(dose)", "gaussian", lambda r, d: r.normal(np.sin(6 * d.dose), 1).round(1)),
    "by": ("y ~ s(x, by=arm)", "gaussian", lambda r, d: r.normal(d.f * (d.arm == "a"), 0.5)),
    "weighted": ("y ~ s(x)", "gaussian", lambda r, d: r.normal(d.f, d.w**-0.5)),
    "small groups": ("y ~ s(x) + re(g)", "gaussian", lambda r, d: r.normal(d.f + d.u, 0.5)),
    "sigma": (["y ~ s(x)", "sigma ~ t"], "gaussian", lambda r, d: r.normal(d.f, np.exp(d.t - 1))),
    "t": ("y ~ s(x)", "t", lambda r, d: d.f + 0.3 * r.standard_t(4, len(d))),
    "poisson": ("y ~ s(x) + offset(log(m))", "poisson", lambda r, d: r.poisson(d.m * np.exp(d.f))),
    "weighted poisson": ("y ~ s(x)", "poisson", lambda r, d: r.poisson(np.exp(1 + d.f))),
    "sparse counts": ("y ~ s(x)", "poisson", lambda r, d: r.poisson(0.1 * np.exp(d.f))),
    "tied counts": ("y ~ dose + arm", "poisson", lambda r, d: r.poisson(np.exp(d.dose - 1))),
    "count groups": ("y ~ x + re(g)", "poisson", lambda r, d: r.poisson(np.exp(d.x + d.u))),
    "negativebinomial": ("y ~ s(x)", "negativebinomial", lambda r, d: over(r, np.exp(1 + d.f), 1)),
    "binary": ("y ~ s(x)", "bernoulli", lambda r, d: r.binomial(1, expit(2 * d.f - 1))),
    "tied binary": ("y ~ s(dose)", "bernoulli", lambda r, d: r.binomial(1, expit(3 * d.dose - 3))),
    "binary groups": ("y ~ x + re(g)", "bernoulli", lambda r, d: r.binomial(1, expit(d.x + d.u))),
    "binomial": ("p(y, m) ~ s(x)", "binomial", lambda r, d: r.binomial(d.m, expit(d.f - 1))),
    "gamma": ("y ~ s(x)", "gamma", lambda r, d: r.gamma(2, np.exp(d.f) / 2)),
    "beta": ("y ~ s(x)", "beta", lambda r, d: r.beta(8 * expit(d.f), 8 * expit(-d.f))),
}


def simulate(model, n, seed):
    """The formula, the family and the data."""
    formula, family, response = model
    rng = np.random.default_rng([seed, n])
    data = covariates(rng, n)
    return formula, family, data.assign(y=np.asarray(response(rng, data)))


def thrice(data):
    third = data[: len(data) // 3]
    return pd.concat([third] * 3, ignore_index=True).sample(frac=1, random_state=0)


def spike(data, size):
    return data.assign(y=data.y + size * (np.arange(len(data)) == 17))


def shuffled(data):
    return data.sample(frac=1, random_state=0)


def _series(r, d):
    return np.sin(6 * d.t) + 0.5 * red(r, len(d), 0.6)


def _clustered(r, d):
    d["x"] = d.x.to_numpy()[d.index // 5]
    return r.normal(np.sin(6 * d.x) + 0.5 * r.normal(size=len(d))[d.index // 5], 0.5)


def _counts(response):
    return "y ~ s(x)", "poisson", response


# The test that should fail, the model, and a change to its data.
WRONG = {
    "overdispersed counts": ("dispersion", _counts(lambda r, d: over(r, np.exp(2 + d.f), 3)), None),
    "overdispersed trials": (
        "dispersion",
        ("p(y, m) ~ s(x)", "binomial", lambda r, d: r.binomial(d.m, expit(r.normal(d.f, 1)))),
        None,
    ),
    "underdispersed": ("dispersion", _counts(lambda r, d: r.binomial(20, expit(1 + d.f))), None),
    "zeros": (
        "zeros",
        ("y ~ s(x)", "negativebinomial", lambda r, d: r.poisson(np.exp(2 + d.f)) * (d.w > 1)),
        None,
    ),
    "tails": ("tails", ("y ~ s(x)", "gaussian", lambda r, d: r.laplace(d.f, 0.3)), None),
    "unequal variance": (
        "variance",
        ("y ~ s(x)", "gaussian", lambda r, d: r.normal(d.f, np.exp(4 * d.x - 3))),
        None,
    ),
    "outlying count": ("outliers", RIGHT["poisson"], lambda data: spike(data, 300)),
    "outlying value": ("outliers", RIGHT["gaussian"], lambda data: spike(data, 20)),
    "repeated values": ("repeats", RIGHT["gaussian"], thrice),
    "repeated counts": ("repeats", RIGHT["poisson"], thrice),
    "repeated events": ("repeats", RIGHT["binary"], thrice),
    "clusters": ("clusters", ("y ~ s(x)", "gaussian", _clustered), None),
    "red noise": ("autocorrelation", ("y ~ s(t)", "gaussian", _series), None),
    "shuffled red noise": ("autocorrelation", ("y ~ s(t)", "gaussian", _series), shuffled),
}


def fitted(formula, family, data, link=None, priors=None, **options):
    """A cheap fit, and its warnings other than those of the forced method."""
    options = {"inference": "plugin", "draws": 100, "progressbar": False} | options
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        fit = gm.GAM(formula, family, link=link, priors=priors).fit(data, **options)
    said = [str(each.message) for each in seen]
    return fit, [message for message in said if not message.startswith("The plug-in")]


def failures(fit):
    table = fit.check().residuals
    return list(table.index[table["test"] == "failed"])


def false_alarms(name, n, seed):
    """The tests that fail on one right model."""
    weights = "w" if name.startswith("weighted") else None
    return failures(fitted(*simulate(RIGHT[name], n, seed), weights=weights)[0])


def wrong(name, n, seed):
    _, model, change = WRONG[name]
    formula, family, data = simulate(model, n, seed)
    return formula, family, change(data) if change else data


def follow(message, model):
    """The model (formula, family, data and options) after doing what the message says, or None."""
    formula, family, data, *rest = model
    options = rest[0] if rest else {}
    left, right = (formula if isinstance(formula, str) else formula[0]).split(" ~ ")
    data = data.reset_index(drop=True)
    if found := re.search(r'Try "(.*)"', message):
        formula = found[1] if isinstance(formula, str) else [found[1], *formula[1:]]
        return formula, family, data.assign(row_number=data.index), options
    if found := re.search(r"a formula: (.*)\.", message):
        return json.loads(found[1]), family, data, options
    if found := re.search(r"Try family='t', with (.*) as the response", message):
        return f"{found[1]} ~ {right}", "t", data, {}
    if found := re.search(r"[Tt]ry family='(\w+)'(?: with link='(\w+)')?", message):
        return formula, found[1], data, options | {"link": found[2]}
    if found := re.search(r"(I\(.* - 1\)) on the rows above 0 with family='(\w+)'", message):
        return f"{found[1].split(', and ')[-1]} ~ {right}", found[2], data[data[left] > 0], options
    if "drop_duplicates()" in message:
        used = [name for name in data if re.search(rf"\b{name}\b", str(formula))]
        return formula, family, data.drop_duplicates(used), options
    if "leave such rows out" in message:
        return formula, family, data.drop(map(int, re.findall(r"row (\d+)", message))), options
    if found := re.search(r"Keep one (?:row|value of (.*)) in (\d+)", message):
        places = data[found[1]].rank(method="dense") if found[1] else data.index
        return formula, family, data[places % int(found[2]) == 0], options
    if "out of priors" in message:
        return formula, family, data, options | {"priors": None}
    return None


def advice_chain(model):
    """Each message of the residual tests, when the one before it has been followed."""
    while model is not None:
        fit, _ = fitted(*model[:3], **(model[3] if len(model) > 3 else {}))
        said = [each for each in fit.check().problems if re.match(MISFIT, each)]
        if not said:
            return
        yield said[0]
        model = follow(said[0], model)


def main(replicates=20, *sizes):
    logging.getLogger("gampymc").setLevel(logging.ERROR)
    for n in sizes or (30, 100, 1000, 10_000):
        found = {name: [false_alarms(name, n, s) for s in range(replicates)] for name in RIGHT}
        alarms = Counter(f"{k}: {', '.join(f)}" for k, runs in found.items() for f in runs if f)
        print(f"{n} rows: {alarms.total()} false alarms in {replicates * len(RIGHT)}", dict(alarms))
        for name, (test, *_) in WRONG.items():
            fits = [fitted(*wrong(name, n, seed)) for seed in range(min(replicates, 10))]
            power = np.mean([test in failures(fit) for fit, _ in fits])
            warned = np.mean([any("the bands" in each for each in said) for _, said in fits])
            print(f"    {name}: found in {power:.0%}, with a warning in {warned:.0%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

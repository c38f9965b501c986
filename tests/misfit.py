"""Smooth truths under noise that the model does not expect, for every kind of smooth term."""

from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from gampymc.laplace import growth

# The rule of growth was chosen on the first of each pair, and is reported on the second.
CURVES = {
    "tuning": [lambda x: np.sin(6 * x), lambda x: x - 0.5, lambda x: np.exp(-40 * (x - 0.4) ** 2)],
    "reporting": [
        lambda x: 2 * expit(14 * (x - 0.6)) - 1,
        lambda x: 0 * x,
        lambda x: np.sqrt(x + 0.05) * np.cos(9 * x),
        lambda x: 5 * x * np.exp(-4 * x),
    ],
}


@dataclass(frozen=True)
class Model:
    """A formula's right side, and mgcv's for it by default and with a generous k."""

    terms: str
    mgcv: str
    generous: str
    levels: int = 1


MODELS = {
    "curve": Model("s(x)", "s(x)", "s(x, k=80, bs='cr')"),
    "surface": Model("s(x, z)", "s(x, z)", "s(x, z, k=90)"),
    "tensor": Model("te(x, z)", "te(x, z)", "te(x, z, k=c(15, 6))"),
    "by": Model("s(x, by=g)", "g + s(x, by=g)", "g + s(x, by=g, k=30, bs='cr')", 3),
    "fs": Model("fs(x, g)", "s(x, g, bs='fs')", "s(x, g, bs='fs', k=19)", 5),
    "gp": Model("gp(x)", "s(x, bs='gp')", "s(x, bs='gp', k=80)"),
}

# The family that is fitted.
MISFITS = {
    "none": "gaussian",
    "overdispersed counts": "poisson",
    "repeated rows": "gaussian",
    "clustered rows": "gaussian",
    "one outlier": "gaussian",
    "one outlying count": "poisson",
    "autocorrelation": "gaussian",
    "autocorrelated counts": "poisson",
}


def simulate(misfit, model, n, seed, half="reporting"):
    """A table with `y` and its true `mean`. The seed also picks the truth and the misfit's size."""
    rng = np.random.default_rng([seed, n, list(CURVES).index(half)])
    curve = CURVES[half][seed % len(CURVES[half])]
    copies = {"repeated rows": rng.choice([2, 3, 5]), "clustered rows": rng.choice([4, 10])}
    unit = np.arange(n) // copies.get(misfit, 1)
    x, z = rng.random((2, unit[-1] + 1))[:, unit]
    g = unit * MODELS[model].levels // (unit[-1] + 1)
    if misfit.startswith("auto"):  # x is time, evenly spaced for odd seeds, in each level
        for level in np.unique(g):
            own = g == level
            x[own] = np.linspace(0, 1, own.sum()) if seed % 2 else np.sort(x[own])
    f = curve(x) * (1 - 0.3 * g) + 0.1 * g
    if "z" in MODELS[model].terms:
        f = f * (0.5 + z) + 0.5 * z**2

    def red(sd):
        correlation = rng.choice([0.5, 0.7, 0.9])
        steps = rng.normal(0, sd * np.sqrt(1 - correlation**2), n + 100)
        return lfilter([1], [1, -correlation], steps)[100:]

    mean = f if MISFITS[misfit] == "gaussian" else rng.choice([3, 20, 100]) * np.exp(f / 2)
    outlier = np.arange(n) == np.argsort(x)[rng.choice([0, n // 50, n // 2])]
    draw = {
        "none": lambda: rng.normal(f, 0.5),
        "overdispersed counts": lambda: rng.poisson(mean * rng.gamma(2, 1 / 2, n)),
        "repeated rows": lambda: f + rng.normal(0, 0.5, n)[unit],
        "clustered rows": lambda: rng.normal(f + rng.normal(0, 0.4, n)[unit], 0.3),
        "one outlier": lambda: rng.normal(f, 0.5) + outlier * rng.choice([5, 20, 100]),
        "one outlying count": lambda: rng.poisson(mean + outlier * (50 + 5 * mean)),
        "autocorrelation": lambda: f + red(0.5),
        "autocorrelated counts": lambda: rng.poisson(mean * np.exp(red(0.4) - 0.08)),
    }
    levels = np.array(list("abcde"))[g]
    return pd.DataFrame({"x": x, "z": z, "g": levels, "y": draw[misfit](), "mean": mean})


def without_growth():
    """A context in which every basis keeps its first size."""
    return mock.patch.object(growth, "_too_small", return_value=[])


def rmse(fit, data):
    return np.sqrt(np.mean((fit.predict() - data["mean"]) ** 2))

"""Simulated data that tests and benchmarks share."""

import numpy as np
import pandas as pd
from scipy.special import expit


def gu_wahba(x):
    """The four test functions of Gu and Wahba (1991) at x of shape (4, n). The last is null."""
    bumps = 0.2 * x[2] ** 11 * (10 * (1 - x[2])) ** 6 + 10 * (10 * x[2]) ** 3 * (1 - x[2]) ** 10
    return np.array([2 * np.sin(np.pi * x[0]), np.exp(2 * x[1]), bumps, 0 * x[3]])


def respond(family, signal, rng):
    """A response whose link-scale mean follows `signal`, which has an sd of about 3."""
    mean, share = np.exp(1.5 + signal / 5), expit(signal / 5)
    draw = {
        "gaussian": lambda: signal + 2 * rng.normal(size=len(signal)),
        "t": lambda: signal + 2 * rng.standard_t(4, len(signal)),
        "bernoulli": lambda: rng.binomial(1, expit(signal / 2)),
        "poisson": lambda: rng.poisson(mean),
        "negativebinomial": lambda: rng.negative_binomial(3, 3 / (3 + mean)),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "beta": lambda: rng.beta(10 * share, 10 * (1 - share)),
    }
    return draw[family]().astype(float)


def reference_data(n, family="gaussian", seed=0):
    """Columns x0 to x3 and y, and two factors that have no effect: g (60 levels) and h (3)."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(4, n))
    y = respond(family, gu_wahba(x).sum(axis=0) - 7.9, rng)
    factors = {"g": rng.integers(60, size=n), "h": pd.Categorical(rng.choice(list("abc"), n))}
    return pd.DataFrame({f"x{i}": x[i] for i in range(4)} | {"y": y} | factors)


def reference_formula(terms=4):
    """Cubic splines of 20 functions each. With three terms, the null one is left out."""
    return "y ~ " + " + ".join(f"s(x{i}, k=20)" for i in range(terms))

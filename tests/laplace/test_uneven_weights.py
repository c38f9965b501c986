"""Counts that range over decades, where a few rows hold most of the residuals' variance."""

import numpy as np
import pandas as pd
import pytest

import gampymc as gm

ROWS, LEVELS = 600, 40


def counts(seed, sd, curve, noise):
    rng = np.random.default_rng(seed)
    x, z, g = rng.random(ROWS), rng.random(ROWS), rng.integers(LEVELS, size=ROWS)
    eta = 2 + curve(x) + sd * rng.normal(size=LEVELS)[g] + noise * rng.normal(size=ROWS)
    return pd.DataFrame({"x": x, "z": z, "g": pd.Categorical(g), "y": rng.poisson(np.exp(eta))})


def sizes(data):
    terms = gm.GAM("y ~ s(x) + s(z) + re(g)", "poisson").laplace(data).solution.structure.by_label
    return terms["s(x)"].size, terms["s(z)"].size


@pytest.mark.parametrize("sd", [2, 3])
def test_overdispersion_grows_no_basis(sd):
    for seed in range(10):
        assert max(sizes(counts(seed, sd, lambda x: np.sin(5 * x), 1))) == 20


def test_detail_is_still_found():
    for seed in range(3):
        weights = np.random.default_rng(100 + seed).normal(size=60) / 8
        data = counts(seed, 2, lambda x, w=weights: np.cos(np.pi * np.outer(x, range(60))) @ w, 0)
        along_x, along_z = sizes(data)
        assert along_x > 60 and along_z == 20

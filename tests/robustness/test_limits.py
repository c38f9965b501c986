"""Past a limit, the refusal states it, and comes before anything large is allocated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gampymc as gm
from gampymc.errors import GAMWarning
from tests.robustness.samples import base

ROWS, LEVELS = 20_000, (5, 140, 500, 2000, 2500, 4000)
GRID = np.linspace(0, 1, 30)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.uniform(size=(ROWS, 5)), columns=list("abcdy"))
    return numbers.assign(**{f"g{n}": rng.permutation(ROWS) % n for n in LEVELS})


@pytest.fixture(scope="module")
def fit():
    return gm.GAM("y ~ s(x)").fit(base())


def refused(action, limit, megabytes=20):
    tracemalloc.start()
    try:
        with pytest.raises(gm.GAMError, match=f"limit.*{limit}"):
            action()
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "terms",
    [
        "te(a, b, c, d, k=30)",
        "s(a, k=1000000000)",
        "s(a, b, k=100000)",
        "s(a, k=2900) + s(b, k=2900)",
        "s(a, b, k=1600) + te(c, d, k=40)",
        "s(a, k=2500) + fs(b, g5, k=120)",
        "C(g4000)",
        "C(g2000) + C(g2000):a",
        "C(g2000):C(g140)",
        "s(a, by=C(g4000))",
        "gp(a, by=C(g500))",
    ],
)
def test_too_many_coefficients(data, terms):
    refused(lambda: gm.GAM(f"y ~ {terms}").fit(data), "3,000", megabytes=50)


def test_too_many_coefficients_in_the_algebra():
    refused(lambda: gm.Kron(*[gm.Kron(*[gm.WhiteNoise1d(GRID, 1)] * 2)] * 2), "3,000", 50)


def test_terms_are_not_built_once_the_model_is_too_large(data):
    formula = "y ~ C(g2000) + C(g2000):a + s(a) + s(b, k=2900)"
    refused(lambda: gm.GAM(formula).fit(data), "3,000")


def test_too_many_sds_for_the_coefficients(data):
    refused(lambda: gm.GAM("y ~ s(a, by=C(g2500))").fit(data), "250,000,000")


def test_factors_that_cross_too_often():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=100_000), "a": rng.integers(5000, size=100_000)}
    data["b"] = rng.integers(4000, size=100_000)
    refused(lambda: gm.GAM("y ~ re(a) + re(b)").fit(data), "3,000", megabytes=50)


def test_a_basis_with_no_room_to_grow_warns(monkeypatch):
    monkeypatch.setattr("gampymc.latent.limits.MOST_COEFFICIENTS", 30)
    data = base(rows=500).eval("y = y + sin(90 * x)")
    with pytest.warns(GAMWarning, match=r"s\(x\) is too small"):
        gm.GAM("y ~ s(x)").laplace(data)


def test_too_many_draws(fit):
    model, many = gm.GAM("y ~ s(x)"), {"x": np.linspace(0, 1, 200_000)}
    refused(lambda: model.fit(base(), draws=10**9), "500,000,000")
    refused(lambda: model.fit(base(), chains=10**9), "500,000,000")
    refused(lambda: model.prior_predictive(base(), draws=10**9), "500,000,000")
    refused(lambda: fit.predict_draws(many), "4 GB")

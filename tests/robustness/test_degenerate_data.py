"""Few distinct values, null terms, and too little or too much noise."""

import arviz as az
import numpy as np
import pytest

import gampymc as gm
from tests.robustness.samples import base

CURVES = ["s(x)", "s(x, k=20)", "gp(x)", "gp(x, kernel='matern32', corrlen=0.3)"]


def fit(terms, data, family="gaussian", **options):
    return gm.GAM(f"y ~ {terms}", family).fit(data, progressbar=False, **options)


def repeated(values, truth):
    x = np.repeat(values, 15).astype(float)
    return {
        "x": x,
        "y": np.random.default_rng(0).normal(truth(x), 0.05),
        "z": np.cos(7.0 + x.argsort()),
    }


@pytest.mark.parametrize("family", ["gaussian", "t"])
@pytest.mark.parametrize("terms", [*CURVES, "s(x, period=4)", "te(x, z)", "s(x, z)"])
def test_four_values_give_their_means(terms, family):
    data = repeated([0, 1, 2, 3], np.square)
    means = gm.GAM(f"y ~ {terms}", family).laplace(data).predict().reshape(4, 15).mean(axis=1)
    assert means == pytest.approx([0, 1, 4, 9], abs=0.05)


def test_two_values_give_a_line():
    line = fit("s(x)", repeated([0, 2], np.square)).predict({"x": [0, 0.5, 1, 1.5, 2]})
    assert line == pytest.approx([0, 1, 2, 3, 4], abs=0.05)
    assert np.diff(line, 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "terms", [*CURVES, "s(x, period=4)", "te(z, x)", "s(z, x)", "gp(z, x)", "s(x, by=z)"]
)
def test_one_value_is_refused_by_name(terms):
    with pytest.raises(gm.GAMError, match="distinct values of x"):
        fit(terms, repeated([2], np.square))


@pytest.mark.parametrize("inference", ["auto", "nuts"])
def test_a_line_and_a_null_term(inference):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 200))
    both = fit("s(x) + s(z)", {"x": x, "z": z, "y": rng.normal(2 * x, 0.2)}, inference=inference)
    low, high = both.predict({"x": [0.1, 0.9], "z": 0.5})
    assert (high - low) / 0.8 == pytest.approx(2, abs=0.2)  # four standard errors
    assert both.effect("s(z)")["mean"].abs().max() < 0.15
    assert az.rhat(both.idata, var_names="rho")["rho"].max() < 1.01


@pytest.mark.parametrize("noise", [0, 1e-6, 2])
@pytest.mark.parametrize("terms", ["s(x)", "s(x, period=1)", "gp(x)", "gp(x, corrlen=0.3)"])
def test_any_amount_of_noise(terms, noise):
    band = fit(terms, base(noise), inference="nuts").predict_interval()
    assert (np.abs(band["mean"] - base(0).y) < 4 * band["sd"] + 1e-4).all()
    assert band["sd"].min() > 0 and band["sd"].max() < noise / 2 + 1e-3


@pytest.mark.parametrize("value", [0, 1e9])
@pytest.mark.parametrize("terms", ["x", "s(x)", "gp(x)", "re(g)"])
def test_a_constant_response(terms, value):
    flat = fit(terms, base().assign(y=value, g=np.arange(200) % 7))
    draws = flat.predict_draws(kind="observation").values
    assert np.abs(draws - value).max() < 1e-5 * max(1, value)

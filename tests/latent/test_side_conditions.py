"""A straight part that two terms share belongs to one. Least squares gives its value."""

import numpy as np
import pandas as pd
import pytest

import gampymc as gm

NOISE = 0.3
pytestmark = pytest.mark.filterwarnings("error::gampymc.GAMWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 1200))
    truth = 2 * x + np.cos(6 * x) / 2 - z
    groups = {name: pd.Categorical(np.arange(len(x)) % n) for name, n in [("g", 3), ("many", 60)]}
    return pd.DataFrame({"x": x, "z": z, "truth": truth, "y": rng.normal(truth, NOISE)} | groups)


@pytest.mark.parametrize("smooth", ["s(x)", "s(x, pc=0.5)", "s(scale(x))"])
def test_a_parametric_slope_is_that_of_least_squares(data, smooth):
    data = data.assign(y=data["y"] + data["z"])
    slope = gm.GAM(f"y ~ x + {smooth}").fit(data).idata.posterior["x"]
    error = NOISE / (data["x"].std() * np.sqrt(len(data)))
    assert slope.mean() == pytest.approx(np.polyfit(data["x"], data["y"], 1)[0], abs=0.1 * error)
    assert slope.std() == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize(
    "terms",
    [
        "s(x, z) + s(x)",
        "s(x) + s(z) + te(x, z)",
        "s(x) + x * g + z",
        "s(x) + s(z) + x * z",
        "s(x) + many + x + z",
        "s(x) + s(x, by=g, fx=TRUE, k=3) + z",
        "x + z + s(x, by=many, k=5, id=1)",
        "z + s(x, by=z) + s(x)",
    ],
)
def test_every_term_is_identified_and_the_fit_loses_nothing(data, terms):
    fit = gm.GAM(f"y ~ {terms}").fit(data)
    for label in fit.structure.by_label:
        if label != "Intercept":
            assert fit.effect(label)["sd"].max() < 1  # Split by the priors, it is about 10.
    edf = fit.posterior.edf.sum()
    assert np.mean((fit.predict() - data["truth"]) ** 2) < 2 * edf * NOISE**2 / len(data)


def test_a_far_row_in_two_variables_does_not_alias_them(data):
    far = data.copy()
    far.loc[0, ["x", "z"]] = 1e7
    far["y"] = 2 * far["x"] - far["z"] + data["y"] - data["truth"]
    fitted = gm.GAM("y ~ s(x, k=4) + s(z, k=4)").laplace(far).predict()
    assert np.std(fitted - far["y"]) == pytest.approx(NOISE, rel=0.05)

"""The PyMC model of the hyperparameters alone, outside the Gaussian family."""

import numpy as np
import pandas as pd
import pymc as pm
from numpy.testing import assert_allclose
from scipy.special import lambertw

import gampymc as gm

ROWS = 5  # in each group


def laplace_approximation(totals, log_sd):
    """For Poisson groups whose log means are Normal(0, sd²), with a standard normal log sd."""
    variance = np.exp(2 * log_sd)
    mode = variance * totals - lambertw(ROWS * variance * np.exp(variance * totals)).real
    fitted = ROWS * np.exp(mode)
    each = totals * mode - fitted - mode**2 / variance / 2 - np.log1p(variance * fitted) / 2
    return each.sum() - log_sd**2 / 2


def test_counts_have_the_laplace_approximation_and_its_slope():
    rng, g = np.random.default_rng(0), np.arange(12).repeat(ROWS)
    data = pd.DataFrame({"g": pd.Categorical(g), "y": rng.poisson(np.exp(rng.normal(size=12))[g])})
    priors = {"Intercept": 0, "re(g)": pm.LogNormal.dist(0, 1)}
    model = gm.GAM("y ~ re(g)", "poisson", priors=priors).to_pymc(data, marginal=True)
    logp, slope = (f(mode="FAST_COMPILE") for f in (model.compile_logp, model.compile_dlogp))
    (name,), totals = model.initial_point(), np.bincount(g, data.y)

    def expected(log_sd):
        return laplace_approximation(totals, log_sd)

    low, high = ({name: np.array(at)} for at in (-1.0, 0.4))
    assert_allclose(logp(high) - logp(low), expected(0.4) - expected(-1.0), atol=1e-5)
    assert_allclose(slope(high), (expected(0.4001) - expected(0.3999)) / 2e-4, atol=1e-4)

"""A spike in a coefficient's prior gets its share of the draws, or the fit is refused."""

import re

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import gampymc as gm

ROWS, SLAB = 50, 3.0


def sample(score):
    """Data whose least-squares slope is about `score` standard errors."""
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    x = stats.zscore(x)
    return {"x": x, "y": stats.zscore(noise - x * (x @ noise) / ROWS) + score * x / ROWS**0.5}


def share_of_spike(score, width):
    """With the intercept and sigma integrated out under flat priors, the likelihood is a t."""
    slopes = np.sinh(np.linspace(-28, 28, 20_001)) * 1e-11
    mass = (1 + (slopes - score / ROWS**0.5) ** 2) ** (1 - ROWS / 2) * np.gradient(slopes)
    mass *= stats.norm.pdf(slopes, 0, width) + stats.norm.pdf(slopes, 0, SLAB)
    return mass[np.abs(slopes) < 4 * width].sum() / mass.sum()


def fit(score, width):
    prior = pm.NormalMixture.dist([0.5, 0.5], [0, 0], [width, SLAB])
    return gm.GAM("y ~ x", priors={"x": prior}).fit(sample(score))


@pytest.mark.parametrize(("score", "width"), [(2, 1e-6), (3, 1e-9), (4, 1e-5)])
def test_a_spike_that_the_draws_miss_is_refused(score, width):
    with pytest.raises(gm.GAMError, match="'x' has a spike") as refusal:
        fit(score, width)
    said = re.search(r"about (\d+)%", str(refusal.value))
    assert int(said[1]) / 100 == pytest.approx(share_of_spike(score, width), abs=0.02)


@pytest.mark.parametrize(("score", "width"), [(3, 0.03), (8, 1e-5)])
def test_a_spike_as_wide_as_advised_or_without_mass_is_sampled(score, width):
    draws = fit(score, width).idata.posterior["x"].to_numpy()
    share = np.mean(np.abs(draws) < 4 * width)
    assert share == pytest.approx(share_of_spike(score, width), abs=0.05)  # 3 errors at ESS 1,000


def test_separated_data_under_a_cauchy_prior_have_no_spike():
    x = np.random.default_rng(0).normal(size=200)
    model = gm.GAM("y ~ x", "bernoulli", priors={"x": pm.Cauchy.dist(0, 0.01)})
    with pytest.warns(gm.GAMWarning, match="joint check failed"):
        fitted = model.fit({"x": x, "y": 1 * (x > 0)}, inference="importance")
    assert fitted.idata.posterior["x"].min() > 0

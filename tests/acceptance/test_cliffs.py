"""Skewed posteriors with default priors, against long NUTS; see `studies/cliffs.py`."""

import arviz as az
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

import gampymc as gm
from tests.acceptance.agreement import MEAN_TOLERANCE, SD_TOLERANCE, moments
from tests.acceptance.references import stored
from tests.benchmarks.cliffs import CASES
from tests.studies.cliffs import quantities


@pytest.mark.parametrize(
    "name", ["separated", "hidden_tail", "surfaces", "binary_slopes", "count_slopes", "ripples"]
)
def test_a_skewed_posterior_is_that_of_long_nuts(name):
    data = CASES[name].typed(CASES[name].data())
    fit = CASES[name].model().fit(data, progressbar=False)
    assert fit.posterior.problem is None
    for key, draws in quantities(fit, fit.idata.posterior, data).items():
        ours, reference = moments(draws), stored(name)[1][key]
        mean, sd = np.array(reference["mean"]), np.array(reference["sd"])
        assert np.all(
            np.abs(ours["mean"] - mean) < MEAN_TOLERANCE * sd + 2 * np.array(reference["mcse"])
        )
        # Far from the data the link has heavy tails, so that its sd is known only roughly.
        noise = az.mcse(draws, method="sd", chain_axis=0, draw_axis=1)
        assert np.all(np.abs(ours["sd"] - sd) < SD_TOLERANCE * sd + 3 * noise)


def test_a_level_with_no_events_has_the_sd_that_quadrature_gives():
    """Given the curve, the first level's log rate is an integral. Its k̂ often misses the tail."""
    rng = np.random.default_rng(800)
    x, g = rng.random(800), rng.choice(5, 800)
    data = {"x": x, "g": g, "y": (g > 0) * rng.poisson(np.exp(np.sin(6 * x)))}
    model = gm.GAM("y ~ C(g) + s(x)", "poisson")
    fit = model.fit(data, random_seed=0, progressbar=False)
    prior = model.prior_predictive(data, draws=20_000, random_seed=0).prior["Intercept"].to_numpy()
    exposure = np.exp(fit.effect("s(x)", {"x": x[g == 0]})["mean"]).sum()
    grid = np.linspace(-40, 0, 801)
    weights = softmax(norm.logpdf(grid, prior.mean(), prior.std()) - exposure * np.exp(grid))
    sd = np.sqrt(weights @ (grid - weights @ grid) ** 2)
    assert fit.idata.posterior["Intercept"].std() == pytest.approx(sd, rel=SD_TOLERANCE)

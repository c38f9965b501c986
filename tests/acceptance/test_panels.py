"""Short series beside an effect for each subject, where the trend depends on the correlation."""

import numpy as np
import pandas as pd
import pytest

import gampymc as gm
from tests.series import panel
from tests.studies.misfit import failures

FORMULA = "y ~ s(x) + re(g) + ar(t, by=g)"
DATA = pd.DataFrame(panel(np.random.default_rng(1), 40, 4, 0.95))


@pytest.fixture(scope="module")
def fit():
    return gm.GAM(FORMULA).fit(DATA, random_seed=0)


def assert_the_mean_is_that_of_the_draws(fit, data):
    draws = np.asarray(fit.predict_draws(data, kind="link")).reshape(-1, len(data))
    mean = fit.predict_interval(data, kind="link")["mean"]
    # The coefficients are drawn afresh at each ρ, so the two differ as independent draws do.
    assert np.all(np.abs(mean - draws.mean(axis=0)) < 5 * draws.std(axis=0) / len(draws) ** 0.5)


@pytest.mark.parametrize("ahead", [0, 4])
def test_the_mean_given_the_past_is_that_of_the_draws(fit, ahead):
    assert_the_mean_is_that_of_the_draws(fit, DATA.assign(t=DATA.t + ahead))


def test_the_mean_of_a_latent_forecast_is_that_of_the_draws():
    counts = DATA.assign(y=np.random.default_rng(0).poisson(np.exp(2 + DATA.y)))
    fit = gm.GAM(FORMULA, "poisson").fit(counts, random_seed=0)
    assert_the_mean_is_that_of_the_draws(fit, DATA.assign(t=DATA.t + 4))


def test_effects_that_can_take_the_place_of_the_noise_are_no_misfit(fit):
    assert not failures(fit)

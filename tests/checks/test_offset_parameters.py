"""Where a family's parameters can make up for η, its wide posterior is no sign of leverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gampymc as gm
from gampymc.checks.standardised import Residuals, few_draws
from gampymc.families.start import Batch


@pytest.mark.filterwarnings("error:The residuals", "ignore:Pareto k", "ignore:Importance sampling")
@pytest.mark.parametrize("family", ["ordered_beta", "zero_inflated_poisson"])
def test_the_leverages_add_up_to_about_the_number_of_coefficients(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.random(300) < expit(x) if family == "ordered_beta" else rng.poisson(np.exp(x / 3 - 1))
    data = pd.DataFrame({"x": x, "y": 1.0 * y})
    fit = gm.GAM("y ~ x", family).fit(data, inference="importance", draws=250, progressbar=False)
    rows = Residuals(fit, few_draws(fit), Batch(fit.observations.table, fit.response, {}))
    assert 1 < rows.leverage.sum() < 4  # There are two, and the sketch is good to about 20%.

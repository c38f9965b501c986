"""Skewed posteriors with default priors, against long NUTS; see `studies/cliffs.py`."""

import arviz as az
import numpy as np
import pytest

from tests.acceptance.agreement import MEAN_TOLERANCE, SD_TOLERANCE, moments
from tests.acceptance.references import stored
from tests.benchmarks.cliffs import CASES
from tests.studies.cliffs import quantities


@pytest.mark.parametrize(
    "name", ["separated", "hidden_tail", "surfaces", "binary_slopes", "count_slopes"]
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

"""Reports of a `gev` fit, whose support moves with its parameters."""

import numpy as np
import pytest
from scipy import stats

import gampymc as gm


@pytest.mark.filterwarnings("ignore::gampymc.errors.GAMWarning")
def test_scores_are_finite_where_some_values_rule_a_row_out():
    rng = np.random.default_rng(0)
    x = rng.random(200)
    y = 3 * x + stats.genextreme.rvs(0.4, size=200, random_state=rng)
    fit = gm.GAM("y ~ x", "gev").fit({"x": x, "y": y}, inference="plugin", draws=200)
    assert np.isneginf(fit.to_idata("log_likelihood").log_likelihood["y"]).any()
    loo = fit.loo()
    assert loo.warning  # of the rows at the edge, while the others have about their true density
    assert np.isfinite(loo.elpd)
    assert np.median(np.abs(loo.elpd_i - stats.genextreme.logpdf(y - 3 * x, 0.4))) < 0.15
    assert 0 < fit.summary().deviance_explained < 1

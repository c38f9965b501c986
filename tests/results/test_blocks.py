import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from gampymc.results.scores.loo import pointwise


def test_draws_of_many_rows_are_those_of_each_row(lab):
    """There are enough rows for several blocks to share one evaluation of the bases."""
    fit, data = lab.fit("groups"), lab.data.assign(site=["new", *lab.data.site[1:]])
    rows = np.arange(3100) % len(data)
    few, many = (fit.predict_draws(each).to_numpy()[0] for each in (data, data.iloc[rows]))
    assert np.allclose(many, few[:, rows], rtol=0, atol=1e-12)


def test_a_contrast_is_exact_where_all_or_some_terms_cancel(lab):
    fit, a = lab.fit("by"), lab.data
    b = a.assign(g="b", x=np.where(a.x > 0.8, a.x - 0.01, a.x))
    draws = (fit.predict_draws(a) - fit.predict_draws(b)).to_numpy().reshape(4000, -1)
    band, same = fit.contrast(a, b, ci_prob=0.9), (a.g == "b") & (a.x <= 0.8)
    assert (band[same] == 0).all(axis=None)
    assert (fit.contrast(a, a) == 0).all(axis=None)
    assert band["sd"].to_numpy() == pytest.approx(draws.std(axis=0))
    assert band["upper"].to_numpy() == pytest.approx(np.quantile(draws, 0.95, axis=0), abs=1e-6)


@pytest.mark.parametrize("spread", [1e-3, 1.0, 30.0, 200.0])
def test_smoothing_is_arvizs_however_wide_the_likelihoods_are(spread):
    logs = spread * np.random.default_rng(0).normal(size=(5, 4000))
    with np.errstate(all="ignore"):
        elpd, density, k = pointwise(logs, int(3 * np.sqrt(4000)))
        weights, expected = array_stats.psislw(logs, r_eff=1.0, axis=-1)
    assert k == pytest.approx(expected)
    assert elpd == pytest.approx(logsumexp(weights + logs, axis=1))
    assert density == pytest.approx(logsumexp(logs, axis=1) - np.log(4000))

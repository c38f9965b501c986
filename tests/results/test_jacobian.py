"""Scores of a transformed response are densities of the data's own column."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

import gampymc as gm

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")

SLOPES = {
    "log(y)": lambda d: 1 / d.y,
    "log10(y / t)": lambda d: 1 / (d.y * np.log(10)),
    "log(y / (1 - y))": lambda d: 1 / (d.y * (1 - d.y)),
    "asin(sqrt(y))": lambda d: 0.5 / np.sqrt(d.y * (1 - d.y)),
    "I(-100 * y + t)": lambda d: 100 + 0 * d.y,
}


@pytest.mark.parametrize("left", SLOPES)
def test_the_log_likelihood_holds_the_slope_of_the_transform(lab, left):
    data = lab.data.assign(y=np.r_[1e-12, 1 - 1e-7, lab.data.share[2:]])
    fit = lab.new(f"{left} ~ x", data, draws=25)
    idata = fit.to_idata("log_likelihood")
    (found,), (z,) = idata.log_likelihood.values(), idata.observed_data.values()
    mean, sigma = (fit.predict_draws(kind=kind) for kind in ("mean", "sigma"))
    expected = stats.norm.logpdf(z, mean, sigma) + np.log(SLOPES[left](data).to_numpy())
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_model_of_the_log_scores_as_the_lognormal_does(lab, tmp_path):
    data = lab.data.assign(y=1000 * lab.data.positive, seen=lab.data.index % 4 > 0)
    lab.new("log(y) ~ x", data).save(tmp_path / "fit.nc")
    logged, direct = gm.load(tmp_path / "fit.nc"), lab.new("y ~ x", data, family="lognormal")
    assert logged.loo().elpd == pytest.approx(direct.loo().elpd, abs=0.5)
    assert az.loo(logged.to_idata("log_likelihood")).elpd == pytest.approx(logged.loo().elpd)
    first, second = (fit.cross_validate(data, 2).elpd for fit in (logged, direct))
    assert first == pytest.approx(second, abs=0.5)
    data["status"] = np.where(data.seen, "none", "right")
    logged = lab.new("censored(log(y), status) ~ x", data)
    direct = lab.new("censored(y, status) ~ x", data, family="lognormal")
    assert logged.loo().elpd == pytest.approx(direct.loo().elpd, abs=0.5)


def test_a_transform_with_no_slope_is_named(lab):
    with pytest.warns(gm.GAMWarning, match=r"of sqrt\(count\), and cannot be compared"):
        lab.new("sqrt(count) ~ x", lab.data).loo()


def test_a_file_without_data_holds_no_untransformed_response(lab, tmp_path):
    lab.new("log(positive) ~ x", lab.data, draws=25).save(tmp_path / "fit.nc", data=False)
    assert gm.load(tmp_path / "fit.nc").observations.untransformed is None

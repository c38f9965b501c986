"""`save(path, data=False)`."""

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gampymc as gm
from gampymc.families.real import StudentT
from tests.storage import write_fixtures as fixtures
from tests.storage.test_netcdf import DATA, MODELS, NEW, QUICK

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")


def reloaded(fit, path, **own):
    fit.save(path / "fit.nc", data=False)
    return gm.load(path / "fit.nc", **own)


@pytest.mark.parametrize("name", MODELS)
def test_it_answers_for_new_rows_as_the_original_does(name, tmp_path):
    fit, new = MODELS[name].fit(DATA, **QUICK), NEW.assign(count=4)
    loaded = reloaded(reloaded(fit, tmp_path), tmp_path)
    smooth = next((label for label in fit.labels if "(a" in label), "a")
    for results in (
        lambda each: each.predict_interval(new, "observation"),
        lambda each: each.predict_interval(dd.from_pandas(new, 2)).compute(),
        lambda each: each.effect(smooth, DATA, derivative=1),
        lambda each: each.contrast(new, new[:1]),
    ):
        pd.testing.assert_frame_equal(results(loaded), results(fit), check_exact=True)
    assert str(loaded.summary()) == str(fit.summary())
    assert repr(loaded) == repr(fit)


@pytest.mark.parametrize("lazy", [False, True])
def test_the_file_holds_no_response_weight_or_covariate(lazy, tmp_path):
    data = DATA.assign(w=1 + DATA.b)
    model = gm.GAM("y ~ s(a, k=5) + c + re(g)")
    fit = model.fit(dd.from_pandas(data, 2) if lazy else data, weights="w", **QUICK)

    def held(**options):
        fit.save(tmp_path / "fit.nc", **options)
        content = (tmp_path / "fit.nc").read_bytes()
        return {k: sum(v.tobytes() in content for v in data[k].to_numpy()) for k in "ywac"}

    assert held() == dict.fromkeys("ywac", len(data))
    found = held(data=False)
    assert found.pop("a") <= 5 and found == {"y": 0, "w": 0, "c": 2}  # knots, and a range
    with az.from_netcdf(tmp_path / "fit.nc") as idata:
        assert all("row" not in group.dims for group in idata.subtree)
        assert "sigma" in idata.posterior


def test_calls_that_need_rows_say_so(tmp_path):
    fit = reloaded(gm.GAM("y ~ s(a, by=g)").fit(DATA, **QUICK), tmp_path)
    label = fit.labels[-1]
    for call in (
        *(fit.predict, fit.predict_interval, fit.predict_draws, fit.predict_marginals),
        *(fit.residuals, fit.check, fit.loo, fit.plot),
        lambda: fit.pymc_model,
        lambda: fit.effect(label),
        lambda: fit.difference(label, "u", "v"),
        lambda: fit.partial_residuals(label),
        lambda: fit.predict_grid("a"),
        lambda: fit.to_idata("log_likelihood"),
    ):
        with pytest.raises(gm.GAMError, match="saved with data=False"):
            call()
    assert "prior" in fit.to_idata(["prior", "log_prior"]).children
    with pytest.raises(gm.GAMError, match="True or False"):
        fit.save(tmp_path / "fit.nc", data=DATA)


def test_the_users_own_code_is_still_checked(tmp_path):
    class Mine(StudentT):
        name = "mine"

    class Changed(Mine):
        def log_likelihood(self, response, eta, log_sigma, log_nu):
            return super().log_likelihood(response, eta, 2 * log_sigma, log_nu)

    fit = gm.GAM(fixtures.algebra(), Mine).fit(DATA, "y", **QUICK)
    loaded = reloaded(fit, tmp_path, formula=fixtures.algebra(), family=Mine)
    np.testing.assert_array_equal(loaded.predict(NEW), fit.predict(NEW))
    with pytest.raises(gm.GAMError, match="family gives other values"):
        gm.load(tmp_path / "fit.nc", fixtures.algebra(), family=Changed)
    kernel = gm.create_from_kernel1d(lambda s, t, shift: np.minimum(s, t.T) + shift)
    other = gm.Function(lambda t: t**2) + kernel([0, 1], shift=1.0)
    with pytest.raises(gm.GAMError, match="term 'term_2' gives other values"):
        gm.load(tmp_path / "fit.nc", other, family=Mine)

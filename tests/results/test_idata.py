import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import gampymc as gm
from gampymc.results.idata import GROUPS
from gampymc.results.scores import loo
from gampymc.results.scores.loo import pointwise


@pytest.fixture(scope="module")
def stated(lab):
    """A model with every kind of prior, and a dropped row."""
    priors = {
        "s(x)": pm.HalfNormal.dist(3),
        "z": pm.Laplace.dist(0.5, 0.1),
        "w": pm.Normal.dist(-1, 2),
        "t": 0.01,
        "sigma": 0.2,
    }
    data = lab.data.assign(x=lab.data.x.mask(lab.data.index == 3))
    formula = "y ~ s(x, k=8) + z + w + t + g + re(site)"
    return lab.new(formula, data, priors=priors, inference="importance", draws=200, chains=2)


def test_idata_has_named_groups_and_survives_netcdf(stated, tmp_path):
    stated.idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with az.from_netcdf(tmp_path / "fit.nc") as idata:
        assert idata.attrs["inference"] == "importance"
        assert idata.attrs["tier"] == stated.certificate.tier
        assert idata.attrs["k_hat"] == stated.certificate.k_hat
        assert {"Intercept", "s(x)", "s(x)_sd", "rho", "z"} <= set(idata.posterior)
        assert not {"sigma", "t"} & set(idata.posterior)
        assert (idata.constant_data["sigma"], idata.constant_data["t"]) == (0.2, 0.01)
        assert idata.observed_data["row"][:5].values.tolist() == [0, 1, 2, 4, 5]
        assert {"g[b]", "re(site)[s11]", "rho[s(x)_sd]"} <= set(az.summary(idata).index)
    with pytest.raises(gm.GAMError, match="Did you mean 'log_likelihood'"):
        stated.to_idata("loglikelihood")


@pytest.mark.parametrize("name", ["flow rate (m/s)", "draw", "sigma", "row", "rho_dim"])
def test_awkward_column_names_do_not_collide(lab, name, tmp_path):
    fit = lab.new(f"y ~ `{name}`", lab.data.rename(columns={"x": name}), draws=50)
    fit.idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    (values,) = fit.idata.constant_data.data_vars.values()
    assert values.values.tolist() == lab.data.x.tolist()
    assert name in repr(fit.summary())


@pytest.mark.parametrize("name", ["stated", "weighted", "scale", "binomial"])
def test_densities_agree_with_pymc(lab, stated, name):
    fit = stated if name == "stated" else lab.fit(name)
    ours = fit.to_idata(["log_likelihood", "log_prior"]).isel(draw=slice(3))
    options = {"extend_inferencedata": False, "progressbar": False, "model": fit.pymc_model}
    options["compile_kwargs"] = {"mode": "FAST_COMPILE"}
    for group, compute in (
        ("log_likelihood", pm.compute_log_likelihood),
        ("log_prior", pm.stats.compute_log_prior),
    ):
        theirs = compute(fit.idata.isel(draw=slice(3)), **options)
        assert set(ours[group]) == set(theirs)
        for variable in theirs:
            assert ours[group][variable].dims == theirs[variable].dims
            assert ours[group][variable].values == pytest.approx(theirs[variable].values, abs=1e-6)


def test_posterior_predictive_agrees_with_pymc(lab):
    fit = lab.fit("poisson")
    ours = fit.to_idata("posterior_predictive").posterior_predictive["count"]
    theirs = pm.sample_posterior_predictive(
        fit.idata.isel(draw=slice(100)),
        fit.pymc_model,
        random_seed=0,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    ).posterior_predictive["count"]
    assert (ours.dims, ours.dtype) == (theirs.dims, theirs.dtype)
    z = ((theirs - ours.mean(["chain", "draw"])) / ours.std(["chain", "draw"])).values
    assert np.abs(z.mean(axis=(0, 1))).max() < 5 / np.sqrt(400)
    assert z.std() == pytest.approx(1, abs=0.03)


def test_prior_draws_follow_the_joint_model(lab):
    priors = {"z": pm.Laplace.dist(0.5, 0.1), "re(site)": pm.Uniform.dist(1, 2)}
    model = gm.GAM("y ~ gp(x) + z + re(site)", priors=priors)
    ours, joint = model.prior_predictive(lab.data.iloc[::5]), model.to_pymc(lab.data.iloc[::5])
    names = ["Intercept", "z", "re(site)", "re(site)_sd", "gp(x)", "gp(x)_corrlen", "sigma", "y"]
    theirs = pm.draw([joint[name] for name in names], 500, random_seed=0, mode="FAST_COMPILE")
    for name, draws in zip(names, theirs, strict=True):
        own = ours["prior_predictive" if name == "y" else "prior"][name].values.reshape(500, -1)
        for column in (0, -1):
            assert stats.ks_2samp(own[:, column], draws.reshape(500, -1)[:, column]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ s(x) + re(site)", "poisson"),
        (["clumped ~ s(x)", "alpha ~ s(x)"], "negativebinomial"),
        (["positive ~ s(x)", "alpha ~ s(x)"], "gamma"),
        (["share ~ s(x)", "kappa ~ s(x)"], "beta"),
        (["y ~ s(x)", "sigma ~ s(x)", "nu ~ s(x)"], "t"),
    ],
)
def test_heavy_tailed_priors_give_finite_observations(lab, formula, family):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        idata = gm.GAM(formula, family).prior_predictive(lab.data, draws=2000)
    (draws,) = idata.prior_predictive.data_vars.values()
    assert draws.shape == (1, 2000, 200)
    assert np.isfinite(draws).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["base", "binomial"])
def test_loo_is_arvizs(lab, name):
    fit = lab.fit(name)
    ours, theirs = fit.loo(), az.loo(fit.to_idata("log_likelihood"), pointwise=True)
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))
    assert ours.pareto_k.values == pytest.approx(theirs.pareto_k.values, abs=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_loo_has_arvizs_log_weights_and_computes_only_those_that_are_read(lab, monkeypatch):
    fit, read, compute = lab.fit("base"), [], loo.log_weights
    monkeypatch.setattr(loo, "log_weights", lambda x, n: read.append(len(x)) or compute(x, n))
    ours, idata = fit.loo(), fit.to_idata("log_likelihood")
    theirs = az.loo(idata, pointwise=True)
    az.compare({"ours": ours, "theirs": theirs})
    for picked, count in [({"row": [7, 2]}, 2), ({"row": 5, "chain": 1}, 3), ({"row": []}, 3)]:
        found = ours.log_weights.isel(picked).load()
        xr.testing.assert_allclose(found, theirs.log_weights.isel(picked).transpose(*found.dims))
        assert sum(read) == count
    parts = [az.loo_subsample(idata, 20, log_weights=each) for each in (ours, theirs)]
    assert parts[0].elpd == pytest.approx(parts[1].elpd)


def test_loo_copes_with_flat_and_dominated_weights():
    logs = np.stack([np.full(1000, -2.0), -(np.linspace(0, 1, 1000) ** 2000) * 1e5])
    with np.errstate(all="ignore"):
        elpd, density, k = pointwise(logs, 90)
    assert (elpd[0], density[0], k[0]) == pytest.approx((-2, -2, 0))
    assert np.isfinite(elpd[1])
    assert k[1] > 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compare_prefers_the_curve(lab):
    results = {"line": lab.new("y ~ x", lab.data).loo(), "curve": lab.fit("base").loo()}
    assert az.compare(results).index[0] == "curve"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("inference", ["importance", "nuts", "plugin", "quadrature", "joint_nuts"])
def test_arviz_reads_the_result(lab, inference):
    plt.switch_backend("agg")
    fit = lab.new("y ~ s(x, k=6)", lab.data.iloc[::5], inference=inference, draws=100, chains=2)
    idata, names = fit.to_idata(GROUPS), ["s(x)_sd", "sigma"]
    az.diagnose(idata)
    assert list(az.psense_summary(idata, var_names=names).index) == names
    az.plot_trace_dist(idata, var_names=names)
    az.plot_forest(idata, var_names=names)
    az.plot_prior_posterior(idata, var_names=names)
    az.plot_ppc_dist(idata, num_samples=3)
    az.plot_loo_pit(idata)
    if "nuts" in inference:
        az.plot_energy(idata)
    plt.close("all")

"""Correlated, crossed and nested random effects, against lme4, dense algebra and plain NUTS."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import gampymc as gm
from gampymc.latent.variables import reported
from gampymc.results.panels import term_panels

LABEL, FORMULA = "re(subject, 1 + days)", "y ~ days + (days|subject)"
# lme4 2.0.6, by REML on `study()`: the sds, the correlation and sigma; then the fixed effects.
LME4 = [28.25692, 5.547557, 0.4001166, 24.53094, 243.2055, 9.560983]


def study(subjects=18):
    """Simulated, with the design of the sleep study of Belenky and others (2003)."""
    rng = np.random.default_rng(0)
    subject, days = np.divmod(np.arange(10 * subjects), 10)
    own = rng.normal(size=(subjects, 2)) @ [[25, 3], [0, 5]]
    mean = 250 + 10 * days + own[subject, 0] + own[subject, 1] * days
    data = pd.DataFrame({"subject": subject, "days": days, "y": rng.normal(mean, 25).round(2)})
    return data.assign(late=np.where(days < 5, "no", "yes"), count=rng.poisson(np.exp(mean / 150)))


@pytest.fixture(scope="module")
def fit():
    return gm.GAM(FORMULA).fit(study(), random_seed=0)


def test_without_its_priors_the_mode_is_that_of_lme4():
    flat = pm.LogNormal.dist(0, 1e3)
    priors = {LABEL: flat, "sigma": flat, f"{LABEL}_corr": pm.LKJCorr.dist(n=2, eta=1e-4)}
    priors |= dict.fromkeys(["Intercept", "days"], pm.Normal.dist(0, 1e5))
    step = gm.GAM(FORMULA, priors=priors).laplace(study())
    names = [f"{LABEL}_sd[Intercept]", f"{LABEL}_sd[days]", f"{LABEL}_corr[Intercept, days]"]
    found = [step.hyperparameters[name] for name in (*names, "sigma")]
    assert_allclose([*found, *step.coefficients[:2]], LME4, rtol=1e-3)


@pytest.mark.parametrize("subjects", [12, 60])
def test_the_criterion_is_the_dense_density_of_y_under_an_lkj_prior(subjects):
    data = study(subjects).assign(item=np.arange(10 * subjects) % 53)
    data["late"] = np.where(data.days % 2, "yes", "no")  # so that no column is centred
    label = "re(subject, 1 + days + late)"
    priors = dict.fromkeys([label, "re(item)", "sigma"], pm.HalfNormal.dist(30))
    priors["Intercept"] = pm.Normal.dist(200, 100)
    step = gm.GAM("y ~ (days + late|subject) + re(item)", priors=priors).laplace(data)
    structure, x = step.solution.structure, np.c_[data.days**0, data.days, data.late == "yes"]
    same = {k: data[k].to_numpy()[:, None] == data[k].to_numpy() for k in ("subject", "item")}

    def natural(rho):
        shown = reported(structure, structure.values(rho))
        return np.concatenate([hyper.value for hyper in shown])

    def dense(rho):
        *sds, item, sigma, a, b, c = values = natural(rho)
        correlation = np.array([[1, a, b], [a, 1, c], [b, c, 1]])
        covariance = same["subject"] * (x * sds @ correlation @ (x * sds).T)
        covariance += 100**2 + item**2 * same["item"] + sigma**2 * np.eye(len(x))
        prior = (
            stats.halfnorm(scale=30).logpdf(values[:5]).sum() + np.linalg.slogdet(correlation)[1]
        )
        volume = np.linalg.slogdet(optimize.approx_fprime(rho, natural))[1]
        return stats.multivariate_normal(cov=covariance).logpdf(data.y - 200) + prior + volume

    points = step.rho_hat + np.random.default_rng(0).normal(0, 0.5, (4, 8))
    assert np.ptp([step.criterion(rho) + dense(rho) for rho in points]) < 1e-4


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_posterior_is_that_of_long_nuts_on_a_model_written_out(family):
    data, unit = study(), {"gaussian": 30.0, "poisson": 0.3}[family]
    data["y"] = data["y"] - 250 if family == "gaussian" else data["count"]
    subject, days = data.subject.to_numpy(), data.days.to_numpy()
    with pm.Model():
        sd, r = pm.HalfNormal("sd", unit, shape=2), 2 * pm.Beta("share", 2, 2) - 1  # LKJ(2)
        z, beta = pm.Normal("z", shape=(2, 18)), pm.Normal("beta", 0, 10 * unit, shape=2)
        slopes = sd[1] * (r * z[0] + pm.math.sqrt(1 - r**2) * z[1])
        eta = beta[0] + sd[0] * z[0][subject] + (beta[1] + slopes[subject]) * days
        pm.Deterministic("all", pm.math.stack([sd[0], sd[1], r, beta[1], slopes[0]]))
        if family == "gaussian":
            pm.Normal("y", eta, pm.HalfNormal("sigma", unit), observed=data.y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=data.y)
        options = {"target_accept": 0.95, "progressbar": False, "random_seed": 0}
        reference = pm.sample(5000, chains=2, cores=1, **options).posterior["all"].to_numpy()

    priors = dict.fromkeys([LABEL, "sigma"][: 1 + (family == "gaussian")], pm.HalfNormal.dist(unit))
    priors |= dict.fromkeys(["Intercept", "days"], pm.Normal.dist(0, 10 * unit))
    for inference in ("auto", "joint_nuts"):
        model = gm.GAM(FORMULA, family, priors=priors)
        ours = model.fit(data, inference=inference, random_seed=0).idata.posterior
        columns = [ours[f"{LABEL}_sd"], ours[f"{LABEL}_corr"][..., 0, 1], ours["days"]]
        ours = np.dstack([*columns, ours[LABEL][..., 1]])
        for pair in zip(np.moveaxis(ours, 2, 0), np.moveaxis(reference, 2, 0), strict=True):
            for name, statistic in (("mean", np.mean), ("sd", np.std)):
                error = np.hypot(*(az.mcse(draws, method=name) for draws in pair))
                assert abs(statistic(pair[0]) - statistic(pair[1])) < 4.5 * error


def test_a_new_group_draws_its_effects_with_their_correlation(fit):
    posterior, days = fit.idata.posterior, np.array([-6, 0, 9])
    sd, correlation = (posterior[f"{LABEL}_{k}"].to_numpy() for k in ("sd", "corr"))
    covariance = (sd[..., None] * correlation * sd[..., None, :]).mean(axis=(0, 1))
    x, new = np.c_[np.ones(3), days], {"subject": [99] * 3, "days": days}
    expected = np.sqrt(np.vecdot(x @ covariance, x))
    assert_allclose(fit.effect(LABEL, new)["sd"], expected, rtol=1e-6)
    own = fit.predict_draws(new) - fit.predict_draws(new, exclude=LABEL)
    assert_allclose(own.std(["chain", "draw"]), expected, rtol=0.08)


def test_reports_name_the_correlation_and_a_saved_fit_keeps_it(fit, tmp_path):
    text = str(fit.summary())
    assert f"{LABEL}_corr[Intercept, days]" in text
    assert "LKJCorr(eta=2)" in text
    fit.check()
    fit.plot()
    fit.save(tmp_path / "fit.nc")
    loaded, new = gm.load(tmp_path / "fit.nc"), {"subject": [3, 99], "days": [4, 4]}
    assert str(loaded.summary()) == text
    assert_allclose(loaded.predict_interval(new), fit.predict_interval(new))


@pytest.mark.parametrize(
    ("origin", "family"), [(2000, "gaussian"), (-500, "gaussian"), (2000, "gamma")]
)
def test_slopes_on_a_covariate_far_from_zero_are_found(origin, family):
    data = study(60)
    model = gm.GAM(FORMULA, family)
    near, far = model.laplace(data), model.laplace(data.assign(days=data.days + origin))
    name = f"{LABEL}_sd[days]"
    assert far.hyperparameters[name] == pytest.approx(near.hyperparameters[name], rel=0.15)


def years(groups):
    rng, g = np.random.default_rng(1), np.repeat(np.arange(groups), 11)
    x = np.tile(np.arange(-5.0, 6), groups)
    y = rng.normal(size=groups)[g] + (0.1 + 0.15 * rng.normal(size=groups)[g]) * x
    return pd.DataFrame({"g": g, "x": x + 2005, "y": y + rng.normal(size=len(g))})


def test_default_priors_leave_the_slopes_on_a_year_to_the_data():
    """With the year centred, lme4 gives the slopes an sd of 0.1397, and `x` one of 0.0306."""
    fit = gm.GAM("y ~ x + (x|g)").fit(years(30))
    draws = fit.idata["posterior"]
    assert draws["re(g, 1 + x)_sd"][..., 1].median() == pytest.approx(0.1397, rel=0.1)
    assert draws["x"].std() == pytest.approx(0.0306, rel=0.1)
    assert "of the centred effects" in str(fit.summary())

    # What is reported is the covariance of the effects at the year 0, in PyMC's model too.
    sds, corr = (draws[f"re(g, 1 + x)_{name}"].to_numpy()[0, 0] for name in ("sd", "corr"))
    at_mean = np.array([1, 2005]) * sds @ corr @ (np.array([1, 2005]) * sds)
    assert at_mean**0.5 == pytest.approx(draws["re(g, 1 + x)_centred_sd"][0, 0, 0].item())
    model = fit.pymc_model
    given = {each: draws[each.name].to_numpy()[0, 0] for each in model.free_RVs}
    for name in ("re(g, 1 + x)_sd", "re(g, 1 + x)_corr", "re(g, 1 + x)"):
        found = model[name].eval(given, on_unused_input="ignore", mode="FAST_COMPILE")
        assert_allclose(found, draws[name][0, 0], rtol=1e-7)


@pytest.mark.parametrize("groups", [30, 60])
def test_a_year_gives_the_fit_of_its_centred_values(groups, tmp_path):
    data, new = years(groups), pd.DataFrame({"g": [0, 1, 999], "x": [2001.0, 2012, 2009]})
    model = gm.GAM("y ~ x + (x|g)")
    model.fit(data, inference="plugin").save(tmp_path / "fit.nc")
    far, near = (
        gm.load(tmp_path / "fit.nc"),
        model.fit(data.assign(x=data.x - 2005), inference="plugin"),
    )
    expected = near.predict_interval(new.assign(x=new.x - 2005))
    assert_allclose(
        far.predict_interval(new), expected, atol=5 * expected["sd"].max() * 2 / 4000**0.5
    )
    assert_allclose(far.predict(), near.predict(), atol=1e-5)


@pytest.mark.parametrize("role", ["sd", "corr"])
def test_a_stated_prior_leaves_the_slopes_on_a_year_to_the_data(role):
    """lme4 gives them an sd of 0.1397."""
    prior = pm.HalfNormal.dist(2) if role == "sd" else pm.LKJCorr.dist(n=2, eta=1)
    model, data = gm.GAM("y ~ x + (x|g)", priors={f"re(g, 1 + x)_{role}": prior}), years(30)
    far, near = (model.fit(data.assign(x=data.x - at)) for at in (0, 2005))
    assert far.summary().terms.loc["re(g, 1 + x)[x]", "sd"] == pytest.approx(0.1397, rel=0.1)
    stated = far.summary().priors.loc[f"re(g, 1 + x)_{role}"]
    assert stated.source == "stated" and stated.prior.endswith("of the centred effects")
    assert_allclose(far.predict(), near.predict(), atol=0.05)  # a tenth of a posterior sd
    if role == "sd":
        assert np.isfinite(far.cross_validate(data, 2).elpd)
        assert far.check().priors["p_value"].min() > 0.01


def test_pinned_values_concern_the_uncentred_effects():
    priors = {"re(g, 1 + x)": [2.0, 0.001], "re(g, 1 + x)_corr": 0.0, "sigma": 1.0}
    data = years(30)
    step = gm.GAM("y ~ 0 + (x|g)", priors=priors).laplace(data)
    x = np.column_stack([np.full(11, 2.0), 0.001 * data.x[:11]])
    smoother = x @ np.linalg.solve(x.T @ x + np.eye(2), x.T)
    assert_allclose(
        step.predict(), (data.y.to_numpy().reshape(30, 11) @ smoother).ravel(), atol=1e-7
    )


def test_several_slopes_are_plotted_one_at_a_time():
    data = study(70).assign(z=np.cos(np.arange(700)))
    fit = gm.GAM("y ~ days + (days + z|subject)").fit(data, random_seed=0)
    assert len(term_panels(fit, "re(subject, 1 + days + z)", 0.9)) == 2


def test_a_correlation_pinned_at_zero_gives_independent_effects():
    pinned = gm.GAM(FORMULA, priors={f"{LABEL}_corr": 0}).laplace(study())
    apart = gm.GAM("y ~ days + (days||subject)").laplace(study())
    assert_allclose(pinned.predict(), apart.predict(), rtol=1e-7)


@pytest.mark.parametrize(
    "priors",
    [
        {f"{LABEL}_corr": 1},
        {f"{LABEL}_corr": np.eye(3)},
        {f"{LABEL}_corr": pm.Beta.dist(2, 2)},
        {f"{LABEL}_corr": pm.LKJCorr.dist(n=3, eta=2)},
        {LABEL: pm.LKJCorr.dist(n=2, eta=2)},
    ],
)
def test_a_prior_that_does_not_suit_a_correlation_is_refused(priors):
    with pytest.raises(gm.GAMError, match="LKJCorr"):
        gm.GAM(FORMULA, priors=priors).laplace(study())


def test_in_a_users_model_old_and_new_groups_have_the_stated_covariance():
    priors = {LABEL: [2.0, 1.0], f"{LABEL}_corr": -0.8}
    terms = gm.Additive("(days|subject)", study(), priors=priors)
    with pm.Model():
        terms.prior("f")
        values = terms.conditional("new", {"subject": [0, 0, 99, 99], "days": [0, 2, 0, 2]})
    draws = pm.draw(values, 2000, random_seed=0, mode="FAST_COMPILE")
    assert_allclose(np.cov(draws.T), np.kron(np.eye(2), [[4, 0.8], [0.8, 1.6]]), atol=0.55)


def test_with_every_sd_pinned_crossed_factors_have_the_dense_posterior():
    data = study(60).assign(item=np.arange(600) % 53)
    priors = {"re(subject)": 200.0, "re(item)": 50.0, "sigma": 50.0}
    with pytest.warns(gm.GAMWarning, match="autocorrelated"):  # The model leaves out the trend.
        fit = gm.GAM("y ~ 0 + re(subject) + re(item)", priors=priors).fit(data)
    x = np.c_[np.eye(60)[data.subject], np.eye(53)[data["item"]]]
    covariance = np.linalg.inv(x.T @ x / 50**2 + np.diag(np.repeat([200.0, 50.0], [60, 53]) ** -2))
    band = fit.predict_interval(data)
    assert_allclose(band["mean"], x @ covariance @ x.T @ data.y / 50**2)
    assert_allclose(band["sd"], np.sqrt(np.vecdot(x @ covariance, x)))

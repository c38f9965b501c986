"""`ar` on Gaussian errors, against dense generalised least squares and the fits in `nlme/`."""

import pickle
from pathlib import Path

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gampymc as gm
from gampymc.laplace.marginal import Marginal
from gampymc.latent.variables import unit_correlations
from tests.series import conditional, correlation, noise

STORE = Path(__file__).with_name("nlme")
DATA = pd.read_csv(STORE / "series.csv").sample(frac=1, random_state=0)
NLME = pd.read_csv(STORE / "fits.csv", index_col="model")
LINE = {"Intercept": pm.Normal.dist(0, 3), "x": pm.Normal.dist(0, 3)}
SHORT = DATA.query("g <= 4").rename(columns={"step": "t"}).reset_index(drop=True)
SHORT["alternating"] = 1 + SHORT.x + (SHORT.negative - 1 - SHORT.x) / np.sqrt(SHORT.w)
LABEL, RESPONSE = "ar(t, by=g)", {0.7: "weighted", -0.6: "alternating"}


def series(n, phi, seed=0, trend=lambda t: np.sin(5 * t / len(t))):
    rng, t = np.random.default_rng(seed), np.arange(n)
    return pd.DataFrame({"t": t, "y": trend(t) + noise(rng, t, phi)})


def covariance(rows, phi, sigma):
    """Of the responses under the priors of `LINE`, and of their errors."""
    errors = sigma**2 * correlation(rows.t, phi, rows.g) / np.sqrt(np.outer(rows.w, rows.w))
    return errors + 9 * (1 + np.outer(rows.x, rows.x)), errors


@pytest.fixture(scope="module", params=list(RESPONSE))
def pinned(request):
    priors = LINE | {"sigma": 1.1, f"{LABEL}_corr": request.param}
    model = gm.GAM(f"{RESPONSE[request.param]} ~ x + {LABEL}", priors=priors)
    return model.fit(SHORT, weights="w"), request.param


@pytest.fixture(scope="module")
def fit():
    return gm.GAM("y ~ s(t) + ar(t)").fit(series(300, 0.7))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(["gaps", "sparse", "uneven"]), st.sampled_from([1, 40]), st.integers(0, 999))
def test_the_criterion_is_that_of_the_dense_covariance(steps, count, seed):
    rng, n = np.random.default_rng(seed), 200
    gaps = {
        "gaps": rng.geometric(0.7, n),
        "sparse": np.where(rng.random(n) < 0.3, 1, rng.integers(1, 60, n)),
        "uneven": rng.exponential(1, n),
    }[steps]
    rows = pd.DataFrame({"t": gaps.cumsum(), "g": np.arange(n) * count // n, "x": rng.random(n)})
    rows["w"], rows["h"] = rng.uniform(0.5, 2, n), rng.permutation(n) % 60
    rows["y"] = rows.x + noise(rng, rows.t, 0.6) / np.sqrt(rows.w)
    rows = rows.sample(frac=1, random_state=0)
    model = gm.GAM(f"y ~ x + re(h) + {LABEL}", priors=LINE)
    solution = model.laplace(rows, weights="w").solution
    structure, criterion = solution.structure, solution.criterion

    def dense(rho):
        values = structure.values(rho)
        phi = (values | unit_correlations(structure, values))[f"{LABEL}_corr"][0]
        total = covariance(rows, phi, values["sigma"][0])[0]
        total += values["re(h)_sd"] ** 2 * np.equal.outer(*[rows.h.to_numpy()] * 2)
        cost = structure.hyperprior.tables(rho[None]).sum()
        return cost - stats.multivariate_normal(cov=total).logpdf(rows.y)

    points = solution.mode.rho + np.outer([0, 1, -2, 2], [0.3, 0.2, 1])
    marginal = Marginal.from_criterion(criterion)
    # Where the gaps are many, each pair's weight is interpolated to about 1e-5.
    assert (
        np.ptp(marginal.values(points) - [*map(dense, points)]) < (n * 1e-5, 1e-7)[steps == "gaps"]
    )
    point, shifts = criterion.at(points[1], solution.mode.point.latent), 1e-5 * np.eye(3)
    gradient, hessian, _ = criterion.derivatives(point)
    values = marginal.values(point.rho + shifts) - marginal.values(point.rho - shifts)
    slopes = [
        marginal.gradient(point.rho + h)[1] - marginal.gradient(point.rho - h)[1] for h in shifts
    ]
    assert_allclose(gradient, values / 2e-5, atol=1e-4)
    assert_allclose(hessian, np.array(slopes) / 2e-5, atol=1e-4)


@pytest.mark.parametrize(
    "terms", ["s(x, by=C(h))", "mrf(h, graph=W)", "te(x, t) + gp(t, kernel='ou')"]
)
def test_sparse_terms_are_whitened_as_dense_ones_would_be(terms):
    rows = DATA.rename(columns={"step": "t"}).assign(h=np.arange(len(DATA)) % 12)
    graph = {i: [(i - 1) % 12, (i + 1) % 12] for i in range(12)}
    constants = {"W": graph} if "W" in terms else None
    solution = gm.GAM(f"negative ~ {terms} + {LABEL}", constants=constants).laplace(rows).solution
    design, point = solution.design, solution.mode.point
    values, each = solution.structure.values(point.rho), design.lift(np.eye(design.size))
    phi = values[f"{LABEL}_corr"][0]
    whitened = solution.likelihood.series.whitened(design, phi)
    x, z = (np.hstack([*d.map(lambda b: b.matrix.times(each)[0])]).T for d in (design, whitened))
    gram = x.T @ np.linalg.solve(correlation(rows.t, phi, rows.g), x)
    ours = point.expansion.curvature.to_sparse().toarray() * values["sigma"] ** 2
    assert_allclose([ours, z.T @ z], [gram, gram], atol=1e-10 * gram.max())
    spread = design.lift_covariance(point.factor.inverse)
    leverage = np.concatenate([*whitened.map(lambda block: block.matrix.leverage(spread)[0, 0])])
    exact = np.vecdot(z @ np.linalg.inv(point.posterior_precision.to_sparse().toarray()), z)
    assert_allclose(leverage, exact, rtol=1e-6)


@pytest.mark.parametrize("name", NLME.index)
def test_estimates_agree_with_nlme(name):
    label = "ar(time, by=g)" if name == "uneven" else "ar(step, by=g)"
    model = gm.GAM(f"{name} ~ x + {label}" + " + re(g)" * (name == "mixed"))
    summary = model.fit(DATA, weights="w" if name == "weighted" else None).summary()
    theirs, ours = NLME.loc[name], pd.concat([summary.parameters, summary.coefficients])
    ours = ours.loc[[f"{label}_corr", "sigma", "Intercept", "x"]]
    # A posterior mean is not REML's mode, and its sd also holds the doubt about the correlation.
    apart = ours["mean"] - theirs[["corr", "sigma", "intercept", "slope"]].to_numpy()
    assert (apart.abs() < ours["sd"] * [0.3, 0.3, 0.1, 0.1]).all()
    assert_allclose(ours["sd"][2:], theirs[["intercept_se", "slope_se"]], rtol=0.08)


def test_the_trend_is_that_of_generalised_least_squares(pinned):
    fit, phi = pinned
    design = np.column_stack([np.ones(len(SHORT)), SHORT.x])
    whitened = np.linalg.solve(covariance(SHORT, phi, 1.1)[1], design).T
    variance = np.linalg.inv(whitened @ design + np.eye(2) / 9)
    band = fit.predict_interval(SHORT[["x"]], exclude=LABEL)
    assert_allclose(band["mean"], design @ variance @ whitened @ SHORT[RESPONSE[phi]], atol=1e-9)
    assert_allclose(band["sd"] ** 2, np.vecdot(design @ variance, design))


def test_new_times_get_the_dense_conditional_jointly(pinned):
    fit, phi = pinned
    missed = sorted({*range(-1, 27)} - {*SHORT.query("g == 2").t})
    new = pd.DataFrame(
        {"t": [30, 27, 28, 90, 29, *missed, 1, 2], "g": [1] * 5 + [2] * len(missed) + [77] * 2}
    )
    new = new.assign(x=np.linspace(-1, 1, len(new)), w=np.resize([1, 3], len(new)))
    whole = covariance(pd.concat([SHORT, new]), phi, 1.1)[0]
    mean, variance = conditional(whole, len(SHORT), SHORT[RESPONSE[phi]])
    sd, error = np.sqrt(variance.diagonal()), 4.5 / np.sqrt(4000)
    band = fit.predict_interval(new, "observation", weights="w")
    assert_allclose(fit.predict(new, weights="w"), mean, atol=1e-9)
    assert_allclose(band["sd"], sd, rtol=0.01)
    draws = fit.predict_draws(new, "observation", weights="w").to_numpy().reshape(-1, len(new))
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=error)
    assert_allclose((np.cov(draws.T) - variance) / np.outer(sd, sd), 0, atol=error * 2**0.5)


def test_loo_is_each_row_given_all_the_others(pinned):
    fit, phi = pinned
    precision = np.linalg.inv(covariance(SHORT, phi, 1.1)[0])
    own = precision.diagonal()
    exact = stats.norm.logpdf(precision @ SHORT[RESPONSE[phi]] / own, scale=own**-0.5)
    assert_allclose(fit.loo().elpd_i, exact, atol=0.05)
    assert az.loo(fit.to_idata("log_likelihood")).elpd == pytest.approx(exact.sum(), abs=0.2)


def test_residuals_are_the_whitened_errors(pinned):
    fit, phi = pinned
    rows = SHORT.sort_values(["g", "t"])
    lower = np.linalg.cholesky(covariance(rows, phi, 1.1)[1])
    white = np.linalg.solve(lower, rows[RESPONSE[phi]] - fit.predict(rows, exclude=LABEL))
    assert_allclose(fit.residuals()["quantile_residual"][rows.index], white, atol=1e-8)
    assert_allclose(fit.residuals()["fitted"], fit.predict(SHORT))


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_replicates_are_new_series(pinned):
    fit, phi = pinned
    groups = fit.to_idata("posterior_predictive")
    trend = fit.predict_draws(exclude=LABEL).to_numpy()
    ours = (groups.posterior_predictive[RESPONSE[phi]].to_numpy() - trend).reshape(4000, -1)
    with fit.pymc_model as model:
        theirs = pm.draw(model[RESPONSE[phi]], 1000, random_seed=0)
    for draws, exact in zip((theirs, ours), covariance(SHORT, phi, 1.1), strict=True):
        sd = np.sqrt(exact.diagonal())
        apart = (draws.T @ draws / len(draws) - exact) / np.outer(sd, sd)
        assert_allclose(apart, 0, atol=5 * np.sqrt(2 / len(draws)))
    # Differences between neighbours have little of the line's wide prior in them.
    rows = SHORT.query("g == 1 and w == 1").sort_values("t").index
    steps, exact = np.diff(np.eye(len(SHORT))[rows], axis=0), covariance(SHORT, phi, 1.1)[0]
    assert_allclose((theirs @ steps.T).var(axis=0), np.vecdot(steps @ exact, steps), rtol=0.2)


@pytest.mark.parametrize(("column", "parameter"), [("t", "corr"), ("time", "corrlen")])
def test_the_pymc_model_has_the_dense_density(column, parameter):
    label = f"ar({column}, by=g)"
    model = gm.GAM(f"weighted ~ 1 + {label}", priors={"Intercept": LINE["Intercept"]})
    model = pm.model.transform.conditioning.remove_value_transforms(
        model.to_pymc(SHORT, weights="w")
    )
    point = {"Intercept": 0.4, "sigma": 1.3, f"{label}_{parameter}": 0.8}
    phi = 0.8 if parameter == "corr" else np.exp(-1 / 0.8)
    errors = covariance(SHORT.assign(t=SHORT[column]), phi, 1.3)[1]
    logp = model.compile_fn(model.observedlogp, inputs=model.value_vars, mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(
        stats.multivariate_normal.logpdf(SHORT.weighted - 0.4, cov=errors)
    )


@pytest.mark.parametrize("inference", ["plugin", "quadrature", "nuts", "joint_nuts"])
def test_every_route_finds_the_posterior_on_a_grid(inference):
    data = series(150, 0.5, trend=np.zeros_like)
    priors = {"Intercept": LINE["Intercept"], "sigma": 1.0}
    grid = np.linspace(0.1, 0.85, 60)
    logs = [stats.multivariate_normal.logpdf(data.y, cov=9 + correlation(data.t, p)) for p in grid]
    mass = np.exp(logs - np.max(logs))
    mean = np.average(grid, weights=mass)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=mass))
    draws = gm.GAM("y ~ ar(t)", priors=priors).fit(data, inference=inference).idata.posterior
    assert float(draws["ar(t)_corr"].mean()) == pytest.approx(mean, abs=0.15 * sd)
    assert float(draws["ar(t)_corr"].std()) == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("phi", [0.6, -0.6])
def test_the_unit_of_time_and_the_order_of_rows_change_nothing(phi):
    data = series(240, phi).drop(range(50, 57))
    model, start = gm.GAM("y ~ s(t) + ar(t)"), pd.Timestamp("2021-03-01", tz="UTC")
    plain = model.laplace(data)
    for times, step in [
        (data.t / 12 + 1990, 1 / 12),
        (start + pd.to_timedelta(data.t, "h"), 1 / 24),
    ]:
        other = model.laplace(data.assign(t=times).sample(frac=1, random_state=1))
        one_step = plain.hyperparameters["ar(t)_corr"]
        assert other.hyperparameters["ar(t)_step_corr"] == pytest.approx(one_step, rel=1e-4)
        assert other.hyperparameters["ar(t)_corr"] == pytest.approx(
            np.sign(phi) * abs(one_step) ** (1 / step), rel=1e-2
        )
        assert_allclose(other.predict(data.assign(t=times)), plain.predict(data), atol=1e-4)


def test_independent_errors_at_uneven_times_are_found_to_be_so():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.uniform(0, 1000, 1000), "y": rng.normal(size=1000)})
    found = gm.GAM("y ~ ar(t)").laplace(data).hyperparameters
    assert found["sigma"] == pytest.approx(data.y.std(), rel=0.01)
    assert found["ar(t)_corrlen"] < 0.02


def test_an_exact_fit_has_a_proper_posterior():
    t = np.arange(200)
    fit = gm.GAM("y ~ t + ar(t)").fit({"t": t, "y": 2.0 * t})
    assert_allclose(fit.predict({"t": [200, 300]}), [400, 600])


def test_a_basis_grows_for_a_wave_and_not_for_the_noise():
    model = gm.GAM("y ~ s(t) + ar(t)")
    assert all(model.laplace(series(1500, 0.9, seed)).edf["s(t)"] < 8 for seed in range(4))
    wave = series(1500, 0.6, trend=lambda t: 2 * np.sin(t / 12))
    found = model.laplace(wave)
    assert np.std(found.predict(exclude="ar(t)") - 2 * np.sin(wave.t / 12)) < 0.5
    assert found.hyperparameters["ar(t)_corr"] == pytest.approx(0.6, abs=0.1)


def test_following_the_warning_ends_it(fit):
    with pytest.warns(gm.GAMWarning, match=r'autocorrelated.*Try "y ~ s\(t\) \+ ar\(t\)"'):
        gm.GAM("y ~ s(t)").fit(series(300, 0.7))
    assert fit.check().ok


def test_the_check_finds_what_one_lag_leaves():
    data = series(600, 0.9)
    data["y"] = noise(np.random.default_rng(0), np.arange(300), 0.7).repeat(2)
    data.loc[1::2, "y"] = noise(np.random.default_rng(1), np.arange(300), 0.7)
    with pytest.warns(gm.GAMWarning, match="autocorrelated"):
        found = gm.GAM("y ~ ar(t)").fit(data, inference="plugin").check()
    assert found.residuals["test"]["autocorrelation"] == "failed"


def test_forecasts_survive_saving_and_dask(fit, tmp_path):
    new = pd.DataFrame({"t": [300, 303, np.nan, 330]})
    band = fit.predict_interval(new, "observation")
    assert band["sd"].dropna().is_monotonic_increasing
    fit.save(tmp_path / "fit.nc")
    for copy in (gm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict_interval(new, "observation"), band)
    assert_allclose(fit.predict(dd.from_pandas(new, 2)).compute(scheduler="sync"), band["mean"])
    fit.save(tmp_path / "bare.nc", data=False)
    bare = gm.load(tmp_path / "bare.nc")
    assert_allclose(bare.predict(new, exclude="ar(t)"), fit.predict(new, exclude="ar(t)"))
    with pytest.raises(gm.GAMError, match=r"without exclude='ar\(t\)'.*data=False"):
        bare.predict(new)


def test_a_contrast_is_of_the_trend(fit):
    a, b = pd.DataFrame({"t": [200]}), pd.DataFrame({"t": [20]})
    trend = fit.predict(a, exclude="ar(t)") - fit.predict(b, exclude="ar(t)")
    assert_allclose(fit.contrast(a, b)["mean"], trend)
    with pytest.raises(gm.GAMError, match="no effect to show"):
        fit.effect("ar(t)")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mixed ~ ar(t)", {}, r"tied times: rows \d+ and \d+ have the same t\. .*by=g"),
        ("I(mixed > 1) ~ ar(t)", {"family": "bernoulli"}, "tied times"),
        ("mixed ~ ar(time, by=uneven)", {}, "no series with two rows"),
        ("mixed ~ ar(time) + ar(t, by=g)", {}, "only one"),
        ("mixed ~ 0 + ar(time)", {}, "Keep the intercept"),
        (["mixed ~ ar(time)", "sigma ~ x"], {}, "constant sigma"),
        ("exp(mixed) ~ ar(time)", {"link": "log"}, "identity link"),
        ("mixed ~ ar(time)", {"priors": {"ar(time)_corr": -0.5}}, "not whole numbers"),
        ("mixed ~ ar(t, by=g)", {"priors": {f"{LABEL}_corr": 1}}, "between -1 and 1"),
        ("mixed ~ ar(t, time)", {}, "number of variables"),
        ("mixed ~ ar(t, by=I(x))", {}, "takes a factor"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, options, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(formula, **options).fit(SHORT)


def test_dask_is_refused():
    with pytest.raises(gm.GAMError, match="does not take a Dask"):
        gm.GAM("mixed ~ ar(time)").fit(dd.from_pandas(SHORT, 2))

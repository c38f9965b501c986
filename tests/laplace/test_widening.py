"""A default prior yields to the likelihood, and stays where the data are separated."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import gampymc as gm
from tests.distributed.frames import assert_same, cut

# For each link, the distribution whose cdf is its inverse.
LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def maximum_likelihood(log_likelihood, start):
    """The estimate, and the standard errors from differences of the log-likelihood."""

    def cost(b):
        with np.errstate(all="ignore"):
            return np.nan_to_num(-log_likelihood(b).sum(), nan=np.inf)

    options = {"xatol": 1e-6, "maxiter": 5000}
    best = optimize.minimize(cost, np.add(start, 0.1), method="Nelder-Mead", options=options).x
    steps = 1e-3 * np.eye(len(best))
    hessian = [
        [sum(s * t * cost(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    return best, np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / 4e-6)))


def binary_estimate(y, columns, start, link="logit"):
    x, latent = np.column_stack([np.ones(len(y)), *columns]), LATENT[link]
    return maximum_likelihood(
        lambda b: np.where(y, latent.logcdf(x @ b), latent.logsf(x @ b)), start
    )


def events(slope, rows, far=None, link="logit"):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, rows))
    y = rng.random(rows) < LATENT[link].cdf(np.minimum(slope * x, 40))
    if far:
        x[0], y[0] = far, far > 0
    return pd.DataFrame({"x": x, "z": z, "g": rng.choice(list("abc"), rows), "y": 1 * y})


def assert_agrees(draws, estimate, error):
    assert abs(np.mean(draws) - estimate) < error / 2
    assert 0.75 < np.std(draws) / error < 1.25


def slope(fit, **at):
    return np.diff(fit.predict_draws({"x": [-0.05, 0.05], **at}, kind="link")) * 10


@pytest.mark.parametrize("link", LATENT)
@pytest.mark.parametrize(
    ("steepness", "rows", "far"),
    [(2, 500, 999), (2, 500, -999), (1, 500, 99_999_999), (30, 2000, None), (6, 100, None)],
)
def test_far_rows_and_steep_slopes(steepness, rows, far, link):
    data = events(steepness, rows, far, link)
    best, errors = binary_estimate(data.y, [data.x], [0, steepness], link)
    fit = gm.GAM("y ~ x", "bernoulli", link=link).fit(data)
    assert_agrees(fit.idata.posterior["x"], best[1], errors[1])
    assert_agrees(fit.idata.posterior["Intercept"], best[0], errors[0])


@pytest.mark.parametrize("design", [(2, 500, 999), (30, 2000)])
@pytest.mark.parametrize("terms", ["s(x)", "s(z) + s(x)", "te(x, z)", "s(x, z)", "s(z, by=x)"])
def test_the_straight_part_of_a_smooth(terms, design):
    data = events(*design)
    columns = [data.x, data.z, data.x * data.z][: 1 + ("z" in terms) + (", " in terms)]
    best, errors = binary_estimate(data.y, columns, [0, design[0], 0, 0][: len(columns) + 1])
    label = terms.split(" + ")[-1]
    straight = {label: 1e-6} | ({"s(z)": 1e-6} if "+" in terms else {})
    step = gm.GAM(f"y ~ {terms}", "bernoulli", priors=straight).laplace(data)
    found = np.diff(special.logit(step.predict({"x": [-0.05, 0.05], "z": 0}))) * 10
    assert abs(found - best[1]) < errors[1] / 2


def test_a_smooth_with_its_own_sd():
    data = events(2, 500, 999)
    best, errors = binary_estimate(data.y, [data.x], [0, 2])
    assert_agrees(slope(gm.GAM("y ~ s(x)", "bernoulli").fit(data)), best[1], errors[1])


def test_a_curve_for_each_level():
    data = events(30, 3000)
    fit = gm.GAM("y ~ s(x, by=g, k=5)", "bernoulli", priors={"s(x, by=g)": 1e-6}).fit(data)
    for level, own in data.groupby("g"):
        best, errors = binary_estimate(own.y, [own.x], [0, 30])
        assert_agrees(slope(fit, g=level), best[1], errors[1])


def test_the_algebra():
    data = events(2, 500, 999)
    best, errors = binary_estimate(data.y, [data.x], [0, 2])
    fit = gm.GAM(gm.Scalar() * gm.x + gm.Scalar(), "bernoulli").fit(data.x.values, data.y.values)
    assert_agrees(np.diff(fit.predict_draws(np.array([0, 1.0]), kind="link")), best[1], errors[1])


def test_an_offset_that_the_slope_must_undo():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = rng.poisson(np.exp(x / 2))
    best, errors = maximum_likelihood(
        lambda b: stats.poisson.logpmf(y, np.exp(b[0] + b[1] * x + 20 * x)), [0, -20]
    )
    fit = gm.GAM("y ~ x + offset(o)", "poisson").fit({"x": x, "o": 20 * x, "y": y})
    assert_agrees(fit.idata.posterior["x"], best[1], errors[1])


def test_an_inverse_link():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 60)
    y = rng.gamma(3, 1 / (3 * (0.05 + 2 * x)))
    best, errors = maximum_likelihood(
        lambda b: stats.gamma.logpdf(y, b[2], scale=1 / (b[2] * (b[0] + b[1] * x))), [0.05, 2, 3]
    )
    fit = gm.GAM("y ~ x", "gamma", link="inverse").fit({"x": x, "y": y})
    assert_agrees(fit.idata.posterior["x"], best[1], errors[1])


def test_a_dispersion_formula():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = rng.normal(0, np.exp(x))
    best, errors = maximum_likelihood(
        lambda b: stats.norm.logpdf(y, b[2], np.exp(b[0] + b[1] * x + 8 * x)), [0, -7, 0]
    )
    data = {"x": x, "o": 8 * x, "y": y}
    fit = gm.GAM(["y ~ 1", "sigma ~ x + offset(o)"]).fit(data)
    assert_agrees(fit.idata.posterior["sigma_x"], best[1], errors[1])


@pytest.mark.parametrize("on_dask", [False, True])
def test_gaussian_smooths_whose_difference_is_the_signal(on_dask):
    rng = np.random.default_rng(0)
    x, gap, noise = rng.normal(size=(3, 200))
    data = pd.DataFrame({"x": x, "z": x + gap / 200, "y": gap + noise / 2})
    columns = np.column_stack([np.ones(200), x, data.z])
    best, squares, *_ = np.linalg.lstsq(columns, data.y)
    error = np.sqrt(squares[0] / 197 * np.linalg.inv(columns.T @ columns)[1, 1])
    model = gm.GAM("y ~ s(x) + s(z)", priors={"s(x)": 1e-6, "s(z)": 1e-6})
    assert_agrees(slope(model.fit(cut(data, 0.4) if on_dask else data), z=0), best[1], error)


def prior_sds(model, data):
    """Of the fitted model's linear predictor, at each row, under its prior."""
    structure = model.laplace(data).solution.structure
    table = model._pose(data, None, None).observations.table
    columns = np.hstack([term.basis.rows(table).dense() for term in structure.terms["mu"]])
    prior = structure.parts[0].shrinkage
    return np.linalg.norm(columns @ prior.root / np.sqrt(prior.fixed), axis=1)


@pytest.mark.parametrize("link", LATENT)
@pytest.mark.parametrize("rows", [150, 20_000])
@pytest.mark.parametrize("kind", ["complete", "quasi-complete", "a level", "no events", "none"])
def test_separated_or_ordinary_data_keep_the_default(kind, rows, link):
    data = events(0.3, rows, link=link)
    if kind == "quasi-complete":
        data["x"] = np.where(data.index % 3, data.x, 0)
    data["y"] = {
        "complete": 1 * (data.x + data.z > 0.3),
        "quasi-complete": np.where(data.x, data.x > 0, data.y),
        "a level": data.y * (data.g != "b"),
        "no events": 0,
        "none": data.y,
    }[kind]
    sds = prior_sds(gm.GAM("y ~ x + z + g", "bernoulli", link=link), data)
    unit = {"logit": 1, "probit": 0.6, "cloglog": 0.7}[link]
    assert np.mean(sds**2) == pytest.approx(5 * (2.5 * unit) ** 2)


def test_a_level_with_no_events_beside_a_steep_slope():
    data = events(20, 2000)
    data.loc[data.g == "b", "y"] = 0
    others = data[data.g != "b"]
    best, errors = binary_estimate(others.y, [others.x, others.g == "c"], [0, 20, 0])
    fit = gm.GAM("y ~ x + g", "bernoulli").fit(data)
    assert_agrees(fit.idata.posterior["x"], best[1], errors[1])
    assert fit.predict(data[data.g == "b"]).mean() < 0.01


def test_the_wider_prior_has_no_units_and_no_reference_level():
    data, model = events(2, 300, 999), gm.GAM("y ~ x * g + z", "bernoulli")
    moved = data.assign(x=5 - 1000 * data.x, g=data.g.replace({"a": "d"}), z=data.z + 2000)
    assert prior_sds(model, moved) == pytest.approx(prior_sds(model, data), rel=1e-3)


def test_the_wider_prior_is_saved(tmp_path):
    data = events(2, 500, 999)
    fit = gm.GAM("y ~ s(x) + z", "bernoulli").fit(data)
    fit.save(tmp_path / "fit.nc")
    assert gm.load(tmp_path / "fit.nc").predict(data) == pytest.approx(fit.predict(data))


def test_dask_gives_the_same():
    data, model = events(2, 500, 999), gm.GAM("y ~ x + s(z)", "bernoulli")
    assert_same(model.laplace(cut(data, 0.3, 0.6)), model.laplace(data), data, 1e-5)


@pytest.mark.parametrize("far", [999, -999])
@pytest.mark.parametrize("link", LATENT)
def test_the_pymc_model_has_the_wider_prior(link, far):
    data, model = events(2, 500, far, link), gm.GAM("y ~ x", "bernoulli", link=link)
    best, errors = binary_estimate(data.y, [data.x], [0, 2], link)
    joint = model.to_pymc(data)
    outputs = [-joint.logp(), -joint.dlogp(), *joint.replace_rvs_by_values([joint["x"]])]
    function = joint.compile_fn(outputs, mode="FAST_COMPILE")
    start = model.fit(data).idata.posterior["linear_z"][0, 0].values
    mode = optimize.minimize(lambda z: function({"linear_z": z})[:2], start, jac=True).x
    assert abs(function({"linear_z": mode})[2] - best[1]) < errors[1] / 2


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
@pytest.mark.parametrize("far", [100, 100_000])
def test_a_far_row_cuts_a_weak_slope_off_at_zero(family, far):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.integers(2, size=300)
    x += y * (0.17 - x[y == 1].mean() + x[y == 0].mean())  # a slope of 1 or 2 standard errors
    x[0], y[0] = -far, 0
    model = gm.GAM("y ~ x", family)
    structure = model.laplace({"x": x, "y": y}).solution.structure
    prior = structure.parts[0].shrinkage
    grid = np.stack(np.meshgrid(np.linspace(-1.3, 0.6, 60), np.arange(-0.199, 0.8, 0.002)), -1)
    eta = np.minimum(grid @ [np.ones(300), x], 50)
    logs = (y * eta - (np.exp(eta) if family == "poisson" else np.logaddexp(0, eta))).sum(axis=-1)
    logs -= ((grid - prior.mean) @ np.linalg.inv(prior.root).T) ** 2 @ prior.fixed / 2
    cdf = np.cumsum(special.softmax(special.logsumexp(logs, axis=1)))
    fit = model.fit(cut(pd.DataFrame({"x": x, "y": y}), 0.5))  # where joint NUTS cannot help
    draws = fit.idata.posterior["x"].to_numpy().reshape(-1, 1)
    # The 0.1% point of Kolmogorov's statistic, at the least ESS that a fit accepts.
    assert np.abs(np.mean(draws < grid[:, 0, 1] + 0.001, axis=0) - cdf).max() < 1.95 / 1000**0.5


@pytest.mark.parametrize(
    ("family", "parameter"), [("zero_inflated_poisson", "psi"), ("negativebinomial", "alpha")]
)
def test_a_parameter_that_may_be_at_its_limit_keeps_the_default(family, parameter):
    """The counts are plain Poisson. By chance, some samples still have a finite estimate."""
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"z": rng.normal(size=500), "y": rng.poisson(2.5, 500)})
        model = gm.GAM(["y ~ 1", f"{parameter} ~ z"], family)
        assert not model._solve(data, None, None).widened


def test_a_steep_share_of_extra_zeros_is_not_held_back():
    data = events(30, 2000)
    data["count"] = data["y"] * np.random.default_rng(0).poisson(20, len(data))
    fit = gm.GAM(["count ~ 1", "psi ~ x"], "zero_inflated_poisson").fit(data, progressbar=False)
    estimate, error = binary_estimate(data["y"], [data["x"]], [0, 30])
    assert_agrees(fit.idata.posterior["psi_x"].values, estimate[1], error[1])

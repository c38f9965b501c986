"""Real, bounded and ordered parameters, against quadrature of SciPy's densities."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import gampymc as gm
from gampymc.cubature import sparse_product
from gampymc.families import DefaultPrior, Family, Jet, Parameter
from gampymc.latent.hyperprior import unpack
from gampymc.latent.hypers import Hyper, hyperprior
from gampymc.priors import read_prior
from tests.families.typed import ANY, ExtraZeros, Extreme, Ordered, PowerGamma, SkewNormal

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")

X = np.linspace(-1, 1, 150)
NEW = pd.DataFrame({"x": [-0.8, 0.5]})


@dataclass
class Zeros:
    """SciPy's interface, for a Poisson count with extra zeros."""

    rate: np.ndarray
    psi: np.ndarray

    def logpdf(self, y):
        return np.log((y == 0) * (1 - self.psi) + self.psi * stats.poisson.pmf(y, self.rate))

    def cdf(self, y):
        return 1 - self.psi * stats.poisson.sf(y, self.rate)

    def mean(self):
        return self.psi * self.rate

    def var(self):
        return self.psi * (self.rate + self.rate**2) - self.mean() ** 2

    def rvs(self, size, random_state):
        return random_state.poisson(self.rate, size) * (random_state.random(size) < self.psi)


def power_gamma(mean, power):
    return stats.gamma(4 * mean ** (2 - power), scale=mean ** (power - 1) / 4)


@dataclass
class Case:
    """Three numbers by name: their true value, and their prior in PyMC and in SciPy."""

    formula: list[str]
    family: type
    observation: Callable
    numbers: dict


def normal(truth, sd=3.0):
    return truth, pm.Normal.dist(0.0, sd), stats.norm(0, sd)


def half_normal(truth, sd):
    return truth, pm.HalfNormal.dist(sd), stats.halfnorm(0, sd)


CASES = {
    "real": Case(
        ["y ~ 1"],
        SkewNormal,
        lambda x, a, sigma, alpha: stats.skewnorm(alpha, a + 0 * x, sigma),
        {"Intercept": normal(1), "sigma": half_normal(2, 3.0), "alpha": normal(-4)},
    ),
    "real, with a formula": Case(
        ["y ~ 1", "alpha ~ 0 + x"],
        SkewNormal,
        lambda x, a, sigma, b: stats.skewnorm(b * x, a, sigma),
        {"Intercept": normal(1), "sigma": half_normal(2, 3.0), "alpha_x": normal(-3)},
    ),
    "real, moving the support": Case(
        ["y ~ 1"],
        Extreme,
        lambda x, a, sigma, xi: stats.genextreme(-xi, a + 0 * x, sigma),
        {
            "Intercept": normal(4000, 1e4),
            "sigma": half_normal(900, 2e3),
            "xi": (-0.15, pm.Uniform.dist(-0.5, 0.3), stats.uniform(-0.5, 0.8)),
        },
    ),
    "bounded": Case(
        ["y ~ x"],
        PowerGamma,
        lambda x, a, b, power: power_gamma(np.exp(a + b * x), power),
        {"Intercept": normal(1), "x": normal(1.5), "power": (1.6, None, stats.uniform(1, 1))},
    ),
    "bounded, with a formula": Case(
        ["y ~ 1", "psi ~ x"],
        ExtraZeros,
        lambda x, a, b, c: Zeros(np.exp(a + 0 * x), special.expit(b + c * x)),
        {"Intercept": normal(1.5), "psi_Intercept": normal(0.5), "psi_x": normal(1.5)},
    ),
}
each_case = pytest.mark.parametrize("name", CASES)


@cache
def fitted(name):
    case = CASES[name]
    truth = [number[0] for number in case.numbers.values()]
    y = case.observation(X, *truth).rvs(len(X), random_state=np.random.default_rng(1))
    priors = {key: prior for key, (_, prior, _) in case.numbers.items() if prior is not None}
    model, data = gm.GAM(case.formula, case.family, priors=priors), pd.DataFrame({"x": X, "y": y})
    return model, data, model.fit(data)


def log_posterior(name, points):
    case, y = CASES[name], fitted(name)[1].y.to_numpy()
    with np.errstate(all="ignore"):
        rows = case.observation(X[:, None], *points).logpdf(y[:, None])
    priors = (number[2].logpdf(p) for number, p in zip(case.numbers.values(), points, strict=True))
    return np.nan_to_num(rows.sum(axis=0) + sum(priors), nan=-np.inf, neginf=-np.inf)


@cache
def quadrature(name):
    """Points (3, m) and their weights, from a grid that is moved until it fits the posterior."""
    truth = np.array([number[0] for number in CASES[name].numbers.values()], float)
    centre, root = truth, np.diag(0.1 * np.abs(truth))
    for count in (11, 11, 11, 27):
        steps = np.array(list(product(np.linspace(-1, 1, count), repeat=3))).T
        points = centre[:, None] + root @ steps * (7 if count > 11 else 4)
        weights = special.softmax(log_posterior(name, points))
        centre = points @ weights
        root = np.linalg.cholesky(np.cov(points, aweights=weights, ddof=0) + 0.02 * root @ root.T)
    return points[:, weights > 1e-9], weights[weights > 1e-9]


def moments(values, weights):
    mean = values @ weights
    return mean, np.sqrt((values - mean[:, None]) ** 2 @ weights)


def assert_posterior(name, fit):
    names, (mean, sd) = list(CASES[name].numbers), moments(*quadrature(name))
    draws = np.array([fit.idata.posterior[each].to_numpy().ravel() for each in names])
    assert np.abs((draws.mean(axis=1) - mean) / sd).max() < 0.15
    assert_allclose(draws.std(axis=1), sd, 0.1)


@each_case
def test_the_posterior_is_that_of_quadrature(name):
    assert_posterior(name, fitted(name)[2])


@pytest.mark.parametrize("name", ["real", "bounded"])
def test_so_is_that_of_joint_nuts(name):
    model, data, _ = fitted(name)
    assert_posterior(name, model.fit(data, inference="joint_nuts"))


@each_case
def test_the_laplace_step_is_near_it(name):
    model, data, _ = fitted(name)
    laplace, (points, weights) = model.laplace(data), quadrature(name)
    found = laplace.hyperparameters | dict(zip(laplace.labels, laplace.coefficients, strict=True))
    values = np.array([found[each] for each in CASES[name].numbers])
    mean, sd = moments(points, weights)
    assert np.abs((values - mean) / sd).max() < 0.6
    assert_allclose(laplace.predict(NEW), CASES[name].observation(NEW.x, *values).mean())


@each_case
def test_predictions_are_those_of_quadrature(name):
    fit, (points, weights) = fitted(name)[2], quadrature(name)
    observation = CASES[name].observation(NEW.to_numpy(), *points)
    mean, sd = moments(observation.mean(), weights)
    band = fit.predict_interval(NEW)
    for found in (fit.predict(NEW), band["mean"], fit.predict_draws(NEW).mean(["chain", "draw"])):
        assert np.abs((found - mean) / sd).max() < 0.15
    assert_allclose(band.sd, sd, 0.1)
    assert_allclose(fit.predict(dd.from_pandas(NEW, 2)).compute(), fit.predict(NEW), 1e-6)
    difference = fit.contrast(NEW[:1], NEW[1:])["mean"]
    assert_allclose(difference, mean[0] - mean[1], atol=0.15 * sd.sum())

    new = fit.predict_interval(NEW, "observation", 0.9)
    assert fit.predict_interval(NEW[:0], "observation").empty
    total = np.sqrt(observation.var() @ weights + sd**2)
    assert_allclose(new.sd, total, 0.02)
    drawn = fit.predict_draws(NEW, "observation")
    assert np.abs((drawn.mean(["chain", "draw"]) - mean) / total).max() < 4 / np.sqrt(4000)
    below = observation.cdf(new[["upper"]].to_numpy()) @ weights
    if CASES[name].family.discrete:
        before = observation.cdf(new[["upper"]].to_numpy() - 1) @ weights
        assert (before < 0.955).all() and (below > 0.945).all()
    else:
        assert_allclose(below, 0.95, atol=0.005)


@pytest.mark.parametrize("name", [name for name in CASES if "support" not in name])
def test_the_pymc_model_has_the_same_density(name):
    model, data, fit = fitted(name)
    joint = model.to_pymc(data)
    group = fit.idata.posterior.isel(chain=0, draw=[0, 500]).to_dataset()
    bare = pm.model.transform.conditioning.remove_value_transforms(joint)
    logp = bare.compile_logp(mode="FAST_COMPILE")
    found = [logp({rv.name: group[rv.name][i].to_numpy() for rv in bare.free_RVs}) for i in (0, 1)]
    points = np.array([group[each] for each in CASES[name].numbers])
    assert_allclose(found, log_posterior(name, points), 1e-6)
    if "rho" in group:
        given = {k: group[k][0].item() for k in ("sigma", "alpha", "power") if k in group}
        assert_allclose(joint["rho"].eval(given, mode="FAST_COMPILE"), group["rho"][0], 1e-6)


@each_case
def test_saving_checks_and_residuals(name, tmp_path):
    case, fit = CASES[name], fitted(name)[2]
    fit.save(tmp_path / "fit.nc")
    loaded = gm.load(tmp_path / "fit.nc", family=case.family)
    intervals = (each.predict_interval(NEW, "observation") for each in (fit, loaded))
    pd.testing.assert_frame_equal(*intervals, check_exact=True)
    assert str(loaded.summary()) == str(fit.summary())
    assert "conflicts" not in str(loaded.check())

    points, weights = quadrature(name)
    residuals, typical = fit.residuals(), case.observation(X, *(points @ weights))
    assert np.abs((residuals.fitted - typical.mean()) / np.sqrt(typical.var())).max() < 0.03
    assert stats.kstest(residuals.quantile_residual, "norm").pvalue > 1e-3
    assert np.isfinite(fit.loo().elpd)


def test_prior_draws_follow_the_priors():
    for name, parameter in (("real", "alpha"), ("bounded", "power")):
        model, data, _ = fitted(name)
        draws = az.extract(model.prior_predictive(data[:20]), "prior")[parameter]
        assert stats.kstest(draws, CASES[name].numbers[parameter][2].cdf).pvalue > 1e-3


def test_a_prior_that_the_data_contradict_is_named():
    data = fitted("real")[1]
    fit = gm.GAM("y ~ 1", SkewNormal, priors={"alpha": pm.Normal.dist(3, 0.2)}).fit(data)
    assert "prior for 'alpha'" in str(fit.check())


@pytest.mark.parametrize(
    ("prior", "reference", "limits", "unit"),
    [
        (DefaultPrior("Normal", {"mu": 3e4, "sigma": 5e3}), stats.norm(3e4, 5e3), ANY, 5e3),
        (pm.Cauchy.dist(-2.0, 30.0), stats.cauchy(-2, 30), ANY, 1.0),
        (pm.HalfNormal.dist(0.5), stats.halfnorm(0, 0.5), ANY, 1.0),
        (pm.Truncated.dist(pm.Normal.dist(), upper=0), stats.truncnorm(-np.inf, 0), ANY, 2.0),
        (pm.Uniform.dist(1.25, 1.75), stats.uniform(1.25, 0.5), (1.0, 2.0), 0.0),
        (pm.Beta.dist(2.0, 5.0), stats.beta(2, 5), (0.0, 1.0), 0.0),
    ],
)
def test_the_prior_on_rho_is_the_stated_one(prior, reference, limits, unit):
    stated = None if isinstance(prior, DefaultPrior) else read_prior("a", prior)
    hyper = Hyper.choose("a", 1.0, prior, stated, limits=limits, unit=unit)
    engine, rho = hyperprior([hyper]), np.linspace(-18, 18, 36001)[:, None]
    values = hyper.link.inverse(engine.to_logs(rho)[:, 0])
    mass = np.exp(-engine.tables(rho)[:, 0]) * 1e-3
    assert_allclose(np.cumsum(mass) - mass / 2, reference.cdf(values), atol=1e-4)
    near = np.array([[0.6999], [0.7], [0.7001]])
    low, middle, high = engine.to_logs(near)[:, 0]
    logs, chain, _ = unpack(engine, near[1])
    expected = [middle, (high - low) / 2e-4, (high - 2 * middle + low) / 1e-8]
    assert_allclose([*logs, *chain[:, 0]], expected, 1e-5, 1e-6)
    assert_allclose(engine.to_rho(engine.to_logs(near)), near)


def test_ordered_cutpoints_are_as_many_parameters_at_no_exponential_cost(tmp_path):
    rng, cutpoints = np.random.default_rng(0), np.arange(8) * 0.7
    x = rng.normal(size=1500)
    y = np.searchsorted(cutpoints, 2.5 + x + rng.logistic(size=len(x)))

    def cost(numbers):
        cuts = np.r_[-np.inf, 0, np.cumsum(numbers[2:]), np.inf]
        eta = numbers[0] + numbers[1] * x
        return -np.log(special.expit(cuts[y + 1] - eta) - special.expit(cuts[y] - eta)).sum()

    best = optimize.minimize(cost, [2.5, 1, *np.diff(cutpoints)], bounds=[(0.1, 5)] * 9).x
    family = Ordered(categories=9)
    fit = gm.GAM("y ~ x", family).fit({"x": x, "y": y})
    names = ["Intercept", "x", *(parameter.name for parameter in family.parameters)]
    draws = np.array([fit.idata.posterior[each].to_numpy().ravel() for each in names])
    assert np.abs((draws.mean(axis=1) - best) / draws.std(axis=1)).max() < 0.25
    cuts = np.r_[0, np.cumsum(best[2:])] - best[0]
    below = special.expit(cuts - best[1] * NEW.to_numpy())
    new = fit.predict_interval(NEW, "observation", 0.5)
    assert_allclose(new["mean"], (1 - below).sum(axis=1), atol=0.02)
    assert_allclose(new.upper, (below < 0.75).sum(axis=1))
    fit.save(tmp_path / "fit.nc")
    assert (gm.load(tmp_path / "fit.nc", family=Ordered).predict(NEW) == fit.predict(NEW)).all()


@pytest.mark.parametrize("count", range(7))
def test_the_sparse_rule_has_the_normal_moments_to_degree_five(count):
    rule = sparse_product([np.array([1, 4, 1]) / 6] * count)
    assert len(rule) == 2 * count**2 + 1
    total = np.sqrt(3) * (np.array(list(rule)) - 1).sum(axis=1)
    found = [np.dot(list(rule.values()), total**k) for k in range(6)]
    assert_allclose(found, [1, 0, count, 0, 3 * count**2, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("prior", "message"),
    [(2.0, "pinned at 2.0, but it must be between 1 and 2"), (pm.HalfNormal.dist(), "Uniform")],
)
def test_a_prior_beyond_the_bounds_is_refused(prior, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM("y ~ x", PowerGamma, priors={"power": prior}).laplace(fitted("bounded")[1])


def test_a_real_parameter_can_be_pinned_below_zero():
    fit = gm.GAM("y ~ 1", SkewNormal, priors={"alpha": -4}).laplace(fitted("real")[1])
    location = stats.skewnorm.fit(fitted("real")[1].y, fa=-4)[1]
    assert fit.hyperparameters["alpha"] == -4
    assert_allclose(fit.coefficients, location, atol=0.02)


@pytest.mark.parametrize("bounds", [(2, np.inf), (1, 1), (2, 1), (np.nan, 1), "real", (0,)])
def test_bounds_that_have_no_link_are_refused(bounds):
    with pytest.raises(gm.GAMError, match="bounds="):
        Parameter("a", bounds=bounds)


def test_a_missing_method_is_named():
    class Bare(Family):
        name, links, parameters = "bare", ("log",), PowerGamma.parameters
        log_likelihood = PowerGamma.log_likelihood

    model, data = gm.GAM("y ~ x", Bare), fitted("bounded")[1]
    fit = model.fit(data)
    for method, call in {
        "distribution": lambda: model.to_pymc(data),
        "variance": lambda: fit.predict_variance(NEW),
        "random": lambda: fit.predict_draws(NEW, "observation"),
        "cdf": fit.residuals,
    }.items():
        with pytest.raises(gm.GAMError, match=rf"no {method}\(\)"):
            call()


def test_masks_in_a_log_likelihood_count_as_numbers():
    x, mask = Jet.variable(np.zeros(2), 0, 1), np.array([True, False])
    assert_allclose((mask * x + mask * x).derivative(0), [2, 0])
    assert_allclose((1 - mask * x).derivative(0), [-1, 0])


@pytest.mark.parametrize(
    ("guess", "message"),
    [
        (lambda: {"powr": (1.5, DefaultPrior("Uniform", {"lower": 1, "upper": 2}))}, "'power'"),
        (lambda: {"power": 1.5}, "value and a prior"),
        (lambda: {"power": (1.5, pm.Uniform.dist(1, 2))}, "value and a prior"),
        (lambda: {"power": (1.5, DefaultPrior("Uniform", {"low": 1}))}, "takes"),
        (lambda: {"power": (3.0, DefaultPrior("Uniform", {"lower": 1, "upper": 2}))}, "starts"),
    ],
)
def test_a_wrong_guess_is_refused(guess, message):
    family = type("Mine", (PowerGamma,), {"guess": lambda *_: guess()})
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM("y ~ x", family).laplace(fitted("bounded")[1])


def test_a_family_needs_only_its_log_likelihood():
    class Squares(Family):
        def log_likelihood(self, response, eta):
            return -np.square(response.y - eta) / 2 * response.weights

    x = np.linspace(0, 1, 200)
    step = gm.GAM("y ~ x", Squares).laplace({"x": x, "y": 2 + 3 * x})
    np.testing.assert_allclose(step.predict({"x": [0, 1]}), [2, 5], atol=0.02)

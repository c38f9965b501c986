"""The classical families and their links against SciPy, PyMC and finite differences."""

from itertools import combinations_with_replacement

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gampymc.families import FAMILIES, get_family

MEAN = np.array([0.1, 0.3, 0.45, 0.6, 0.8, 0.95])
WEIGHTS = np.array([1.0, 0.5, 2.0, 3.5, 1.0, 0.25])
TRIALS = np.array([1.0, 4.0, 10.0, 7.0, 400.0, 3.0])
VALUES = {"sigma": 0.7, "nu": 6.5, "alpha": 2.5, "kappa": 9.0}
COUNTS = [0, 1, 0, 3, 25, 2]
REALS = [-0.4, 0.3, 1.9, 0.2, 5.0, 0.0]
Y = {
    "gaussian": REALS,
    "t": REALS,
    "bernoulli": [0, 1, 1, 0, 1, 0],
    "binomial": [0, 1, 10, 3, 310, 0],
    "poisson": COUNTS,
    "negativebinomial": COUNTS,
    "gamma": [0.01, 0.3, 1.9, 0.2, 5.0, 1.0],
    "beta": [0.001, 0.3, 0.9, 0.5, 0.7, 0.999],
}
EVERY = [(name, link) for name in Y for link in FAMILIES[name].links]
SCIPY = {
    "gaussian": lambda m, w, sigma: stats.norm(m, sigma / np.sqrt(w)),
    "t": lambda m, w, sigma, nu: stats.t(nu, m, sigma / np.sqrt(w)),
    "bernoulli": lambda m, w: stats.bernoulli(m),
    "binomial": lambda m, w: stats.binom(TRIALS.astype(int), m),
    "poisson": lambda m, w: stats.poisson(m),
    "negativebinomial": lambda m, w, alpha: stats.nbinom(alpha, alpha / (alpha + m)),
    "gamma": lambda m, w, alpha: stats.gamma(alpha * w, scale=m / (alpha * w)),
    "beta": lambda m, w, kappa: stats.beta(kappa * m, kappa * (1 - m)),
}


def case(name, link=None, weights=WEIGHTS):
    family = get_family(name, link)
    trials = TRIALS if name == "binomial" else None
    response = family.read(np.array(Y[name], float), trials, weights, "y", np.arange(6))
    return family, response, [VALUES[parameter.name] for parameter in family.parameters]


def density(family, response, eta, *values):
    return family.log_likelihood(response, eta, *np.log(values)) + family.log_constant(response)


def check_derivatives(family, response, arguments, step, tolerance):
    """Each partial against a five-point difference of the one below it."""
    jet = family.expand(response, arguments, 4)
    assert_allclose(jet.derivative(), family.log_likelihood(response, *arguments), 1e-12, 1e-12)
    for index in range(len(arguments)):
        moved = [
            family.expand(response, [a + h * (i == index) for i, a in enumerate(arguments)], 3)
            for h in step * np.array([-2, -1, 1, 2])
        ]
        for degree in range(4):
            for rest in combinations_with_replacement(range(len(arguments)), degree):
                below = np.array([other.derivative(*rest) for other in moved])
                expected = np.array([1, -8, 8, -1]) @ below / (12 * step)
                found = jet.derivative(*rest, index)
                assert found.shape == (6,)
                assert np.isfinite(found).all()
                allowed = tolerance * (1 + np.abs(expected)) + 1e-13 * np.abs(below[0]) / step
                assert (np.abs(found - expected) <= allowed).all(), (rest, index, found, expected)


@pytest.mark.parametrize("weights", [np.ones(6), WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("name", "link"), EVERY)
def test_log_likelihood_is_that_of_scipy_and_of_the_pymc_variable(name, link, weights):
    family, response, values = case(name, link, weights)
    eta = family.link.apply(MEAN)
    assert_allclose(family.link.inverse(eta), MEAN)
    ours = density(family, response, eta, *values)

    law = SCIPY[name](MEAN, weights, *values)
    expected = (law.logpmf if family.discrete else law.logpdf)(Y[name])
    assert_allclose(ours, expected * (1 if name in ("gaussian", "t", "gamma") else weights), 1e-11)

    with pm.Model(coords={"row": range(6)}) as model:
        family.observe("y", pt.constant(eta), VALUES, response, "row")
    assert_allclose(model.logp(sum=False)[0].eval(mode="FAST_COMPILE"), ours, rtol=1e-7)
    assert_allclose(family.link.inverse(pt.constant(eta)).eval(mode="FAST_COMPILE"), MEAN)


@pytest.mark.parametrize(("name", "link"), EVERY)
def test_derivatives_agree_with_finite_differences(name, link):
    family, response, values = case(name, link)
    logs = [np.log(value) + np.linspace(-1, 1, 6) for value in values[:1]]
    arguments = [family.link.apply(MEAN), *logs, *np.log(values[1:])]
    check_derivatives(family, response, arguments, 1e-4, 1e-7)


@pytest.mark.parametrize("eta", [-40.0, 40.0])
@pytest.mark.parametrize(("name", "link"), EVERY)
def test_extreme_predictors_are_accurate_unless_the_mean_is_impossible(name, link, eta):
    family, response, values = case(name, link)
    arguments = [np.full(6, eta), *np.log(values)]
    with np.errstate(all="ignore"):
        if family.support.lower <= family.link.inverse(eta) <= family.support.upper:
            check_derivatives(family, response, arguments, 1e-3, 1e-7)
        else:
            assert not (family.log_likelihood(response, *arguments) > -np.inf).any()
        family.expand(response, [np.full(6, 1e6 * eta), *np.full(len(values), 30 * eta)], 4)


@pytest.mark.parametrize("log", [-25.0, 25.0])
@pytest.mark.parametrize("name", ["gaussian", "t", "negativebinomial", "gamma", "beta"])
def test_extreme_dispersions_are_accurate(name, log):
    family, response, values = case(name)
    arguments = [family.link.apply(0.4 + MEAN / 2), *np.log(values[:-1]), log]
    check_derivatives(family, response, arguments, 1e-3, 1e-7)


@pytest.mark.parametrize(("name", "limit"), [("negativebinomial", "poisson"), ("t", "gaussian")])
def test_limits_are_reached_without_cancellation(name, limit):
    family, response, values = case(name)
    eta = family.link.apply(MEAN)
    expected = density(get_family(limit), response, eta, *values[:-1])
    assert_allclose(density(family, response, eta, *values[:-1], 1e18), expected, rtol=1e-13)


@pytest.mark.parametrize(("name", "variance"), [("gamma", MEAN**2), ("beta", MEAN * (1 - MEAN))])
def test_very_precise_data_are_normal(name, variance):
    family, sd = get_family(name), np.sqrt(variance / 1e11)
    response = family.read(MEAN + sd, None, np.ones(6), "y", np.arange(6))
    ours = density(family, response, family.link.apply(MEAN), 1e11)
    assert_allclose(ours, stats.norm(MEAN, sd).logpdf(MEAN + sd), atol=1e-4)


@pytest.mark.parametrize("name", Y)
def test_draws_broadcast_along_the_first_axis_and_rows_can_be_taken(name):
    family, response, values = case(name)
    shifts = np.array([[-0.2], [0.0], [0.3]])
    arguments = [family.link.apply(MEAN) + shifts, *(np.log(value) + shifts for value in values)]
    together = family.log_likelihood(response, *arguments)
    for draw, expected in enumerate(together):
        eta, *logs = (argument[draw] for argument in arguments)
        found = family.log_likelihood(response.take(slice(2, 5)), eta[2:5], *logs)
        assert_allclose(found, expected[2:5])


@pytest.mark.parametrize("name", Y)
def test_variance_cdf_and_draws_are_those_of_scipy(name):
    family, response, values = case(name)
    sizes = {"weights": WEIGHTS, "trials": response.trials}
    law = SCIPY[name](MEAN, WEIGHTS, *values)
    assert_allclose(family.variance(MEAN, *values, **sizes), law.var())
    points = np.array([-np.inf, -2, -0.5, 0, 0.3, 0.9, 1, 2.5, 4, 320, 400, 1e4, np.inf])[:, None]
    assert_allclose(family.cdf(points, MEAN, *values, **sizes), law.cdf(points), atol=1e-12)

    draws = family.random(np.random.default_rng(0), np.tile(MEAN, (20_000, 1)), *values, **sizes)
    for point in law.ppf([[0.1], [0.5], [0.9]]):
        assert_allclose((draws <= point).mean(axis=0), law.cdf(point), atol=4.5 * 0.5 / 20_000**0.5)


def test_negative_binomial_cdf_holds_for_a_tiny_and_a_huge_alpha():
    family, y = get_family("negativebinomial"), np.arange(-1.0, 60)
    assert_allclose(family.cdf(y, 30.0, 1e17), stats.poisson(30).cdf(y), rtol=1e-9)
    assert_allclose(family.cdf(y, 1e15, 0.01), stats.nbinom(0.01, 1e-17).cdf(y), rtol=1e-9)


def test_binomial_weights_are_the_trials_of_a_new_observation():
    family = get_family("binomial")
    assert_allclose(family.variance(MEAN, weights=TRIALS), TRIALS * MEAN * (1 - MEAN))


@pytest.mark.parametrize("name", ["poisson", "binomial", "beta"])
def test_pymc_draws_ignore_weights_that_multiply_the_log_likelihood(name):
    family, response, values = case(name)
    with pm.Model():
        variable = family.observe("y", family.link.apply(MEAN), VALUES, response)
    draws = pm.draw(variable, 1000, random_seed=0, mode="FAST_COMPILE")
    law = SCIPY[name](MEAN, WEIGHTS, *values)
    assert (np.abs(draws.mean(axis=0) - law.mean()) < 4.5 * law.std() / 1000**0.5).all()


@pytest.mark.parametrize("name", ["bernoulli", "binomial"])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_pymc_keeps_both_tails_of_a_probability(name, link):
    family, response, _ = case(name, link)
    eta, point = pt.vector(), np.array([12.0, -12.0, -9.0, 5.0, 5.0, -12.0])
    with pm.Model() as model:
        family.observe("y", eta, {}, response)
    logp = pm.pytensorf.rewrite_pregrad(model.logp())
    mode = pytensor.compile.Mode("py", "fast_run")
    value, gradient = pytensor.function([eta], [logp, pt.grad(logp, eta)], mode=mode)(point)
    assert_allclose(value, density(family, response, point).sum())
    assert_allclose(gradient, family.expand(response, [point], 1).derivative(0), atol=1e-9)

"""Zeros, categories and skew: each family against SciPy, PyMC, finite differences and its draws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from gampymc.families import Response, get_family
from gampymc.families.categories import Categorical, Cumulative
from gampymc.families.custom import Custom
from gampymc.families.tweedie import Tweedie
from tests.families.test_likelihoods import WEIGHTS, check_derivatives

ETA = np.array([-1.5, -0.4, 0.0, 0.3, 1.1, 2.0])
COUNTS, AMOUNTS = [0, 1, 0, 3, 25, 2], [0, 0.3, 1.9, 0, 5.0, 40.0]
REALS, SCORES = [-0.4, 0.3, 1.9, 0.2, 3.0, 0.0], [1, 2, 5, 3, 4, 1]
NOISE = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def tweedie(y, eta, w, sigma, power, reference=3.0):
    """Every term of the mixture, from the usual dispersion."""
    mean, phi, j = np.exp(eta), sigma**2 / reference**power / w, np.arange(1, 20_000)[:, None]
    count, scale = mean ** (2 - power) / phi / (2 - power), phi * (power - 1) * mean ** (power - 1)
    amounts = stats.gamma(j * (2 - power) / (power - 1), scale=scale).logpdf(np.where(y, y, 1))
    return np.where(y, special.logsumexp(stats.poisson.logpmf(j, count) + amounts, 0), -count)


def inflated(y, psi, law):
    return np.log(psi * law.pmf(y) + (1 - psi) * (y == 0))


def hurdle(y, psi, log_density):
    return np.where(y, np.log(psi) + log_density, np.log1p(-psi))


def ordered_beta(y, eta, w, kappa, zeros, ones):
    low, high = special.expit(eta - np.log([[zeros / (1 + ones)], [(1 + zeros) / ones]]))
    beta = stats.beta(kappa * special.expit(eta), kappa * special.expit(-eta))
    return np.log(np.select([y == 0, y == 1], [1 - low, high], (low - high) * beta.pdf(y)))


def shash(y, eta, w, sigma, epsilon, delta):
    """A normal density, times the slope of the transformation by a complex step."""
    normal = np.sinh(delta * np.arcsinh((y + 1e-20j - eta) / sigma / delta) - epsilon)
    return stats.norm.logpdf(normal.real) + np.log(normal.imag / 1e-20)


def cumulative(link):
    cutpoints = np.array([-np.inf, -0.8, 0, 0.3, 1.8, np.inf])
    ends = lambda y, eta: NOISE[link].cdf(cutpoints[[y.astype(int) - 1, y.astype(int)]] - eta)  # noqa: E731
    family = Cumulative(link, (1, 2, 3, 4, 5), anchor=1)
    return family, SCORES, (0.8, 0.3, 1.5), lambda y, eta, *_: np.log(np.diff(ends(y, eta).T)[:, 0])


def categorical(y, eta, w, *others):
    logs = special.log_softmax(np.broadcast_arrays(0.0, eta, *others), axis=0)
    return logs[y.astype(int) - 1, np.arange(len(y))]


def gev(xi):
    law = lambda y, eta, w, sigma, xi: stats.genextreme(-xi, eta, sigma).logpdf(y)  # noqa: E731
    return "gev", REALS, (1.3, xi), law


# By case: the family, a response, the parameters, and the log density of one observation.
CASES = {
    "tweedie": (Tweedie(reference=3.0), AMOUNTS, (2.5, 1.4), tweedie),
    "tweedie of many amounts": (Tweedie(reference=3.0), AMOUNTS, (0.4, 1.85), tweedie),
    "wald": (
        "wald",
        [0.01, 0.3, 1.9, 0.2, 5.0, 1.0],
        (2.5,),
        lambda y, eta, w, lam: stats.invgauss(np.exp(eta) / lam / w, scale=lam * w).logpdf(y),
    ),
    "zero_inflated_poisson": (
        "zero_inflated_poisson",
        COUNTS,
        (0.7,),
        lambda y, eta, w, psi: inflated(y, psi, stats.poisson(np.exp(eta))),
    ),
    "zero_inflated_negativebinomial": (
        "zero_inflated_negativebinomial",
        COUNTS,
        (2.5, 0.7),
        lambda y, eta, w, a, psi: inflated(y, psi, stats.nbinom(a, a / (a + np.exp(eta)))),
    ),
    "hurdle_poisson": (
        "hurdle_poisson",
        COUNTS,
        (0.7,),
        lambda y, eta, w, psi: hurdle(
            y, psi, stats.poisson.logpmf(y, np.exp(eta)) - stats.poisson.logsf(0, np.exp(eta))
        ),
    ),
    "hurdle_gamma": (
        "hurdle_gamma",
        AMOUNTS,
        (2.5, 0.7),
        lambda y, eta, w, a, psi: hurdle(y, psi, stats.gamma(a, scale=np.exp(eta) / a).logpdf(y)),
    ),
    "ordered_beta": ("ordered_beta", [0, 0.3, 1, 0.5, 0, 0.999], (9.0, 0.3, 0.1), ordered_beta),
    "gev": gev(0.15),
    "gev with an upper end": gev(-0.3),
    "gumbel": gev(0.0),
    "shash": ("shash", REALS, (0.9, 0.5, 0.8), shash),
    "categorical": (Categorical(categories=(1, 2, 3, 4, 5)), SCORES, (0.4, -1, 0.1), categorical),
} | {f"cumulative {link}": cumulative(link) for link in NOISE}
every = pytest.mark.parametrize("name", CASES)


def case(name):
    family, y, values, _ = CASES[name]
    family = get_family(family)
    linked = [p.link.apply(value) for p, value in zip(family.parameters, values, strict=True)]
    return family, family.read(np.array(y, float), None, WEIGHTS, "y", np.arange(6)), values, linked


def density(family, response, *arguments):
    return family.log_likelihood(response, *arguments) + family.log_constant(response)


def in_pymc(family, response, values):
    named = {p.name: value for p, value in zip(family.parameters, values, strict=True)}
    with pm.Model(coords={"row": range(len(response))}) as model:
        family.observe("y", pt.constant(np.resize(ETA, len(response))), named, response, "row")
    return model


@every
def test_the_log_likelihood_is_that_of_scipy_and_of_the_pymc_variable(name):
    family, response, values, linked = case(name)
    ours = density(family, response, ETA, *linked)
    expected = CASES[name][3](response.y, ETA, WEIGHTS, *values)
    assert_allclose(ours, expected * (1 if family.precision_weights else WEIGHTS), 1e-10)
    logp = in_pymc(family, response, values).logp(sum=False)[0]
    assert_allclose(logp.eval(mode="FAST_COMPILE"), ours, rtol=1e-6)


@every
def test_derivatives_agree_with_finite_differences(name):
    family, response, _, (first, *linked) = case(name)
    arguments = [ETA, first + np.linspace(0, 0.3, 6), *linked]
    check_derivatives(family, response, arguments, 5e-4, 3e-6)


@every
@pytest.mark.parametrize("far", [-20.0, 20.0])
def test_derivatives_are_finite_far_out_in_each_argument(name, far):
    family, response, _, linked = case(name)
    for moved in range(1 + len(linked)):
        arguments = [np.full(6, far) if i == moved else a for i, a in enumerate([ETA, *linked])]
        with np.errstate(all="ignore"):
            possible = np.isfinite(family.log_likelihood(response, *arguments))
            jet = family.expand(response, arguments, 4)
        assert possible.all() or family.name in ("gev", "shash", "tweedie")
        for key in jet.partials:
            assert np.isfinite(jet.derivative(*key)[possible]).all(), (moved, key)


@every
def test_the_cdf_rises_by_the_likelihood(name):
    family, response, values, linked = case(name)
    y, plain = response.y, Response(response.y, np.ones(6))
    chance = np.exp(density(family, plain, ETA, *linked))

    def cdf(at):
        return family.cdf(at, family.link.inverse(ETA), *values)

    jumps = family.discrete | (family.atoms & np.isin(y, family.support.lower + np.arange(2)))
    slope = (cdf(y + 1e-6) - cdf(y - 1e-6)) / 2e-6
    assert_allclose(np.where(jumps, cdf(y) - cdf(family.just_below(y)), slope), chance, 1e-5, 1e-8)
    assert_allclose([cdf(-1e9), cdf(1e9)], [np.zeros(6), np.ones(6)], atol=1e-12)


@every
def test_draws_here_and_in_pymc_have_the_mean_the_variance_and_the_cdf(name):
    family, response, values, _ = case(name)
    n, location = 20_000, family.link.inverse(ETA)
    rng = np.random.default_rng(0)
    draws = [family.random(rng, np.tile(location, (n, 1)), *values, weights=WEIGHTS)]
    if isinstance(family.distribution(pt.constant(ETA), *map(pt.constant, values))[0], Custom):
        model = in_pymc(family, response.take(np.tile(np.arange(6), n)), values)
        draws.append(pm.draw(model["y"], random_seed=0, mode="FAST_COMPILE").reshape(n, 6))
    mean = family.mean(location, *values)
    variance = family.variance(location, *values, weights=WEIGHTS)
    below = family.cdf(response.y, location, *values, weights=WEIGHTS)
    for y in draws:
        for seen, expected in ((y, mean), ((y - mean) ** 2, variance), (y <= response.y, below)):
            error = np.abs(seen.mean(axis=0) - expected)
            assert (error < 5 * (seen.std(axis=0) + 1 / np.sqrt(n)) / np.sqrt(n)).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(1.02, 1.98), st.floats(-1.5, 3), st.floats(-8, 4), st.floats(-3, 3))
def test_tweedies_series_holds_wherever_its_peak_lies(power, log_sigma, log_y, eta):
    family, y = Tweedie(reference=3.0), np.exp([log_y])
    logit = special.logit(power - 1)
    ours = density(family, Response(y, np.ones(1)), eta, log_sigma, logit)
    assert_allclose(ours, tweedie(y, eta, 1.0, np.exp(log_sigma), power), 1e-9, 1e-9)


def test_pymcs_gradient_of_tweedie_agrees_with_finite_differences():
    family, response, values, _ = case("tweedie")
    at = pt.dvector()
    with pm.Model() as model:
        family.observe("y", at[0] + ETA, {"sigma": at[1], "power": at[2]}, response)
    point = np.array([0.0, *values])

    def exact(moved):
        return tweedie(response.y, moved[0] + ETA, WEIGHTS, *moved[1:]).sum()

    expected = [(exact(point + step) - exact(point - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert_allclose(
        pt.grad(model.logp(), at).eval({at: point}, mode="FAST_COMPILE"), expected, 1e-6
    )

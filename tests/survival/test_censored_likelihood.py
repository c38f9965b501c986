"""Censoring and late entry, against SciPy's tails, PyMC and finite differences."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import gampymc as gm
from gampymc.data.censoring import Censoring
from gampymc.families import Family, Response, get_family
from gampymc.families.censored import log_constant

INF = np.inf

# For each family: η and the linked parameters, four rising values, and the same law in SciPy.
CASES = {
    "gaussian": ([3.0, np.log(2)], [-1, 2, 4, 9], stats.norm(3, 2)),
    "t": ([300.0, np.log(200), np.log(4)], [-100, 200, 400, 900], stats.t(4, 300, 200)),
    "gamma": ([1.0, np.log(3)], [0.5, 2, 3, 9], stats.gamma(3, scale=np.e / 3)),
    "beta": ([0.0, np.log(6)], [0.1, 0.4, 0.6, 0.95], stats.beta(3, 3)),
    "lognormal": ([1.0, np.log(0.7)], [0.5, 2, 3, 9], stats.lognorm(0.7, scale=np.e)),
    "weibull": (
        [1.0, np.log(2)],
        [0.5, 2, 3, 7],
        stats.weibull_min(2, scale=np.e / special.gamma(1.5)),
    ),
    "poisson": ([np.log(5)], [1, 4, 6, 11], stats.poisson(5)),
    "negativebinomial": ([np.log(5), np.log(2)], [1, 4, 6, 21], stats.nbinom(2, 2 / 7)),
}


def mixed(name):
    """Rows of every kind, and their log-likelihoods by SciPy."""
    (a, b, c, d), law, family = *CASES[name][1:], get_family(name)
    rows = [(b, b, -INF), (c, INF, -INF), (-INF, a, -INF), (a, d, -INF), (d, d, b), (d, INF, a)]
    lower, upper, entry = np.array(rows, float).T
    y = np.where(np.isfinite(lower), lower, upper)
    density = law.logpmf(y) if family.discrete else law.logpdf(y)
    with np.errstate(divide="ignore"):
        logs = np.where(lower == upper, density, np.log(law.sf(lower) - law.sf(upper)))
    response = Response(y, np.ones(6), None, None, family.discrete, Censoring(lower, upper, entry))
    return family, response, logs - law.logsf(entry)


def tail(name, y, upper, *arguments):
    return get_family(name).log_tail(Response(np.array([y], float), np.ones(1)), upper, *arguments)


@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_is_scipys(name):
    family, response, expected = mixed(name)
    found = family.log_probability(response, *CASES[name][0]) + log_constant(family, response)
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_the_pymc_likelihood_is_scipys(name):
    import pymc as pm

    (family, response, expected), (eta, *linked) = mixed(name), CASES[name][0]
    values = {p.name: np.exp(each) for p, each in zip(family.parameters, linked, strict=True)}
    with pm.Model() as model:
        family.observe("y", np.full(6, eta), values, response)
    found = model.logp(sum=False)[0].eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["gev", "shash", "wald", "ordered_beta", "hurdle_gamma", "zero_inflated_poisson"]
)
def test_pymc_agrees_on_the_tails_of_other_families(name):
    import pymc as pm

    family = get_family(name)
    low, high = (0.0, 3.0) if family.discrete else (0.0 if family.atoms else 0.2, 0.7)
    lower, upper = np.array([[low, -INF, low, high], [INF, low, high, INF]])
    known = Censoring(lower, upper, np.array([-INF, -INF, -INF, low]))
    response = Response(np.full(4, high), np.ones(4), None, None, family.discrete, known)
    linked = np.linspace(0.3, -0.2, len(family.parameters))
    names = (parameter.name for parameter in family.parameters)
    with pm.Model() as model:
        values = dict(zip(names, family.parameter_values(linked), strict=True))
        family.observe("y", np.full(4, 0.4), values, response)
    expected = model.logp(sum=False)[0].eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(family.log_probability(response, 0.4, *linked), expected, rtol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_each_derivative_is_the_slope_of_the_one_before(name):
    (family, response, _), centre = mixed(name), np.array(CASES[name][0])
    units = np.array([200.0 if name == "t" else 1.0, 1, 1])[: len(centre)]
    jet = family.expand(response, list(centre), 4)
    for i, step in enumerate(np.diag(units * 1e-4)):
        above, below = (family.expand(response, list(centre + s * step), 3) for s in (1, -1))
        for monomial in above.partials:
            slope = (above.derivative(*monomial) - below.derivative(*monomial)) / 2e-4
            scale, tolerance = units[list(monomial)].prod(), 1e-5 if len(monomial) < 2 else 5e-3
            found = jet.derivative(*monomial, i) * units[i]
            np.testing.assert_allclose(found * scale, slope * scale, tolerance, tolerance)


@pytest.mark.parametrize(
    ("name", "y", "upper"),
    [
        *[("gamma", y, True) for y in (15, 60, 5000)],
        *[("t", y, True) for y in (1e4, 1e9)],
        ("beta", 1 - 1e-6, True),
        ("gamma", 1e-120, False),
        *[("poisson", y, True) for y in (17, 2000)],
        *[("negativebinomial", y, True) for y in (45, 9000)],
        ("gaussian", 500, True),
        ("weibull", 300, True),
        ("lognormal", 1e-30, False),
    ],
)
def test_far_tails_keep_their_digits(name, y, upper):
    (centre, _, law), family = CASES[name], get_family(name)
    if family.discrete:
        expected = special.logsumexp(law.logpmf(y + np.arange(1, 500)))
    elif not np.isfinite(expected := law.logsf(y) if upper else law.logcdf(y)):
        ends = (y, y + 60) if upper else (0, y)
        ratio = integrate.quad(lambda v: np.exp(law.logpdf(v) - law.logpdf(y)), *ends)[0]
        expected = law.logpdf(y) + np.log(ratio)
    jet = tail(name, y, upper, *(gm.families.Jet.variable(v, i, 4) for i, v in enumerate(centre)))
    assert jet.derivative() == pytest.approx(expected, rel=1e-7)
    assert all(np.isfinite(part).all() for part in jet.partials.values())
    assert np.sign(jet.derivative(0)) == (1 if upper else -1)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(-45, 45), st.floats(-8, 8), st.booleans())
def test_a_cdf_alone_gives_the_closed_forms_derivatives(z, log_sigma, upper):
    family, sigma = get_family("gaussian"), np.exp(log_sigma)
    response = Response(np.array([z * sigma]), np.ones(1))
    seeds = [gm.families.Jet.variable(v, i, 2) for i, v in enumerate([0.0, log_sigma])]
    found = Family.log_tail(family, response, upper, *seeds)
    exact = family.log_tail(response, upper, *seeds)
    for monomial, part in exact.partials.items():
        unit = sigma ** monomial.count(0)
        assert found.derivative(*monomial) * unit == pytest.approx(part * unit, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("side", [-1, 1])
def test_an_interval_far_out_does_not_cancel(side):
    ends = np.sort(side * np.array([[50.0], [50.01]]), axis=0)
    response = Response(ends[0], np.ones(1), censoring=Censoring(*ends, np.array([-INF])))
    area = integrate.quad(lambda z: np.exp((2500 - z * z) / 2), 50, 50.01)[0]
    jet = get_family("gaussian").expand(response, [0.0, 0.0], 4)
    assert jet.derivative() == pytest.approx(stats.norm.logpdf(50) + np.log(area), rel=1e-12)
    assert 50 < side * jet.derivative(0) < 50.01


def test_a_censored_count_includes_its_limit_but_a_survivor_outlasts_it():
    data = pd.DataFrame({"y": [2, 3, 3, 0], "status": ["none", "right", "left", "right"]})
    data = data.assign(low=[2, 3, -INF, 1], high=[2, INF, 3, 4], event=[1, 0, 1, 0])
    law = stats.poisson(2.5)
    for left, chances in {
        "censored(y, status)": [law.pmf(2), law.sf(2), law.cdf(3), 1],
        "interval(low, high)": [law.pmf(2), law.sf(2), law.cdf(3), law.cdf(4) - law.cdf(0)],
        "Surv(y, event)": [law.pmf(2), law.sf(3), law.pmf(3), law.sf(0)],
    }.items():
        model = gm.GAM(f"{left} ~ 1", "poisson")
        response = model._pose(data, None, None).response
        found = model._family.log_probability(response, np.log(2.5))
        found += log_constant(model._family, response)
        np.testing.assert_allclose(np.exp(found), chances)

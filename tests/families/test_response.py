"""Reading a response, and the starting values that follow from it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gampymc as gm
from gampymc.errors import GAMError
from gampymc.families import FAMILIES, get_family
from gampymc.families.categories import Categories
from gampymc.priors import DefaultPrior


def read(family, y, trials=None, weights=None):
    values = y if isinstance(y, pd.Categorical) else np.array(y, float)
    trials = None if trials is None else np.array(trials, float)
    weights = np.ones(len(y)) if weights is None else np.array(weights, float)
    return get_family(family).read(values, trials, weights, "status", 10 + np.arange(len(y)))


@pytest.mark.parametrize(
    ("family", "y", "options", "message"),
    [
        ("poisson", [1, -2, -3], {}, r"is -2 in row 11 \(and 1 more.*whole numbers"),
        ("negativebinomial", [1, 2.0000001], {}, r"is 2\.0000001 in row 11.*offset"),
        ("gamma", [1, 0], {}, "is 0 in row 11.*above 0"),
        ("beta", [0.5, 1], {}, "is 1 in row 11.*strictly between"),
        ("beta", [0, 0.5], {}, "is 0 in row 10.*strictly between"),
        ("bernoulli", [1, 2], {}, "is 2 in row 11.*0 or 1"),
        ("binomial", [1, 5], {"trials": [3, 4]}, "is 5 out of 4 in row 11"),
        ("binomial", [1, 2], {"trials": [3, 4.5]}, "out of 4.5 in row 11"),
        ("binomial", [0, 3], {}, r"is 3 .* in row 11.*p\(successes, trials\)"),
        ("binomial", [0.5, 0.3], {"weights": [2, 4]}, "0.3 with the weight 4 in row 11"),
        ("poisson", [1, 2], {"trials": [3, 4]}, "family='binomial'"),
        ("gaussian", [1, 2], {"weights": [1, -1]}, "weight -1 in row 11"),
        ("gaussian", pd.Categorical(["1.5", "n/a", "2"]), {}, "'n/a' in row 11"),
        ("bernoulli", pd.Categorical(["yes"]), {}, r"never guessed.*status\['yes'\]"),
        ("binomial", [0, 0], {"trials": [0, 0]}, "out of 0 in row 10.*some trials"),
        ("binomial", pd.Categorical(["a", "b", "c"]), {}, "two levels"),
    ],
)
def test_a_bad_response_is_refused_by_column_row_and_rule(family, y, options, message):
    with pytest.raises(GAMError, match=f"'status'.*{message}"):
        read(family, y, **options)


@pytest.mark.parametrize("family", ["bernoulli", "binomial"])
def test_the_event_is_the_second_declared_level(family):
    response = read(family, pd.Categorical(["case", "well"], ["well", "case"]))
    assert response.event == "case"
    assert_array_equal(response.observed, [1, 0])


def test_a_proportion_with_weights_is_successes_out_of_trials():
    counted = read("binomial", [1, 0, 7], trials=[3, 5, 7])
    rounded = read("binomial", [0.333, 0, 1], weights=[3, 5, 7])
    for field in ("y", "weights", "trials", "observed"):
        assert_array_equal(getattr(rounded, field), getattr(counted, field))
    assert counted.observed.tolist() == [1, 0, 7]


def test_fractional_weights_on_single_events_are_not_trials():
    response = read("binomial", [0, 1], weights=[0.5, 2.5])
    assert_array_equal([response.trials, response.repeats], [[1, 1], [0.5, 2.5]])
    with pytest.raises(GAMError, match=r"weight is 0\.5"):
        get_family("binomial").variance(0.5, weights=response.weights)


def test_unknown_families_and_links_are_refused_with_the_choices():
    with pytest.raises(GAMError, match="Did you mean 'negativebinomial'"):
        get_family("negative_binomial")
    with pytest.raises(GAMError, match=r"poisson link 'logit'.*'log', 'identity'"):
        get_family("poisson", "logit")
    assert get_family(get_family("binomial"), "probit") == get_family("binomial", "probit")
    assert [name for name in FAMILIES if get_family(name).exact] == ["gaussian"]
    assert not get_family("gaussian", "log").exact


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sampled_from(["gaussian", "t"]), st.floats(-9, 9), st.floats(-1e4, 1e4))
def test_starts_follow_the_units_of_y_and_ignore_row_order(name, decades, shift):
    rng, scale, family = np.random.default_rng(0), 10**decades, get_family(name)
    y, weights, order = rng.normal(size=20), rng.uniform(1, 3, 20), rng.permutation(20)
    base = family.start(read(name, y, weights=weights))
    moved = family.start(read(name, scale * (y[order] + shift), weights=weights[order]))
    assert_allclose(moved.location / scale, base.location + shift, atol=1e-9)
    assert_allclose(moved.unit, scale * base.unit)
    assert_allclose(moved.values["sigma"], scale * base.values["sigma"])
    assert_allclose(moved.priors["sigma"].typical, scale * base.priors["sigma"].typical)


@pytest.mark.parametrize(
    ("name", "link"),
    [
        (name, link)
        for name, kind in FAMILIES.items()
        for link in kind.links
        if not issubclass(kind, Categories)
    ],
)
def test_a_constant_response_has_a_finite_start(name, link):
    family = get_family(name, link)
    for value in (0.0, 0.1, 1.0):
        y = np.full(7, value)
        if family.support.contains(y).all():
            response = read(family, y)
            start = family.start(response)
            logs = [each.link.apply(start.values[each.name]) for each in family.parameters]
            assert np.isfinite(family.log_likelihood(response, start.location, *logs)).all()
            assert 0.01 < start.unit < 100


@pytest.mark.parametrize(
    ("name", "link", "y"),
    [
        ("poisson", "log", [2, 6, 12]),
        ("gaussian", "identity", [2, -6, 12]),
        ("bernoulli", "logit", [0, 1, 0]),
        ("beta", "cloglog", [0.2, 0.1, 0.7]),
    ],
)
def test_the_start_fits_the_mean_under_an_offset(name, link, y):
    family, offset, weights = get_family(name, link), np.array([20.0, 21, 23]), [1, 2, 0.5]
    start = family.start(read(name, y, weights=weights), offset)
    assert_allclose(weights @ family.link.inverse(start.location + offset), np.dot(weights, y))


@pytest.mark.parametrize(
    ("name", "link", "y"),
    [
        ("poisson", "identity", [0, 1, 2]),
        ("bernoulli", "log", [1, 1, 0]),
        ("gamma", "inverse", [1, 2, 3]),
    ],
)
def test_the_start_stays_possible_under_an_offset(name, link, y):
    family, response, offset = get_family(name, link), read(name, y), np.array([-9.0, 0, 9])
    start = family.start(response, offset)
    logs = np.log(list(start.values.values()))
    assert np.isfinite(family.log_likelihood(response, start.location + offset, *logs)).all()


@pytest.mark.parametrize(
    ("name", "mean"), [("negativebinomial", 8), ("gamma", 1e-6), ("beta", 0.3)]
)
def test_the_starting_dispersion_is_near_the_truth(name, mean):
    family = get_family(name)
    y = family.random(np.random.default_rng(0), np.full(20_000, mean), 4.0)
    assert_allclose(list(family.start(read(name, y)).values.values()), 4.0, rtol=0.1)


def test_the_documented_family_runs_and_is_a_weibull():
    from scipy import special, stats

    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text(encoding="utf-8")
    (block,) = (b for b in re.findall(r"```python\n(.*?)```", page, re.S) if "class Weibull" in b)
    names = {}
    exec(block, names)
    family, y = get_family(names["Weibull"]), np.array([0.5, 2.0, 7.0])
    response, law = read(family, y), stats.weibull_min(1.5, scale=3 / special.gamma(1 + 1 / 1.5))
    jet = family.expand(response, [np.full(3, np.log(3)), np.log(1.5)], 4)
    assert_allclose(jet.derivative() + family.log_constant(response), law.logpdf(y))
    assert_allclose(family.cdf(y, 3.0, 1.5), law.cdf(y))
    assert_allclose(family.variance(3.0, 1.5), law.var())
    assert family.start(response).priors.keys() == {"shape"}


def test_a_family_of_your_own_may_choose_its_start():
    class Wide(type(get_family("gaussian"))):
        def start(self, response, offset=None):
            prior = DefaultPrior("LogNormal", {"mu": np.log(7.0), "sigma": 1e-3})
            return replace(super().start(response, offset), priors={"sigma": prior})

    step = gm.GAM("y ~ 1", Wide()).laplace({"y": np.arange(5.0)})
    assert step.hyperparameters["sigma"] == pytest.approx(7.0, rel=1e-3)

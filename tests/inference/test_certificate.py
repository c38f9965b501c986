import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gampymc as gm
from gampymc.inference.certificate import Certificate, psis


def cauchy(rho):
    return np.log1p(rho[0] ** 2)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 6), st.floats(-1e7, 1e7))
def test_a_gaussian_target_is_a_perfect_proposal(size, constant):
    rng = np.random.default_rng(size)
    centre, hessian = rng.normal(size=size), np.atleast_2d(np.cov(rng.normal(size=(size, 20))))
    certificate = gm.psis_certificate(
        centre, hessian, lambda rho: constant + (rho - centre) @ hessian @ (rho - centre) / 2
    )
    assert (certificate.tier, certificate.k_hat) == ("plug_in_certified", 0)
    assert certificate.ess == certificate.n_samples == 4000


def test_a_narrow_proposal_for_a_cauchy_is_seldom_certified_and_mostly_escalates():
    tiers = [gm.psis_certificate([0], [[4]], cauchy, random_seed=seed).tier for seed in range(200)]
    assert tiers.count("plug_in_certified") <= 10  # a rate of 1.5%, plus four binomial sds
    assert tiers.count("escalate") >= 114  # a rate of 70%, less four


def test_weights_sum_to_one_and_repeat_bit_for_bit():
    first, again = (gm.psis_certificate([0], [[4]], cauchy) for _ in range(2))
    assert first.k_hat == again.k_hat != gm.psis_certificate([0], [[4]], cauchy, None, 1).k_hat
    assert np.array_equal(first.weights, again.weights)
    assert_allclose(first.weights.sum(), 1)
    assert_allclose(first.ess, 1 / (first.weights**2).sum())


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(([], np.empty((0, 0)), lambda rho: 0.0), id="no parameters"),
        pytest.param(([0, 0], [[1, 2], [2, 1]], cauchy), id="indefinite"),
        pytest.param(([0], [[0]], cauchy), id="singular"),
        pytest.param(([0], [[np.nan]], cauchy), id="not a number"),
        pytest.param(([0], [[1]], lambda rho: None), id="infeasible"),
        pytest.param(([0], [[1]], lambda rho: 0.0 if abs(rho[0]) < 1e-3 else None), id="no tail"),
        pytest.param(([0], [[4]], cauchy, 10), id="few draws"),
    ],
)
def test_no_certificate(arguments):
    assert gm.psis_certificate(*arguments) is None


@pytest.mark.parametrize("arguments", [([0, 0], [[1]], cauchy), ([0], [[1]], cauchy, 0)])
def test_malformed_arguments_are_errors(arguments):
    with pytest.raises(gm.GAMError, match=r"hessian|n_samples"):
        gm.psis_certificate(*arguments)


@pytest.mark.parametrize(
    ("k_hat", "tier"),
    [(0.49, "plug_in_certified"), (0.5, "importance_correct"), (0.7, "importance_correct")]
    + [(k_hat, "escalate") for k_hat in (0.71, np.inf, np.nan)],
)
def test_tiers(k_hat, tier):
    assert Certificate(k_hat, np.ones(1)).tier == tier


@pytest.mark.parametrize("shape", [0.3, 0.8])
def test_the_right_tail_is_read(shape):
    logs = shape * np.random.default_rng(0).exponential(size=100_000)  # Pareto weights
    certificate = psis(logs)
    assert abs(certificate.k_hat - shape) < 4 * (1 + shape) / np.sqrt(3 * np.sqrt(len(logs)))
    assert certificate.weights[logs.argmax()] == certificate.weights.max()


@pytest.mark.parametrize("rounding", [0, 1e-15, 1e-9])
def test_weights_that_are_equal_up_to_rounding(rounding):
    certificate = psis(3 + rounding * np.random.default_rng(0).normal(size=4000))
    assert (certificate.k_hat, certificate.ess) == (0, 4000)


def test_one_dominant_weight_escalates():
    certificate = psis(np.append(np.random.default_rng(0).normal(size=3999), 2000))
    assert (certificate.tier, certificate.weights[-1]) == ("escalate", 1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_weight_that_is_not_finite_is_zero_and_spoils_no_other(bad):
    logs = np.random.default_rng(0).normal(size=4000)
    clean, spoiled = psis(logs), psis(np.append(logs, bad))
    assert spoiled.k_hat == clean.k_hat
    assert np.array_equal(spoiled.weights, np.append(clean.weights, 0))


def test_a_criterion_must_return_one_number():
    with pytest.raises(gm.GAMError, match=r"criterion returned the shape \(2,\)"):
        gm.psis_certificate([0, 0], np.eye(2), lambda rho: rho**2 / 2)

"""The Gaussian ladder against a dense grid over ρ that shares no code with the engine."""

import logging
import warnings
from functools import cache
from itertools import product

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import gampymc as gm
from gampymc.inference import ladder
from gampymc.inference.certificate import Certificate
from gampymc.inference.target import resample
from tests.simulate import reference_data

pytestmark = pytest.mark.filterwarnings("ignore:The basis of")


def wiggle(size):
    return lambda x: np.sin(2 * np.pi * x) + size * np.sin(30 * np.pi * x)


# rows, noise, k and the truth
CASES = {
    "small": (15, 0.3, 10, wiggle(0)),
    "weak": (60, 2.0, 10, wiggle(0)),
    "linear": (80, 0.3, 10, lambda x: 2 * x),
    "null": (80, 1.0, 10, lambda x: 0 * x),
    "strong wiggle": (300, 0.3, 60, wiggle(0.5)),
    "two modes": (300, 0.3, 60, wiggle(0.32)),
}
PRIORS = {"s(x)": pm.HalfCauchy.dist(7), "sigma": pm.HalfNormal.dist(2)}


def setting(case):
    n, noise, k, truth = CASES[case]
    x = np.linspace(0, 1, n)
    data = {"x": x, "y": truth(x) + noise * np.random.default_rng(1).normal(size=n)}
    return gm.GAM(f"y ~ s(x, k={k})", priors=PRIORS), data


@cache
def dense(case):
    """The fitted means and sds, and the grid of log sd with its distribution function."""
    model, data = setting(case)
    solution = model._solve(data, None, None)
    structure, table = solution.structure, solution.problem.observations.table
    basis = np.hstack([term.basis.rows(table).dense() for term in structure.terms["mu"]])
    offset = basis @ structure.coefficients(np.zeros(solution.design.size))
    x = basis @ structure.coefficients(np.eye(solution.design.size)).T - offset[:, None]
    y, penalty = data["y"] - offset, structure.penalty
    log_sds, sigmas = np.linspace(-10, 9, 761), CASES[case][1] * np.geomspace(0.25, 4, 91)
    frame, x = np.linalg.qr(x)  # y's covariance is σ²I outside the span of the columns
    inside, outside = y @ frame, y @ y - (y @ frame) @ (y @ frame)
    logs, means, seconds = [], [], []
    for sd in np.exp(log_sds):
        left, values, _ = np.linalg.svd(x / np.sqrt(penalty.fixed + penalty.strengths[0] / sd**2))
        total, z = values**2 + sigmas[:, None] ** 2, inside @ left
        deviance = (np.log(total) + z**2 / total).sum(axis=1) + outside / sigmas**2
        log = -deviance / 2 - (len(y) - len(z)) * np.log(sigmas) + np.log(sd * sigmas)
        log += -np.log1p((sd / 7) ** 2) - sigmas**2 / 8  # PRIORS
        given, kept, columns = softmax(log), values**2 / total, frame @ left
        fitted, variance = kept * z @ columns.T, kept * sigmas[:, None] ** 2 @ (columns**2).T
        logs.append(log)
        means.append(given @ fitted)
        seconds.append(given @ (variance + fitted**2))
    weights = softmax(logs)
    mass = weights.sum(axis=1)
    mean = mass @ means
    return offset + mean, np.sqrt(mass @ seconds - mean**2), log_sds, mass.cumsum() - mass / 2


def check(fit, case):
    mean, sd, log_sds, cdf = dense(case)
    table = fit.predict_interval(setting(case)[1])
    assert np.abs((table["mean"] - mean) / sd).max() < 0.15
    assert np.abs(table["sd"] / sd - 1).max() < 0.1
    draws = np.log(fit.idata.posterior["s(x)_sd"].values)
    for level in (0.025, 0.055, 0.5, 0.945, 0.975):
        below = draws < np.interp(level, cdf, log_sds)
        ess = az.ess(below.astype(float), method="mean")
        assert abs(below.mean() - level) < 4 * np.sqrt(level * (1 - level) / ess)


@pytest.mark.filterwarnings("ignore:.*does not support it")
@pytest.mark.parametrize(
    ("case", "inference"), list(product(CASES, ["auto", "nuts", "quadrature"]))
)
def test_agrees_with_dense_quadrature(case, inference):
    model, data = setting(case)
    check(model.fit(data, inference=inference), case)


@pytest.mark.parametrize("case", ["linear", "null"])
def test_a_long_tail_that_passes_by_luck_is_still_right(case):
    model, data = setting(case)
    fits = [model.fit(data, random_seed=seed) for seed in range(12)]
    assert {fit.inference for fit in fits} == {"importance", "nuts"}
    for fit in fits:
        assert (fit.inference == "nuts") == (fit.certificate.k_hat > 0.7)
        check(fit, case)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("null", {"inference": "joint_nuts"}),
        ("null", {"inference": "joint_nuts", "nuts_sampler": "pymc"}),
        ("linear", {"inference": "nuts", "nuts_sampler": "pymc"}),
    ],
)
def test_the_pymc_routes_agree_too(case, options):
    model, data = setting(case)
    check(model.fit(data, **options), case)


def test_the_marginal_pymc_model_samples_the_same_posterior():
    model, data = setting("linear")
    marginal = model.to_pymc(data, marginal=True)
    assert {rv.name for rv in marginal.free_RVs} == {"s(x)_sd", "sigma"}
    for each in (marginal, model.to_pymc(data)):
        assert "s(x)_sd" in pm.model_to_graphviz(each).source
    draws = np.log(pm.sample(model=marginal, random_seed=0, quiet=True).posterior["s(x)_sd"].values)
    _, _, log_sds, cdf = dense("linear")
    assert abs(draws.mean() - np.gradient(cdf) @ log_sds) < 4 * az.mcse(draws)


def test_the_scan_escapes_the_smooth_mode():
    model, data = setting("strong wiggle")
    error = model.laplace(data).predict(data) - wiggle(0.5)(data["x"])
    assert np.sqrt(np.mean(error**2)) < 0.14  # the smooth mode has 0.35


@pytest.mark.parametrize("level", [20, 50])
def test_a_prior_far_from_the_data_may_turn_them_into_noise(level):
    y = level + 0.1 * np.random.default_rng(0).normal(size=150)
    priors = {"Intercept": pm.Normal.dist(0, 1), "sigma": pm.HalfCauchy.dist(1)}
    sigma = np.geomspace(0.01, 1000, 20_000)
    total = sigma**2 + len(y)
    deviance = len(y) * (y.var() / sigma**2 + y.mean() ** 2 / total) + np.log(total)
    mass = softmax(-deviance / 2 - (len(y) - 2) * np.log(sigma) - np.log1p(sigma**2))
    draws = gm.GAM("y ~ 1", priors=priors).sample({"y": y}).posterior["sigma"].values
    assert abs(draws.mean() - mass @ sigma) < 4 * az.mcse(draws)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_trial_step_that_overflows_is_rejected_quietly():
    data = {"g": np.arange(150) % 3, "y": np.random.default_rng(0).poisson(1e6, 150)}
    assert_allclose(gm.GAM("y ~ 0 + re(g)", "poisson").laplace(data).predict(data), 1e6, rtol=1e-3)


def test_the_case_with_two_modes_has_mass_in_both():
    model, data = setting("two modes")
    _, _, log_sds, cdf = dense("two modes")
    modes = model._solve(data, None, None).modes
    assert len(modes) == 2
    assert 0.1 < np.interp(np.mean([-mode.rho[0] / 2 for mode in modes]), log_sds, cdf) < 0.9


@pytest.mark.filterwarnings("ignore:.*does not support it")
@pytest.mark.parametrize(
    ("case", "inference"), list(product(["null", "two modes"], ["importance", "nuts"]))
)
def test_mcse_matches_the_spread_over_seeds(case, inference):
    (model, data), seeds = setting(case), 40
    means, errors = [], []
    for seed in range(seeds):
        posterior = model.sample(data, inference=inference, random_seed=seed).posterior
        each = [posterior["rho"][..., 0], posterior["sigma"], posterior["s(x)"][..., 3]]
        means.append([values.mean() for values in each])
        errors.append([az.mcse(values.values) for values in each])
    ratio = np.std(means, axis=0, ddof=1) / np.sqrt(np.mean(np.square(errors), axis=0))
    # ArviZ must never flatter the draws. It may be cautious: it cannot see stratification.
    assert (ratio < 1 + 3.5 / np.sqrt(2 * seeds)).all() and (ratio > 0.55).all(), ratio


def test_resampling_keeps_repeats_adjacent_and_counts_within_one():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(16), size=2)
    for row, chosen in zip(weights, resample(weights, 1000, rng), strict=True):
        assert (np.diff(chosen) >= 0).all()
        assert_allclose(np.bincount(chosen, minlength=16), 1000 * row, atol=1, rtol=0)


def test_the_certificate_in_a_fit_is_the_standalone_one():
    model, data = setting("small")
    step, fit = model.laplace(data), model.fit(data, draws=5, chains=1)
    alone = gm.psis_certificate(step.rho_hat, step.hessian, step.criterion)
    assert fit.certificate.n_samples == 4000
    assert_allclose(fit.certificate.k_hat, alone.k_hat, atol=1e-6)
    assert fit.idata.posterior["sigma"].shape == (1, 5)


@pytest.mark.parametrize("inference", ["auto", "nuts"])
def test_the_same_call_gives_the_same_draws(inference):
    model, data = setting("small")
    assert model.sample(data, inference=inference).posterior.equals(
        model.sample(data, inference=inference).posterior
    )


def test_one_line_says_what_was_done_and_why(caplog):
    model, data = setting("small")
    with caplog.at_level(logging.INFO, "gampymc"):
        fit = model.fit(data)
    (line,) = caplog.messages
    assert ladder.METHODS[fit.inference][1] in line and f"{fit.certificate.k_hat:.2f}" in line


@pytest.mark.parametrize(
    ("k_hat", "inference", "warns"),
    [
        (0.4, "plugin", False),
        (0.6, "plugin", True),
        (0.6, "importance", False),
        (0.8, "importance", True),
        (0.8, "nuts", False),
        (0.8, "quadrature", False),
    ],
)
def test_forcing_an_unsupported_method_warns(monkeypatch, k_hat, inference, warns):
    monkeypatch.setattr(
        "gampymc.inference.target.psis", lambda logs: Certificate(k_hat, softmax(logs))
    )
    model, data = setting("small")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = model.fit(data, inference=inference)
    assert fit.inference == inference
    assert any("does not support" in str(warning.message) for warning in caught) == warns
    assert not warns or "is above the limit" in fit.summary().verdict


def test_the_plugin_warns_of_the_modes_that_it_leaves_out(monkeypatch):
    monkeypatch.setattr(
        "gampymc.inference.target.psis", lambda logs: Certificate(0.2, softmax(logs))
    )
    model, data = setting("two modes")
    with pytest.warns(gm.GAMWarning, match="leaves out other modes"):
        model.fit(data, inference="plugin")


@pytest.mark.filterwarnings("ignore:.*does not support it")
def test_many_short_chains_keep_the_weights():
    model, data = setting("null")
    _, _, log_sds, cdf = dense("null")
    draws = model.sample(data, inference="importance", draws=1, chains=3000).posterior["s(x)_sd"]
    below = float((np.log(draws) < np.interp(0.25, cdf, log_sds)).mean())
    assert abs(below - 0.25) < 4 * np.sqrt(0.25 * 0.75 / 3000)


def test_a_fit_escalates_where_there_can_be_no_certificate(monkeypatch):
    monkeypatch.setattr("gampymc.inference.target.psis", lambda logs: None)
    model, data = setting("small")
    fit = model.fit(data)
    assert (fit.inference, fit.certificate.tier) == ("nuts", "escalate")


def test_the_plugin_has_the_first_order_covariance():
    model, data = setting("small")
    solution = model._solve(data, None, None)
    mode, h = solution.mode, 1e-4
    at = lambda rho: solution.criterion.at(rho, mode.point.latent).latent  # noqa: E731
    jacobian = np.array([(at(mode.rho + e) - at(mode.rho - e)) / (2 * h) for e in h * np.eye(2)])
    expected = mode.point.factor.solve(np.eye(jacobian.shape[1])) + jacobian.T @ np.linalg.solve(
        mode.hessian, jacobian
    )
    with warnings.catch_warnings(action="ignore"):
        draws = model.fit(data, inference="plugin", draws=10_000).posterior.latent
    assert_allclose(draws.var(axis=(0, 1)), expected.diagonal(), rtol=4.5 * np.sqrt(2 / 40_000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inference": "NUTS"}, "inference"),
        ({"nuts_sampler": "numpyro"}, "nuts_sampler"),
        ({"draws": 0}, "draws"),
        ({"chains": 1.5}, "chains"),
        ({"random_seed": "a"}, "random_seed"),
        ({"draws": 10**9}, "limit"),
    ],
)
def test_bad_options_are_named(options, message):
    model, data = setting("small")
    with pytest.raises(gm.GAMError, match=message):
        model.fit(data, **options)


def test_a_low_shoulder_that_passes_the_certificate_is_not_lost():
    data, model = reference_data(30, seed=51), gm.GAM("y ~ s(x0) + s(x1) + s(x2) + s(x3)")
    grid = model.sample(data, inference="quadrature").posterior["s(x2)_sd"]
    for seed in range(50, 56):
        drawn = model.sample(data, random_seed=seed).posterior["s(x2)_sd"]
        below = (drawn < grid.quantile(0.05)).values.astype(float)
        assert abs(below.mean() - 0.05) < 4 * np.sqrt(0.05 * 0.95 / az.ess(below) + 0.05 / 4000)

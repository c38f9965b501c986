"""Models whose criterion is dear, against dense algebra that shares no code with the engine."""

import logging
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

import gampymc as gm
from gampymc.inference import interpolated_draws, ladder, shared_factor
from gampymc.inference.approximate import approximation, profiles
from gampymc.inference.approximate.kriging import Kriging
from gampymc.inference.approximate.population import population
from gampymc.inference.nuts.over_rho import nuts
from gampymc.inference.posterior import Draws
from gampymc.inference.target import Request, Target
from gampymc.laplace.marginal import Marginal
from tests.series import panel

LEVELS = 40, 30
NAMES = "re(a)_sd", "re(b)_sd", "sigma"
PRIORS = {"Intercept": pm.Normal.dist(0, 3)} | dict.fromkeys(
    ["re(a)", "re(b)", "sigma"], pm.HalfNormal.dist(2)
)
MODEL = gm.GAM("y ~ re(a) + re(b)", priors=PRIORS)


def claim_work(monkeypatch, work):
    fixed = property(lambda self: work, lambda self, value: None)
    monkeypatch.setattr(Marginal, "work", fixed, raising=False)


@pytest.fixture(autouse=True)
def dear(monkeypatch):
    """Small models stand for large ones, by claiming the work of a large factorisation."""
    claim_work(monkeypatch, 5e8)


def crossed(second_sd):
    rng = np.random.default_rng(0)
    a, b = (rng.permutation(300) % count for count in LEVELS)
    y = 1 + rng.normal(size=LEVELS[0])[a] + second_sd * rng.normal(size=LEVELS[1])[b]
    return pd.DataFrame(
        {"a": pd.Categorical(a), "b": pd.Categorical(b), "y": y + rng.normal(size=300)}
    )


@cache
def quadrature(second_sd):
    """The means and sds of the three log sds and the fitted values, on a grid."""
    data = crossed(second_sd)
    x = np.hstack([np.ones((300, 1)), pd.get_dummies(data.a), pd.get_dummies(data.b)]).astype(float)
    y, gram = data.y.to_numpy(), x.T @ x
    axes = np.linspace(-1.1, 0.7, 15), np.linspace(-9, 0.6, 65), np.linspace(-0.25, 0.25, 13)
    logs, means, squares = [], [], []
    for point in np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3):
        first, second, sigma = sds = np.exp(point)
        variances = np.repeat([9, first**2, second**2], [1, *LEVELS])
        factor = cho_factor(gram / sigma**2 + np.diag(1 / variances))
        covariance = cho_solve(factor, np.eye(len(gram)))
        mean = x @ (covariance @ (y @ x)) / sigma**2
        deviance = y @ (y - mean) / sigma**2 + 600 * point[2] + np.log(variances).sum()
        deviance += 2 * np.log(factor[0].diagonal()).sum() + sds @ sds / 4
        logs.append(point.sum() - deviance / 2)
        means.append([*point, *mean[:20]])
        squares.append([0, 0, 0, *np.vecdot(x[:20] @ covariance, x[:20])])
    weights, means = softmax(logs), np.array(means)
    mean = weights @ means
    return mean, np.sqrt(weights @ ((means - mean) ** 2 + squares))


def assert_right(fit, second_sd):
    mean, sd = quadrature(second_sd)
    table = fit.predict_interval(crossed(second_sd)[:20])
    assert np.abs((table["mean"] - mean[3:]) / sd[3:]).max() < 0.1
    assert np.abs(table["sd"] / sd[3:] - 1).max() < 0.07
    for k, name in enumerate(NAMES):
        draws = np.log(fit.idata.posterior[name].values)
        assert abs(draws.mean() - mean[k]) < 4 * az.mcse(draws)
        assert abs(draws.std() - sd[k]) < 4 * az.mcse(draws, method="sd")


@pytest.mark.filterwarnings("ignore:.*does not support it")
@pytest.mark.parametrize("second_sd", [0.6, 0])
@pytest.mark.parametrize("inference", ["auto", "nuts", "quadrature"])
def test_few_factorisations_give_the_posterior(monkeypatch, caplog, second_sd, inference):
    counts = []
    for name in ("values", "draw"):
        method = getattr(Marginal, name)

        def counted(self, rho, *rest, method=method):
            counts.append(len(rho))
            return method(self, rho, *rest)

        monkeypatch.setattr(Marginal, name, counted)
    with caplog.at_level(logging.INFO, "gampymc"):
        fit = MODEL.fit(crossed(second_sd), inference=inference)
    assert "an approximate criterion" in caplog.text and sum(counts) < 400
    assert fit.certificate.n_samples == 4000
    assert_right(fit, second_sd)


@pytest.mark.parametrize(
    ("shift", "verdict"), [(0.2, "corrected it"), (1.0, "corrected it"), (2.0, "was rejected")]
)
def test_a_wrong_approximation_is_corrected_or_rejected(monkeypatch, caplog, shift, verdict):
    def displaced(criterion, prior, modes):
        move = shift * np.linalg.norm(modes[0].scale, axis=1) * [0, 0, 1]
        right = profiles.profile(criterion, prior, modes)
        low = right.curves.low + move * right.curves.power
        return right._replace(curves=right.curves._replace(low=low))

    monkeypatch.setattr(approximation, "profile", displaced)
    monkeypatch.setattr(approximation, "_MOST_INTERPOLATED", 0)
    with caplog.at_level(logging.INFO, "gampymc"):
        fit = MODEL.fit(crossed(0.6))
    assert verdict in caplog.text
    assert_right(fit, 0.6)


@pytest.mark.parametrize("seed", range(4))
def test_weights_do_not_pass_an_approximation_that_has_lost_a_tail(monkeypatch, seed):
    def narrowed(criterion, prior, modes):
        middle = modes[0].rho[1]
        return profiles.profile(lambda r: criterion(r) + (r[:, 1] - middle) ** 2 / 7, prior, modes)

    claim_work(monkeypatch, 4e6)
    monkeypatch.setattr(approximation, "profile", narrowed)
    monkeypatch.setattr(approximation, "_MOST_INTERPOLATED", 0)
    draws = np.log(MODEL.fit(crossed(0), random_seed=seed).idata.posterior["re(b)_sd"].values)
    assert abs(draws.std() - quadrature(0)[1][1]) < 4 * az.mcse(draws, method="sd")


def test_a_rejected_approximation_starts_population_monte_carlo(monkeypatch, caplog):
    monkeypatch.setattr(approximation.Approximation, "correct", lambda *_: (None, "rejected"))
    monkeypatch.setattr(ladder, "importance", lambda _: Draws(np.empty(0), flaw="none"))
    with caplog.at_level(logging.INFO, "gampymc"):
        fit = MODEL.fit(crossed(0))
    assert "population Monte Carlo from them passed (k" in caplog.text
    assert "importance-weighted" in fit.summary().verdict
    assert_right(fit, 0)


@pytest.mark.parametrize(("width", "astray"), [(0.05, 0), (0.02, 30)])
def test_population_monte_carlo_finds_the_tails_beyond_a_bend(width, astray):
    """Only the sum of two variances is known. The start shows the ridge's middle, or misses it."""

    def values(rho):
        return (np.logaddexp(*rho.T) / width) ** 2 / 2 - rho.sum(axis=1) / 2

    rng, middle = np.random.default_rng(0), np.log([0.5, 0.5])
    request = Request(1000, 4, rng, "nutpie")
    modes = [SimpleNamespace(rho=middle, scale=0.1 * np.eye(2))]
    target = SimpleNamespace(values=values, dimension=2, request=request, modes=modes)
    rho = population(target, Draws(rng.normal(middle + astray, 0.1, (4, 1000, 2))))[0].rho
    # The first one's share is then Beta(½, ½), whose logit has the sd π.
    logits = rho[..., 0] - rho[..., 1]
    assert abs(logits.mean()) < 4 * az.mcse(logits)
    assert abs(logits.std() - np.pi) < 4 * az.mcse(logits, method="sd")


@pytest.mark.parametrize("seed", range(4))
def test_the_approximation_is_proper_where_a_profile_ends_on_a_plateau(seed):
    data = panel(np.random.default_rng(seed), 1000, 5, 0.85)
    target = target_of(gm.GAM("y ~ s(x) + re(g) + ar(t, by=g)"), data)
    found, axes = approximation.Approximation(target).profiles, np.eye(target.dimension)
    for axis in (*axes, *-axes):
        assert np.diff(found.values(target.modes[0].rho + np.outer([50, 100], axis))) > 0


def test_a_mode_that_the_approximation_has_lost_rejects_it():
    target = target_of(MODEL, crossed(0.6))
    checked = approximation.Approximation(replace(target, modes=2 * target.modes))
    draws = nuts(replace(target, profiles=checked.profiles))
    for error, kept in [(-0.2, True), (-8.0, False)]:
        checked.errors = np.array([0, error, 0, 0])
        assert (checked.correct(draws, [])[0] is not None) == kept


def test_a_flawed_run_is_not_skipped_for_a_luckier_one():
    target = target_of(MODEL, crossed(0.6))
    checked = approximation.Approximation(replace(target, modes=2 * target.modes))
    draws = nuts(replace(target, profiles=checked.profiles))
    checked.errors = np.array([0, -2.0, 0, 0])  # so that one run is too few
    assert checked.correct(draws, [draws] * 2)[0] is not None
    assert checked.correct(draws, [replace(draws, flaw="diverged"), draws, draws])[0] is None


def test_mcse_matches_the_spread_over_seeds():
    data, seeds, means, errors = crossed(0.6), 30, [], []
    for seed in range(seeds):
        posterior = MODEL.fit(data, random_seed=seed, draws=550).posterior
        each = [posterior.rho[..., 1], posterior.latent[..., 3], posterior.latent[..., -1] ** 2]
        means.append([values.mean() for values in each])
        errors.append([az.mcse(values) for values in each])
    ratio = np.std(means, axis=0, ddof=1) / np.sqrt(np.mean(np.square(errors), axis=0))
    assert (ratio < 1 + 3.5 / np.sqrt(2 * seeds)).all() and (ratio > 0.55).all(), ratio


def test_the_certificate_is_that_of_the_exact_criterion():
    data = crossed(0.6)
    step = MODEL.laplace(data)
    exact = gm.psis_certificate(step.rho_hat, step.hessian, step.criterion)
    assert MODEL.fit(data).certificate.k_hat == pytest.approx(exact.k_hat, abs=0.1)


def target_of(model, data):
    request = Request(1000, 4, np.random.default_rng(0), "nutpie")
    return Target.from_solution(model._solve(data, None, None), request)


def test_the_profiles_have_the_gradient_of_their_values():
    target = target_of(MODEL, crossed(0))
    rho = target.modes[0].rho + np.random.default_rng(0).normal(size=(20, 3)) * [0.4, 2, 0.1]
    curves = profiles.profile(target.marginal.values, target.criterion.hyperprior, target.modes)
    kriging = Kriging(np.array([0.5, 1, 2]), 1e-5)
    curves = curves.interpolating(rho[1:], target.marginal.values(rho[1:]), kriging)
    steps = 1e-5 * np.eye(3)
    slopes = (curves.values(rho[0] + steps) - curves.values(rho[0] - steps)) / 2e-5
    assert_allclose(profiles.differentiate(curves, rho[0])[1], slopes, atol=1e-4)


@pytest.mark.parametrize("offset", [[0.02, -0.03, 0.01], [0.3, 0.2, -0.1], [-1, 1.2, 0.2]])
def test_a_shared_factor_gives_the_conditional_mean_and_covariance(offset):
    data = crossed(0.6)
    target = target_of(MODEL, data)
    structure, size = target.solution.structure, target.solution.design.size
    rho = target.modes[0].rho + np.outer(np.repeat([1, -1], size + 1), offset)
    draws = np.tile(np.eye(size + 1, size), (2, 1))
    shared_factor.SharedFactors(target.criterion, target.marginal, rho).draw(
        np.arange(len(rho)), draws
    )
    table = target.solution.problem.observations.table
    basis = np.hstack([term.basis.rows(table).dense() for term in structure.terms["mu"]])
    fitted = structure.coefficients(draws[: size + 1]) @ basis.T
    root = fitted[:size] - fitted[size]

    first, second, sigma = (structure.values(rho[0])[name].item() for name in NAMES)
    a, b = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in "ab")
    prior = 9 + first**2 * a + second**2 * b
    smoother = np.linalg.solve(prior + sigma**2 * np.eye(300), prior)
    covariance = sigma**2 * smoother
    sds = np.sqrt(covariance.diagonal())
    assert np.abs((fitted[size] - smoother @ data.y.to_numpy()) / sds).max() < 2e-3
    assert np.abs((root.T @ root - covariance) / np.outer(sds, sds)).max() < 2e-3


def test_counts_pass_their_joint_check_on_shared_factors(monkeypatch, caplog):
    data = crossed(0.6)
    data["y"] = np.random.default_rng(1).poisson(np.exp(3 + data.y / 4 - data.y.mean() / 4))
    model = gm.GAM("y ~ re(a) + re(b)", "poisson")
    with caplog.at_level(logging.INFO, "gampymc"), pytest.warns(gm.GAMWarning, match="overdisp"):
        cheap = model.fit(data).predict_interval(data)
        claim_work(monkeypatch, 1e4)
        exact = model.fit(data).predict_interval(data)
    first, second = caplog.messages
    assert "approximate" in first and "passed" in first and "approximate" not in second
    assert np.abs((cheap["mean"] - exact["mean"]) / exact["sd"]).max() < 0.15
    assert np.abs(cheap["sd"] / exact["sd"] - 1).max() < 0.1


@pytest.mark.parametrize(
    "term",
    [
        "(1 + x|a)",
        "gp(x, kernel='matern52')",
        "mrf(m, graph=W)",
        "s(x, k=6) + re(c)",
        "gp(x, kernel='matern52') + re(c)",
    ],
)
def test_a_shared_factor_follows_each_kind_of_prior(term):
    data = crossed(0.6).assign(x=np.arange(300) % 7 / 7, c=pd.Categorical(np.arange(300) % 60))
    data["y"] += np.sin(5 * data.x) + data.x * np.cos(data.a.astype(int))
    model = gm.GAM(f"y ~ {term} + re(b)", constants={"W": [(i, i // 2) for i in range(20)]})
    target = target_of(model, data.assign(m=np.arange(300) % 19))
    size, mode = target.solution.design.size, target.modes[0]
    offset = 0.1 * np.cos(np.arange(target.dimension))
    offset[0] += 8 * term.startswith("s(")  # which only the corner can follow
    rho = mode.rho + np.outer(np.repeat([1, -1], size + 1), offset)
    draws = np.tile(np.eye(size + 1, size), (2, 1))
    sampler = shared_factor.SharedFactors(target.criterion, target.marginal, rho)
    total = sampler.draw(np.arange(len(rho)), draws)
    assert_allclose(total / (size + 1), draws[size] + draws[-1], atol=1e-3)
    point = target.criterion.at(rho[0], mode.point.latent)
    lower = np.linalg.cholesky((point.expansion.curvature + point.precision) @ np.eye(size))
    root = (draws[:size] - draws[size]) @ lower
    assert np.linalg.norm((draws[size] - point.latent) @ lower) < 2e-3
    assert_allclose(np.linalg.svd(root, compute_uv=False), 1, atol=1e-3)


def test_interpolated_draws_are_those_of_a_factorisation_each():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 400))
    data = pd.DataFrame({"a": a, "b": b, "y": rng.normal(np.sin(7 * a) * np.cos(6 * b), 0.2)})
    target = target_of(gm.GAM("y ~ gp(a, b, kernel='matern52')"), data)
    mode, size = target.modes[0], target.solution.design.size
    rho = mode.rho + rng.normal(size=(3000, 3)) @ mode.scale.T
    noise = rng.normal(size=(len(rho), size))
    draws = noise.copy()
    done, _ = interpolated_draws.interpolate(target.criterion, target.marginal, rho, draws)
    assert len(done) > 0.98 * len(rho)
    errors = []
    for i in done[::30]:
        point = target.criterion.at(rho[i], mode.point.latent)
        lower = np.linalg.cholesky((point.expansion.curvature + point.precision) @ np.eye(size))
        errors.append(np.linalg.norm((draws[i] - point.latent) @ lower - noise[i]))
    assert np.mean(errors) < 0.05


def test_repeated_values_of_rho_leave_the_posterior_right_and_show_in_its_ess(monkeypatch):
    monkeypatch.setattr(approximation, "_MOST_INTERPOLATED", 0)
    fit = MODEL.fit(crossed(0.6), inference="nuts")
    sigma, latent = fit.idata.posterior["sigma"].values, fit.posterior.latent
    assert az.ess(sigma) < 1.2 * len(np.unique(sigma)) < sigma.size / 2
    assert len(np.unique(latent[..., 0])) == sigma.size
    assert_right(fit, 0.6)

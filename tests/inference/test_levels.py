"""Many levels with little data each, against posteriors found by plain quadrature on a grid."""

from dataclasses import fields, replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy import signal, stats
from scipy.special import expit, logsumexp, softmax

import gampymc as gm
from gampymc.inference.importance import importance
from gampymc.inference.joint import rehearsal
from gampymc.inference.joint.largest_factor import largest_factor
from gampymc.inference.joint.level_proposal import LevelProposal
from gampymc.inference.joint.levels import Levels, PoissonLevels
from gampymc.inference.joint.proposal import JointProposal
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Request, Target, certify

PRIORS = {"Intercept": pm.Normal.dist(0, 2), "re(g)": pm.HalfNormal.dist(3)}


def assert_moments(draws, values, weights):
    """With an ESS of 1,000, 0.15 sd and 10% are each more than four standard errors."""
    mean = np.sum(weights * values)
    sd = np.sqrt(np.sum(weights * (values - mean) ** 2))
    assert float(draws.mean()) == pytest.approx(mean, abs=0.15 * sd)
    assert float(draws.std()) == pytest.approx(sd, rel=0.1)


def on_a_grid(y, log_mass, *axes):
    """The intercept, the sd, any parameter and the first level's effect, and their posterior."""
    nodes, weights = hermegauss(50)
    grid = np.meshgrid(*axes, nodes, indexing="ij", sparse=True)
    effect, values = grid[1] * grid[-1], np.unique(y)
    rows = np.stack([log_mass(value, grid[0] + effect, *grid[2:-1]) for value in values], axis=-1)
    patterns, kind, repeats = np.unique(
        (y[:, :, None] == values).sum(axis=1), axis=0, return_inverse=True, return_counts=True
    )
    levels = rows @ patterns.T + np.log(weights)[:, None]
    integrals = logsumexp(levels, axis=-2, keepdims=True)
    prior = stats.norm(0, 2).logpdf(grid[0]) + stats.halfnorm(0, 3).logpdf(grid[1])
    posterior = softmax(integrals @ repeats + prior + (levels - integrals)[..., kind[0]])
    return [*grid[:-1], effect], posterior


def fitted(y, family, how="integrated by quadrature", **priors):
    data = pd.DataFrame({"y": y.ravel(), "g": pd.Categorical(np.indices(y.shape)[0].ravel())})
    fit = gm.GAM("y ~ re(g)", family, priors=PRIORS | priors).fit(data)
    assert how in fit.posterior.reason
    assert fit.inference != "joint_nuts"
    return fit.idata.posterior


def test_binary_groups_have_their_exact_posterior():
    rng = np.random.default_rng(0)
    y = rng.binomial(1, expit(-1 + 3 * rng.normal(size=(400, 1))), (400, 4))
    y[0] = 0  # the most skewed kind of level
    drawn = fitted(y, "bernoulli")
    grid, posterior = on_a_grid(
        y,
        lambda value, eta: stats.bernoulli.logpmf(value, expit(eta).clip(1e-300, 1 - 1e-16)),
        np.linspace(-2.5, 0.5, 40),
        np.linspace(1.5, 5.5, 40),
    )
    draws = drawn["Intercept"], drawn["re(g)_sd"], drawn["re(g)"][..., 0]
    for own, values in zip(draws, grid, strict=True):
        assert_moments(own, values, posterior)


def test_a_familys_parameter_is_moved_with_the_levels(monkeypatch):
    monkeypatch.setattr(rehearsal, "RULES", ())  # annealing may serve too
    rng = np.random.default_rng(0)
    mean = np.exp(-1.5 + 1.2 * rng.normal(size=(500, 1)))
    y = np.minimum(rng.negative_binomial(2, 2 / (2 + mean), (500, 3)), 12)
    drawn = fitted(y, "negativebinomial", alpha=pm.Uniform.dist(0.5, 4.5))
    grid, posterior = on_a_grid(
        y,
        lambda value, eta, alpha: stats.nbinom.logpmf(value, alpha, 1 / (1 + np.exp(eta) / alpha)),
        np.linspace(-2.1, -1, 14),
        np.linspace(0.75, 1.7, 14),
        np.arange(0.6, 4.5, 0.2),
    )
    draws = drawn["Intercept"], drawn["re(g)_sd"], drawn["alpha"], drawn["re(g)"][..., 0]
    for own, values in zip(draws, grid, strict=True):
        assert_moments(own, values, posterior)


def test_a_dispersion_that_the_levels_can_replace_keeps_its_whole_range():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(1.5, 0.3, (1000, 1))))
    drawn = fitted(y, "negativebinomial", how="passed", alpha=pm.LogNormal.dist(3.5, 1))
    grid, posterior = on_a_grid(
        y,
        lambda value, eta, log: stats.nbinom.logpmf(value, np.exp(log), expit(log - eta)),
        np.linspace(1.42, 1.62, 11),
        np.arange(0.01, 0.41, 0.02),
        stats.norm(3.5, 1).ppf((np.arange(100) + 0.5) / 100),
    )
    draws = drawn["Intercept"], drawn["re(g)_sd"], np.log(drawn["alpha"]), drawn["re(g)"][..., 0]
    for own, values in zip(draws, grid, strict=True):
        assert_moments(own, values, posterior)


def test_thousands_of_slightly_skewed_levels_are_annealed(monkeypatch):
    monkeypatch.setattr(rehearsal, "_NARROW", 0.0)  # so that the best is taken, with ρ recentred
    monkeypatch.setattr(rehearsal, "largest_factor", lambda target: None)
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(0.5, 0.5, (2000, 1))))
    drawn = fitted(y, "poisson", how="annealed")
    grid, posterior = on_a_grid(
        y,
        lambda value, eta: stats.poisson.logpmf(value, np.exp(eta)),
        np.linspace(0.35, 0.65, 40),
        np.linspace(0.35, 0.65, 40),
    )
    draws = drawn["Intercept"], drawn["re(g)_sd"], drawn["re(g)"][..., 0]
    for own, values in zip(draws, grid, strict=True):
        assert_moments(own, values, posterior)


def test_fixed_levels_with_no_events_keep_their_priors_lower_half():
    rng, levels = np.random.default_rng(0), 60
    y = rng.poisson(0.4, (levels, 4))
    y[0] = 0  # the reference level
    g = pd.Categorical(np.arange(y.size) // 4)
    fit = gm.GAM("y ~ g", "poisson").fit(pd.DataFrame({"y": y.ravel(), "g": g}))
    assert "integrated by quadrature" in fit.posterior.reason
    drawn = fit.idata.posterior
    # The default prior gives each whitened column an sd of 2.5, about the data's level.
    eta, prior = np.linspace(-120, 6, 5000), stats.norm(np.log(y.mean()), 2.5 * np.sqrt(levels))
    for level, counts in enumerate(y[:8]):
        draws = drawn["Intercept"] + (drawn["g"][..., level - 1] if level else 0)
        posterior = softmax(counts.sum() * eta - 4 * np.exp(eta) + prior.logpdf(eta))
        assert_moments(draws, eta, posterior)


def test_the_weights_undo_any_map():
    rng = np.random.default_rng(0)
    g, h = np.arange(600) // 4, rng.integers(12, size=600)
    y = rng.binomial(1, expit(1.5 * rng.normal(size=150)[g] + rng.normal(size=12)[h]))
    data = pd.DataFrame({"y": y, "g": pd.Categorical(g), "h": pd.Categorical(h)})
    solution = gm.GAM("y ~ re(g) + re(h)", "bernoulli")._solve(data, None, None)
    target = Target.from_solution(solution, Request(1000, 4, rng, "nutpie"))
    proposals = Proposal.laplace(target.modes).sample(4000, rng)
    rho = importance(certify(target, proposals)).rho.reshape(4000, 2)
    best = LevelProposal.fit(largest_factor(target), rho)
    assert len(best.own) == len(best.others) == 1

    def evidence(proposal):
        joint = JointProposal(target, rho, proposal)
        logs = joint.log_weights([joint.draw(0)]).ravel()
        return logsumexp(logs), np.linalg.norm(softmax(logs))  # with its standard error

    # Without the Jacobian, or without the prior's determinant, this would be out by more than 1.
    stretched = replace(best, by_scale=best.by_scale + np.array([0.1, 0.03]))
    (first, error), (second, other) = evidence(best), evidence(stretched)
    assert abs(first - second) < 5 * np.hypot(error, other) < 0.5


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ x + (0 + z|g)", "y ~ x + (1 + z|g)"])
def test_pooled_counts_have_the_integral_and_slopes_of_their_rows(formula):
    rng, g = np.random.default_rng(0), np.arange(360) % 60
    x, z, w = rng.uniform(size=360), rng.integers(-1, 3, 360), rng.integers(1, 4, 360)
    y = rng.poisson(np.exp(x - 1 + 0.5 * z * rng.normal(size=60)[g]))
    data = pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "g": pd.Categorical(g)})
    solution = gm.GAM(formula, "poisson")._solve(data, None, "w")
    target = Target.from_solution(solution, Request(1000, 4, rng, "nutpie"))
    pooled, rho = largest_factor(target), np.tile(target.modes[0].rho, (3, 1))
    assert isinstance(pooled, PoissonLevels)
    u = target.draw(rho, rng.standard_normal((3, solution.design.size)))[0]
    eta, at = pooled.predictors(u), pooled.conditional(rho, u)
    shifts = rng.random(at.mean.shape)

    def found(levels):
        lattice = levels.lattice(rho, eta, at, shifts)
        return lattice.shares, lattice.log_integral.sum(axis=1), *levels.slopes(rho, eta, lattice)

    by_rows = Levels(**{field.name: getattr(pooled, field.name) for field in fields(pooled)})
    for ours, expected in zip(found(pooled), found(by_rows), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("effects", "width"), [("1 + x|g", 2), ("1 + x||g", 2), ("1 + x + z|g", 3)]
)
def test_levels_with_slopes_have_unbiased_integrals_and_draws(effects, width):
    rng, g = np.random.default_rng(0), np.random.default_rng(1).permutation(300) % 60
    x, z = rng.uniform(-1, 1, (2, 300))
    y = rng.binomial(1, expit(rng.normal(size=60)[g] * (1 + x) + rng.normal(size=60)[g] * z))
    data = pd.DataFrame({"y": y, "x": x, "z": z, "g": pd.Categorical(g)})
    solution = gm.GAM(f"y ~ x + ({effects})", "bernoulli")._solve(data, None, None)
    target = Target.from_solution(solution, Request(1000, 4, rng, "nutpie"))
    levels, criterion, design = largest_factor(target), target.criterion, solution.design
    assert levels.size == 60 * width
    rho, u = rng.uniform(-0.5, 1, (1, target.dimension)), target.modes[0].point.latent[None]

    # Gauss-Hermite over the prior, with the model's own design and prior.
    nodes, weights = (np.array(list(product(each, repeat=width))) for each in hermegauss(14))
    logs = criterion.hyperprior.to_logs(rho.repeat(len(nodes), axis=0))
    noise = np.zeros((len(nodes), design.size))
    noise[:, levels.places] = nodes[:, :, None]
    grid = criterion.penalty.unstandardise(logs, noise) + u * levels.rest
    eta = next(design.map(lambda block: block.predictors(design.lift(grid))))[0]
    masses = (
        np.exp(stats.bernoulli.logpmf(y, expit(eta)) @ np.eye(60)[g]) * weights.prod(1)[:, None]
    )
    moments = (masses[:, :, None] * grid[:, levels.places.T]).sum(axis=0)

    few = replace(levels, resolution=levels.rule._replace(nodes=8))
    rho, u = rho.repeat(2000, axis=0), u.repeat(2000, axis=0)
    at = few.conditional(rho, u)
    lattice = few.lattice(rho, few.predictors(u), at, rng.random(at.mean.shape))
    ours = np.exp(lattice.log_integral) * [np.ones(at.mean.shape[1:]), *lattice.drawn(rng)]
    error = ours.mean(axis=1) - [masses.sum(axis=0), *moments.T]
    assert np.all(np.abs(error) < 5 * stats.sem(ours, axis=1) + 1e-3 * masses.sum(axis=0))


def test_outliers_in_small_levels_leave_the_surrogate_as_wide_as_the_posterior():
    rng = np.random.default_rng(0)
    g, (x, z) = rng.integers(400, size=1200), rng.uniform(-1, 1, (2, 1200))
    y = z + 2 * rng.normal(size=400)[g] + 0.7 * rng.standard_t(3, 1200)
    data = pd.DataFrame({"y": y, "x": x, "z": z, "g": pd.Categorical(g)})
    solution = gm.GAM("y ~ z + (1 + x|g)", "t")._solve(data, None, None)
    target = Target.from_solution(solution, Request(1000, 4, rng, "nutpie"))
    ours, laplace = (each.modes[0].point.factor.inverse.head for each in (target, solution))
    np.testing.assert_allclose(ours.diagonal() ** 0.5, laplace.diagonal() ** 0.5, rtol=0.25)


def test_weights_that_lose_a_tail_of_the_dispersion_do_not_pass():
    """The shape grows without bound as the process takes over the noise."""
    rng = np.random.default_rng(0)
    process = signal.lfilter([0.4], [1, -0.7], np.append(0, rng.normal(size=299)))
    data = pd.DataFrame({"t": range(300), "y": rng.gamma(12, np.exp(process))})
    with pytest.warns(gm.GAMWarning, match="the joint check failed"):
        gm.GAM("y ~ ar(t)", "gamma").fit(data, inference="nuts")


def test_a_trend_in_many_hyperparameters_is_not_credited_with_the_noise_that_it_fits():
    """Fresh draws would have a variance of 1 + 60 / 66. The fit's own residuals have 0.53."""
    rng = np.random.default_rng(0)
    prior = SimpleNamespace(replacing=lambda costs: None)
    noise = (rng.normal(size=(128, 61)) for _ in range(20))
    left = [rehearsal._tilted(prior, each[:, 1:], each[:, 0])[1] for each in noise]
    assert np.var(left) == pytest.approx(1.9, abs=0.3)

"""Models that the soak found hard, and the wider proposals that keep them from joint NUTS."""

import warnings

import numpy as np
import pytest
from scipy.special import softmax

import gampymc as gm
from gampymc.inference.importance import importance
from gampymc.inference.joint.proposal import JointProposal
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Request, Target, certify
from gampymc.laplace import solution as solving
from gampymc.laplace.marginal import Marginal
from tests.robustness.samples import sample
from tests.studies.random_models import random_case


def test_wider_proposals_weigh_back_to_the_stand_in():
    solution = gm.GAM("y ~ s(x, k=8) + re(g)", "gamma")._solve(sample("gamma", rows=40), None, None)
    target = Target.from_solution(solution, Request(5000, 4, np.random.default_rng(0), "nutpie"))
    target = certify(target, Proposal.laplace(target.modes).sample(4000, target.request.rng))
    rho = importance(target).rho.reshape(20_000, -1)
    proposal = JointProposal(target, rho)
    batches = [proposal.draw(width) for width in (0, 2, 2)]
    logs = proposal.log_weights(batches).T - [batch.log_ratio for batch in batches]
    draws = np.vstack([np.hstack([batch.rho, batch.latent]) for batch in batches])
    weights = softmax(logs.ravel())

    noise = np.random.default_rng(1).normal(size=batches[0].latent.shape)
    direct = np.hstack([rho, target.marginal.draw(rho, noise)[0]])
    cuts = np.quantile(direct, [0.05, 0.5, 0.95], axis=0)
    shares = np.array([weights @ (draws < cut) for cut in cuts])
    assert np.abs(shares - [[0.05], [0.5], [0.95]]).max() < 0.02  # four standard errors
    assert np.mean(draws < cuts[0]) > 0.08


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_term_with_little_effect_needs_no_joint_nuts(family):
    model = gm.GAM("y ~ s(z, k=8)", family)
    warnings.filterwarnings("ignore", "The response")  # With x left out, counts are overdispersed.
    for seed in range(8):
        assert model.fit(sample(family, seed, rows=60)).inference != "joint_nuts"


def test_the_search_keeps_out_of_the_pit_at_a_singular_curvature():
    case = random_case(41)
    assert (case.family, case.link) == ("gamma", "identity")  # which is not log-concave
    solution = case.model._solve(case.data.dropna(), case.y, case.weights)
    assert solution.mode.point.edf().sum() > 4
    # Some rows' means lie within an sd of zero, and the stand-in for the shape must survive that.
    target = Target.from_solution(solution, Request(1000, 4, np.random.default_rng(0), "nutpie"))
    assert target.modes[0].rho[-1] == pytest.approx(solution.mode.rho[-1], abs=0.5)


def test_a_larger_basis_that_has_no_mode_leaves_the_smaller_one(monkeypatch):
    x = np.linspace(0, 1, 300)
    data = {"x": x, "y": np.sin(60 * x) + np.random.default_rng(0).normal(0, 0.3, 300)}
    search = solving.gaussian_modes

    def only_small(criterion, design, floor):
        criterion, modes = search(criterion, design, floor)
        return criterion, modes if design.size <= 20 else []

    monkeypatch.setattr(solving, "gaussian_modes", only_small)
    with pytest.warns(gm.GAMWarning, match="does not grow by itself beyond its 20 functions"):
        step = gm.GAM("y ~ s(x)").laplace(data)
    with pytest.warns(gm.GAMWarning, match="k is too small"):
        assert step.predict() == pytest.approx(gm.GAM("y ~ s(x, k=20)").laplace(data).predict())


def test_a_sum_of_squares_that_rounding_makes_negative_is_no_mode():
    case = random_case(130)  # 119 coefficients for 32 rows
    step = case.model.laplace(case.data, case.y, weights=case.weights)
    assert step.criterion(step.rho_hat) == pytest.approx(-258.54, abs=0.01)
    far = step.rho_hat + np.random.default_rng(0).normal(0, 100, (300, len(step.rho_hat)))
    compiled = Marginal.from_criterion(step.solution.criterion).values(far)
    assert min(*compiled, *filter(None, map(step.criterion, far))) > -258.54


@pytest.mark.parametrize("seed", [130, 387, 478])
def test_functions_that_a_level_hardly_sees_leave_the_others_exact(seed):
    case = random_case(seed)
    solution = case.model._solve(case.data, case.y, case.weights)
    design, point = solution.design, solution.mode.point
    (block,) = design.map(lambda block: block)
    columns = block.matrix.times(design.lift(np.eye(design.size)))[0]
    gram = columns * block.response.weights @ columns.T
    seen = np.ix_(*[gram.diagonal() > 1] * 2)
    assert solution.criterion.likelihood.gram.to_sparse().toarray()[seen] == pytest.approx(
        gram[seen], rel=1e-5, abs=1e-6
    )
    shuffled = case.model.laplace(case.data[::-1], case.y, weights=case.weights)
    assert shuffled.rho_hat == pytest.approx(point.rho, abs=1e-6)


def test_a_modelled_noise_that_can_vanish_still_has_its_mode_found():
    case = random_case(456)
    step = case.model.laplace(case.data, case.y, weights=case.weights)
    assert step.criterion(step.rho_hat) == pytest.approx(812.16, abs=0.01)

"""What a few exact weights say of the rest, against all the exact weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import gampymc as gm
from gampymc.inference.certificate import NEGLIGIBLE
from gampymc.inference.importance import importance
from gampymc.inference.joint.pilot_weights import pilot
from gampymc.inference.proposal import Proposal
from gampymc.inference.target import Request, Target, certify
from tests.simulate import reference_data

FORMULA = "y ~ s(x0, k=8) + s(x2, k=20)"
pytestmark = pytest.mark.filterwarnings("ignore:The basis of")


def probed(family, data, formula=FORMULA):
    """The pilot, with new draws of ρ and u and their exact log weights."""
    solution = gm.GAM(formula, family)._solve(data, None, None)
    rng = np.random.default_rng(0)
    target = Target.from_solution(solution, Request(500, 4, rng, "nutpie"))
    target = certify(target, Proposal.laplace(target.modes).sample(4000, target.request.rng))
    rho = importance(target).rho.reshape(-1, target.dimension)
    u = target.marginal.draw(rho, rng.normal(size=(len(rho), solution.design.size)))[0]
    return pilot(target, rho), rho, u, target.surrogate.log_weights(rho, u)


def largest_shift(log_weights, draws):
    """How far the weights would move any mean, in its sds, to first order."""
    white = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    return np.abs((log_weights - log_weights.mean()) @ white).max() / len(draws)


@pytest.mark.parametrize("family", ["poisson", "bernoulli"])
def test_a_correction_that_is_left_out_is_below_the_monte_carlo_error(family):
    seen, rho, u, exact = probed(family, reference_data(50_000, family))
    assert seen.spread < NEGLIGIBLE
    assert seen.spread == pytest.approx(exact.std(), rel=0.4)
    assert largest_shift(exact, np.hstack([rho, u])) < len(u) ** -0.5


@pytest.mark.parametrize(("family", "n"), [("beta", 5200), ("t", 50_000)])
def test_fitted_weights_follow_the_exact_ones_at_new_draws(family, n):
    seen, rho, u, exact = probed(family, reference_data(n, family))
    missed = exact - seen.target.surrogate.log_weights(rho, u)
    assert seen.missed < NEGLIGIBLE < seen.spread
    assert seen.missed == pytest.approx(missed.std(), rel=0.4)
    # Weighted draws are allowed the Monte Carlo error of a quarter of their number.
    assert largest_shift(missed, np.hstack([rho, u])) < seen.target.request.least_ess**-0.5


def test_a_fit_on_fitted_weights_has_the_posterior_of_a_large_sample():
    """Under a log link, a gamma's coefficients have the covariance (αX'X)⁻¹."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(4000, 30))).add_prefix("x")
    x, y = np.column_stack([np.ones(len(data)), data]), rng.gamma(3, np.exp(data.x0 / 2) / 3)
    fit = gm.GAM(f"y ~ {' + '.join(data)}", "gamma").fit(data.assign(y=y))
    mode = optimize.root(lambda b: (y / np.exp(x @ b) - 1) @ x, np.zeros(31)).x
    shape = stats.gamma.fit(y / np.exp(x @ mode), floc=0)[0]
    sd, draws = np.linalg.inv(shape * x.T @ x)[1, 1] ** 0.5, fit.idata.posterior["x0"].values
    assert "on weights fitted" in fit.posterior.reason
    assert abs(draws.mean() - mode[1]) < 0.15 * sd  # over four errors at the least ESS
    assert draws.std() == pytest.approx(sd, rel=0.1)


def test_a_level_with_no_events_gets_the_whole_check_however_many_rows_there_are():
    data = reference_data(6000, "bernoulli")
    data = data.assign(rare=data.index < 8, y=data.y.where(data.index >= 8, 0))
    seen = probed("bernoulli", data, "y ~ s(x0, k=8) + rare")[0]
    assert min(seen.spread, seen.missed) > NEGLIGIBLE


def test_the_skew_of_a_level_with_few_events_is_not_called_negligible():
    counts = np.append(np.ones(8), np.random.default_rng(0).poisson(1, 5200))
    data = pd.DataFrame({"rare": np.arange(len(counts)) < 8, "y": counts})
    solution = gm.GAM("y ~ rare", "poisson")._solve(data, None, None)
    target = Target.from_solution(solution, Request(500, 4, np.random.default_rng(0), "nutpie"))
    spreads = [pilot(target, np.empty((2000, 0))).spread for _ in range(40)]
    assert min(spreads) > NEGLIGIBLE

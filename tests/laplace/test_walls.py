"""One far row cuts a slope's posterior off. Quadrature gives the truth."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import log_expit, softmax

import gampymc as gm
from tests.studies.demanding_models import DEMANDING, demanding_case


@pytest.mark.parametrize("inference", ["importance", "joint_nuts"])
@pytest.mark.parametrize("successes", [50, 52, 58])
def test_the_draws_follow_a_wall(successes, inference):
    x = np.append(np.repeat([-1.0, 1.0], 100) + np.random.default_rng(0).normal(0, 0.1, 200), 1e5)
    y = np.concatenate([np.arange(100) < 50, np.arange(100) < successes, [True]])
    priors = {"Intercept": pm.Normal.dist(0, 2), "x": pm.Normal.dist(0, 2)}
    model = gm.GAM("y ~ x", "bernoulli", priors=priors)
    fit = model.fit(pd.DataFrame({"x": x, "y": y}), inference=inference)

    a, b = np.meshgrid(np.linspace(-1, 1, 100), np.linspace(-1, 1, 800))
    rows = log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x))
    weights = softmax(rows.sum(axis=-1) - (a**2 + b**2) / 8)
    mean = np.sum(weights * b)
    sd, draws = np.sqrt(np.sum(weights * (b - mean) ** 2)), fit.idata.posterior["x"].values
    assert fit.posterior.problem is None
    assert draws.mean() == pytest.approx(mean, abs=0.1 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.08)


def test_nuts_takes_long_steps_beside_far_zero_counts():
    rng = np.random.default_rng(13)
    x, z = rng.random((2, 400))
    y = rng.poisson(np.exp(2 * x + np.sin(4 * z) - 2))
    x[:2], y[:2] = (12, 90), 0
    model = gm.GAM("y ~ s(x) + s(z)", "poisson")
    drawn = model.fit({"x": x, "z": z, "y": y}, inference="joint_nuts").posterior
    assert drawn.problem is None
    assert drawn.stats["n_steps"].mean() < 75  # Across the bare walls, it takes 150.


@pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")
def test_a_row_may_be_steep_in_the_surrogate_and_not_at_the_mode():
    case = demanding_case(DEMANDING + 30)
    assert np.isfinite(case.model.fit(case.data, inference="plugin").predict()).all()


def test_large_units_make_no_walls():
    y, model = np.random.default_rng(0).standard_t(5, 200), gm.GAM("y ~ 1", "t")
    small, large = (model.fit({"y": unit * y}, inference="importance") for unit in (1, 1e4))
    spreads = [fit.idata.posterior["Intercept"].std().item() for fit in (small, large)]
    assert spreads[1] == pytest.approx(1e4 * spreads[0], rel=0.1)
